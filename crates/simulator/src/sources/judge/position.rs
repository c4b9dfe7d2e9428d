//! What a recording and position leave open, since they say nothing of other publications or of what the recording held.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate};
use super::rules::Rule;
use super::run::Checkpoint;
use crate::framework::{FaultKind, Inflicted, Millis};
use crate::site::SiteFault;
use crate::site::truth::{Frame, Publication, Stay, Stretch};
use aconn_base::ids::{RecordingId, SessionId};
use std::collections::BTreeSet;

impl Account {
    /// They cannot show that what lies before them has been rewritten, nor a producer's value there. Nor can they show that
    /// their id has been given out again.
    pub fn resume_from_position(&mut self, evidence: &Evidence) {
        let Some(Checkpoint::Plain(recording_id, position)) = evidence.run.checkpoint else { return };
        if let Some(id) = self.last_delivered.filter(|&id| !evidence.is_whole(id)) {
            evidence.sequence_of(id.publication).inspect(|first_life| _ = self.sequences.remove(first_life));
        }
        named(evidence).last().into_iter().for_each(|own| self.pass_lives_before(evidence, own.publication));
        let is_reissued = self.has_reissued_id(evidence);
        self.allow_repeats(evidence);
        self.allow_later_ones_again(evidence);
        let own = named(evidence).last();
        let named_since =
            named(evidence).find(|it| own.is_some_and(|own| own.gone_at == it.gone_at)).map(|it| it.began_at);
        let own = own.map(|own| own.publication);
        own.filter(|_| is_reissued).into_iter().for_each(|own| self.progress_mut(own).passed_to = position);
        for publication in 0..evidence.truth.publications.len() {
            for id in self.undelivered(evidence, publication) {
                let first = &evidence.frames(id)[0];
                let is_passed = |stay: &Stay| match evidence.stretch(stay).recording_id {
                    same if same == recording_id => (first.branch > 0 || is_reissued) && first.start < position,
                    other => {
                        let is_copied_behind = evidence.stretch(stay).is_copy && Some(stay.since) > named_since;
                        let is_own_start = own == Some(publication) && first.start < position;
                        (other < recording_id && (is_reissued || is_copied_behind))
                            || (is_own_start && is_copied_behind)
                    }
                };
                let is_hidden = evidence.stays(first).any(is_passed) || (is_reissued && !evidence.is_whole(id));
                if is_hidden && self.fate(evidence, id) == Fate::Owed {
                    self.set_fate(id, Fate::Excused(Rule::BarePosition));
                }
            }
        }
    }

    /// The host has gone back to a publication that grew. A position there does not show that later ones have been read.
    fn allow_later_ones_again(&mut self, evidence: &Evidence) {
        let Some(own) = named(evidence).last().map(|own| own.publication) else { return };
        let grew_at = evidence.stretches(own).skip(1).map(|(_, stretch)| stretch.began_at).max();
        let is_later =
            |&other: &usize| other != own && (evidence.began_at(own)..=grew_at).contains(&evidence.began_at(other));
        for publication in (0..evidence.truth.publications.len()).filter(is_later) {
            if self.progress(publication).last_delivered.is_some() {
                self.rewind(evidence, MessageId { publication, index: 0 });
                // Its values may come again, but the host has had them, so no other life owes them.
                if let Some(sequence) = evidence.sequence_of(publication).and_then(|it| self.sequences.get_mut(&it)) {
                    sequence.recorded = None;
                }
            }
        }
    }

    /// An earlier publication has gone with no trace, and is copied back. A position does not show that it has been read.
    pub fn allow_copied_back(&mut self, evidence: &Evidence, id: MessageId) {
        let is_forgotten = |it: &Stretch| it.gone_at.is_some() && evidence.traced_since(it).is_none();
        let is_new = |it: &Stretch| it.is_copy && it.began_at >= evidence.run.started_at;
        let mut stretches = evidence.stretches(id.publication);
        if evidence.is_before_position(id.publication) && stretches.all(|(_, it)| is_forgotten(it) || is_new(it)) {
            self.rewind(evidence, id);
        }
    }

