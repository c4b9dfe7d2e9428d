//! A GAP in the Archive modes must be true, allowed, in its place and of its size. It then settles what it covers.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate};
use super::rules::Rule;
use crate::framework::{FaultKind, Millis, fail, require};
use crate::site::SiteFault;
use crate::site::archive::SEGMENT_LENGTH;
use crate::site::truth::{Frame, FrameId, Removal, Stay, Stretch};
use aconn_base::event::Event;
use aconn_base::ids::{Position, RecordingId, SessionId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The frames that a sized GAP would cover, if it began at the first.
struct Cover {
    publication: usize,
    frames: Vec<usize>,
    /// Nothing but padding, and messages that the host must not be given, lies between it and what the host has had.
    is_adjacent: bool,
    /// It ends where a recording, a term or the publication begins or ends.
    ends_at_edge: bool,
    /// It covers the next message that is due.
    has_next_due: bool,
}

impl Account {
    pub fn gap(&mut self, evidence: &Evidence, event: &Event) {
        let session_id = SessionId(event.session_id);
        // One that names no session can stand for several things, and the judge cannot tell which it is.
        let is_explained = self.report_passed_over(evidence, session_id, event.value)
            | (event.value == -1
                && (self.report_overlapped(evidence, session_id)
                    || self.report_first_recording(evidence, session_id)
                    || self.report_later(evidence, session_id)
                    || self.report_values(evidence, session_id)));
        let is_explained = is_explained || self.report_from_position(evidence, session_id, event.value);
        self.note_gap_in_values(evidence, session_id);
        if is_explained {
        } else if event.value == -1 {
            self.unsized_gap(evidence, session_id);
        } else {
            self.allow_traces_again(evidence, session_id);
            self.allow_repeats_of_new(evidence, session_id);
            self.sized_gap(evidence, session_id, Position(event.position), event.value);
        }
    }

    pub fn report(&mut self, evidence: &Evidence, id: MessageId, fate: Fate) {
        if self.fate(evidence, id) != Fate::Barred {
            self.set_fate(id, fate);
        }
    }

    fn sized_gap(&mut self, evidence: &Evidence, session_id: SessionId, position: Position, bytes: i64) {
        let name = &evidence.options.name;
        let publications =
            (0..evidence.truth.publications.len()).filter(|&it| evidence.publication(it).has_session(session_id));
        let covers = publications.flat_map(|publication| self.covers(evidence, publication, bytes));
        let covers = covers.filter(|cover| cover.is_adjacent || cover.ends_at_edge);
        // Of several publications with one session id, it is of one that is owed something. In ARCHIVE mode it can end anywhere.
        let is_owed = |cover: &Cover| {
            (cover.ends_at_edge || !evidence.follows())
                && self.undelivered(evidence, cover.publication).any(|id| self.is_due(evidence, id))
        };
        // Within a publication that has been begun, the event's position is where the source stood.
        let is_at_position = |cover: &Cover| {
            position > Position::ZERO
                && evidence.publication(cover.publication).frames[cover.frames[0]].start == position
        };
        let Some(cover) = covers.min_by_key(|cover| {
            Reverse((is_at_position(cover), is_owed(cover), cover.ends_at_edge, cover.has_next_due, cover.is_adjacent))
        }) else {
            fail!(
                "false-gap",
                "{name} was told of {bytes} bytes, and no hole of that size comes next in session {session_id}"
            )
        };
        let (publication, frames) = (cover.publication, &evidence.publication(cover.publication).frames);
        for id in cover.frames.iter().filter_map(|&it| Some(MessageId { publication, index: frames[it].message? })) {
            let is_removal = evidence.was_recorded(id)
                && self.fate(evidence, id) == Fate::Owed
                && self.excuse(evidence, id).is_none();
            let is_allowed = evidence.options.skips_missing
                || !is_removal
                || evidence.is_whole(id)
                || evidence.is_held(&evidence.frames(id)[0])
                || looks_like_late_start(evidence, id).is_some()
                || is_trace_unseen(evidence, id).is_some();
            require!(
                is_allowed,
                "gap-not-allowed",
                "{name} has no skipMissing, and got a GAP for {}",
                evidence.describe(id)
            );
            self.report(evidence, id, Fate::Reported);
        }
        let (progress, end) = (self.progress_mut(publication), cover.frames.last().map_or(0, |last| last + 1));
        (progress.reported_to, progress.reported_in_run_to) = (end.max(progress.reported_to), end);
    }

    /// Each way in which that many bytes are missing before the next message that is due.
    fn covers(&self, evidence: &Evidence, index: usize, bytes: i64) -> Vec<Cover> {
        let (publication, progress) = (evidence.publication(index), self.progress(index));
        let floor = progress.delivered_to.max(progress.reported_in_run_to);
        let next_due = self.undelivered(evidence, index).find(|&id| self.is_due(evidence, id));
        let ceiling =
            next_due.map_or(publication.frames.len(), |id| evidence.message(id).frames.start + 1).max(floor + 1);
        let is_missing = |at: usize| match publication.frames[at].message {
            Some(message) => evidence.was_message_missing(MessageId { publication: index, index: message }),
            None => true,
        };
        let mut covers = Vec::new();
        for branch in 0..publication.branches.len() {
            let is_on_branch =
                |frame: &Frame| frame.branch <= branch && publication.overwritten_at(frame, branch).is_none();
            let path =
                Vec::from_iter((floor..publication.frames.len()).filter(|&at| is_on_branch(&publication.frames[at])));
            let mut missing_to = 0;
            for first in (0..path.len()).take_while(|&first| path[first] < ceiling) {
                missing_to = missing_to.max(first);
                missing_to += path[missing_to..].iter().take_while(|&&at| is_missing(at)).count();
                let (run, end) = (&path[first..missing_to], publication.frames[path[first]].start + bytes);
                let Ok(last) = run.binary_search_by_key(&end, |&at| publication.frames[at].end) else { continue };
                let is_padding = |&at: &usize| publication.frames[at].message.is_none();
                let frames = run[..=last].to_vec();
                if frames
                    .iter()
                    .all(|at| is_padding(at) && !evidence.was_missing(FrameId { publication: index, index: *at }))
                {
                    continue;
                }
                // Once a source has begun a publication, it cannot be further on than what it has delivered or reported.
                let is_owed = |&at: &usize| {
                    publication.frames[at].message.is_some_and(|message| {
                        self.fate(evidence, MessageId { publication: index, index: message }) == Fate::Owed
                    })
                };
                let is_unwanted = |&at: &usize| {
                    publication.frames[at].message.is_none_or(|message| {
                        self.fate(evidence, MessageId { publication: index, index: message }) == Fate::Barred
                    })
                };
                let is_too_far = progress.last_delivered.is_some() && path[..first].iter().any(is_owed);
                if is_too_far || ends_within_message(&publication.frames, run[last]) {
                    continue;
                }
                covers.push(Cover {
                    publication: index,
                    is_adjacent: path[..first].iter().all(|at| is_unwanted(at) || *at < progress.reported_to),
                    has_next_due: next_due.is_some_and(|id| frames.contains(&evidence.message(id).frames.start)),
                    ends_at_edge: is_edge(&publication.frames, run[last]),
                    frames,
                });
            }
        }
        covers
    }

    fn unsized_gap(&mut self, evidence: &Evidence, session_id: SessionId) {
        let name = &evidence.options.name;
        require!(evidence.options.skips_missing, "gap-not-allowed", "{name} has no skipMissing, and got a GAP of -1");
        let candidates = (0..evidence.truth.publications.len()).rev().filter_map(|index| {
            let is_named = evidence.publication(index).has_session(session_id);
            // A source that resumes cannot name the session of a recording that has gone.
            let gone_at = |stretch: &Stretch| stretch.gone_at;
            let purges =
                self.unknown_ends(evidence, index).filter(|it| is_named || gone_at(it) <= evidence.run.created_at);
            let purges = Vec::from_iter(purges.filter_map(gone_at));
            let rewrites = if is_named { self.unknown_cuts(evidence, index) } else { 0 };
            let is_awaited =
                self.undelivered(evidence, index).any(|id| !evidence.is_whole(id) && self.is_due(evidence, id));
            let likelihood = (is_named, is_awaited, purges.iter().min().map(|&time| -time));
            (self.progress(index).unsized_gaps < purges.len() + rewrites).then_some((likelihood, index, rewrites > 0))
        });
        let Some((_, publication, is_rewritten)) = candidates.max_by_key(|&(likelihood, ..)| likelihood) else {
            fail!("false-gap", "{name} got a GAP of -1, though nothing is missing whose size it cannot know")
        };
        let term_end = self.reached(evidence, publication).round_up(SEGMENT_LENGTH);
        for id in self.undelivered(evidence, publication) {
            let first = &evidence.frames(id)[0];
            if evidence.was_message_missing(id) {
                self.report(evidence, id, Fate::Reported);
            } else if is_rewritten && first.start < term_end {
                self.report(evidence, id, Fate::Excused(Rule::UnknownCut));
            }
        }
        self.progress_mut(publication).unsized_gaps += 1;
    }

    /// The furthest that the source can have got in a publication.
    fn reached(&self, evidence: &Evidence, publication: usize) -> Position {
        let is_passed = |&id: &MessageId| !matches!(self.fate(evidence, id), Fate::Owed);
        let passed = self.undelivered(evidence, publication).take_while(is_passed);
        let ends = passed.chain(self.progress(publication).last_delivered).map(|id| evidence.last_frame(id).end);
        ends.max().unwrap_or_default()
    }

    /// The recordings of a publication to which `Rule::UnknownEnd` applies.
    pub fn unknown_ends<'a>(&self, evidence: &Evidence<'a>, publication: usize) -> impl Iterator<Item = &'a Stretch> {
        let has_begun = evidence.options.has_token && self.progress(publication).last_delivered.is_some();
        let excuse = move |&(index, stretch): &(usize, &Stretch)| {
            let gone_at = stretch.gone_at?;
            let is_asked_for = evidence.options.names_first_recording && stretch.recording_id == RecordingId::FIRST;
            // A token names the publication, and so also the copies that are made of it later.
            let began_at =
                evidence.began_at(publication).filter(|_| evidence.options.has_token).unwrap_or(stretch.began_at);
            let is_named = evidence.run.checkpoint_at.is_some_and(|time| began_at <= time) || has_begun || is_asked_for;
            let is_known = is_named || gone_at >= evidence.run.started_at;
            let has_seen_stop =
                stretch.stopped_at.is_some_and(|stop| evidence.has_seen_change(stretch.archive, stop, gone_at));
            let is_finished = self.finished.contains(&index) || self.finished_in_run.contains(&index);
            (is_known
                && !has_seen_stop
                && !is_finished
                && (!evidence.is_traced_all_along(stretch) || (is_asked_for && evidence.run.checkpoint.is_none())))
            .then_some(Rule::UnknownEnd)
        };
        evidence.stretches(publication).filter(move |it| excuse(it).is_some()).map(|(_, stretch)| stretch)
    }

    /// How many changes to a publication may have put other bytes, or none, where the source has read.
    pub fn unknown_cuts(&self, evidence: &Evidence, index: usize) -> usize {
        let (publication, progress) = (evidence.publication(index), self.progress(index));
        let is_cut = |frame: &&Frame| {
            let was_trimmed =
                frame.stays.iter().any(|stay| stay.removed.is_some_and(|(_, it)| it != Removal::Truncation));
            !evidence.is_held(frame) && !was_trimmed
        };
        let is_beyond_end = publication.frames[..progress.delivered_to.max(progress.reported_to)].last().filter(is_cut);
        // An extension is proved only by reading the last frame again, so the purge of its segment leaves a doubt too.
        let is_in_doubt =
            publication.branches.len() > 1 && publication.frames.iter().any(|frame| !evidence.is_held(frame));
        // A recording that a restore has cut back gets another stop time, as if it had been extended since.
        let restores =
            Vec::from_iter(evidence.faults(|fault| {
                [SiteFault::Restore.name(), SiteFault::RollBack.name()].contains(&fault.kind.as_str())
            }));
        let cut_times = BTreeSet::from_iter(
            publication
                .frames
                .iter()
                .flat_map(|it| &it.stays)
                .filter_map(|it| it.removed.filter(|it| it.1 == Removal::Truncation).map(|it| it.0)),
        );
        let restored = restores.iter().filter(|(time, _)| cut_times.contains(time)).count();
        restored + usize::from(is_beyond_end.is_some()) + if is_in_doubt { publication.branches.len() } else { 0 }
    }
}

