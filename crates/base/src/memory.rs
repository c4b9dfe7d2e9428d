//! Allocations whose size comes from traffic or configuration. They may fail, where any other would abort the host.

use std::collections::{TryReserveError, VecDeque};

/// What each such allocation must leave free, for the small ones that abort if they fail.
const HEADROOM_BYTES: usize = 256 * 1024;

pub trait Growable {
    const ITEM_BYTES: usize;

    /// Its length and its capacity.
    fn sizes(&self) -> (usize, usize);
    fn try_grow(&mut self, additional: usize) -> Result<(), TryReserveError>;
}

macro_rules! growable {
    ($($collection:ident)*) => {$(
        impl<T> Growable for $collection<T> {
            const ITEM_BYTES: usize = size_of::<T>();

            fn sizes(&self) -> (usize, usize) {
                (self.len(), self.capacity())
            }

            fn try_grow(&mut self, additional: usize) -> Result<(), TryReserveError> {
                self.try_reserve_exact(additional)
            }
        }
    )*};
}

growable!(Vec VecDeque);

/// Makes room for `additional` more items, by doubling. False if there is no memory.
#[inline]
pub fn reserve(items: &mut impl Growable, additional: usize) -> bool {
    let (length, capacity) = items.sizes();
    additional <= capacity - length || grow_to(items, length.saturating_add(additional).max(2 * capacity))
}

/// Raises the capacity of `items` to `capacity`. False if there is no memory.
#[cold]
pub fn grow_to<G: Growable>(items: &mut G, capacity: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let has_room =
        trial.try_reserve_exact(capacity.saturating_mul(G::ITEM_BYTES).saturating_add(HEADROOM_BYTES)).is_ok();
    // Without `black_box` the compiler may leave the trial allocation out.
    drop(std::hint::black_box(trial));
    has_room && items.try_grow(capacity.saturating_sub(items.sizes().0)).is_ok()
}
