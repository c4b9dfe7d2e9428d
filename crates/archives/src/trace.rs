//! What `aconn purge` leaves of the recordings that it removes. It writes them into the channel of one of them, and then
//! empties that one in place of removing it, which makes it a tombstone. This is a stored format.

use crate::bytes::{Reader, Writer};
use crate::identity::{PublicationId, Rank, Stamp};
use crate::mark::{ProducerKey, PublicationMark};
use aconn_base::config::Channel;
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_protocol::Recording;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use std::ops::Range;

const KEY: &str = "aconn-removed";
const VERSION: u64 = 1;
/// The longest channel of a tombstone. Aeron allows 4095 bytes, and `Channel` 3072.
const LONGEST_CHANNEL: usize = 3000;
/// The most that the fields before the recordings can take.
const HEADER_BYTES: usize = 42;

/// Whether it is no recording of data, but holds the trace of removed ones. Lists for people leave it out.
pub fn is_tombstone(recording: &Recording) -> bool {
    recording.stop_position == Some(recording.start_position) && Trace::is_in(recording)
}

/// What the model needs of a recording that is gone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RemovedRecording {
    /// None if it was another Archive that removed it.
    pub id: Option<RecordingId>,
    pub stamp: Stamp,
    pub publication: PublicationId,
    pub rank: Rank,
    pub is_marked: bool,
    pub is_pinned: bool,
    pub session_id: SessionId,
    pub positions: Range<Position>,
    /// With its `aconn-after`.
    pub producer: Option<(ProducerKey, Option<i64>)>,
    /// It was marked as having times for values.
    pub has_times: bool,
    /// All of it was recorded before this. None if it was not seen to stop.
    pub ended: Option<Rank>,
    /// What `PublicationMark::remains` keeps of its mark.
    pub mark: Option<PublicationMark>,
}

/// Stands for the removed recordings that no trace has room for any more: the highest of their ranks, ids and ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Compacted {
    pub rank: Rank,
    pub id: Option<RecordingId>,
    pub ended: Rank,
}

impl Compacted {
    pub fn merge(self, other: Self) -> Self {
        Self { rank: self.rank.max(other.rank), id: self.id.max(other.id), ended: self.ended.max(other.ended) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trace {
    pub removed: Vec<RemovedRecording>,
    pub compacted: Option<Compacted>,
}

impl Trace {
    pub fn is_in(recording: &Recording) -> bool {
        recording.channel.split(['?', '|']).any(|it| it.strip_prefix(KEY).is_some_and(|rest| rest.starts_with('=')))
    }

    /// A copy of a tombstone still shows what was removed, but its ids are those of another Archive.
    pub fn read(recording: &Recording, channel: &Channel) -> Option<Self> {
        let bytes = BASE64.decode(channel.get(KEY)?).ok()?;
        let (mut fields, mut previous) = (Reader(&bytes), Rank::default());
        fields.unsigned().filter(|&version| version == VERSION)?;
        let is_own = Stamp::read(&mut fields)? == Stamp::of(recording);
        let [has_compacted] = fields.flags()?;
        let compacted = fields.when(has_compacted, |fields| {
            let last = &mut Rank::default();
            Some(Compacted {
                rank: Rank::read(fields, last)?,
                id: fields.recording_id()?,
                ended: Rank::read(fields, last)?,
            })
        })?;
        let mut removed = Vec::new();
        while !fields.0.is_empty() {
            let one = RemovedRecording::read(&mut fields, &mut previous)?;
            removed.push(RemovedRecording { id: one.id.filter(|_| is_own), ..one });
        }
        Some(Self { removed, compacted: compacted.filter(|_| is_own) })
    }

    /// Whether it names only what another Archive has removed.
    pub fn is_copy(&self) -> bool {
        !self.removed.is_empty() && self.removed.iter().all(|one| one.id.is_none())
    }

    /// The channel that `tombstone` must have to hold as many of `removed` as fit, and how many that is.
    pub fn write(tombstone: &Recording, compacted: Option<Compacted>, removed: &[RemovedRecording]) -> (String, usize) {
        let channel = tombstone.channel.parse::<Channel>().unwrap_or_default().without(&[KEY]);
        let room = LONGEST_CHANNEL.saturating_sub(channel.to_string().len() + KEY.len() + 2) / 4 * 3;
        let (mut body, mut previous, mut count) = (Vec::new(), Rank::default(), 0);
        for one in removed {
            let length = body.len();
            one.write(&mut Writer(&mut body), &mut previous);
            if HEADER_BYTES + body.len() > room {
                body.truncate(length);
                break;
            }
            count += 1;
        }
        let mut bytes = Vec::new();
        let mut out = Writer(&mut bytes);
        out.unsigned(VERSION);
        Stamp::of(tombstone).write(&mut out);
        out.flags([compacted.is_some()]);
        if let Some(Compacted { rank, id, ended }) = compacted {
            let last = &mut Rank::default();
            rank.write(&mut out, last);
            out.recording_id(id);
            ended.write(&mut out, last);
        }
        bytes.append(&mut body);
        (channel.with(KEY, BASE64.encode(bytes)).to_string(), count)
    }
}

impl RemovedRecording {
    fn write(&self, out: &mut Writer, previous: &mut Rank) {
        let after = self.producer.and_then(|(_, after)| after);
        let (has_producer, has_ended, has_mark) = (self.producer.is_some(), self.ended.is_some(), self.mark.is_some());
        out.flags([self.is_marked, self.is_pinned, has_producer, after.is_some(), has_ended, has_mark, self.has_times]);
        out.recording_id(self.id);
        self.stamp.write(out);
        out.fixed::<8>(self.publication.0);
        self.rank.write(out, previous);
        out.fixed::<4>(self.session_id.0 as u64);
        out.position(self.positions.start);
        out.position(self.positions.end);
        self.producer.iter().for_each(|(key, _)| out.fixed::<4>(key.0.into()));
        after.iter().for_each(|&value| out.signed(value));
        self.ended.iter().for_each(|end| end.write(out, &mut previous.clone()));
        self.mark.iter().for_each(|mark| mark.write_remains(out));
    }

    fn read(fields: &mut Reader, previous: &mut Rank) -> Option<Self> {
        let [is_marked, is_pinned, has_producer, has_after, has_ended, has_mark, has_times] = fields.flags()?;
        Some(Self {
            is_marked,
            is_pinned,
            id: fields.recording_id()?,
            stamp: Stamp::read(fields)?,
            publication: PublicationId(fields.fixed::<8>()?),
            rank: Rank::read(fields, previous)?,
            session_id: SessionId(fields.fixed::<4>()? as i32),
            positions: Some(fields.position()?..fields.position()?).filter(|range| range.start <= range.end)?,
            producer: fields.when(has_producer, |fields| {
                Some((ProducerKey(fields.fixed::<4>()? as u32), fields.when(has_after, Reader::signed)?))
            })?,
            has_times,
            ended: fields.when(has_ended, |fields| Rank::read(fields, &mut previous.clone()))?,
            mark: fields.when(has_mark, |fields| PublicationMark::read_remains(fields, *previous))?,
        })
    }
}
