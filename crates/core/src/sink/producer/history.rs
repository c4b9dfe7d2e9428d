//! A producer's recordings, and where in them its last value is to be looked for.

use aconn_archives::mark::{FirstLife, Life, ProducerMark};
use aconn_base::config::Channel;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::Recording;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A life of a producer with many recordings names here the last stopped one that it saw, by id and stop
/// time. A copy has a stop time of its own, so only the Archive on which that life began has such a recording. There, no
/// newer life has a lower id.
const SEEN_KEY: &str = "aconn-seen";

fn seen_text(recording: &Recording) -> Option<String> {
    Some(format!("{}.{}", recording.id, recording.stop_time.filter(|_| !recording.is_active())?.0))
}

/// What a recording holds of one term. It begins with a frame, and no message reaches into it from the term before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TermRange {
    pub recording_id: RecordingId,
    pub start: Position,
    pub end: Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Content {
    /// The value of its last whole message.
    Value(i64),
    /// Only padding, or the first fragments of a message.
    NoMessage,
    Removed,
}

#[derive(Debug, PartialEq)]
pub(super) enum NextAction<'a> {
    /// Ask how far this active recording has got.
    Measure(RecordingId),
    Read(TermRange),
    /// The last value. No earlier recording matters: the life that wrote the message had stopped and read them all.
    Found(i64),
    /// None of these recordings has held a whole message. This is the highest value that they carry.
    Exhausted(Option<i64>),
    /// The last message was in this recording.
    Removed(&'a Recording),
}

struct Entry {
    recording: Recording,
    mark: ProducerMark,
    /// The recording's stop position, or how far it had got when it was measured.
    end: Option<Position>,
}

#[derive(Default)]
pub(super) struct History {
    entries: BTreeMap<RecordingId, Entry>,
    contents: BTreeMap<TermRange, Content>,
}

impl History {
    /// Forgets the recordings from this id on, which are being listed again.
    pub fn forget_from(&mut self, id: RecordingId) {
        self.entries.split_off(&id);
    }

    pub fn add(&mut self, recording: Recording, mark: ProducerMark) {
        self.entries.insert(recording.id, Entry { end: recording.stop_position, recording, mark });
    }

    pub fn measured(&mut self, id: RecordingId, position: Position) {
        self.entries.entry(id).and_modify(|entry| entry.end = Some(position));
    }

    pub fn read(&mut self, range: TermRange, content: Content) {
        self.contents.insert(range, content);
    }

    pub fn newest(&self) -> Option<(Life, &Recording)> {
        self.entries.values().max_by_key(|entry| entry.mark).map(|entry| (entry.mark.life, &entry.recording))
    }

    /// The parameter that tells later lives how far this one has looked.
    pub fn seen(&self) -> Option<(&'static str, String)> {
        Some((SEEN_KEY, self.entries.values().rev().find_map(|entry| seen_text(&entry.recording))?))
    }

    /// The life that began the sequence of the last value, once that has been found.
    pub fn first_life(&self) -> Option<FirstLife> {
        let has_message = |id: RecordingId| {
            self.contents
                .iter()
                .any(|(range, content)| range.recording_id == id && matches!(content, Content::Value(_)))
        };
        let with_value = self.entries.values().filter(|it| it.mark.after.is_some() || has_message(it.recording.id));
        FirstLife::after(&with_value.max_by_key(|entry| entry.mark)?.recording.channel.parse().ok()?)
    }

    /// Whether the recordings with lower ids than these are known to be of older lives. Ids alone do not show it, since an
    /// old life can be copied here at any time.
    pub fn rules_out_lower_ids(&self) -> bool {
        let has_seen_one = |entry: &Entry| {
            let channel = entry.recording.channel.parse::<Channel>().ok()?;
            let text = channel.get(SEEN_KEY)?;
            let seen = self.entries.get(&text.split_once('.')?.0.parse::<RecordingId>().ok()?)?;
            Some(seen_text(&seen.recording)? == text)
        };
        self.entries.values().rev().any(|entry| has_seen_one(entry) == Some(true))
    }

    /// In the order of their ids.
    pub fn active(&self) -> impl Iterator<Item = &Recording> {
        self.entries.values().map(|entry| &entry.recording).filter(|recording| recording.is_active())
    }

