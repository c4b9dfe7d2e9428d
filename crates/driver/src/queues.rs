//! Keeps the queues between the driver's agents from filling.
//!
//! An agent that finds a queue full spins until it has room. With one thread that is for ever, and with several the
//! conductor and the receiver can each wait for the other. Two things fill them. The conductor can end all that a client
//! had in one step, so the queues are made long enough for that. And peers can call without limit, so the frames that
//! would add to a backlog are dropped. Their senders repeat them, as after any loss.

use super::hooks::Hooks;
use super::{sys, text, waking};
use aconn_shm::frame::offset::TYPE;
use aconn_shm::headers::frame_type::{ERR, RSP_SETUP, SETUP};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The room in a queue for each of the driver's counters. Whatever puts a command in a queue as it ends has counters,
/// except a subscription, for which this leaves room too.
const BYTES_PER_COUNTER: usize = 32;
const MIN_CAPACITY: usize = 1 << 20;
/// With more bytes than this in the conductor's queue, frames are dropped. It is about 200 sessions that wait for their
/// logs. The rest of the queue is for what cannot be dropped.
const MAX_BACKLOG: i64 = 64 * 1024;

/// Replaces the queues with longer ones, and gives a result as Aeron's functions do. Memory that a queue has not yet
/// passed through costs nothing.
///
/// # Safety
/// `context` is open, and no driver uses it yet.
pub(super) unsafe fn enlarge(context: *mut sys::aeron_driver_context_t, counters: usize) -> c_int {
    let capacity = (counters * BYTES_PER_COUNTER).next_power_of_two().max(MIN_CAPACITY);
    let length = capacity + size_of::<sys::aeron_rb_descriptor_t>();
    macro_rules! replace {
        ($($queue:ident by $initialise:ident;)*) => {$(
            // SAFETY: the caller's promise. The context frees the queue's buffer, with the C library's `free`.
            unsafe {
                let buffer = libc::calloc(1, length);
                if buffer.is_null() {
                    return text::fail(libc::ENOMEM, "no memory for its queues");
                }
                libc::free((*context).$queue.buffer.cast());
                (*context).$queue.buffer = buffer.cast();
                if sys::$initialise(&raw mut (*context).$queue, buffer, length) < 0 {
                    return -1;
                }
            }
        )*};
    }
    replace! {
        conductor_command_queue by aeron_mpsc_rb_init;
        sender_command_queue by aeron_spsc_rb_init;
        receiver_command_queue by aeron_spsc_rb_init;
        native_resource_agent_command_queue by aeron_spsc_rb_init;
    }
    0
}

/// Has the sender and the receiver drop what would add to the conductor's backlog. The receiver also wakes readers.
///
/// # Safety
/// `driver` has been initialised, and not started.
pub(super) unsafe fn guard(driver: *mut sys::aeron_driver_t) {
    // SAFETY: the caller's promise.
    unsafe {
        (*driver).sender.poller_poll_func = Some(poll::<true>);
        (*driver).receiver.poller_poll_func = Some(poll::<false>);
    }
}

unsafe extern "C" fn poll<const IS_SENDER: bool>(
    poller: *mut sys::aeron_udp_transport_poller_t,
    vector: *mut sys::mmsghdr,
    capacity: usize,
    bytes_received: *mut i64,
    _dispatch: sys::aeron_udp_transport_recv_func_t,
    receive: sys::aeron_udp_channel_transport_recvmmsg_func_t,
    agent: *mut c_void,
) -> c_int {
    let dispatch: sys::aeron_udp_transport_recv_func_t = Some(admit::<IS_SENDER>);
    // SAFETY: the arguments are the driver's own for this function, and `guard` chose `IS_SENDER` by the agent.
    unsafe {
        let poll =
            || sys::aeron_udp_transport_poller_poll(poller, vector, capacity, bytes_received, dispatch, receive, agent);
        let poll_and_wake =
            || if IS_SENDER { poll() } else { waking::receive_and_wake_readers(agent.cast(), bytes_received, poll) };
        match &Hooks::of(context_of::<IS_SENDER>(agent)).sockets {
            Some(sockets) => sockets.poll(IS_SENDER, capacity, poll_and_wake),
            None => poll_and_wake(),
        }
    }
}

/// # Safety
/// `agent` is the sender if `IS_SENDER`, and otherwise the receiver.
unsafe fn context_of<const IS_SENDER: bool>(agent: *mut c_void) -> *mut sys::aeron_driver_context_t {
    // SAFETY: the caller's promise.
    unsafe {
        match IS_SENDER {
            true => (*agent.cast::<sys::aeron_driver_sender_t>()).context,
            false => (*agent.cast::<sys::aeron_driver_receiver_t>()).context,
        }
    }
}

unsafe extern "C" fn admit<const IS_SENDER: bool>(
    paths: *mut sys::aeron_udp_channel_data_paths_t,
    transport: *mut sys::aeron_udp_channel_transport_t,
    agent: *mut c_void,
    endpoint: *mut c_void,
    destination: *mut c_void,
    datagram: *mut u8,
    length: usize,
    from: *mut sys::sockaddr_storage,
    timestamp: *mut sys::timespec,
) {
    // SAFETY: the arguments are the driver's own for this function, and `guard` chose `IS_SENDER` by the agent.
    unsafe {
        let frame_type = (length >= TYPE + 2).then(|| u16::from_le(datagram.add(TYPE).cast::<u16>().read_unaligned()));
        // These are the frames that the receiver passes on to the conductor.
        if let Some(ERR | SETUP | RSP_SETUP) = frame_type {
            let queue = (*context_of::<IS_SENDER>(agent)).conductor_command_queue.descriptor;
            let load = |position| AtomicI64::from_ptr(position).load(Relaxed);
            let backlog = load(&raw mut (*queue).tail_position) - load(&raw mut (*queue).head_position);
            // The sender gets more room, so that a burst of new sessions at the receiver does not keep its frames out.
            if backlog > if IS_SENDER { 2 * MAX_BACKLOG } else { MAX_BACKLOG } {
                return;
            }
        }
        if let Some(dispatch) = (*paths).recv_func {
            dispatch(paths, transport, agent, endpoint, destination, datagram, length, from, timestamp);
        }
    }
}
