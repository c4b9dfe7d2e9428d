//! Safe views of lent payloads.

use super::{Batch, Source};
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_REPLAY_ENDED, Event};
use aconn_protocol::archive::value_at;
use std::time::Duration;

/// The most events in one poll of a `Buffered`, whatever `fragmentLimit` is.
const MAX_EVENTS: usize = 1024;

/// An event whose payload is still lent.
#[derive(Clone, Copy)]
pub struct Lent<'a> {
    pub event: &'a Event,
    /// Empty unless the event is a message.
    pub payload: &'a [u8],
}

/// # Safety
/// A poll wrote the events, and their source is not used until `'a` is over.
#[inline(always)]
unsafe fn lend<'a>(events: &'a [Event]) -> impl ExactSizeIterator<Item = Lent<'a>> + Clone {
    events.iter().map(|event| match event.length {
        0 => Lent { event, payload: &[] },
        // SAFETY: the caller's promise.
        length => Lent { event, payload: unsafe { std::slice::from_raw_parts(event.data, length as usize) } },
    })
}

impl Batch<'_> {
    /// Gives each message the number at `offset` of its payload as its value, or 0 if it has none. The feed has finished with
    /// the batch, since tokens and producers go by the reserved value.
    #[inline(never)]
    pub(super) fn take_values_from_payloads(&mut self, offset: usize) {
        for event in self.events[..self.tally.events].iter_mut().filter(|event| event.kind == ACONN_EVENT_MESSAGE) {
            // SAFETY: the poll that is under way wrote it, and has yet to release anything.
            let payload = unsafe { lend(std::slice::from_ref(event)) }.next().map(|lent| lent.payload);
            event.value = payload.and_then(|payload| value_at(payload, offset)).unwrap_or(0);
        }
    }
}

impl Source {
    /// Polls. The source stays borrowed, so that nothing can take the payloads back while they are in use.
    #[inline]
    pub fn receive<'a>(
        &'a mut self,
        events: &'a mut [Event],
    ) -> Result<impl ExactSizeIterator<Item = Lent<'a>>, Status> {
        let count = self.poll(events)?;
        // SAFETY: this poll wrote them, and `self` is borrowed for as long.
        Ok(unsafe { lend(&events[..count]) })
    }
}

/// A source whose host takes a poll's events a few at a time. They count as read once it has taken the last.
pub struct Buffered {
    source: Source,
    events: Box<[Event]>,
    /// The events from `next` up to `count` are lent, and not yet taken.
    next: usize,
    count: usize,
    /// Where the last `take_each` began.
    first: usize,
}

impl Buffered {
    pub fn new(source: Source) -> Self {
        Self { source, events: vec![Event::default(); MAX_EVENTS].into(), next: 0, count: 0, first: 0 }
    }

    /// Up to `limit` of the next events, which are not taken until `advance`. It never waits.
    #[inline]
    pub fn peek(&mut self, limit: usize) -> Result<impl ExactSizeIterator<Item = Lent<'_>> + Clone, Status> {
        if self.next == self.count && !self.has_ended() {
            (self.next, self.count) = (0, 0);
            self.count = self.source.poll(&mut self.events)?;
        }
        // SAFETY: the last poll wrote them. No method polls or waits again until all of them are taken.
        Ok(unsafe { lend(&self.events[self.next..self.count.min(self.next.saturating_add(limit))]) })
    }

    /// Takes that many of the events that were peeked at.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.next = self.count.min(self.next + count);
        if count > 0 {
            self.release_if_taken();
        }
    }

    /// Lets the batch count as read, if all of it has been taken.
    #[inline]
    pub fn release_if_taken(&mut self) {
        if self.next == self.count {
            _ = self.source.poll(&mut []);
        }
    }

    /// The events that are left, or else those of a new poll. Each is taken as the iterator gives it.
    #[inline]
    pub fn take_each(&mut self) -> Result<impl ExactSizeIterator<Item = Lent<'_>>, Status> {
        if self.next == self.count {
            (self.first, self.next, self.count) = (0, 0, 0);
            self.count = self.source.poll(&mut self.events)?;
        }
        self.first = self.next;
        let next = &mut self.next;
        // SAFETY: the last poll wrote them, and `self` is borrowed for as long as they are in use.
        Ok(unsafe { lend(&self.events[self.first..self.count]) }.inspect(move |_| *next += 1))
    }

    /// Whether REPLAY_ENDED has been taken.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.events[..self.next].last().is_some_and(|event| event.kind == ACONN_EVENT_REPLAY_ENDED)
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<(), Status> {
        if self.next < self.count { Ok(()) } else { self.source.wait(timeout) }
    }

    /// The token that follows what has been taken.
    pub fn checkpoint(&mut self, text: &mut [u8]) -> Result<usize, Status> {
        self.source.checkpoint(self.next, text)
    }

    /// As `checkpoint`, but it follows at most `done` of the events of the last `take_each`.
    pub fn checkpoint_after(&mut self, done: usize, text: &mut [u8]) -> Result<usize, Status> {
        self.source.checkpoint(self.first.saturating_add(done).min(self.next), text)
    }

    pub fn descriptor(&mut self) -> Result<std::os::fd::RawFd, Status> {
        self.source.descriptor()
    }

    pub fn start_complete(&mut self) {
        self.source.start_complete();
    }

    pub fn expect_binary(&mut self) {
        self.source.expect_binary();
    }

    pub fn source(&self) -> &Source {
        &self.source
    }
}

impl Drop for Buffered {
    /// Keeps messages that were never taken from counting as read, so that a publisher's flush does not vouch for them.
    fn drop(&mut self) {
        let left = &self.events[self.next..self.count];
        self.source.has_undelivered = left.iter().any(|event| event.kind == ACONN_EVENT_MESSAGE);
    }
}