    /// If nothing shows which publication the checkpoint was in, the recordings from its id on are read whole.
    pub fn allow_repeats(&mut self, evidence: &Evidence) {
        let Some(Checkpoint::Plain(recording_id, _)) = evidence.run.checkpoint else { return };
        if !self.has_reissued_id(evidence) && !has_lost_its_recording(evidence) {
            return;
        }
        let is_later = |stay: &Stay| {
            let stretch = evidence.stretch(stay);
            (stay.removed.is_none_or(|(time, _)| time >= evidence.run.started_at)
                || stretch.traces.contains_key(&stretch.archive))
                && stretch.recording_id >= recording_id
        };
        for publication in 0..evidence.truth.publications.len() {
            let held =
                evidence.messages_of(publication).find(|&id| evidence.stays(evidence.last_frame(id)).any(is_later));
            let Some(held) = held.filter(|_| !self.progress(publication).is_read_in_run) else { continue };
            // What those lack of their start is a GAP again.
            let before = evidence.messages_of(publication).rev().skip_while(|&id| id != held).skip(1);
            self.rewind(evidence, before.take_while(|&id| !evidence.is_whole(id)).last().unwrap_or(held));
            evidence.sequence_of(publication).inspect(|first_life| _ = self.sequences.remove(first_life));
        }
        if !(0..evidence.truth.publications.len()).any(|it| self.progress(it).is_read_in_run) {
            self.sequences.clear();
        }
    }

    /// The same holds for a recording that is made after the create.
    pub fn allow_repeats_of_new(&mut self, evidence: &Evidence, session_id: SessionId) {
        let is_its = |it: &&Stretch| evidence.publication(it.publication).has_session(session_id);
        if evidence.truth.stretches.iter().filter(is_its).any(|it| it.began_at >= evidence.run.started_at) {
            self.allow_repeats(evidence);
        }
    }

    /// And for a trace that a restore brings back: it may as well be of a new recording with the same id.
    pub fn allow_traces_again(&mut self, evidence: &Evidence, session_id: SessionId) {
        let has_returned = |it: &&Stretch| {
            let is_traced_since = evidence.traced_since(it).is_some_and(|time| evidence.is_after_create(time));
            is_traced_since && it.gone_at < Some(evidence.run.started_at)
        };
        for stretch in evidence.truth.stretches.iter().filter(|_| has_lost_its_recording(evidence)).filter(has_returned)
        {
            if evidence.publication(stretch.publication).has_session(session_id) {
                self.rewind(evidence, MessageId { publication: stretch.publication, index: 0 });
            }
        }
    }

    /// Whether the checkpoint's id has been given to another recording.
    pub fn has_reissued_id(&self, evidence: &Evidence) -> bool {
        named(evidence).any(|old| {
            let is_another = |new: &Stretch| new.publication != old.publication || new.first_frame > old.first_frame;
            old.gone_at.is_some_and(|time| {
                time >= self.first_started_at && named(evidence).any(|new| new.began_at >= time && is_another(new))
            })
        })
    }

