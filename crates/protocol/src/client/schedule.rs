//! When the conductor is next to poll a handle.

use aconn_base::ids::{Position, StreamId};
use aconn_shm::{Alarm, Image};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

/// When a handle is next to be polled. Whatever it waits for can bring that forward.
#[derive(Clone)]
pub struct Schedule(Rc<Shared>);

struct Shared {
    due: Cell<Instant>,
    /// A frame on one of these makes the handle due at once.
    awaited: RefCell<Vec<(Arc<Image>, StreamId)>>,
}

impl Schedule {
    pub fn new(due: Instant) -> Self {
        Self(Rc::new(Shared { due: due.into(), awaited: RefCell::default() }))
    }

    pub fn due(&self) -> Instant {
        self.0.due.get()
    }

    /// Forgets all that the handle was waiting for.
    pub fn set(&self, due: Instant) {
        self.0.due.set(due);
        self.0.awaited.borrow_mut().clear();
    }

    pub fn poll_by(&self, due: Instant) {
        self.0.due.set(self.due().min(due));
    }

    /// The handle's next poll must read `image`.
    pub(super) fn await_frame(&self, image: &Arc<Image>, stream_id: StreamId) {
        self.0.awaited.borrow_mut().push((image.clone(), stream_id));
    }

    pub fn awaits_frame(&self) -> bool {
        !self.0.awaited.borrow().is_empty()
    }

    pub fn has_awaited_frame(&self) -> bool {
        self.0.awaited.borrow().iter().any(|(image, _)| image.has_unread_frame(Position::MAX))
    }

    /// Asks the writers of the awaited frames to end a sleep on the result. Look for such a frame after this.
    pub fn set_alarm(&self) -> Option<Alarm> {
        let set = |(image, stream_id): &(Arc<Image>, StreamId)| {
            let alarm = image.alarm(*stream_id);
            image.wake_waiters();
            alarm
        };
        self.0.awaited.borrow().iter().map(set).reduce(Alarm::joined_by)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_awaited_only_until_the_next_poll() {
        let (now, stream_id) = (Instant::now(), StreamId(1));
        let (schedule, mut header) = (Schedule::new(now), [0; 32]);
        schedule.await_frame(&Image::holding(&header, 0, false, true), stream_id);
        assert!(schedule.set_alarm().is_some() && !schedule.has_awaited_frame());
        // The length, the flags of a whole message, and the type of data.
        (header[0], header[5], header[6]) = (32, 0xc0, 1);
        schedule.await_frame(&Image::holding(&header, 0, false, true), stream_id);
        assert!(schedule.has_awaited_frame());
        schedule.set(now);
        assert!(schedule.set_alarm().is_none() && !schedule.has_awaited_frame());
    }
}
