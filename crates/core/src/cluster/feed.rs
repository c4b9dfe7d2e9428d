//! Egress on the host's thread. Replies are lent as copies, so that a host which keeps a batch holds nothing back.

use super::egress::{Egress, FrameOutcome, Shared, make_room};
use super::queue::{Item, Retention};
use crate::source::{Backlog, Batch, Feed, text_flag};
use aconn_base::config::ClusterConfig;
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::StreamId;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// The size of the buffer from which replies are lent. It holds several of the longest frames, and stays in cache.
const LENT_BYTES: usize = 256 * 1024;

pub(super) struct ClusterFeed {
    shared: Arc<Shared>,
    lender: Lender,
    failure: Option<Error>,
}

struct Lender {
    lent: Vec<u8>,
    stream_id: StreamId,
    is_text: bool,
    frames_read: i64,
}

impl ClusterFeed {
    pub fn new(shared: Arc<Shared>, config: &ClusterConfig) -> Self {
        let (lent, stream_id) = (Vec::with_capacity(LENT_BYTES), config.egress_stream_id.id());
        Self { shared, lender: Lender { lent, stream_id, is_text: !config.binary_mode, frames_read: 0 }, failure: None }
    }
}

impl Lender {
    #[inline]
    fn fill(&mut self, batch: &mut Batch, egress: &mut Egress) {
        while batch.has_room() {
            let item = match egress.queue().front() {
                Some(item) if make_room(&mut self.lent, item.length as usize) => {
                    egress.queue().pop(Some(&mut self.lent));
                    item
                }
                // The buffer is empty and cannot grow, so there is no memory for this reply.
                Some(item) if self.lent.is_empty() => {
                    egress.queue().pop(None);
                    Item { kind: ACONN_EVENT_MESSAGE_SKIPPED, length: 0, value: item.length.into(), ..item }
                }
                None if batch.wants_more() => {
                    let outcome = egress.read_frame(&mut self.lent, Retention::Always);
                    batch.fragments -= 1;
                    self.frames_read += i64::from(!matches!(outcome, FrameOutcome::Idle));
                    match outcome {
                        FrameOutcome::Idle => return,
                        FrameOutcome::Taken => continue,
                        FrameOutcome::Message(item) => item,
                    }
                }
                _ => return,
            };
            self.lend(batch, item);
        }
    }

    /// Adds `item` to the batch. If it is a message, its payload must be the last thing in `lent`.
    #[inline]
    fn lend(&self, batch: &mut Batch, item: Item) {
        let Item { kind, flags, length, session_id, position, value } = item;
        // An event has room for only the low half of a Cluster session's id.
        let (session_id, stream_id, position) = (session_id.0 as i32, self.stream_id.0, position.0);
        let mut event = Event { kind, flags, length, session_id, stream_id, position, value, ..Event::default() };
        if kind == ACONN_EVENT_MESSAGE {
            let payload = batch.copies.keep_if_caching(&self.lent[self.lent.len() - length as usize..]);
            (event.data, event.flags) = (payload.as_ptr(), text_flag(self.is_text, payload));
        }
        batch.push(event);
    }
}

impl Feed for ClusterFeed {
    fn expect_binary(&mut self) {
        self.lender.is_text = false;
    }

    fn release(&mut self) {
        self.lender.lent.clear();
    }

    fn has_notice(&self) -> bool {
        self.failure.is_some()
    }

    /// Always true, since only a read under the lock can tell.
    fn find_frame(&mut self) -> bool {
        true
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        backlog.failure = self.failure.clone();
    }

    fn read(&mut self, batch: &mut Batch) {
        self.shared.was_polled.store(true, Relaxed);
        let read = self.shared.try_read(|egress| {
            self.lender.fill(batch, egress);
            if egress.failure.is_some() && egress.queue().front().is_none() {
                self.failure.clone_from(&egress.failure);
            }
        });
        assert!(read.is_some() || !self.shared.is_poisoned(), "the conductor panicked while it read egress");
    }

    fn progress(&self) -> i64 {
        self.lender.frames_read
    }
}

impl Drop for ClusterFeed {
    fn drop(&mut self) {
        self.shared.is_source_closed.store(true, Release);
    }
}
