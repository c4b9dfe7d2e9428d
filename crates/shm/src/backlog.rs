//! A log in this process's own memory, which keeps each message until its reader releases it.
//!
//! A `Writer` fills it as it does a publication. The reader stands in for the driver: it zeroes what it releases, and
//! then raises the writer's limit. Until then it can read the same messages again.

use super::cnc::Cnc;
use super::counter_type;
use super::frame::HEADER_LENGTH;
use super::log_buffer::{LogBuffer, METADATA_LENGTH, TERM_COUNT};
use super::mapping::Mapping;
use super::publication::PublicationLog;
use super::reader::Frame;
use aconn_base::ids::{CounterId, EpochMillis, Position, RegistrationId, SessionId, StreamId, TermId};
use std::io;
use std::sync::Arc;
use std::time::Duration;

pub struct Backlog {
    publication: Arc<PublicationLog>,
    /// Both are boundaries of frames, and `released` is never beyond `read`.
    released: Position,
    read: Position,
}

impl Backlog {
    /// `length` is a power of two: how many bytes of frames may be unreleased. A message takes at most an eighth of it,
    /// and is never fragmented.
    pub fn new(length: usize) -> io::Result<Self> {
        assert!(length.is_power_of_two() && (1 << 16..=1 << 27).contains(&length));
        let mapping = Mapping::private(TERM_COUNT * length + METADATA_LENGTH)?;
        let log =
            LogBuffer { mapping, term_length: length, initial_term_id: TermId(0), mtu: HEADER_LENGTH + length / 8 };
        log.set_connected(true);
        let (cnc, id) = (Arc::new(Cnc::anonymous(1, Duration::ZERO, EpochMillis(0))), RegistrationId(1));
        let limit = cnc.allocate_counter(CounterId(0), counter_type::PUBLISHER_LIMIT, &[], [id, id]);
        limit.set_position(Position(length as i64));
        let publication = Arc::new(PublicationLog::new(log, limit, id, SessionId(0), StreamId(0), true));
        Ok(Self { publication, released: Position::ZERO, read: Position::ZERO })
    }

    /// What the writer writes to.
    pub fn publication(&self) -> &Arc<PublicationLog> {
        &self.publication
    }

    /// Passes over padding, and the messages that `take` accepts. Returns the position past them.
    #[inline]
    fn scan(&self, from: Position, mut take: impl FnMut(&Frame) -> bool) -> Position {
        self.publication.log.read_from(from, |frame| frame.is_padding() || take(&frame))
    }

    /// Offers the unread messages to `take`, and stops before one that it declines.
    #[inline]
    pub fn read(&mut self, take: impl FnMut(&Frame) -> bool) {
        self.read = self.scan(self.read, take);
    }

    pub fn has_unread(&self) -> bool {
        let mut is_found = false;
        self.scan(self.read, |_| {
            is_found = true;
            false
        });
        is_found
    }

    /// Frame headers included.
    pub fn unread_bytes(&self) -> usize {
        (self.publication.log.tail_position() - self.read).max(0) as usize
    }

    /// Makes every message that is kept unread.
    pub fn rewind(&mut self) {
        self.read = self.released;
    }

    /// Frees the oldest messages, read or not, up to the first that `is_done` declines. Returns the position past them.
    #[inline]
    pub fn release_while(&mut self, is_done: impl FnMut(&Frame) -> bool) -> Position {
        let (end, log) = (self.scan(self.released, is_done), &self.publication.log);
        if end == self.released {
            return end;
        }
        while self.released < end {
            let term_count = log.term_count(self.released);
            let offset = (self.released - log.term_start(term_count)) as usize;
            let length = ((end - self.released) as usize).min(log.term_length - offset);
            // SAFETY: the bytes are within one term. They hold whole frames, which the writer has published, and which
            // no `Frame` borrows any more. The writer stays within two terms of `released`, so it is not back here yet.
            unsafe { log.term(term_count).add(offset).write_bytes(0, length) };
            self.released += length as i64;
        }
        self.read = self.read.max(end);
        self.publication.limit.set_position(end + log.term_length as i64);
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Writer;
    use aconn_base::error::Status;
    use proptest::prelude::*;
    use std::collections::VecDeque;

    proptest! {
        #![proptest_config(seeded::cases(32))]

        #[test]
        fn it_keeps_each_message_whole_until_that_is_released(
            steps in prop::collection::vec((0..8, 0..=8192usize), 0..600),
        ) {
            let mut backlog = Backlog::new(1 << 16).unwrap();
            let (mut writer, mut kept) = (Writer::new(backlog.publication().clone()), VecDeque::new());
            for (value, (action, length)) in (0..).zip(steps) {
                if action == 0 {
                    let last_done = kept.drain(..kept.len().min(length % 16)).next_back().map(|(value, _)| value);
                    backlog.release_while(|frame| Some(frame.reserved_value()) <= last_done);
                } else {
                    let payload = vec![value as u8 | 1; length];
                    match writer.write(&payload, value) {
                        Ok(_) => kept.push_back((value, payload)),
                        Err(status) => prop_assert!(status == Status::BackPressured && kept.len() >= 6),
                    }
                }
                backlog.rewind();
                prop_assert_eq!(backlog.has_unread(), !kept.is_empty());
                let mut read = VecDeque::new();
                backlog.read(|frame| {
                    read.push_back((frame.reserved_value(), frame.payload.to_vec()));
                    frame.is_whole()
                });
                prop_assert!(read == kept && backlog.unread_bytes() == 0 && !backlog.has_unread());
            }
        }
    }
}