/// A recording that was made and purged between two looks seems never to have been, until the source comes to its trace.
fn is_trace_unseen(evidence: &Evidence, id: MessageId) -> Option<Rule> {
    let frame = evidence.last_frame(id);
    let is_unseen = |stay: &Stay| {
        let stretch = evidence.stretch(stay);
        let has_seen_trace = |&time: &Millis| evidence.has_seen_change(stretch.archive, time, evidence.now);
        stretch.traces.get(&stretch.archive).is_some_and(|time| !has_seen_trace(time))
            && !evidence.has_seen_stay(frame, stay)
    };
    evidence.stays(frame).all(is_unseen).then_some(Rule::RemovedUnseen)
}

/// A recording whose first segments have gone seems to have begun late, if its Archive holds an earlier one.
fn looks_like_late_start(evidence: &Evidence, id: MessageId) -> Option<Rule> {
    let is_hidden = |stay: &Stay| {
        let own = evidence.stretch(stay);
        // One with a higher id may have been begun from further back, unless it ends before the message.
        let leads_up = |index: usize, it: &Stretch| {
            it.recording_id < own.recording_id
                || (it.recording_id > own.recording_id
                    && evidence.last_frame(id).stays.iter().all(|stay| stay.stretch != index))
        };
        let is_beside =
            |index: usize, it: &Stretch| it.archive == own.archive && it.gone_at.is_none() && leads_up(index, it);
        let has_earlier = evidence
            .stretches(id.publication)
            .any(|(index, it)| is_beside(index, it) && it.first_frame <= evidence.message(id).frames.start);
        matches!(stay.removed, Some((_, Removal::Segments))) && has_earlier
    };
    evidence.stays(evidence.last_frame(id)).all(is_hidden).then_some(Rule::LateStart)
}

/// Whether the next frame is of the same message, and was recorded and removed together with this one.
fn ends_within_message(frames: &[Frame], last: usize) -> bool {
    let times = |frame: &Frame| Vec::from_iter(frame.stays.iter().map(|stay| stay.since));
    let is_alike = |next: &Frame| next.message == frames[last].message && times(next) == times(&frames[last]);
    !is_edge(frames, last) && frames.get(last + 1).is_some_and(is_alike)
}

fn is_edge(frames: &[Frame], last: usize) -> bool {
    let history = |frame: &Frame| BTreeMap::from_iter(frame.stays.iter().map(|stay| (stay.stretch, stay.removed)));
    frames
        .get(last + 1)
        .is_none_or(|next| history(next) != history(&frames[last]) || next.branch != frames[last].branch)
}
