//! What a consumer's checkpoint needs, which `aconn purge` must keep, and what it is done with, which may go.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate};
use crate::site::truth::FrameId;

/// The greater needs more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Need {
    /// Its whole publication has been read, and a token says so.
    Finished,
    /// A later message of its publication has been read.
    Read,
    /// The checkpoint may or may not show that it is not needed.
    Unsure,
    Unread,
}

impl Account {
    pub fn need_of(&self, evidence: &Evidence, FrameId { publication, index }: FrameId) -> Need {
        let (progress, frames) = (self.progress(publication), &evidence.publication(publication).frames);
        let last_began_at =
            evidence.truth.stretches.iter().rfind(|it| it.publication == publication).map(|it| it.began_at);
        let is_unread = |message: usize| {
            let id = MessageId { publication, index: message };
            index >= progress.delivered_to && self.fate(evidence, id) == Fate::Owed && evidence.is_whole(id)
        };
        // A recording and position do not show that what lies before them has been rewritten.
        let is_passed = |to: usize| frames[to].branch < frames[index].branch && frames[index].start < frames[to].end;
        if !evidence.options.has_token && progress.delivered_to.checked_sub(1).is_some_and(is_passed) {
            Need::Unsure
        } else if frames[index].message.is_some_and(is_unread) {
            Need::Unread
        } else if !evidence.options.has_token {
            Need::Unsure
        } else if progress.finished_at > last_began_at && progress.has_left {
            Need::Finished
        } else if index + 1 < progress.delivered_to
            && progress.unsized_gaps == 0
            && evidence.publication(publication).branches.len() == 1
        {
            Need::Read
        } else {
            Need::Unsure
        }
    }

    /// A session has left cleanly.
    pub fn note_finished(&mut self, evidence: &Evidence, publication: usize) {
        let known_by = if evidence.follows() { evidence.now } else { evidence.run.started_at };
        let is_over = evidence.stretches(publication).all(|(_, it)| {
            it.stopped_at.is_some_and(|time| time < known_by)
                && it.gone_at.is_none()
                && evidence.is_heard(it.archive, 0)
        });
        let is_read = self.progress(publication).delivered_to == evidence.publication(publication).frames.len();
        self.progress_mut(publication).finished_at =
            (is_over && is_read && !evidence.options.has_range()).then_some(known_by);
    }
}
