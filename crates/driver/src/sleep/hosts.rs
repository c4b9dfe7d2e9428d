//! Lets the threads of this process send and receive while the driver's thread sleeps, which saves waking it.
//!
//! The driver's thread lends the driver for as long as it sleeps. A host only tries the lock, does one bounded step
//! that cannot block, and rings the doorbell for whatever is left.

use super::cycle_time;
use super::outlook::{Need, Outlook, survey_image, survey_publication};
use super::sockets::Sockets;
use crate::sys;
use crate::views::entries;
use aconn_base::ids::RegistrationId;
use aconn_base::report::lock;
use aconn_shm::{Cnc, LocalDriver, SocketName};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A host that sends again this soon is busy. The driver's thread then takes over, and sends many messages at a time.
const BUSY_SEND_NANOS: i64 = 100_000;

struct Loan {
    driver: *mut sys::aeron_driver_t,
    last_send_nanos: i64,
}

// SAFETY: Aeron's agents keep nothing in their thread but the last error, and the lock lets one thread run them at a time.
unsafe impl Send for Loan {}

pub(super) struct Hosts {
    loan: Mutex<Option<Loan>>,
    is_seat_taken: AtomicBool,
    sockets: Arc<Sockets>,
    cnc: Arc<Cnc>,
}

impl Hosts {
    pub fn new(sockets: Arc<Sockets>, cnc: Arc<Cnc>) -> Self {
        Self { loan: None.into(), is_seat_taken: false.into(), sockets, cnc }
    }

    /// # Safety
    /// The caller is running all of `driver`, and `sleep` does not touch it.
    pub unsafe fn lend_during<T>(&self, driver: *mut sys::aeron_driver_t, sleep: impl FnOnce() -> T) -> T {
        *lock(&self.loan) = Some(Loan { driver, last_send_nanos: 0 });
        let result = sleep();
        *lock(&self.loan) = None;
        result
    }

    /// False if the driver is not to be had, or if `work` says so.
    fn borrow(&self, work: impl FnOnce(&mut Loan) -> bool) -> bool {
        self.loan.try_lock().is_ok_and(|mut loan| loan.as_mut().is_some_and(work))
    }

    /// False if the driver's thread has more to do.
    ///
    /// # Safety
    /// The caller is running all of `driver`.
    unsafe fn receive(&self, driver: *mut sys::aeron_driver_t) -> bool {
        // SAFETY: the caller's promise. These are calls that the driver's duty cycle makes.
        unsafe {
            let (receiver, context) = (&raw mut (*driver).receiver, (*driver).context);
            cycle_time::begin(driver, sys::aeron_nano_clock());
            self.sockets.is_seat_receiving.store(true, Relaxed);
            sys::aeron_driver_receiver_do_work(receiver.cast());
            self.sockets.is_seat_receiving.store(false, Relaxed);
            self.cnc.sleep_counts().receives_by_hosts.fetch_add(1, Relaxed);
            let (now, mut outlook) =
                (sys::aeron_clock_cached_nano_time((*context).receiver_cached_clock), Outlook::default());
            for entry in entries((*receiver).images.array, (*receiver).images.length) {
                if (*entry.image).time_of_last_packet_ns == now {
                    sys::aeron_publication_image_track_rebuild(entry.image, now);
                    survey_image(entry.image, &mut outlook);
                }
            }
            let queue = (*context).conductor_command_queue.descriptor;
            !self.sockets.has_unread()
                && outlook.need == Need::Nothing
                && (*queue).head_position == (*queue).tail_position
        }
    }
}

impl LocalDriver for Hosts {
    fn send(&self, log_id: RegistrationId) -> bool {
        // SAFETY: the loan makes this thread the one that runs the driver. These are calls that its duty cycle makes.
        self.borrow(|loan| unsafe {
            let (now, publications) = (sys::aeron_nano_clock(), &(*loan.driver).sender.network_publications);
            if now - loan.last_send_nanos < BUSY_SEND_NANOS {
                return false;
            }
            let mut publications =
                entries(publications.array, publications.length).iter().map(|entry| entry.publication);
            let found = publications.find(|&it| (*it).conductor_fields.managed_resource.registration_id == log_id.0);
            // Another writer of a shared publication could miss the next request, and nobody would look again.
            let Some(publication) = found.filter(|&it| (*it).is_exclusive) else { return false };
            sys::aeron_clock_update_cached_nano_time((*(*loan.driver).context).sender_cached_clock, now);
            let bytes_sent = sys::aeron_network_publication_send(publication, now);
            if bytes_sent < 0 {
                // The driver's thread will meet the same error, and log it.
                sys::aeron_err_clear();
                return false;
            }
            *(*loan.driver).sender.total_bytes_sent_counter += i64::from(bytes_sent);
            sys::aeron_network_publication_update_pub_pos_and_lmt(publication);
            self.cnc.sleep_counts().sends_by_hosts.fetch_add(1, Relaxed);
            loan.last_send_nanos = sys::aeron_nano_clock();
            let mut outlook = Outlook::default();
            survey_publication(publication, &mut outlook);
            outlook.need == Need::Nothing
        })
    }

    fn take_seat(&self) -> Option<SocketName> {
        let is_free = self.cnc.doorbell().is_asleep() && !self.is_seat_taken.swap(true, Acquire);
        is_free.then_some(self.sockets.seat.name)
    }

    fn sleep_in_seat(&self, longest: Duration) {
        let woken = self.sockets.seat.sleep(longest);
        if woken.by_receiver {
            // The kernel has told nobody else of this datagram.
            self.sockets.note_unread();
            // SAFETY: the loan makes this thread the one that runs the driver.
            if !self.borrow(|loan| unsafe { self.receive(loan.driver) }) {
                self.cnc.ring_driver();
            }
        }
        if woken.by_name {
            self.sockets.seat.take_wake_up();
        }
    }

    fn leave_seat(&self) {
        self.is_seat_taken.store(false, Release);
    }
}
