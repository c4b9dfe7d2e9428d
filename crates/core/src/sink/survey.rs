//! Asks one Archive for the newest recordings of a sink's stream, which its publication's mark is made from.

use aconn_archives::Listed;
use aconn_base::config::Channel;
use aconn_base::ids::{RecordingId, StreamId};
use aconn_protocol::archive::{Answer, Call, Request};
use aconn_protocol::{Archive, Client, Recording};
use std::collections::BTreeSet;
use std::ops::Range;

/// A stream with fewer recordings than this is listed whole. Of any other, this many of the catalogue's last ids are.
const WINDOW: usize = 128;
/// While those have fewer of the stream than this, so many times more ids are listed.
const ENOUGH: usize = 32;
const WIDENING: i64 = 4;
/// Among this many ids, one is enough. The ids have then leapt, and a wider listing would take in all from before that.
const LEAP: i64 = 1 << 20;
/// Of the stopped recordings that are listed, so many of the last are kept, which bounds the work of making the mark.
const MOST_KEPT: usize = 256;
/// A publication can outlast any number of later ones. So a recording's channel names the ids of those that were active as
/// it began, and the next survey looks those up too. They are only hints, and mean nothing in a copy.
const ACTIVE_KEY: &str = "aconn-active";
const MOST_HINTS: usize = 16;
/// So many of the newest recordings are read for hints.
const HINTING: usize = 4;
/// No channel holds this.
const NO_CHANNEL: &str = "||";

pub(super) enum Survey {
    Unasked,
    /// The stream's first `WINDOW` recordings are being listed.
    Beginning(Call),
    /// A listing that matches nothing shows where the catalogue ends.
    FindingEnd(Call),
    /// The recordings from the start of this range on are being listed. Its end is the catalogue's.
    Listing(Range<RecordingId>, Call),
    /// Each call describes a recording that a hint names, and that was not listed.
    Describing(Vec<Recording>, Vec<Call>),
    /// Each call asks how far the active recording at that index has got.
    Measuring(Vec<Listed>, Vec<(usize, Call)>),
    /// None if the Archive refused to list them.
    Done(Option<Vec<Listed>>),
}

impl Survey {
    /// The owner polls the session, which fails if an answer is overdue.
    pub fn poll(&mut self, client: &Client, archive: &Archive, stream_id: StreamId) {
        while let Some(next) = self.next(client, archive, stream_id) {
            *self = next;
        }
    }

    pub fn listing(&self) -> Option<&[Listed]> {
        if let Self::Done(listing) = self { listing.as_deref() } else { None }
    }

    /// The parameter that gives the next survey its hints. None if no recording is active.
    pub fn hints(&self) -> Option<(&'static str, String)> {
        let active = self.listing()?.iter().map(|listed| &listed.recording).filter(|recording| recording.is_active());
        let mut ids = Vec::from_iter(active.map(|recording| recording.id));
        ids.sort();
        let ids = Vec::from_iter(ids.iter().take(MOST_HINTS).map(RecordingId::to_string));
        (!ids.is_empty()).then(|| (ACTIVE_KEY, ids.join(".")))
    }

    fn describe_hinted(archive: &Archive, found: Vec<Recording>, below: RecordingId) -> Self {
        let mut ids = BTreeSet::<RecordingId>::new();
        for channel in found.iter().rev().take(HINTING).filter_map(|it| it.channel.parse::<Channel>().ok()) {
            ids.extend(
                channel.get(ACTIVE_KEY).unwrap_or("").split('.').filter_map(|id| id.parse::<RecordingId>().ok()),
            );
        }
        let unlisted = ids.into_iter().filter(|id| (RecordingId::FIRST..below).contains(id)).take(MOST_HINTS);
        Self::Describing(found, unlisted.map(|recording_id| archive.call(Request::Describe { recording_id })).collect())
    }

    fn measure(archive: &Archive, mut found: Vec<Recording>) -> Self {
        found.sort_by_key(|recording| recording.id);
        let first_kept = found.iter().rev().nth(MOST_KEPT - 1).map_or(RecordingId::FIRST, |recording| recording.id);
        found.retain(|recording| recording.id >= first_kept || recording.is_active());
        let active = found.iter().enumerate().filter(|(_, recording)| recording.is_active());
        let calls =
            active.map(|(index, it)| (index, archive.call(Request::Position { recording_id: it.id }))).collect();
        Self::Measuring(found.into_iter().map(Listed::from).collect(), calls)
    }

    fn next(&mut self, client: &Client, archive: &Archive, stream_id: StreamId) -> Option<Self> {
        let call = match self {
            Self::Unasked => {
                let (from_id, matching) = (RecordingId::FIRST, Some((stream_id, String::new())));
                return Some(Self::Beginning(archive.call(Request::ListSome {
                    from_id,
                    matching,
                    count: WINDOW as i32,
                })));
            }
            Self::Describing(found, calls) => {
                calls.retain(|call| {
                    call.hurry(client);
                    let Some(answer) = call.take() else { return true };
                    found.extend(
                        answer.into_iter().flat_map(Answer::into_recordings).filter(|it| it.stream_id == stream_id),
                    );
                    false
                });
                return calls.is_empty().then(|| Self::measure(archive, std::mem::take(found)));
            }
            Self::Measuring(listing, calls) => {
                calls.retain(|(index, call)| {
                    call.hurry(client);
                    let Some(answer) = call.take() else { return true };
                    // One that has no position has stopped since it was listed, so it adds nothing beside this sink.
                    let Listed { recording, end } = &mut listing[*index];
                    match answer.ok().and_then(|answer| answer.position()) {
                        Some(position) => *end = position,
                        None => recording.stop_position = Some(*end),
                    }
                    false
                });
                return calls.is_empty().then(|| Self::Done(Some(std::mem::take(listing))));
            }
            Self::Done(_) => return None,
            Self::Beginning(call) | Self::FindingEnd(call) | Self::Listing(_, call) => call,
        };
        call.hurry(client);
        let Ok(Answer::Recordings { found, next_id }) = call.take()? else { return Some(Self::Done(None)) };
        let list_last = |end: RecordingId, count: i64| {
            let from_id = RecordingId(end.0 - count).max(RecordingId::FIRST);
            Self::Listing(from_id..end, archive.call(Request::List { from_id, stream_id: Some(stream_id) }))
        };
        let is_enough = |id_count: i64| found.len() >= if id_count < LEAP { ENOUGH } else { 1 };
        Some(match *self {
            Self::Beginning(_) if found.len() == WINDOW => {
                let (from_id, channel_part) = (next_id, NO_CHANNEL.to_owned());
                Self::FindingEnd(archive.call(Request::ListMatching { from_id, stream_id, channel_part }))
            }
            Self::FindingEnd(_) => list_last(next_id, WINDOW as i64),
            Self::Listing(Range { start, end }, _) if !is_enough(end.0 - start.0) && start > RecordingId::FIRST => {
                list_last(end, (end.0 - start.0).saturating_mul(WIDENING))
            }
            Self::Listing(Range { start, .. }, _) => Self::describe_hinted(archive, found, start),
            _ => Self::measure(archive, found),
        })
    }
}
