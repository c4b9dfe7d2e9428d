//! Checks what a source makes of recorded data that it cannot get.

use crate::fixture::*;

/// An Archive-mode source, with all that it has given.
pub struct Reader {
    pub source: Source,
    pub seen: Vec<Seen>,
    mode: &'static str,
    on_missing: OnMissing,
}

/// Messages that are gone from one recording.
#[derive(Clone, Debug)]
pub struct Hole {
    pub recording_id: i64,
    /// The number of the message at position 0.
    pub first_number: u64,
    pub positions: Range<i64>,
}

impl Hole {
    /// In the recording at `index` of a series.
    pub fn in_series(series: &[Recording], index: usize, positions: Range<i64>) -> Self {
        Self { recording_id: series[index].id, first_number: index as u64 * PER_RECORDING, positions }
    }

    pub fn numbers(&self) -> Range<u64> {
        let number = |position| self.first_number + (position / FRAME) as u64;
        number(self.positions.start)..number(self.positions.end)
    }
}

#[track_caller]
pub fn assert_has_numbers(text: &str, wanted: &[i64]) {
    let found: Vec<i64> = text.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect();
    assert!(wanted.iter().all(|number| found.contains(number)), "{text:?} lacks one of {wanted:?}");
}

pub fn gaps(seen: &[Seen]) -> Vec<i64> {
    seen.iter().filter(|seen| seen.kind == ACONN_EVENT_GAP).map(|gap| gap.value).collect()
}

impl Reader {
    #[track_caller]
    pub fn open(config: &Value, mode: &'static str, on_missing: OnMissing) -> Self {
        Self { source: source(&on_missing.apply(&reading_all(config, mode))), seen: Vec::new(), mode, on_missing }
    }

    /// One in each mode, having read `count` messages.
    pub fn both(config: &Value, on_missing: OnMissing, count: usize) -> [Self; 2] {
        ARCHIVE_MODES.map(|mode| {
            let mut reader = Self::open(config, mode, on_missing);
            reader.seen = read_messages(&mut reader.source, count);
            reader
        })
    }

    /// Reads until the source fails, or has ended or caught up having got to `end` or to a GAP after its last message.
    #[track_caller]
    pub fn read_on(&mut self, end: u64) -> Result<(), Status> {
        let (mode, start) = (self.mode, self.seen.len());
        let what = format!("a failure, or the end of the {mode} source");
        wait_for(&what, || {
            loop {
                match poll(&mut self.source, 100) {
                    Ok(events) if events.is_empty() => break,
                    Ok(events) => self.seen.extend(events),
                    Err(status) => return Some(Err(status)),
                }
            }
            let has_all = messages(&self.seen).next_back().is_some_and(|last| last.number() + 1 >= end);
            let tail = || self.seen[start..].iter().rev().take_while(|seen| !seen.is_message());
            let has = |kind| tail().any(|seen| seen.kind == kind);
            let has_ended = self.seen.last().is_some_and(|last| last.kind == ACONN_EVENT_REPLAY_ENDED);
            let is_level = mode == "CATCH_UP" && (has_all || has(ACONN_EVENT_GAP) && has(ACONN_EVENT_CAUGHT_UP));
            (is_level || has_ended).then_some(Ok(()))
        })
    }

    pub fn describe(&self) -> String {
        let (mode, count, notices) = (self.mode, messages(&self.seen).count(), notices(&self.seen));
        format!("{mode} gave {count} messages and notices {notices:?}; last error {:?}", self.source.last_error())
    }

    #[track_caller]
    pub fn assert_whole(&mut self, expected: Range<u64>) {
        assert_eq!(self.read_on(expected.end), Ok(()), "{}", self.describe());
        assert_numbers(&self.seen, expected);
        assert_eq!(gaps(&self.seen), [0; 0], "{}", self.describe());
    }

    /// The error must give a checkpoint that neither repeats nor skips what was delivered.
    #[track_caller]
    pub fn assert_names_checkpoint(&self, or_else: (i64, i64)) {
        let last = [messages(&self.seen).next_back(), self.seen.last()].into_iter().flatten();
        let mut checkpoints = last.map(|seen| (seen.recording_id, seen.position)).chain([or_else]);
        let error = self.source.last_error();
        let is_named = checkpoints.any(|(id, at)| error.contains(&format!("Reached recording {id} position {at}")));
        assert!(is_named, "no checkpoint reached: {}", self.describe());
    }

    /// Of the messages `all`, the source must give those before `hole`, and may give those in it that were on their
    /// way. Then it must fail with `status`, or give one exact GAP and the rest. Returns the positions that it missed.
    #[track_caller]
    pub fn assert_stops_or_skips(&mut self, all: Range<u64>, hole: &Hole, status: Status) -> Range<i64> {
        let (outcome, gone) = (self.read_on(all.end), hole.numbers());
        let expected = if self.on_missing == OnMissing::Skip { Ok(()) } else { Err(status) };
        assert_eq!(outcome, expected, "{hole:?}: {}", self.describe());

        let at = self.seen.iter().position(|seen| seen.kind == ACONN_EVENT_GAP).unwrap_or(self.seen.len());
        let (before, after) = self.seen.split_at(at);
        let next = all.start + messages(before).count() as u64;
        assert!(gone.contains(&next), "it broke off at message {next}, outside {gone:?}: {}", self.describe());
        assert_numbers(before, all.start..next);
        let missed = (next - hole.first_number) as i64 * FRAME..hole.positions.end;
        if self.on_missing == OnMissing::Skip {
            assert_eq!(gaps(after), [missed.end - missed.start], "{hole:?}: {}", self.describe());
            assert_numbers(after, gone.end..all.end);
            assert_eq!(self.source.metrics().gap_count, 1);
        } else {
            assert!(after.is_empty(), "a GAP without skipMissing: {}", self.describe());
            assert_mentions(&self.source.last_error(), &[&format!("recording {}", hole.recording_id)]);
            self.assert_names_checkpoint((hole.recording_id, missed.start));
            assert_eq!(self.source.metrics().state, ACONN_STATE_FAILED);
        }
        missed
    }

    #[track_caller]
    pub fn assert_reports_removal(&mut self, all: Range<u64>, hole: &Hole) {
        let missed = self.assert_stops_or_skips(all, hole, Status::NoRecording);
        if self.on_missing == OnMissing::Fail {
            assert_has_numbers(&self.source.last_error(), &[missed.start, missed.end]);
        }
    }
}
