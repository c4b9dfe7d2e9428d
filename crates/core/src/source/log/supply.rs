//! The replay that the host reads, and the watch on its member.
//!
//! A replay from a member that is dead or cut off only falls silent, as does that of an idle cluster.

use super::contact::Contact;
use super::visit::take_state;
use aconn_base::config::ClusterLogConfig;
use aconn_base::ids::{Position, StreamId};
use aconn_protocol::archive::Replay;
use aconn_protocol::cluster_log::{MemberState, Queries, Query};
use aconn_protocol::{Client, Fault, Outcome};
use aconn_shm::Image;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a member that seems well is asked for its state. Each answer costs it a publication.
const QUERY_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Supply {
    pub member: usize,
    pub state: MemberState,
    /// How far the member was last seen to have recorded.
    pub recorded: Position,
    /// Before the contact, since it is stopped first.
    replay: Replay,
    contact: Contact,
    is_attached: bool,
    query: Option<Query>,
    next_query: Instant,
}

impl Supply {
    pub fn new(
        member: usize,
        contact: Contact,
        replay: Replay,
        state: MemberState,
        recorded: Position,
        now: Instant,
    ) -> Self {
        let next_query = now + QUERY_PERIOD;
        Self { member, state, recorded, replay, contact, is_attached: false, query: None, next_query }
    }

    /// Fails once the replay is over.
    pub fn poll(&mut self, client: &Client, queries: &mut Queries, config: &ClusterLogConfig) -> Outcome {
        self.contact.poll(client)?;
        self.replay.poll()?.map_err(|fault| Fault::Cluster(format!("its replay broke off: {fault}")))?;
        if self.replay.has_ended() || self.replay.image().is_some_and(|image| image.is_revoked()) {
            return Err(Fault::Cluster("its replay ended, as it does when a member stops or truncates its log".into()));
        }
        let recorded = self.contact.recorded.flatten();
        self.recorded = recorded.unwrap_or(self.recorded);
        // A member stops recording when it loses its leader, and does not answer until it has another.
        if self.query.is_none() && (recorded.is_none() || client.now() >= self.next_query) {
            self.query = Some(queries.ask(self.member));
        }
        if let Some(state) = self.query.as_ref().map_or(Ok(None), |query| take_state(query, config, self.member))? {
            if !state.has_same_log(&self.state) {
                return Err(Fault::Cluster("it has restarted".into()));
            }
            (self.state, self.query, self.next_query) = (state, None, client.now() + QUERY_PERIOD);
        }
        Ok(())
    }

    /// The replay's image and stream, once.
    pub fn take_image(&mut self) -> Option<(Arc<Image>, StreamId)> {
        let image = self.replay.image().filter(|_| !self.is_attached)?;
        self.is_attached = true;
        Some((image.clone(), self.replay.stream_id()))
    }

    /// How long the member or its Archive has left a question unanswered.
    pub fn silence(&self, now: Instant) -> Duration {
        let unanswered = self.query.as_ref().map_or(Duration::ZERO, |query| now.saturating_duration_since(query.start));
        unanswered.max(self.contact.archive.silence())
    }

    /// Stops the replay, and gives the session that carries that request.
    pub fn stop(self) -> Contact {
        self.contact
    }
}
