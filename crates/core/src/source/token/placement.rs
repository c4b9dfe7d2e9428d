//! Finds what a token says of each recording that an Archive lists.

use super::{Bookmark, Token, Watermark};
use aconn_base::config::Channel;
use aconn_base::ids::RecordingId;
use aconn_protocol::Recording;
use std::collections::BTreeMap;

/// Two Archives that record the same publications may begin them in another order, if they begin within this time.
pub const REORDER_MILLIS: i64 = 1000;

/// A recording that is neither found nor read has not been begun.
#[derive(Debug, Default)]
pub struct Placement {
    /// By this Archive's recording ids.
    pub found: BTreeMap<RecordingId, Bookmark>,
    pub read: Vec<RecordingId>,
    /// Bookmarks of recordings that have been removed before they were read to their end.
    pub missing: Vec<Bookmark>,
    /// In this Archive's ids and times.
    pub watermark: Option<Watermark>,
    /// It is the Archive that the token was taken on, as far as can be told.
    pub is_home: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("the Archive holds none of the publications that it names, so it is of another Archive or channel")]
    Unrelated,
    #[error("it does not show whether {0} has been read")]
    Unplaceable(Box<Recording>),
}

impl Bookmark {
    fn is_of_publication(&self, recording: &Recording) -> bool {
        (self.initial_term_id, self.term_length) == (recording.initial_term_id, recording.term_length)
    }

    /// Whether it records the same publication, and does more than carry on from where this one ended.
    fn overlaps(&self, recording: &Recording) -> bool {
        let is_next = recording.start_position == self.position && self.finished.is_some();
        self.is_of_publication(recording) && recording.start_position <= self.position && !is_next
    }

    /// Whether it is the recording that this was made in, or a copy of that.
    pub fn is_of(&self, recording: &Recording) -> bool {
        self.is_of_publication(recording) && self.start_time == recording.start_time
    }
}

impl Token {
    /// `recordings` are those of the source's `channel` and stream, by rising id. The Archive has none from `next_id` on.
    pub fn place(
        &self,
        recordings: &[&Recording],
        channel: &Channel,
        next_id: RecordingId,
    ) -> Result<Placement, Misfit> {
        let mut placement = Placement::default();
        let mut absent = self.find_copies(recordings, &mut placement);
        // Two Archives can begin a recording in the same millisecond, so one that looks like a copy proves nothing.
        let unfound = || recordings.iter().filter(|it| !placement.found.contains_key(&it.id) && !it.is_pinned(channel));
        let is_recorded_anew = absent.iter().any(|bookmark| unfound().any(|it| bookmark.overlaps(it)));
        let has_own_clock = (placement.found.is_empty() || is_recorded_anew)
            && find_others(&mut absent, recordings, channel, &mut placement);
        if placement.found.is_empty() && !self.may_all_be_removed(recordings, next_id) {
            return Err(Misfit::Unrelated);
        }
        placement.is_home = !has_own_clock && placement.found.iter().all(|(&id, found)| id == found.recording_id);
        placement.missing = absent.into_iter().filter(|bookmark| bookmark.finished.is_none()).collect();
        placement.watermark = match self.watermark {
            // With nothing found it may be a new Archive, whose later recordings the old ids would hide.
            Some(watermark) if placement.is_home && !placement.found.is_empty() => Some(watermark),
            Some(watermark) if !has_own_clock => {
                Some(Watermark { highest_id: RecordingId::NONE, list_from: RecordingId::FIRST, ..watermark })
            }
            _ => None,
        };
        // The first bookmark above the watermark shows where that lies on another Archive's clock.
        let above =
            |(_, found): &(&RecordingId, &Bookmark)| self.watermark.is_some_and(|it| found.start_time > it.start_time);
        let anchor_id =
            placement.found.iter().filter(above).min_by_key(|(_, found)| found.start_time).map(|(&id, _)| id);
        let anchor = recordings.iter().find(|recording| Some(recording.id) == anchor_id);
        let others = std::mem::take(&mut placement.read);
        for &recording in recordings.iter().filter(|recording| !placement.found.contains_key(&recording.id)) {
            let is_read = match (self.watermark, anchor) {
                _ if others.contains(&recording.id) => true,
                (None, _) => false,
                // A clock can be set back, and the order of copies is anyone's choice, so neither alone is enough.
                (Some(it), _) if placement.is_home => {
                    recording.start_time <= it.start_time && recording.id <= it.highest_id
                }
                (Some(it), _) if !has_own_clock => recording.start_time <= it.start_time,
                (_, Some(anchor)) if recording.start_time > anchor.start_time => false,
                (_, Some(anchor)) if is_surely_before(recording, anchor) => true,
                _ => return Err(Misfit::Unplaceable(Box::new(recording.clone()))),
            };
            if is_read {
                placement.read.push(recording.id);
                placement.watermark = Some(Watermark::covering(placement.watermark, recording));
            }
        }
        Ok(placement)
    }