    /// True if the GAP stands for a publication before the checkpoint's, which may have had more than the host was given.
    pub fn report_overlapped(&mut self, evidence: &Evidence, session_id: SessionId) -> bool {
        let Some(own) = named(evidence).last().filter(|_| session_id == SessionId(0)) else { return false };
        let opened_at = evidence.publication(own.publication).branches[0].began_at;
        // The host may have been reading the checkpoint's publication since that had its first recording.
        let first =
            evidence.stretches(own.publication).map(|(_, it)| it).find(|it| it.gone_at.is_none()).unwrap_or(own);
        let is_in_doubt = |&other: &usize| {
            let frames = &evidence.publication(other).frames;
            let was_recorded_since = |stay: &Stay| !evidence.stretch(stay).is_copy && stay.since >= opened_at;
            let was_beside = frames.iter().any(|frame| frame.stays.iter().any(was_recorded_since));
            let is_copied_in = evidence.stretches(other).any(|(_, it)| {
                it.recording_id > first.recording_id.min(own.recording_id)
                    || (it.is_copy && it.began_at >= first.began_at)
            });
            let is_listed = evidence
                .stretches(other)
                .any(|(_, it)| it.gone_at.is_none_or(|time| time >= evidence.run.started_at) || !it.traces.is_empty());
            let may_be_earlier = evidence.publication(other).branches[0].began_at
                <= evidence.began_at(own.publication).unwrap_or(opened_at);
            other != own.publication
                && may_be_earlier
                && is_listed
                && (was_beside
                    || is_copied_in
                    || evidence.stretches(other).any(|(_, it)| evidence.was_set_back_between(it, own)))
        };
        let doubted = Vec::from_iter((0..evidence.truth.publications.len()).filter(is_in_doubt));
        if has_lost_its_recording(evidence) {
            // The GAP for that recording also stands for all that have lower ids.
            let is_lower = |&it: &usize| {
                let is_listed = |it: &Stretch| it.gone_at.is_none() || evidence.traced_since(it).is_some();
                evidence.stretches(it).any(|(_, it)| it.recording_id < own.recording_id && is_listed(it))
            };
            let lower = Vec::from_iter((0..evidence.truth.publications.len()).filter(is_lower));
            lower.into_iter().for_each(|publication| self.report_whole(evidence, publication));
            // And for all that is missing of its own publication, which a later recording takes up again.
            for id in self.undelivered(evidence, own.publication).take_while(|&id| evidence.was_message_missing(id)) {
                self.report(evidence, id, Fate::Reported);
            }
            // One that went during the create may have been listed first.
            if own.gone_at < Some(evidence.run.started_at) {
                return false;
            }
        }
        let Some(&next) = doubted.iter().find(|&&it| !self.progress(it).is_overlap_reported) else { return false };
        self.progress_mut(next).is_overlap_reported = true;
        // Nothing tells this GAP from that of `report_later`, so the first to come stands for both.
        let later = Vec::from_iter(evidence.later_in_doubt().filter(|_| evidence.options.skips_missing));

        doubted.into_iter().chain(later).for_each(|publication| self.report_whole(evidence, publication));
        true
    }

    /// True if the GAP stands for the first recording, which the host has named and an Archive whose ids leapt never had.
    pub fn report_first_recording(&self, evidence: &Evidence, session_id: SessionId) -> bool {
        let (options, mut stretches) = (evidence.options, evidence.truth.stretches.iter());
        let is_named =
            options.names_first_recording && evidence.run.checkpoint.is_none() && self.last_delivered.is_none();
        let is_first = |it: &Stretch| {
            it.recording_id == RecordingId::FIRST
                && options.archives.contains(&it.archive)
                && it.began_at < evidence.run.started_at
        };
        is_named && options.skips_missing && session_id == SessionId(0) && !stretches.any(is_first)
    }

    /// True if the GAP stands for later publications, which the host may have had before the checkpoint's grew.
    pub fn report_later(&mut self, evidence: &Evidence, session_id: SessionId) -> bool {
        let doubted = Vec::from_iter(evidence.later_in_doubt());
        let is_new = doubted.iter().any(|&it| !self.progress(it).is_overlap_reported);
        let fits = is_new && session_id == SessionId(0) && evidence.options.skips_missing;
        for publication in doubted.into_iter().filter(|_| fits) {
            self.progress_mut(publication).is_overlap_reported = true;
            self.report_whole(evidence, publication);
        }
        fits
    }

    /// True if the GAP runs from the position through what an extension or a new recording has put there, and that has gone.
    pub fn report_from_position(&mut self, evidence: &Evidence, session_id: SessionId, bytes: i64) -> bool {
        let own = named(evidence).filter(|it| evidence.publication(it.publication).has_session(session_id)).last();
        let (Some(Checkpoint::Plain(_, position)), Some(own)) = (&evidence.run.checkpoint, own) else {
            return false;
        };
        let (index, end) = (own.publication, *position + bytes);
        let Publication { branches, frames, .. } = evidence.publication(index);
        let is_rewritten = branches.len() > 1 && branches.last().is_some_and(|it| it.start < *position);
        let covered =
            frames.iter().filter(|it| it.branch + 1 == branches.len() && it.end > *position && it.start < end);
        let has_gone = |frame: &Frame| evidence.stays(frame).next().is_some() && !evidence.is_held(frame);
        let is_true = covered.clone().all(has_gone) && covered.clone().next_back().is_some_and(|last| last.end == end);
        // A restore has brought back the trace of an earlier recording with that id.
        let is_restored = evidence.traced_since(own).is_some()
            && named(evidence).any(|it| it.publication != index && it.began_at > own.began_at);
        let fits = (is_rewritten || is_restored || self.has_reissued_id(evidence))
            && is_true
            && evidence.options.skips_missing
            && !self.progress(index).is_read_in_run;
        let is_covered = |&id: &MessageId| {
            let first = &evidence.frames(id)[0];
            first.branch + 1 < branches.len() || first.start < end
        };
        for id in self.undelivered(evidence, index).filter(|_| fits).take_while(is_covered) {
            self.report(evidence, id, Fate::Reported);
        }
        fits
    }

