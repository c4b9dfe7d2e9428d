//! The totals of what all handles on a driver have lost. They last as long as the driver, so a monitor sees a loss even
//! if its handle and its process are gone.

use super::cnc::Cnc;
use super::system_counter;
use aconn_base::metrics::{Mishap, MishapTotals};
use rusteron_client::bindings::aeron_counter_value_descriptor_t;
use std::mem::offset_of;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The totals lie from this offset on in the padding of the driver's error counter, which every driver has. A counter
/// of a client's own would go with that client, and would have to be asked for first.
const FIRST_TOTAL: usize = 64;
const _: () = assert!(offset_of!(aeron_counter_value_descriptor_t, pad1) <= FIRST_TOTAL);

impl Cnc {
    fn mishap_word(&self, mishap: Mishap) -> Option<&AtomicI64> {
        Some(self.counter(system_counter::ERRORS)?.word(FIRST_TOTAL + size_of::<i64>() * mishap as usize))
    }

    pub fn mishap_total(&self, mishap: Mishap) -> u64 {
        self.mishap_word(mishap).map_or(0, |word| word.load(Relaxed) as u64)
    }
}

impl MishapTotals for Cnc {
    fn add(&self, mishap: Mishap, amount: u64) {
        self.mishap_word(mishap).inspect(|word| _ = word.fetch_add(amount as i64, Relaxed));
    }
}
