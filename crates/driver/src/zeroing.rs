//! Stops the embedded driver zeroing an IPC log whose writer has agreed to do without.
//!
//! A reader that the driver no longer waits for may go on reading, and Aeron's own would then take old payloads for
//! frames. So a log that has such a reader, or an untethered one, is zeroed again.

use super::sys;
use aconn_shm::log_buffer::{ZEROING, Zeroing};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A clean position that stops the zeroing: the driver zeroes from there up to the slowest subscriber's position, which
/// never gets so far.
const NEVER: i64 = i64::MAX;

// Inline in Aeron's headers, so the bindings lack them. The library has a copy of each.
unsafe extern "C" {
    fn aeron_ipc_publication_join_position(publication: *mut sys::aeron_ipc_publication_t) -> i64;
    fn aeron_ipc_publication_remove_subscriber_hook(publication: *mut c_void, position: *mut i64);
}

thread_local! {
    /// During a duty cycle: the driver's count of clients that have timed out, and what it was at the start.
    static TIMEOUTS: Cell<Option<(*const i64, i64)>> = const { Cell::new(None) };
}

/// Runs `do_work`, which is one of the conductor's duty cycles, and then decides which logs are zeroed.
///
/// # Safety
/// This is the thread of `conductor`.
pub(super) unsafe fn cycle(conductor: *mut sys::aeron_driver_conductor_t, do_work: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise. Only this thread changes the counter and the list, whose entries are all live.
    unsafe {
        let timeouts = (*conductor).client_timeouts_counter.cast_const();
        TIMEOUTS.set(Some((timeouts, *timeouts)));
        let work_count = do_work();
        TIMEOUTS.set(None);
        let publications = &(*conductor).ipc_publications;
        for index in 0..publications.length {
            let publication = (*publications.array.add(index)).publication;
            if !publication.is_null() && (*publication).is_exclusive {
                Log(&mut *publication).review();
            }
        }
        work_count
    }
}

/// Called while the subscriber is still counted, so that zeroing begins no later than its position.
unsafe extern "C" fn on_subscriber_removed(publication: *mut c_void, position: *mut i64) {
    // SAFETY: the arguments are the driver's own for this hook, and the counter lasts as long as the duty cycle.
    unsafe {
        if TIMEOUTS.get().is_some_and(|(timeouts, before)| *timeouts != before) {
            Log(&mut *publication.cast()).withdraw_offer();
        }
        aeron_ipc_publication_remove_subscriber_hook(publication, position);
    }
}

/// An exclusive publication, on the conductor's thread.
struct Log<'a>(&'a mut sys::aeron_ipc_publication_t);

impl Log<'_> {
    fn agreement(&self) -> &AtomicI64 {
        // SAFETY: the word is aligned and within the metadata, which is mapped while the publication lives.
        unsafe { &*self.0.log_meta_data.byte_add(ZEROING).cast() }
    }

    fn review(&mut self) {
        match Zeroing::from(self.agreement().load(Acquire)) {
            Zeroing::Withdrawn => {}
            // A subscriber has rejected the image, which drops all the others.
            _ if self.0.in_cool_down => self.withdraw_offer(),
            Zeroing::ByDriver => {
                self.0.conductor_fields.subscribable.remove_position_hook_func = Some(on_subscriber_removed);
                self.agreement().store(Zeroing::Offered as i64, Release);
            }
            Zeroing::Offered => {}
            Zeroing::ByWriter if self.has_untethered_subscriber() => self.resume_zeroing(),
            Zeroing::ByWriter => self.0.conductor_fields.clean_position = NEVER,
        }
    }

    /// A subscriber that has been left behind stays in the driver's list until it unsubscribes, and so still counts.
    fn has_untethered_subscriber(&self) -> bool {
        let subscribers = &self.0.conductor_fields.subscribable;
        // SAFETY: the array holds `length` subscribers.
        (0..subscribers.length).any(|index| !unsafe { (*subscribers.array.add(index)).is_tether })
    }

    /// Has the driver zero the log for the rest of its life, since nothing tells when a dropped reader has stopped
    /// reading.
    fn withdraw_offer(&mut self) {
        self.agreement().store(Zeroing::Withdrawn as i64, Release);
        self.resume_zeroing();
    }

    fn resume_zeroing(&mut self) {
        if self.0.conductor_fields.clean_position != NEVER {
            return;
        }
        // SAFETY: the publication is live, and this is the conductor's thread.
        let slowest = unsafe { aeron_ipc_publication_join_position(self.0) };
        // Subscribers that a rejection has dropped are no longer counted, and were less than a term behind.
        let behind = if self.0.in_cool_down { 1 << self.0.position_bits_to_shift } else { 0 };
        self.0.conductor_fields.clean_position = (slowest - behind).max(0);
        // Each call stops at the end of a term.
        for _ in 0..2 {
            // SAFETY: as above. Every subscriber is past these bytes, and the writer is over a term from reusing them.
            unsafe { sys::aeron_ipc_publication_clean_buffer(self.0, slowest) };
        }
    }
}
