//! Events that have been read from egress, and wait for the host.

use aconn_base::event::*;
use aconn_base::ids::{ClusterSessionId, Position};
use aconn_base::memory;
use std::collections::VecDeque;

/// An event without its payload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Item {
    pub kind: u32,
    pub flags: u32,
    pub length: u32,
    pub session_id: ClusterSessionId,
    pub position: Position,
    pub value: i64,
}

/// Whether a message may be dropped for want of room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Retention {
    /// The host's own thread is reading, and takes the message before it reads any more.
    Always,
    WithinLimit,
}

pub(super) struct Queue {
    items: VecDeque<Item>,
    payloads: VecDeque<u8>,
    pub limit: usize,
}

/// How much room each message must leave in the queue, so that notices, which are never dropped, need no more memory.
const SPARE_ITEMS: usize = 16;

impl Queue {
    pub fn new(limit: usize) -> Self {
        Self { items: VecDeque::with_capacity(SPARE_ITEMS), payloads: VecDeque::new(), limit }
    }

    #[inline]
    pub fn front(&self) -> Option<Item> {
        self.items.front().copied()
    }

    pub fn bytes(&self) -> usize {
        self.payloads.len() + self.items.len() * size_of::<Item>()
    }

    pub fn push_notice(&mut self, notice: Item) {
        debug_assert!(notice.kind != ACONN_EVENT_MESSAGE && notice.length == 0, "a notice has a payload");
        self.items.push_back(notice);
    }

    /// Queues a message. If there is no room, a GAP of `stream_bytes` takes its place, or the GAP before it grows by
    /// that.
    pub fn push_message(&mut self, message: Item, payload: &[u8], stream_bytes: i64, retention: Retention) {
        debug_assert_eq!((message.kind, message.length as usize), (ACONN_EVENT_MESSAGE, payload.len()));
        let is_allowed =
            retention == Retention::Always || self.bytes() + size_of::<Item>() + payload.len() <= self.limit;
        if is_allowed
            && memory::reserve(&mut self.items, SPARE_ITEMS)
            && memory::reserve(&mut self.payloads, payload.len())
        {
            self.items.push_back(message);
            self.payloads.extend(payload);
            return;
        }
        match self.items.back_mut() {
            Some(gap @ Item { kind: ACONN_EVENT_GAP, value: 0.., .. }) => {
                (gap.position, gap.value) = (message.position, gap.value + stream_bytes);
            }
            _ => self.push_notice(Item { kind: ACONN_EVENT_GAP, length: 0, value: stream_bytes, ..message }),
        }
    }

    /// Removes the front, and adds its payload to `taken` if that is given.
    pub fn pop(&mut self, taken: Option<&mut Vec<u8>>) {
        let length = self.items.pop_front().map_or(0, |item| item.length as usize);
        if let Some(taken) = taken {
            let (first, second) = self.payloads.as_slices();
            let in_first = length.min(first.len());
            taken.extend_from_slice(&first[..in_first]);
            taken.extend_from_slice(&second[..length - in_first]);
        }
        self.payloads.drain(..length);
        debug_assert!(!self.items.is_empty() || self.payloads.is_empty(), "a payload has outlasted its message");
    }
}
