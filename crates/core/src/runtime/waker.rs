//! How a host's thread gets its conductor's attention.

use super::control::Control;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::thread::Thread;

/// Has a handle polled now, from any thread. It keeps neither the handle nor its conductor alive.
#[derive(Clone)]
pub(crate) struct Waker {
    pub(super) control: Arc<Control>,
    /// The conductor's `is_asked` flag and its thread. None if the handle's owner polls the conductor itself.
    pub(super) conductor: Option<(Arc<AtomicBool>, Thread)>,
}

impl Waker {
    pub fn wake(&self) {
        self.control.request_poll();
        if let Some((is_asked, thread)) = &self.conductor {
            is_asked.swap(true, AcqRel);
            thread.unpark();
        }
    }
}
