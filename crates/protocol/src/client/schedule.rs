//! When the conductor is next to poll a handle.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

/// When a handle is next to be polled. Whatever it waits for can bring that forward.
#[derive(Clone)]
pub struct Schedule(Rc<Cell<Instant>>);

impl Schedule {
    pub fn new(due: Instant) -> Self {
        Self(Rc::new(due.into()))
    }

    pub fn due(&self) -> Instant {
        self.0.get()
    }

    pub fn set(&self, due: Instant) {
        self.0.set(due);
    }

    pub fn poll_by(&self, due: Instant) {
        self.set(self.due().min(due));
    }
}
