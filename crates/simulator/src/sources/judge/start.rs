//! Where a source with no checkpoint must begin.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate};
use crate::framework::Millis;
use crate::site::truth::{Frame, Stay, Stretch};
use aconn_base::ids::SessionId;

impl Account {
    pub fn created(&mut self, evidence: &Evidence) {
        if evidence.run.checkpoint.is_some() {
            return self.resume_from_position(evidence);
        }
        for publication in 0..evidence.truth.publications.len() {
            self.begin_with_what_is_left(evidence, publication);
        }
        if evidence.options.is_latest {
            self.begin_with_latest(evidence);
        }
    }

    fn mark(&mut self, messages: impl Iterator<Item = MessageId>, fate: Fate) {
        messages.for_each(|id| self.set_fate(id, fate));
    }

    /// What retention took from the start of a publication is not owed. In a range it is, if it left a sign.
    fn begin_with_what_is_left(&mut self, evidence: &Evidence, publication: usize) {
        let frames = &evidence.publication(publication).frames;
        let is_on_offer = |stay: &Stay| {
            // The source may have looked before a copy that was made during its create.
            let is_late_copy = evidence.stretch(stay).is_copy && stay.since >= evidence.run.started_at;
            stay.removed.is_none() && !is_late_copy && evidence.is_heard(evidence.stretch(stay).archive, 0)
        };
        let first_held = frames.iter().position(|frame| evidence.stays(frame).any(is_on_offer)).unwrap_or(frames.len());
        let was_removed = |frame: &Frame| frame.stays.iter().any(|stay| stay.removed.is_some());
        let Some(last_removed) = frames[..first_held].iter().rposition(was_removed) else { return };
        if !evidence.options.has_range() {
            let removed =
                evidence.messages_of(publication).take_while(|&id| evidence.message(id).frames.start <= last_removed);
            self.mark(removed, Fate::Optional);
        }
    }

    /// The source may have looked at any moment of its create, so what changed meanwhile can go either way.
    fn begin_with_latest(&mut self, evidence: &Evidence) {
        let started_at = evidence.run.started_at;
        let all = (0..evidence.truth.publications.len()).filter(|&it| evidence.is_picked(it));
        let stretches = |publication| evidence.stretches(publication).map(|(_, stretch)| stretch);
        let is_listed =
            |it: &Stretch| it.began_at < started_at && it.gone_at.is_none() && evidence.is_heard(it.archive, 0);
        let may_be_listed = |it: &Stretch| it.gone_at.is_none_or(|time| time >= started_at);
        let is_active = |it: &Stretch| is_listed(it) && it.stopped_at.is_none();
        let may_be_active = |it: &Stretch| it.stopped_at.is_none_or(|time| time >= started_at);
        let latest_of = |fits: &dyn Fn(&Stretch) -> bool| {
            all.clone().filter(|&it| stretches(it).any(fits)).filter_map(|it| evidence.began_at(it)).max()
        };
        let (surely_latest, perhaps_latest) = (latest_of(&is_listed), latest_of(&may_be_listed));
        let newest_stretch = all.clone().flat_map(stretches).filter(|it| !it.is_copy).map(|it| it.began_at).max();
        let is_any_active = all.clone().flat_map(stretches).any(may_be_active);
        for publication in all.clone() {
            let Some(began_at) = evidence.began_at(publication) else { continue };
            let is_tied = all.clone().any(|other| other != publication && evidence.began_at(other) == Some(began_at));
            let is_newest =
                !is_tied && stretches(publication).any(|it| it.is_copy || Some(it.began_at) >= newest_stretch);
            let is_latest = Some(began_at) == perhaps_latest && is_newest;
            let is_chosen = match evidence.options.is_many {
                true => stretches(publication).any(is_active) || (is_latest && !is_any_active),
                false => is_latest,
            };
            let messages = evidence.messages_of(publication);
            if is_chosen {
                let last = evidence.stretches(publication).last().map(|(index, _)| index);
                let is_in_last =
                    |frame: &Frame| frame.stays.iter().any(|it| Some(it.stretch) == last && it.removed.is_none());
                let frames = &evidence.publication(publication).frames;
                let last_start = frames.iter().position(is_in_last).unwrap_or(frames.len());
                self.mark(messages.take_while(|&id| evidence.message(id).frames.start < last_start), Fate::Optional);
                continue;
            }
            let fate = match surely_latest.filter(|&latest| began_at < latest) {
                Some(latest) if has_stopped_by(evidence, publication, latest) => Fate::Barred,
                Some(latest)
                    if surely_latest == perhaps_latest
                        && has_written_after(evidence, publication, latest)
                        && shares_an_archive(evidence, publication, latest) =>
                {
                    if evidence.options.is_many {
                        continue;
                    } else {
                        Fate::PassedOver
                    }
                }
                _ => Fate::Optional,
            };
            self.mark(messages, fate);
            self.progress_mut(publication).later_fate = Fate::Optional;
        }
        // Each may have been the latest when the source looked.
        let is_candidate = |&it: &usize| evidence.began_at(it) >= surely_latest && stretches(it).any(may_be_listed);
        let opened_at = all.clone().filter(is_candidate).map(|it| evidence.publication(it).branches[0].began_at).min();
        for publication in all.filter(|&it| !evidence.options.is_many && evidence.began_at(it) <= perhaps_latest) {
            let was_beside =
                |&it: &Millis| evidence.originals(publication).any(|own| own.stopped_at.is_none_or(|stop| stop >= it));
            self.progress_mut(publication).beside_since = opened_at.filter(was_beside);
        }
    }

