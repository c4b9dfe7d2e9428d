//! Decides how long the driver may sleep, and asks the writers of its logs to wake it.
//!
//! Readers never ring, and Aeron's own clients do not either. Whenever the driver's next work could come from one of
//! them, it naps as Aeron's driver does.

use crate::sys;
use crate::views::{entries, requests_of};
use aconn_base::ids::CounterId;
use aconn_shm::{Cnc, WakeUp};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Acquire;

/// A writer that has not promised to see a request may have missed it. The driver looks again after this long.
const DOUBT_NANOS: i64 = 1_000_000;
/// The driver has no part in an IPC message, so its writer rings only after this many bytes, or an eighth of its window.
const IPC_BYTES_PER_RING: i64 = 64 * 1024;
/// For this long after that the driver naps, and asks for no ring. So a busy IPC writer never makes a system call.
const IPC_BUSY_NANOS: i64 = 10_000_000;

// Inline in Aeron's headers, so the bindings lack them. The library has a copy of each.
unsafe extern "C" {
    fn aeron_ipc_publication_producer_position(publication: *mut sys::aeron_ipc_publication_t) -> i64;
    fn aeron_network_publication_producer_position(publication: *mut sys::aeron_network_publication_t) -> i64;
}

/// What the driver must do in the place of a sleep. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    #[default]
    Nothing,
    /// Something may change with no wake-up.
    Nap,
    /// Another duty cycle may find work.
    Cycle,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
    pub need: Need,
    /// There is a writer that does not ring, and expects the driver to spin after its work as Aeron's does.
    pub is_polled: bool,
    /// The earliest heartbeat, setup or status message.
    pub due_nanos: i64,
}

impl Outlook {
    fn need_if(&mut self, need: Need, condition: bool) {
        self.need = if condition { self.need.max(need) } else { self.need };
    }

    fn poll_if(&mut self, condition: bool) {
        self.need_if(Need::Nap, condition);
        self.is_polled |= condition;
    }

    fn due_at(&mut self, nanos: i64) {
        self.due_nanos = self.due_nanos.min(nanos);
    }
}

/// # Safety
/// `counter` is the value of a counter in `cnc.dat`.
unsafe fn load(counter: *mut i64) -> i64 {
    // SAFETY: the caller's promise. Everybody uses it atomically.
    unsafe { AtomicI64::from_ptr(counter) }.load(Acquire)
}

#[derive(Default)]
pub(super) struct Lookout {
    doubt_until: i64,
    ipc_busy_until: i64,
}

impl Lookout {
    /// # Safety
    /// The caller is running all of `driver`, whose `cnc.dat` is `cnc`.
    pub unsafe fn survey(&mut self, driver: *mut sys::aeron_driver_t, cnc: &Cnc, now: i64) -> Outlook {
        // SAFETY: the caller's promise. The entries of these lists are live, and only the caller changes them.
        unsafe {
            let (conductor, sender, receiver) = (&(*driver).conductor, &(*driver).sender, &(*driver).receiver);
            let mut outlook = Outlook { due_nanos: i64::MAX, ..Outlook::default() };
            // A command that its client is still writing, or died writing.
            outlook.need_if(Need::Nap, cnc.has_commands_waiting());
            outlook.poll_if(entries(conductor.clients.array, conductor.clients.length).iter().any(|client| {
                let heartbeat = cnc.counter(CounterId(client.heartbeat_timestamp.counter_id));
                !client.closed_by_command && !heartbeat.is_some_and(|heartbeat| heartbeat.is_ringing())
            }));
            for entry in entries(conductor.ipc_publications.array, conductor.ipc_publications.length) {
                self.survey_ipc(entry.publication, now, &mut outlook);
            }
            outlook.poll_if(now < self.ipc_busy_until);
            for entry in entries(sender.network_publications.array, sender.network_publications.length) {
                if survey_publication(entry.publication, &mut outlook) == Some(WakeUp::InDoubt) {
                    self.doubt_until = now + DOUBT_NANOS;
                }
            }
            for entry in entries(receiver.images.array, receiver.images.length) {
                survey_image(entry.image, &mut outlook);
            }
            outlook
        }
    }

    /// When the driver must look again for a write that missed its request.
    pub fn doubt_until(&self) -> i64 {
        self.doubt_until
    }

