//! The four kinds of sink, each with the state that only it has.

use super::clock::Clock;
use super::handoff::Handoff;
use super::sequence::Sequence;
use crate::runtime::Registration;
use aconn_base::config::SinkConfig;
use std::sync::Arc;

pub(super) enum Kind {
    /// The values of its messages are the host's own.
    Plain,
    /// With `producerId`: values must rise, and repeats are dropped.
    Producer(Sequence),
    /// With `stampTime`: each value is the time of its offer.
    Stamper(Clock),
    /// Sends to a Cluster's leader, with a session header before each message.
    Ingress(ClusterLink),
}

pub(super) struct ClusterLink {
    pub handoff: Arc<Handoff>,
    /// The Cluster session lasts for as long as its sink or its source holds this.
    pub _session: Arc<Registration>,
}

impl Kind {
    /// The kind of a sink that is not a Cluster's. `resume_value` is the last that its `producerId` has recorded.
    pub fn of(config: &SinkConfig, resume_value: Option<i64>) -> Self {
        if config.producer_id.is_some() {
            Self::Producer(Sequence::after(resume_value))
        } else if config.stamp_time {
            Self::Stamper(Clock::default())
        } else {
            Self::Plain
        }
    }

    #[inline(always)]
    pub fn sequence(&self) -> Option<&Sequence> {
        if let Self::Producer(sequence) = self { Some(sequence) } else { None }
    }

    pub fn handoff(&self) -> Option<&Handoff> {
        if let Self::Ingress(ingress) = self { Some(&ingress.handoff) } else { None }
    }
}
