//! What gives a source its events on the host's thread, and how notices get in order with messages.

use super::batch::Batch;
use aconn_base::error::Error;
use aconn_base::event::Event;
use aconn_base::memory;
use std::collections::VecDeque;

/// Where a source's events come from.
pub(crate) trait Feed: Send {
    /// The host has finished with what was lent.
    fn release(&mut self);
    fn has_notice(&self) -> bool;
    /// Whether there is anything to read. If so, the next read starts with it.
    fn find_frame(&mut self) -> bool;
    /// Acts on what the conductor has said. Nothing may be lent, since sessions can go.
    fn take_notices(&mut self, backlog: &mut Backlog);
    /// Reads frames into `batch`, which must have room for an event and a frame.
    fn read(&mut self, batch: &mut Batch);
    /// Stops checking that payloads are UTF-8.
    fn expect_binary(&mut self) {}
    /// A number that changes whenever a frame is read other than through a `Session`, as a Cluster's egress is.
    fn progress(&self) -> i64 {
        0
    }
}

/// Notices that no poll has had room for yet, and the failure that follows them.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(super) events: VecDeque<Event>,
    pub failure: Option<Error>,
    /// `events` is not empty, or there is a failure.
    pub(super) is_waiting: bool,
}

impl Backlog {
    /// Makes room for `count` events. False if there is no memory, and notices then wait in the mailbox.
    pub(super) fn has_room_for(&mut self, count: usize) -> bool {
        memory::reserve(&mut self.events, count)
    }

    /// Makes room for as many events as one notice can give.
    pub(super) fn has_room(&mut self) -> bool {
        self.has_room_for(4)
    }

    pub(super) fn push(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

#[inline(always)]
pub(super) fn fill(batch: &mut Batch, feed: &mut (impl Feed + ?Sized), backlog: &mut Backlog, may_take_notices: bool) {
    if feed.has_notice() || backlog.is_waiting {
        deliver_notices(batch, feed, backlog, may_take_notices);
    }
    if batch.has_room() {
        feed.read(batch);
    }
}

#[cold]
fn deliver_notices(batch: &mut Batch, feed: &mut (impl Feed + ?Sized), backlog: &mut Backlog, may_take_notices: bool) {
    if may_take_notices {
        feed.take_notices(backlog);
    }
    while let Some(event) = batch.has_room().then(|| backlog.events.pop_front()).flatten() {
        batch.push(event);
    }
    backlog.is_waiting = !backlog.events.is_empty() || backlog.failure.is_some();
}