    /// Goes back from the newest recording, a term at a time, to the first whole message.
    pub fn next_action(&self) -> NextAction<'_> {
        let mut entries = Vec::from_iter(self.entries.values());
        // Copies have the mark of their original, and the one that goes furthest comes first.
        entries.sort_by_key(|entry| Reverse((entry.mark, entry.recording.stop_position.unwrap_or(Position::MAX))));
        // A mark alone is not enough while the message is there: an earlier life may have written since it was made.
        let mut carried = None;
        for (index, Entry { recording, mark, end }) in entries.iter().copied().enumerate() {
            let Some(mut end) = *end else { return NextAction::Measure(recording.id) };
            let mut content = Content::NoMessage;
            while content == Content::NoMessage && end > recording.start_position {
                let range = TermRange { recording_id: recording.id, start: recording.term_start(end - 1), end };
                let Some(known) = self.contents.get(&range) else { return NextAction::Read(range) };
                (content, end) = (*known, range.start);
            }
            match content {
                Content::Value(value) => return NextAction::Found(value.max(carried.unwrap_or(value))),
                Content::NoMessage if recording.original_start() == recording.start_position => {
                    carried = carried.max(mark.after);
                }
                // Another copy holds all that comes before this one.
                Content::NoMessage
                    if entries[index + 1..].iter().take_while(|other| other.mark == *mark).any(|other| {
                        other.recording.stop_position.is_some_and(|stop| stop >= recording.start_position)
                    }) => {}
                _ => {
                    return carried
                        .filter(|_| carried > mark.after)
                        .map_or(NextAction::Removed(recording), NextAction::Found);
                }
            }
        }
        NextAction::Exhausted(carried)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: i64 = 1024;

    /// Each is a life's number, the value that its mark carries, and the positions that are held.
    fn history(lives: &[(u64, Option<i64>, i64, i64)]) -> History {
        let mut history = History::default();
        for (id, &(number, after, start_position, stop)) in (0..).zip(lives) {
            let (term_length, segment_length, stop_position) = (TERM as i32, TERM as i32, Some(stop));
            let recording = Recording {
                id: RecordingId(id),
                term_length,
                segment_length,
                start_position: Position(start_position),
                stop_position: stop_position.map(Position),
                ..Recording::default()
            };
            history.add(recording, ProducerMark { life: Life { number, draw: 0 }, part: 0, after });
        }
        history
    }

    #[track_caller]
    fn expect_read(history: &mut History, recording_id: RecordingId, start: i64, end: i64, content: Content) {
        let range = TermRange { recording_id, start: Position(start), end: Position(end) };
        assert_eq!(history.next_action(), NextAction::Read(range));
        history.read(range, content);
    }

    #[test]
    fn only_the_terms_back_to_the_last_whole_message_are_read() {
        let mut history = history(&[(1, None, 0, 64), (2, Some(1), 0, 9 * TERM + 64), (3, Some(7), 0, 32)]);
        expect_read(&mut history, RecordingId(2), 0, 32, Content::NoMessage);
        expect_read(&mut history, RecordingId(1), 9 * TERM, 9 * TERM + 64, Content::NoMessage);
        expect_read(&mut history, RecordingId(1), 8 * TERM, 9 * TERM, Content::Value(8));
        assert_eq!(history.next_action(), NextAction::Found(8));
    }

    #[test]
    fn the_copies_of_one_life_are_read_from_the_furthest_back() {
        let mut history = history(&[(1, None, 0, 64), (1, None, 2 * TERM, 2 * TERM + 32), (1, None, 0, 2 * TERM)]);
        expect_read(&mut history, RecordingId(1), 2 * TERM, 2 * TERM + 32, Content::NoMessage);
        expect_read(&mut history, RecordingId(2), TERM, 2 * TERM, Content::Value(8));
        assert_eq!(history.next_action(), NextAction::Found(8));
    }

    #[test]
    fn only_a_later_life_stands_in_for_a_removed_message() {
        let purged = (2, Some(5), TERM, TERM);
        assert_eq!(history(&[purged, (3, Some(9), 0, 0)]).next_action(), NextAction::Found(9));
        // One that lost a race, and one that read the value before the purged recording held anything.
        for other in [(1, Some(5), 0, 0), (3, Some(5), 0, 0)] {
            assert!(matches!(
                history(&[purged, other]).next_action(),
                NextAction::Removed(Recording { id: RecordingId::FIRST, .. })
            ));
        }
    }
}