    /// An earlier publication than the latest has turned up since the start. Only a later one before it in its Archive shows
    /// that it is not that of a new sink whose clock is slow.
    pub fn allow_one_that_turns_up(&mut self, evidence: &Evidence, id: MessageId) {
        if !evidence.options.is_latest || self.progress(id.publication).last_delivered.is_some() {
            return;
        }
        let is_shown = |it: &Stretch| it.gone_at.is_none() || evidence.traced_since(it).is_some();
        let stretches = || evidence.stretches(id.publication).map(|(_, stretch)| stretch);
        let may_seem_new = |own: &Stretch| {
            let is_before = |it: &&Stretch| {
                it.archive == own.archive && it.recording_id < own.recording_id && it.began_at <= own.began_at
            };
            let later = evidence.truth.stretches.iter().filter(is_before).filter(|it| it.publication > id.publication);
            own.began_at >= self.first_started_at && !later.max_by_key(|it| it.recording_id).is_some_and(is_shown)
        };
        if stretches().filter(|it| is_shown(it)).all(may_seem_new) && self.fate(evidence, id) == Fate::Barred {
            self.mark(evidence.messages_of(id.publication), Fate::Optional);
        }
    }

    /// True if the GAP stands for a publisher that ran beside the latest one. It is of what was recorded since that began.
    pub fn report_passed_over(&mut self, evidence: &Evidence, session_id: SessionId, bytes: i64) -> bool {
        let fits = |&index: &usize| {
            let (publication, progress) = (evidence.publication(index), self.progress(index));
            let Some(since) = progress.beside_since.filter(|_| progress.last_delivered.is_none()) else { return false };
            // A token that was taken before the GAP keeps only that one is owed.
            if evidence.run.checkpoint.is_some() {
                return bytes == -1 && session_id == SessionId(0) && self.may_owe_a_gap();
            }
            let frames = &publication.frames;
            let is_last = |at: &usize| {
                frames.get(at + 1).is_none_or(|next| {
                    let is_unseen = |it: &Stay| {
                        it.since >= evidence.run.started_at || !evidence.is_heard(evidence.stretch(it).archive, 0)
                    };
                    !evidence.is_held(next) || evidence.stays(next).all(is_unseen)
                })
            };
            let is_first = |end: &Frame| {
                let first = frames.iter().position(|frame| frame.start == end.end - bytes);
                let was_there =
                    |frame: &Frame| frame.stays.iter().all(|stay| stay.since < since) && !frame.stays.is_empty();
                let is_too_early = |first: usize| first > 0 && was_there(&frames[first]);
                let is_too_late =
                    |first: usize| first > 0 && Some(frames[first - 1].written_at) > evidence.last_began_at();
                first.is_some_and(|first| !is_too_early(first) && !is_too_late(first))
            };
            publication.has_session(session_id) && (0..frames.len()).filter(is_last).any(|at| is_first(&frames[at]))
        };
        let passed = Vec::from_iter((0..evidence.truth.publications.len()).filter(fits));
        for id in passed.iter().flat_map(|&publication| evidence.messages_of(publication)) {
            self.report(evidence, id, Fate::Reported);
        }
        !passed.is_empty()
    }
}

fn has_stopped_by(evidence: &Evidence, publication: usize, time: Millis) -> bool {
    evidence.originals(publication).all(|stretch| stretch.stopped_at.is_some_and(|stop| stop < time))
}

/// Whether an Archive recorded both it and the publication that began at `time`. A sink sees only its own Archives.
fn shares_an_archive(evidence: &Evidence, publication: usize, time: Millis) -> bool {
    let mut later = evidence.truth.stretches.iter().filter(|it| !it.is_copy && it.began_at == time);
    later.any(|later| evidence.originals(publication).any(|own| own.archive == later.archive))
}

fn has_written_after(evidence: &Evidence, publication: usize, time: Millis) -> bool {
    evidence.publication(publication).frames.iter().any(|frame| {
        let was_listed = |stay: &Stay| {
            stay.removed.is_none()
                && stay.since < evidence.run.started_at
                && evidence.is_heard(evidence.stretch(stay).archive, 0)
        };
        frame.written_at > time && evidence.stays(frame).any(was_listed)
    })
}
