//! Where a source with no checkpoint must begin.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate};
use crate::framework::Millis;
use crate::site::truth::{Frame, Stretch};

impl Account {
    pub fn created(&mut self, evidence: &Evidence) {
        if evidence.run.checkpoint.is_some() {
            return self.excuse_rewritten(evidence);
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

    /// What retention took from the start of a publication is not owed. With `from` it is, if it left a sign.
    fn begin_with_what_is_left(&mut self, evidence: &Evidence, publication: usize) {
        let frames = &evidence.publication(publication).frames;
        let first_held = frames.iter().position(|frame| evidence.is_held(frame)).unwrap_or(frames.len());
        let was_removed = |frame: &Frame| frame.stays.iter().any(|stay| stay.removed.is_some());
        let Some(last_removed) = frames[..first_held].iter().rposition(was_removed) else { return };
        if evidence.options.range().start == i64::MIN {
            let removed =
                evidence.messages_of(publication).take_while(|&id| evidence.message(id).frames.start <= last_removed);
            self.mark(removed, Fate::Optional);
        }
    }

    /// The source may have looked at any moment of its create, so what changed meanwhile can go either way.
    fn begin_with_latest(&mut self, evidence: &Evidence) {
        let (started_at, all) = (evidence.run.started_at, 0..evidence.truth.publications.len());
        let stretches = |publication| evidence.stretches(publication).map(|(_, stretch)| stretch);
        let is_listed =
            |it: &Stretch| it.began_at < started_at && it.gone.is_none() && evidence.is_heard(it.archive, 0);
        let may_be_listed = |it: &Stretch| it.gone.is_none_or(|(time, _)| time >= started_at);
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
                    if !evidence.follows() && !is_any_active && has_written_after(evidence, publication, latest) =>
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
    }
}

fn has_stopped_by(evidence: &Evidence, publication: usize, time: Millis) -> bool {
    evidence.originals(publication).all(|stretch| stretch.stopped_at.is_some_and(|stop| stop < time))
}

fn has_written_after(evidence: &Evidence, publication: usize, time: Millis) -> bool {
    evidence.publication(publication).frames.iter().any(|frame| frame.written_at > time && evidence.is_held(frame))
}
