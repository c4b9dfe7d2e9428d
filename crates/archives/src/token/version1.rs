//! Tokens of version 1, which are read for ever. They name recordings, and have a start time for all older ones.

use super::bookmark::{Bookmark, Fingerprint};
use crate::bytes::{LIMIT, Reader};
use crate::identity::{PublicationId, Rank};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, TermId};

const NONE: i64 = i64::MIN;
const MOST_BOOKMARKS: usize = 208;
/// A source with several Archives gave its publications ids of its own, from here on.
const FIRST_MERGED_ID: i64 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bookmark1 {
    /// It names its publication as if the driver had drawn the ids, and its rank is the recording's start time.
    pub bookmark: Bookmark,
    pub initial_term_id: TermId,
}

/// Stands for all the recordings that are done with and have no bookmark: their latest start time, and highest id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Watermark {
    pub start_time: EpochMillis,
    pub recording_id: RecordingId,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Token1 {
    pub watermark: Option<Watermark>,
    pub bookmarks: Vec<Bookmark1>,
    /// It was taken with `archives`, so its bookmarks are of whole publications.
    pub is_merged: bool,
    /// As it was read, which is the only way in which one is ever written.
    pub text: String,
}

impl Token1 {
    pub(super) fn read(fields: &mut Reader, text: &str) -> Option<Self> {
        let long = |fields: &mut Reader| fields.fixed::<8>().map(|number| number as i64);
        let int = |fields: &mut Reader| fields.fixed::<4>().map(|number| number as i32);
        let is_sane = |number: i64| (0..LIMIT).contains(&number);
        let (start_time, highest_id, list_from) = (long(fields)?, long(fields)?, long(fields)?);
        let watermark = (start_time != NONE)
            .then_some(Watermark { start_time: EpochMillis(start_time), recording_id: RecordingId(highest_id) });
        if watermark.is_some() && ![start_time, highest_id.checked_add(1)?, list_from].into_iter().all(is_sane) {
            return None;
        }
        let (mut bookmarks, mut is_merged) = (Vec::new(), highest_id >= FIRST_MERGED_ID);
        while !fields.0.is_empty() {
            let (initial_term_id, term_length) = (TermId(int(fields)?), int(fields)?);
            let (session_id, distance) = (SessionId(int(fields)?), i64::from(int(fields)?));
            let (start_time, id, position) = (long(fields)?, long(fields)?, long(fields)?);
            let (is_finished, hash) = (long(fields)? != NONE, fields.fixed::<8>()?);
            let is_placed = (position | distance) % 32 == 0 && (0..=position).contains(&distance);
            if !is_placed || ![start_time, id, position].into_iter().all(is_sane) || bookmarks.len() == MOST_BOOKMARKS {
                return None;
            }
            is_merged |= id >= FIRST_MERGED_ID;
            let bookmark = Bookmark {
                publication: PublicationId::drawn(initial_term_id, term_length, session_id, EpochMillis(start_time)),
                rank: Rank::new(start_time),
                recording_id: if id < FIRST_MERGED_ID { RecordingId(id) } else { RecordingId::NONE },
                producer: None,
                session_id,
                position: Position(position),
                last_frame: (distance > 0).then_some(Fingerprint { start: Position(position - distance), hash }),
                value: None,
                live_value: None,
                is_finished,
            };
            bookmarks.push(Bookmark1 { bookmark, initial_term_id });
        }
        Some(Self { watermark, bookmarks, is_merged, text: text.to_owned() })
    }
}