    fn report_whole(&mut self, evidence: &Evidence, publication: usize) {
        self.undelivered(evidence, publication).for_each(|id| self.report(evidence, id, Fate::Reported));
        self.progress_mut(publication).later_fate = Fate::Reported;
    }
}

impl Evidence<'_> {
    /// The later publications that the Archive had when it began, extended or copied into the checkpoint's very recording,
    /// and of which it still had something as this run began.
    pub fn later_in_doubt(&self) -> impl Iterator<Item = usize> {
        named(self).last().into_iter().flat_map(move |own| {
            let before = self.truth.stretches.iter().take_while(|it| !std::ptr::eq(*it, own));
            let was_there = move |it: &&Stretch| {
                it.archive == own.archive && it.gone_at.is_none_or(|time| time >= self.run.started_at)
            };

            let seems_earlier = |it: &&Stretch| self.was_set_back_between(own, it);
            let doubted = before.chain(self.truth.stretches.iter().filter(seems_earlier)).filter(was_there);
            // Two that are opened at once can get their ranks in either order.
            let opened_at = self.publication(own.publication).branches[0].began_at;
            let has_raced = move |other: usize| other != own.publication && self.began_at(other) >= Some(opened_at);
            BTreeSet::from_iter(
                doubted.map(|it| it.publication).filter(|&other| other > own.publication || has_raced(other)),
            )
        })
    }

    /// Whether their Archive's clock was set back between their stops, which looks as if `earlier` had been extended since.
    fn was_set_back_between(&self, earlier: &Stretch, later: &Stretch) -> bool {
        let Some((from, to)) = earlier.stopped_at.zip(later.stopped_at).filter(|_| earlier.archive == later.archive)
        else {
            return false;
        };
        let is_step_back = |it: &Inflicted| it.kind == SiteFault::StepClock.name() && it.amount < 0;
        let mut steps =
            self.faults(|it| is_step_back(it) && self.site.archive_index(&it.victim) == Some(later.archive));
        steps.any(|(time, _)| (from..=to).contains(&time))
    }

    fn is_after_create(&self, time: Millis) -> bool {
        self.run.created_at.is_some_and(|created_at| time > created_at)
    }

    /// Whether the run began from a recording and position in a later publication.
    pub fn is_before_position(&self, publication: usize) -> bool {
        named(self).last().is_some_and(|own| publication < own.publication)
    }
}

/// Whether the checkpoint's recording has gone with no trace.
fn has_lost_its_recording(evidence: &Evidence) -> bool {
    let has_gone = |it: &Stretch| it.gone_at.is_some_and(|time| Some(time) <= evidence.run.created_at);
    let is_traced = |it: &Stretch| it.traces.get(&it.archive).is_some_and(|&time| !evidence.is_after_create(time));
    named(evidence).last().is_some_and(|own| has_gone(own) && !is_traced(own))
}

/// The stretches that have had the checkpoint's id.
fn named<'a>(evidence: &'a Evidence) -> impl Iterator<Item = &'a Stretch> {
    evidence.truth.stretches.iter().filter(|stretch| {
        matches!(evidence.run.checkpoint, Some(Checkpoint::Plain(id, _)) if id == stretch.recording_id)
            && evidence.options.archives.contains(&stretch.archive)
            && evidence.run.created_at.is_none_or(|time| stretch.began_at <= time)
    })
}
