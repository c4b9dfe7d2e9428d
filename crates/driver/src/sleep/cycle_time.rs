//! Keeps a sleep out of Aeron's counters of the longest duty cycle, which operators watch for stalls.

use crate::sys;

/// Ends the duty cycle of each agent, and counts it.
///
/// # Safety
/// The caller is running all of `driver`.
pub(super) unsafe fn end(driver: *mut sys::aeron_driver_t, nanos: i64) {
    // SAFETY: the caller's promise. This is the call that begins each agent's own duty cycle.
    unsafe {
        for tracker in trackers(driver) {
            tracker.measure_and_update.inspect(|measure| measure(tracker.state, nanos));
        }
    }
}

/// Begins the duty cycle of each agent, and leaves the time since the last uncounted.
///
/// # Safety
/// The caller is running all of `driver`.
pub(super) unsafe fn begin(driver: *mut sys::aeron_driver_t, nanos: i64) {
    // SAFETY: the caller's promise. This is the call that each agent makes as it starts.
    unsafe {
        for tracker in trackers(driver) {
            tracker.update.inspect(|update| update(tracker.state, nanos));
        }
    }
}

/// # Safety
/// `driver` is open.
unsafe fn trackers(driver: *mut sys::aeron_driver_t) -> [sys::aeron_duty_cycle_tracker_t; 3] {
    // SAFETY: the caller's promise. The context always has all three.
    unsafe {
        let context = &*(*driver).context;
        [
            *context.conductor_duty_cycle_tracker,
            *context.sender_duty_cycle_tracker,
            *context.receiver_duty_cycle_tracker,
        ]
    }
}
