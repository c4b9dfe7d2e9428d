//! One running figure of a handle.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One running figure, readable from any thread.
#[derive(Debug, Default)]
pub struct Meter(AtomicU64);

impl Meter {
    /// For a meter with one writer at a time: it costs no locked instruction.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    pub fn add_shared(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
