//! The mark that says where a publication lies among the others of its stream.

use crate::bytes::{Reader, Writer};
use crate::identity::{PublicationId, Rank, Stamp};
use aconn_base::config::Channel;
use aconn_base::ids::{ControlSessionId, Position};
use std::fmt::Write;

const KEY: &str = "aconn-publication";
/// The most publications that a mark names.
const MOST_BESIDE: usize = 16;
/// Up to the year 10000. A mark with any other is garbled, and would leave no room for later ones to rank above it.
const POSSIBLE_RANKS: std::ops::Range<i64> = 0..253_402_300_800_000;

/// An Archive numbers its sessions upwards from a random start, so two that are numbered this closely are of one Archive.
const NEAREST_SESSIONS: u64 = 1 << 16;

/// What a sink saw just before its publication was first recorded. Every recording of that publication gets the same.
///
/// It is stored as hexadecimal numbers with dots between: the rank, the nonce, `seen` and `crowded_from`, which are
/// empty if there is none, and then a pair for each of `beside`. The nonce is followed by the `control_session`
/// after an underscore, and by the two numbers of a `sole_recorder`, each after a hyphen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicationMark {
    pub(crate) rank: Rank,
    /// Tells apart the runs of a publisher that pins its ids.
    pub(crate) nonce: u32,
    /// The lowest number among the sink's sessions with its Archives.
    pub(crate) control_session: Option<ControlSessionId>,
    pub(crate) sole_recorder: Option<SoleRecorder>,
    /// The highest rank that the sink saw. None if it could not look.
    pub(crate) seen: Option<Rank>,
    /// The lowest rank of those that were being recorded, and that `beside` has no room for.
    crowded_from: Option<Rank>,
    /// Those that were being recorded, by the prefixes of their ids, and how far each had got.
    beside: Box<[(u32, Position)]>,
}

/// The only Archive that answered the sink. No other, not even a standby of it, has a recording with this stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SoleRecorder {
    pub last_stopped: Stamp,
    /// How many Archives the sink has.
    pub archive_count: u8,
}

/// What a mark says of an earlier publication.
#[derive(Debug, PartialEq)]
pub(crate) enum Overlap {
    None,
    /// What it holds from here on was published after the marked one began.
    From(Position),
    /// It may have been one of those that the mark had no room for.
    Crowded,
    /// It began while the sink was looking, or was on an Archive that the sink did not have.
    Unseen,
}

impl PublicationMark {
    /// `active` are in order.
    pub(crate) fn new(rank: Rank, nonce: u32, seen: Option<Rank>, active: &[(PublicationId, Rank, Position)]) -> Self {
        let (crowd, named) = active.split_at(active.len().saturating_sub(MOST_BESIDE));
        let beside = named.iter().map(|&(id, _, position)| (id.prefix(), position)).collect();
        let crowded_from = crowd.iter().map(|&(_, rank, _)| rank).min();
        Self { rank, nonce, control_session: None, sole_recorder: None, seen, crowded_from, beside }
    }

    pub fn added_to(&self, channel: &Channel) -> Channel {
        let optional = |rank: Option<Rank>| rank.map_or(String::new(), |rank| format!("{:x}", rank.number()));
        let (seen, crowded_from) = (optional(self.seen), optional(self.crowded_from));
        let recorder = self.sole_recorder.map(|it| format!("-{:x}-{:x}", it.last_stopped.0, it.archive_count));
        let recorder = recorder.unwrap_or_default();
        let session = self.control_session.map(|id| format!("_{:x}", id.0)).unwrap_or_default();
        let mut text = format!("{:x}.{:x}{session}{recorder}.{seen}.{crowded_from}", self.rank.number(), self.nonce);
        self.beside.iter().for_each(|(prefix, position)| _ = write!(text, ".{prefix:x}.{:x}", position.0));
        channel.with(KEY, text)
    }

