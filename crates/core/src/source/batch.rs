//! The host's array of events, as one poll fills it.

use aconn_base::event::*;
use aconn_base::memory;
use aconn_base::metrics::{AnyMeters, SourceMeters};
use aconn_base::report::{Report, Topic};

/// The size of the buffer for one poll's copies. It holds several of the longest frames, and stays in cache.
const ARENA_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Caching {
    Off,
    /// Each payload is copied into the cache, and outlives its poll.
    On,
    /// The cache can take no more. The last payload may still be lent by its session, so nothing is released.
    OutOfMemory,
}

/// Payloads that are lent as copies.
pub(crate) struct Copies {
    /// The copies of one poll. It never grows, so that what is in it never moves.
    arena: Vec<u8>,
    /// The copies that `cacheEventLog` keeps. No block of it grows either.
    cache: Vec<Vec<u8>>,
    pub caching: Caching,
}

/// Copies `payload` to the end of `block`, and gives the copy. None if there is no room for it.
#[inline(always)]
fn append<'a>(block: &'a mut Vec<u8>, payload: &[u8]) -> Option<&'a [u8]> {
    let start = block.len();
    if payload.len() > block.capacity() - start {
        return None;
    }
    block.extend_from_slice(payload);
    Some(&block[start..])
}

impl Copies {
    /// None if there is no memory.
    pub fn new(caching: Caching) -> Option<Self> {
        let mut arena = Vec::new();
        memory::grow_to(&mut arena, ARENA_BYTES).then_some(Self { arena, cache: Vec::new(), caching })
    }

    #[inline(always)]
    pub fn is_caching(&self) -> bool {
        self.caching != Caching::Off
    }

    #[inline]
    pub fn release(&mut self) {
        self.arena.clear();
    }

    pub fn free_cache(&mut self) {
        self.cache = Vec::new();
    }

    /// A copy of `payload`. None if there is no room until the next release.
    #[inline(always)]
    pub fn copy(&mut self, payload: &[u8]) -> Option<&[u8]> {
        if self.is_caching() { self.keep(payload) } else { append(&mut self.arena, payload) }
    }

    /// A copy of `payload` in the cache, or `payload` itself if it is not to be cached or cannot be.
    pub fn keep_if_caching<'a>(&'a mut self, payload: &'a [u8]) -> &'a [u8] {
        if self.is_caching() { self.keep(payload).unwrap_or(payload) } else { payload }
    }

    #[cold]
    fn keep(&mut self, payload: &[u8]) -> Option<&[u8]> {
        if self.cache.last().is_none_or(|block| payload.len() > block.capacity() - block.len()) {
            // A long message has a block of its own size, so that no more than an eighth of the cache is unused.
            let (mut block, length) =
                (Vec::new(), if payload.len() > ARENA_BYTES / 8 { payload.len() } else { ARENA_BYTES });
            if !memory::reserve(&mut self.cache, 1) || !memory::grow_to(&mut block, length) {
                self.caching = Caching::OutOfMemory;
                return None;
            }
            self.cache.push(block);
        }
        append(self.cache.last_mut()?, payload)
    }
}

/// What a poll has gathered so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub events: usize,
    pub bytes: usize,
    /// Events that are not plain messages: notices, and messages with a flag to count.
    pub unusual: usize,
}

#[inline(always)]
fn is_unusual(event: &Event) -> bool {
    event.kind != ACONN_EVENT_MESSAGE || event.flags & ACONN_FLAG_INVALID_UTF8 != 0
}

pub(crate) struct Batch<'a> {
    pub events: &'a mut [Event],
    pub tally: Tally,
    /// How many more frames may be read.
    pub fragments: usize,
    /// The last batch had room left.
    pub is_keeping_up: bool,
    pub copies: &'a mut Copies,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.tally.events < self.events.len()
    }

    #[inline(always)]
    pub fn wants_more(&self) -> bool {
        self.has_room() && self.fragments > 0
    }

    /// Adds an event. The batch must have room for it.
    pub fn push(&mut self, event: Event) {
        debug_assert!(
            event.kind == ACONN_EVENT_MESSAGE || (event.data.is_null() && event.length == 0),
            "a notice has a payload"
        );
        self.events[self.tally.events] = event;
        self.tally.events += 1;
        self.tally.bytes += event.length as usize;
        self.tally.unusual += usize::from(is_unusual(&event));
    }

    fn is_tally_right(&self) -> bool {
        let events = &self.events[..self.tally.events];
        self.tally.bytes == events.iter().map(|event| event.length as usize).sum::<usize>()
            && self.tally.unusual == events.iter().filter(|event| is_unusual(event)).count()
    }

    /// Adds the batch to the metrics.
    #[inline(always)]
    pub fn count(&self, report: &Report<SourceMeters>) {
        debug_assert!(self.is_tally_right(), "the tally does not match the events");
        let mut messages = self.tally.events;
        if self.tally.unusual > 0 {
            messages -= count_unusual(&self.events[..self.tally.events], report);
        }
        report.meters.received_count.add(messages as u64);
        report.meters.received_bytes.add(self.tally.bytes as u64);
    }
}

/// Counts and warns of notices and flagged messages. Returns how many of `events` are not messages.
#[cold]
fn count_unusual(events: &[Event], report: &Report<SourceMeters>) -> usize {
    let meters = &report.meters;
    for &Event { kind, flags, session_id, position, value, .. } in events {
        match kind {
            ACONN_EVENT_MESSAGE if flags & ACONN_FLAG_INVALID_UTF8 != 0 => {
                meters.invalid_utf8_count.add(1);
                let advice = "It is delivered unaltered; for binary payloads, set binaryMode";
                report.warn(Topic::Payload, format_args!("a message of session {session_id} is not UTF-8. {advice}"));
            }
            ACONN_EVENT_SESSION_JOINED => meters.session_count.add(1),
            ACONN_EVENT_SESSION_LEFT => {
                meters.session_count.set(meters.session_count.get().saturating_sub(1));
                if flags & ACONN_FLAG_UNCLEAN != 0 {
                    meters.unclean_count.add(1);
                    report.warn(
                        Topic::Loss,
                        format_args!("session {session_id} left at position {position} with no end of stream"),
                    );
                }
            }
            ACONN_EVENT_GAP => {
                meters.gap_count.add(1);
                meters.share_mishaps();
                let size = if value < 0 { "an unknown number of".to_owned() } else { value.to_string() };
                report.warn(
                    Topic::Loss,
                    format_args!("missed {size} bytes of session {session_id} at position {position}"),
                );
            }
            ACONN_EVENT_MESSAGE_SKIPPED => {
                meters.skipped_count.add(1);
                meters.share_mishaps();
                report.warn(
                    Topic::Drop,
                    format_args!("skipped a message of {value} bytes: it is longer than maxMessageBytes, or there is no memory for it"),
                );
            }
            ACONN_EVENT_FELL_BEHIND => meters.fell_behind_count.add(1),
            _ => {}
        }
    }
    events.iter().filter(|event| event.kind != ACONN_EVENT_MESSAGE).count()
}
