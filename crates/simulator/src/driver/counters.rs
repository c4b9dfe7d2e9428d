//! The model driver's counters.

use crate::framework::Millis;
use aconn_base::ids::{CounterId, RegistrationId};
use aconn_shm::{Cnc, Counter, counter_type, system_counter};
use std::collections::VecDeque;
use std::sync::Arc;

pub const CAPACITY: usize = 8192;
pub const NO_ID: RegistrationId = RegistrationId(0);
const SYSTEM_COUNTERS: i32 = 34;
const REUSE_DELAY: Millis = 1000;

pub struct Allocated {
    pub id: CounterId,
    pub counter: Counter,
}

pub struct Counters {
    cnc: Arc<Cnc>,
    unused: i32,
    freed: VecDeque<(CounterId, Millis)>,
    errors: Counter,
}

impl Counters {
    pub fn new(cnc: &Arc<Cnc>) -> Self {
        (0..SYSTEM_COUNTERS)
            .for_each(|id| _ = cnc.allocate_counter(CounterId(id), counter_type::SYSTEM, &[], [NO_ID; 2]));
        let errors = Counter::new(cnc, system_counter::ERRORS).unwrap();
        Self { cnc: cnc.clone(), unused: SYSTEM_COUNTERS, freed: VecDeque::new(), errors }
    }

    pub fn allocate(&mut self, now: Millis, type_id: i32, key: &[u8], owner: [RegistrationId; 2]) -> Allocated {
        let is_reusable = self.freed.front().is_some_and(|&(_, since)| now >= since + REUSE_DELAY);
        let reused = is_reusable.then(|| self.freed.pop_front()).flatten();
        let id = reused.map_or(CounterId(self.unused), |(id, _)| id);
        self.unused = self.unused.max(id.0 + 1);
        Allocated { id, counter: self.cnc.allocate_counter(id, type_id, key, owner) }
    }

    pub fn free(&mut self, now: Millis, allocated: &Allocated) {
        self.cnc.free_counter(allocated.id);
        self.freed.push_back((allocated.id, now));
    }

    pub fn count_error(&self) {
        self.errors.set(self.errors.get() + 1);
    }
}
