//! Corrects the C driver's accounts of untethered subscribers that it has left behind, which would harm others.
//!
//! - It frees the counter of one that cannot rejoin, and frees that id again when the subscription closes. By then the id
//!   may be another's.
//! - It counts one twice as inactive if it goes from resting to closed, and so overlooks one that is active.
//! - It goes on counting one as inactive after a rejection has dropped it, and so overlooks the next that joins.

use super::sys;
use std::cell::Cell;
use sys::aeron_subscription_tether_state_t::{
    self as State, AERON_SUBSCRIPTION_TETHER_CLOSED as CLOSED, AERON_SUBSCRIPTION_TETHER_RESTING as RESTING,
};

type DriverConductor = sys::aeron_driver_conductor_t;

/// What the driver gives a position whose counter it has freed. Freeing it does nothing.
const NO_COUNTER: i32 = sys::AERON_NULL_COUNTER_ID;

thread_local! {
    /// The conductor of this thread, and the hook that ours replaced, which is that of Aeron's event log.
    static INSTALLED: Cell<Option<(*mut DriverConductor, sys::aeron_untethered_subscription_state_change_func_t)>> =
        const { Cell::new(None) };
}

/// # Safety
/// This is the thread of `conductor`, which has not yet done any work.
pub(super) unsafe fn install(conductor: *mut DriverConductor) {
    // SAFETY: the caller's promise. Only the conductor reads the hook, as it makes each publication and image.
    let hook = unsafe { &mut (*(*conductor).context).log.untethered_subscription_on_state_change };
    INSTALLED.set(Some((conductor, hook.replace(on_state_change))));
}

/// The driver calls this just before it frees a closed position's counter.
unsafe extern "C" fn on_state_change(
    position: *mut sys::aeron_tetherable_position_t,
    now_nanos: i64,
    old: State,
    new: State,
    stream_id: i32,
    session_id: i32,
) {
    let Some((conductor, replaced)) = INSTALLED.get() else { return };
    // SAFETY: the arguments are the driver's own for this hook, which it calls on the conductor's thread.
    unsafe {
        replaced.inspect(|log| log(position, now_nanos, old, new, stream_id, session_id));
        if new == CLOSED
            && let Some(entry) = entry_of(conductor, &*position)
        {
            (*entry).counter_id = NO_COUNTER;
            if old == RESTING {
                (*(*entry).subscribable).inactive_count -= 1;
            }
        }
    }
}

/// Call it after a duty cycle in which a subscriber has rejected an image.
///
/// # Safety
/// This is the thread of `conductor`.
pub(super) unsafe fn recount(conductor: *mut DriverConductor) {
    // SAFETY: the caller's promise. The array holds `length` entries.
    unsafe {
        let publications = &(*conductor).ipc_publications;
        for index in 0..publications.length {
            if let Some(publication) = (*publications.array.add(index)).publication.as_mut()
                && publication.conductor_fields.subscribable.length == 0
            {
                publication.conductor_fields.subscribable.inactive_count = 0;
            }
        }
    }
}

/// The subscription's own record of `position`.
///
/// # Safety
/// This is the thread of `conductor`.
unsafe fn entry_of(
    conductor: *mut DriverConductor,
    position: &sys::aeron_tetherable_position_t,
) -> Option<*mut sys::aeron_subscribable_list_entry_t> {
    // SAFETY: the caller's promise. Each array holds `length` entries.
    unsafe {
        let lists = [
            ((*conductor).ipc_subscriptions.array, (*conductor).ipc_subscriptions.length),
            ((*conductor).network_subscriptions.array, (*conductor).network_subscriptions.length),
            ((*conductor).spy_subscriptions.array, (*conductor).spy_subscriptions.length),
        ];
        let links = lists.into_iter().flat_map(|(array, length)| (0..length).map(move |index| array.add(index)));
        // A subscription with several destinations has a link for each kind.
        links
            .filter(|&link| (*link).registration_id == position.subscription_registration_id)
            .map(|link| &(*link).subscribable_list)
            .flat_map(|entries| (0..entries.length).map(|index| entries.array.add(index)))
            .find(|&entry| (*entry).counter_id == position.counter_id)
    }
}
