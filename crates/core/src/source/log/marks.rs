//! The place after each event that the host has not finished with, so that a token can follow any of them.

use aconn_archives::log_token::Place;
use aconn_base::memory;
use std::collections::VecDeque;

pub(in crate::source) struct Marks {
    /// The place before the first of `queue`.
    settled: Place,
    /// For the events of the last poll, and then for those that were read ahead of the next.
    queue: VecDeque<Place>,
    /// How many events the last poll gave.
    lent: usize,
}

impl Marks {
    pub(super) fn new(start: Place) -> Self {
        Self { settled: start, queue: VecDeque::new(), lent: 0 }
    }

    /// False if there is no memory. It allocates only for a poll that is longer than any before.
    #[inline]
    pub(super) fn has_room_for(&mut self, count: usize) -> bool {
        memory::reserve(&mut self.queue, count)
    }

    /// Notes the place after the next event.
    #[inline]
    pub(super) fn push(&mut self, place: Place) {
        self.queue.push_back(place);
    }

    /// Moves the place after the last event on, over entries that gave none. So the token of a quiet stream does not
    /// keep a busy log from being purged.
    #[inline]
    pub(super) fn extend_last(&mut self, place: Place) {
        *self.queue.back_mut().unwrap_or(&mut self.settled) = place;
    }

    /// The first `count` events have been given to the host.
    #[inline]
    pub fn lend(&mut self, count: usize) {
        self.lent = count.min(self.queue.len());
    }

    /// The host has finished with the events that it was lent.
    #[inline]
    pub fn settle(&mut self) {
        self.settled = self.after(self.lent);
        self.queue.drain(..std::mem::take(&mut self.lent));
    }

    /// The place after the first `done` of the events that are lent.
    #[inline]
    pub(super) fn after(&self, done: usize) -> Place {
        done.min(self.lent).checked_sub(1).map_or(self.settled, |last| self.queue[last])
    }
}
