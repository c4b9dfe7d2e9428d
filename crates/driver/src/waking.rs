//! Wakes the clients that sleep until the driver has something for them, whatever the driver's own threads do when idle.

use super::hooks::Hooks;
use super::sys;
use super::views::{entries, requests_of};
use aconn_base::ids::{RingPosition, StreamId};
use aconn_shm::frame::HEADER_LENGTH;
use aconn_shm::{Cnc, WakeUp, Wakers};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// Runs `receive`, which polls the receiver's sockets and adds to `bytes_received`. Then it does for each image that
/// got data what a sink does for its log.
///
/// # Safety
/// The caller is running `receiver`, and `bytes_received` began as 0.
pub(super) unsafe fn receive_and_wake_readers(
    receiver: *mut sys::aeron_driver_receiver_t,
    bytes_received: *const i64,
    receive: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise. An image stays mapped while it is in the receiver's list.
    unsafe {
        let (context, images) = ((*receiver).context, &raw const (*receiver).images);
        let hooks = Hooks::of(context);
        let Some(cnc) = hooks.cnc.get() else { return receive() };
        let heartbeats = || cnc.system_counter(aconn_shm::system_counter::HEARTBEATS_RECEIVED);
        let (heartbeats_before, result) = (heartbeats(), receive());
        if *bytes_received == 0 {
            return result;
        }
        let has_data = *bytes_received > (heartbeats() - heartbeats_before) * HEADER_LENGTH as i64;
        let now = sys::aeron_clock_cached_nano_time((*context).receiver_cached_clock);
        let own = hooks.sockets.as_ref().and_then(|sockets| sockets.receiving_seat());
        for image in entries((*images).array, (*images).length).iter().map(|entry| entry.image) {
            if (*image).time_of_last_packet_ns != now {
                continue;
            }
            let requests = requests_of((*image).log_meta_data);
            // The padding that takes the place of lost packets comes with no datagram.
            let wakers = if (*image).conductor_fields.is_reliable { Wakers::All } else { Wakers::Some };
            if requests.wakers() != wakers {
                requests.mark(wakers);
            }
            if !has_data {
                continue;
            }
            let taken = requests.take(0, WakeUp::Promised);
            if taken.has_waiters() || taken.has_sockets() {
                cnc.sleep_counts().reader_wakes.fetch_add(1, Relaxed);
                if !cnc.wake_readers(requests, taken, StreamId((*image).stream_id), own) {
                    requests.withdraw_promise();
                }
            }
        }
        result
    }
}

/// Call it after a duty cycle of the conductor. `responses` is where those ended before it.
pub(super) fn wake_clients(cnc: &Cnc, responses: RingPosition, work_count: c_int) {
    let clients = cnc.sleeping_clients();
    if cnc.response_position() != responses {
        cnc.wake_sockets(clients.for_response.take());
    }
    if work_count > 0 {
        cnc.wake_sockets(clients.for_room.take());
    }
}
