//! The entries of a Cluster's log, and the markers of its snapshots.

use crate::sbe::Header;
use crate::sbe::cluster::{self as sbe, ClusterTimeUnit, SnapshotMark};
use aconn_base::ids::{ClusterSessionId, EpochNanos, LeadershipTermId, Position};

/// What a cluster's clock counts since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    /// The unit in which `timestamp` lies between 1973 and 2262. At most one does. Only the entry that begins a
    /// leadership term names the unit, and a reader may start after that, or find it purged.
    #[inline]
    pub fn of(timestamp: i64) -> Self {
        match timestamp {
            ..100_000_000_000_000 => Self::Millis,
            100_000_000_000_000..100_000_000_000_000_000 => Self::Micros,
            _ => Self::Nanos,
        }
    }

    #[inline]
    pub fn time(self, timestamp: i64) -> EpochNanos {
        EpochNanos(timestamp.saturating_mul(match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntryKind {
    /// What a client sent begins at `payload_offset`. A service's own messages have negative sessions.
    Message {
        session_id: ClusterSessionId,
        payload_offset: usize,
    },
    SessionOpen(ClusterSessionId),
    SessionClose(ClusterSessionId),
    NewTerm {
        term: LeadershipTermId,
        unit: TimeUnit,
        app_version: i32,
    },
    /// A timer, a snapshot, or anything else that no client sent.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub kind: EntryKind,
    /// In the cluster's unit. None for an entry of a kind that is not known.
    timestamp: Option<i64>,
}

impl Entry {
    const UNKNOWN: Self = Self { kind: EntryKind::Other, timestamp: None };

    /// Of a message, `bytes` need only hold the header.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        match sbe::SessionMessageHeader::decode(bytes).zip(Header::decode(bytes)) {
            Some((message, header)) => Self {
                kind: EntryKind::Message {
                    session_id: ClusterSessionId(message.cluster_session_id),
                    payload_offset: Header::LENGTH + usize::from(header.block_length),
                },
                timestamp: Some(message.timestamp),
            },
            None => Self::decode_rare(bytes).unwrap_or(Self::UNKNOWN),
        }
    }

    #[cold]
    fn decode_rare(bytes: &[u8]) -> Option<Self> {
        let (kind, timestamp) = match Header::decode(bytes)?.template_id {
            sbe::SessionOpenEvent::TEMPLATE_ID => {
                let event = sbe::SessionOpenEvent::decode(bytes)?;
                (EntryKind::SessionOpen(ClusterSessionId(event.cluster_session_id)), event.timestamp)
            }
            sbe::SessionCloseEvent::TEMPLATE_ID => {
                let event = sbe::SessionCloseEvent::decode(bytes)?;
                (EntryKind::SessionClose(ClusterSessionId(event.cluster_session_id)), event.timestamp)
            }
            sbe::NewLeadershipTermEvent::TEMPLATE_ID => {
                let event = sbe::NewLeadershipTermEvent::decode(bytes)?;
                let unit = match event.time_unit {
                    ClusterTimeUnit::Nanos => TimeUnit::Nanos,
                    ClusterTimeUnit::Micros => TimeUnit::Micros,
                    _ => TimeUnit::Millis,
                };
                let (term, app_version) = (LeadershipTermId(event.leadership_term_id), event.app_version.unwrap_or(0));
                (EntryKind::NewTerm { term, unit, app_version }, event.timestamp)
            }
            sbe::TimerEvent::TEMPLATE_ID => (EntryKind::Other, sbe::TimerEvent::decode(bytes)?.timestamp),
            sbe::ClusterActionRequest::TEMPLATE_ID => {
                (EntryKind::Other, sbe::ClusterActionRequest::decode(bytes)?.timestamp)
            }
            _ => return None,
        };
        Some(Self { kind, timestamp: Some(timestamp) })
    }

    /// The unit from this entry on. `before` is the one that an earlier entry named, if any.
    #[inline]
    pub fn unit(&self, before: Option<TimeUnit>) -> Option<TimeUnit> {
        if let EntryKind::NewTerm { unit, .. } = self.kind { Some(unit) } else { before }
    }

    /// `unit` is the one that an earlier entry named, if any.
    #[inline]
    pub fn time(&self, unit: Option<TimeUnit>) -> Option<EpochNanos> {
        self.timestamp.map(|timestamp| self.unit(unit).unwrap_or_else(|| TimeUnit::of(timestamp)).time(timestamp))
    }
}

/// What a snapshot's recording begins with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotMarker {
    /// The snapshot holds the effect of every entry before this.
    pub position: Position,
    pub app_version: i32,
}

impl SnapshotMarker {
    /// None for any other message.
    pub fn decode(message: &[u8]) -> Option<Self> {
        let marker = sbe::SnapshotMarker::decode(message).filter(|marker| marker.mark == SnapshotMark::Begin)?;
        Some(Self { position: Position(marker.log_position), app_version: marker.app_version.unwrap_or(0) })
    }
}

#[test]
fn a_timestamp_whose_unit_was_never_named_gives_the_same_time_in_each() {
    for seconds in [100_000_000, 1_772_460_120, 9_200_000_000] {
        for per_second in [1000, 1_000_000, 1_000_000_000] {
            let timestamp = seconds * per_second;
            assert_eq!(TimeUnit::of(timestamp).time(timestamp), EpochNanos(seconds * 1_000_000_000));
        }
    }
}