    pub fn read(channel: &Channel) -> Option<Self> {
        let number = |text: &str| i64::from_str_radix(text, 16).ok();
        let optional = |text: &str| if text.is_empty() { Some(None) } else { Some(Some(Rank::new(number(text)?))) };
        let fields = Vec::from_iter(channel.get(KEY)?.split('.'));
        let [rank, nonce, seen, crowded_from, pairs @ ..] = &fields[..] else { return None };
        let pair = |pair: &[&str]| Some((number(pair[0])? as u32, Position(number(pair.get(1)?)?.max(0))));
        let (nonce, recorder) = nonce.split_once('-').unwrap_or((nonce, ""));
        let (nonce, session) = nonce.split_once('_').unwrap_or((nonce, ""));
        let sole_recorder = recorder.split_once('-').and_then(|(stamp, count)| {
            Some(SoleRecorder { last_stopped: Stamp(number(stamp)? as u64), archive_count: number(count)? as u8 })
        });
        Some(Self {
            control_session: number(session).map(ControlSessionId),
            sole_recorder,
            rank: Rank::new(number(rank).filter(|rank| POSSIBLE_RANKS.contains(rank))?),
            nonce: number(nonce)? as u32,
            seen: optional(seen)?,
            crowded_from: optional(crowded_from)?,
            beside: pairs.chunks(2).take(MOST_BESIDE).map(pair).collect::<Option<_>>()?,
        })
    }

    /// Whether one Archive is shown to have recorded both. It is only for two sinks that began at about the same time.
    pub(crate) fn has_recorder_of(&self, other: &Self) -> bool {
        let sessions = self.control_session.zip(other.control_session);
        sessions.is_some_and(|(own, its)| own.0.abs_diff(its.0) < NEAREST_SESSIONS)
    }

    /// What a trace keeps: enough to show which earlier publications ran beside a removed one.
    pub(crate) fn remains(&self) -> Self {
        Self { beside: self.beside.clone(), ..Self::new(self.rank, 0, self.seen, &[]) }
    }

    /// The trace has the rank already.
    pub(crate) fn write_remains(&self, out: &mut Writer) {
        out.flags([self.seen.is_some()]);
        self.seen.iter().for_each(|seen| seen.write(out, &mut self.rank.clone()));
        out.unsigned(self.beside.len() as u64);
        for &(prefix, position) in &self.beside {
            out.fixed::<4>(prefix.into());
            out.position(position);
        }
    }

    pub(crate) fn read_remains(fields: &mut Reader, rank: Rank) -> Option<Self> {
        let [has_looked] = fields.flags()?;
        let seen = fields.when(has_looked, |fields| Rank::read(fields, &mut rank.clone()))?;
        let beside = fields.list(MOST_BESIDE, |fields| Some((fields.fixed::<4>()? as u32, fields.position()?)))?;
        Some(Self { beside: beside.into(), ..Self::new(rank, 0, seen, &[]) })
    }

    pub(crate) fn overlap(&self, earlier_id: PublicationId, earlier_rank: Rank) -> Overlap {
        let was_unseen = self.seen.is_some_and(|seen| earlier_rank > seen);
        match self.beside.iter().find(|(prefix, _)| *prefix == earlier_id.prefix()) {
            Some(&(_, position)) => Overlap::From(position),
            None if was_unseen => Overlap::Unseen,
            None if self.crowded_from.is_some_and(|from| earlier_rank >= from) => Overlap::Crowded,
            None => Overlap::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays() {
        let active = [(PublicationId(0xfedc_ba98 << 32), Rank::new(10), Position(64))];
        let mut mark = PublicationMark::new(Rank::new(255), 7, Some(Rank::new(16)), &active);
        mark.sole_recorder = Some(SoleRecorder { last_stopped: Stamp(0xabc), archive_count: 2 });
        mark.control_session = Some(ControlSessionId(0x5e));
        let stored = "aeron:ipc?aconn-publication=ff.7_5e-abc-2.10..fedcba98.40";
        assert_eq!(mark.added_to(&Channel::default()).to_string(), stored);
        assert_eq!(PublicationMark::read(&stored.parse().unwrap()), Some(mark));
    }
}