    /// Gives the bookmarks that it did not find.
    fn find_copies(&self, recordings: &[&Recording], placement: &mut Placement) -> Vec<Bookmark> {
        let mut absent = self.bookmarks.clone();
        // Two recordings of one publication can begin in the same millisecond.
        for needs_same_id in [true, false] {
            absent.retain(|bookmark| {
                let fits = |it: &&&Recording| {
                    bookmark.is_of(it)
                        && !placement.found.contains_key(&it.id)
                        && (!needs_same_id || it.id == bookmark.recording_id)
                };
                let id = recordings.iter().find(fits).map(|recording| recording.id);
                id.map(|id| placement.found.insert(id, *bookmark)).is_none()
            });
        }
        absent
    }

    /// Whether this can be the token's Archive, after an operator has removed every recording that it names.
    fn may_all_be_removed(&self, recordings: &[&Recording], next_id: RecordingId) -> bool {
        let bookmarks = self.bookmarks.iter().map(|it| (it.recording_id, it.start_time));
        let named = bookmarks.chain(self.watermark.map(|it| (it.highest_id, it.start_time)));
        let Some((last_id, last_start)) = named.reduce(|one, other| (one.0.max(other.0), one.1.max(other.1))) else {
            return true;
        };
        let is_unfinished = self.bookmarks.iter().any(|bookmark| bookmark.finished.is_none());
        let is_later = |recording: &&Recording| recording.id > last_id && recording.start_time >= last_start;
        recordings.iter().all(is_later) && (next_id >= last_id || !is_unfinished)
    }
}

fn is_surely_before(recording: &Recording, anchor: &Recording) -> bool {
    recording.stop_time.is_some_and(|stop| stop <= anchor.start_time)
        || recording.start_time < anchor.start_time - REORDER_MILLIS
}

/// Finds the publications of `absent` in recordings that this Archive made for itself. False if there are none.
fn find_others(
    absent: &mut Vec<Bookmark>,
    recordings: &[&Recording],
    channel: &Channel,
    placement: &mut Placement,
) -> bool {
    // Of the bookmarks of one publication, the first unfinished one says where to go on, or else the last.
    absent.sort_by_key(|it| if it.finished.is_none() { (false, it.position.0) } else { (true, -it.position.0) });
    absent.retain(|bookmark| {
        let own =
            Vec::from_iter(recordings.iter().filter(|it| bookmark.is_of_publication(it) && !it.is_pinned(channel)));
        let goes_on = own.iter().position(|it| it.stop_position.is_none_or(|stop| stop > bookmark.position));
        let Some(index) = goes_on.or(own.len().checked_sub(1)) else { return true };
        if !own.iter().any(|it| placement.found.contains_key(&it.id)) {
            placement.read.extend(own[..index].iter().map(|it| it.id));
            placement.found.insert(own[index].id, *bookmark);
        }
        false
    });
    !placement.found.is_empty()
}
