//! Remembers where sessions broke off, so that one that returns is neither repeated nor passed over in silence.

use aconn_base::ids::{Position, RegistrationId, SessionId, TermId};
use std::collections::VecDeque;

/// Beyond this many departures, the oldest is forgotten. The host has had an UNCLEAN flag for it.
const LIMIT: usize = 4096;

/// A session id and an initial term id. The id alone can be reused by an unrelated stream.
type Stream = (SessionId, TermId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Return {
    /// No session of this stream has broken off before.
    NewStream,
    /// The session can go on exactly where it broke off, which is this position.
    At(Position),
    /// The session goes on after this many bytes, which are missed.
    After(i64),
}

/// For each session that broke off: its stream, its log while that id still means something, and its position.
#[derive(Default)]
pub(super) struct Departures(VecDeque<(Stream, Option<RegistrationId>, Position)>);

impl Departures {
    pub fn left(&mut self, stream: Stream, log_id: RegistrationId, position: Position) {
        if self.0.len() == LIMIT {
            self.0.pop_front();
        }
        self.0.push_back((stream, Some(log_id), position));
    }

    /// A new driver numbers its logs afresh, so an id that matches no longer means the same log.
    pub fn forget_logs(&mut self) {
        self.0.iter_mut().for_each(|(_, log_id, _)| *log_id = None);
    }

    pub fn returned(&mut self, stream: Stream, log_id: RegistrationId, join_position: Position) -> Return {
        let index = self.0.iter().rposition(|&(known, ..)| known == stream);
        match index.and_then(|index| self.0.remove(index)) {
            Some((_, _, position)) if join_position > position => Return::After(join_position - position),
            // An earlier position in another log is a publisher that started again with the same pinned ids.
            Some((_, log, position)) if join_position == position || log == Some(log_id) => Return::At(position),
            _ => Return::NewStream,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_leaving_at_640((session, term): (i32, i32), log: i64, joins_at: i64) -> Return {
        let mut departures = Departures::default();
        departures.left((SessionId(7), TermId(1)), RegistrationId(100), Position(640));
        departures.returned((SessionId(session), TermId(term)), RegistrationId(log), Position(joins_at))
    }

    #[test]
    fn a_return_is_judged_by_stream_log_and_position() {
        assert_eq!(after_leaving_at_640((7, 1), 101, 960), Return::After(320));
        assert_eq!(after_leaving_at_640((7, 1), 101, 640), Return::At(Position(640)));
        assert_eq!(after_leaving_at_640((7, 1), 100, 320), Return::At(Position(640)));
        assert_eq!(after_leaving_at_640((7, 1), 101, 0), Return::NewStream);
        assert_eq!(after_leaving_at_640((7, 2), 101, 960), Return::NewStream);
    }

    #[test]
    fn memory_is_bounded() {
        let mut departures = Departures::default();
        (0..2 * LIMIT as i32)
            .for_each(|id| departures.left((SessionId(id), TermId(0)), RegistrationId(0), Position::ZERO));
        assert_eq!(departures.0.len(), LIMIT);
    }
}