    /// A write that misses this request is followed by another that does not, long before the window is full.
    ///
    /// # Safety
    /// The caller is running the driver of `publication`.
    unsafe fn survey_ipc(&mut self, publication: *mut sys::aeron_ipc_publication_t, now: i64, outlook: &mut Outlook) {
        // SAFETY: the caller's promise.
        unsafe {
            let subscribers = &(*publication).conductor_fields.subscribable;
            if subscribers.length == subscribers.inactive_count {
                return;
            }
            let (requests, window) = (requests_of((*publication).log_meta_data), (*publication).term_window_length);
            let written = aeron_ipc_publication_producer_position(publication);
            if written >= requests.ring_from() {
                requests.set_ring_from(written + IPC_BYTES_PER_RING.min(window / 8));
                self.ipc_busy_until = now + IPC_BUSY_NANOS;
            }
            if now >= self.ipc_busy_until {
                requests.ask_for_driver();
            }
            outlook.poll_if(requests.has_silent_writer());
            // A batch that came just before the request may have filled the window, and then no write follows it.
            let written = aeron_ipc_publication_producer_position(publication);
            outlook.need_if(Need::Nap, load((*publication).pub_lmt_position.value_addr) - written < window / 2);
        }
    }
}

/// Gives whether the writer will see the request to ring, if that had to be made anew.
///
/// # Safety
/// The caller is running the driver of `publication`.
pub(super) unsafe fn survey_publication(
    publication: *mut sys::aeron_network_publication_t,
    outlook: &mut Outlook,
) -> Option<WakeUp> {
    // SAFETY: the caller's promise.
    unsafe {
        let (requests, is_connected) = (requests_of((*publication).log_meta_data), (*publication).is_connected);
        let written = || aeron_network_publication_producer_position(publication);
        let has_unsent = || is_connected && written() > load((*publication).snd_pos_position.value_addr);
        // A writer that is ahead of the sender is busy, and is spared the request.
        let wake_up = if has_unsent() { None } else { requests.ask_for_driver() };
        outlook.need_if(Need::Cycle, has_unsent());
        outlook.poll_if(requests.has_silent_writer());
        // Only a spy can hold the limit this far back.
        let room = load((*publication).pub_lmt_position.value_addr) - written();
        outlook.need_if(Need::Nap, is_connected && room < (*publication).term_window_length / 2);
        outlook.need_if(Need::Nap, (*publication).retransmit_handler.active_retransmit_count > 0);
        if (*publication).has_initial_connection {
            let period = i64::from(sys::AERON_NETWORK_PUBLICATION_HEARTBEAT_TIMEOUT_NS);
            outlook.due_at((*publication).time_of_last_data_or_heartbeat_ns + period);
        }
        if !(*publication).has_initial_connection || (*publication).is_setup_elicited {
            let period = i64::from(sys::AERON_NETWORK_PUBLICATION_SETUP_TIMEOUT_NS);
            outlook.due_at((*publication).time_of_last_setup_ns + period);
        }
        wake_up
    }
}

/// # Safety
/// The caller is running the driver of `image`.
pub(super) unsafe fn survey_image(image: *mut sys::aeron_publication_image_t, outlook: &mut Outlook) {
    // SAFETY: the caller's promise.
    let image = unsafe { &*image };
    if image.endpoint.is_null() {
        return;
    }
    if image.is_sm_enabled {
        outlook.due_at(image.next_sm_deadline_ns);
    }
    let subscribers = &image.conductor_fields.subscribable;
    if !image.invalidation_reason.is_null() || subscribers.length == subscribers.inactive_count {
        return;
    }
    // The conductor does not count it as work when it leaves a status message or a NAK for the receiver to send.
    outlook.need_if(Need::Cycle, image.end_sm_change != image.last_sm_change_number);
    outlook.need_if(Need::Cycle, image.end_loss_change != image.last_loss_change_number);
    // SAFETY: these are the image's counters.
    let (highest, rebuilt) =
        unsafe { (load(image.rcv_hwm_position.value_addr), load(image.rcv_pos_position.value_addr)) };
    // A gap has timers of microseconds.
    outlook.need_if(Need::Nap, rebuilt < highest);
    // A status message is due as soon as the readers have come this far.
    let threshold = image.next_sm_position + i64::from(image.next_sm_receiver_window_length / 4);
    outlook.need_if(Need::Nap, highest > threshold);
}
