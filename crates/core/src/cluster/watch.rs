//! Watches for a leader that has fallen silent.
//!
//! Aeron's streams do not show that. A publication connects to whichever process next listens on its address, and an
//! image lasts ten seconds after its publisher has died. Only a message to this session shows that it is still served.

use super::search::LeaderSearch;
use super::subscriber::EgressSubscriber;
use crate::members::link::MemberLink;
use aconn_base::config::{Channel, ClusterConfig};
use aconn_base::ids::LeadershipTermId;
use aconn_protocol::{Client, Outcome};
use std::time::{Duration, Instant};

/// After this much silence the leader is pinged.
const QUIET: Duration = Duration::from_millis(250);
/// After this much silence a ping has gone unanswered.
const OVERDUE: Duration = Duration::from_secs(1);
/// After this much silence the leader is in doubt. It is within the five seconds that the manual promises, and leaves
/// room for a pause or a snapshot.
const LONGEST_SILENCE: Duration = Duration::from_millis(4500);
/// A driver that is running connects a new publication sooner than this.
const CONNECT_TIME: Duration = Duration::from_millis(300);

enum LeaderState {
    Recent,
    /// Holds a new publication to the leader, which shows whether its driver is there, and when that was added.
    Overdue(MemberLink, Instant),
    /// The leader's driver is there, so the leader is probably only busy.
    Busy,
    /// The leader may be gone, or may be another process that gives this session's id to someone else.
    Doubtful(LeaderSearch),
}

pub(super) struct LeaderWatch {
    heard_count: u64,
    heard_at: Instant,
    /// The bytes that egress had carried when the leader became overdue.
    read_bytes: i64,
    state: LeaderState,
}

impl LeaderWatch {
    pub fn new(now: Instant) -> Self {
        Self { heard_count: 0, heard_at: now, read_bytes: 0, state: LeaderState::Recent }
    }

    pub fn wants_ping(&self, now: Instant) -> bool {
        now >= self.heard_at + QUIET
    }

    pub fn is_overdue(&self) -> bool {
        !matches!(self.state, LeaderState::Recent)
    }

    /// Whether the host's messages must wait, since they might not reach this session's leader.
    pub fn is_doubtful(&self) -> bool {
        matches!(self.state, LeaderState::Doubtful(_))
    }

    /// Fails once the session is known to be over.
    pub fn poll(
        &mut self,
        client: &Client,
        config: &ClusterConfig,
        leader: &Channel,
        term: LeadershipTermId,
        egress: &EgressSubscriber,
    ) -> Outcome {
        let (now, heard_count) = (client.now(), egress.heard_count());
        if heard_count != self.heard_count {
            *self = Self { heard_count, ..Self::new(now) };
        }
        if !self.is_overdue() {
            self.read_bytes = egress.read_bytes();
        }
        let (silence, doubt) =
            (now - self.heard_at, || LeaderState::Doubtful(LeaderSearch::new(client, config, leader)));
        match &mut self.state {
            LeaderState::Recent if silence < OVERDUE => {}
            LeaderState::Recent => self.state = LeaderState::Overdue(MemberLink::new(None, leader.clone()), now),
            LeaderState::Overdue(..) | LeaderState::Busy if silence >= LONGEST_SILENCE => self.state = doubt(),
            LeaderState::Overdue(link, since) => {
                if link.poll_listening(client, config)? {
                    // A driver that was away and is back has either been paused, and will answer at once, or restarted.
                    self.state = if now > *since + CONNECT_TIME { doubt() } else { LeaderState::Busy };
                }
            }
            LeaderState::Busy => {}
            LeaderState::Doubtful(search) => {
                search.poll(client, config, |its_term| its_term == term && egress.may_be_full(self.read_bytes))?
            }
        }
        Ok(())
    }
}
