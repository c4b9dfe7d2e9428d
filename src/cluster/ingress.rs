//! A session's two publications to its leader.
//!
//! The conductor has one, for connecting and keep-alives, and the cluster ties the session to that. The host's sink
//! has the other to itself, so its offers share nothing with the conductor.

use super::protocol::SessionTerm;
use crate::aeron::client::RequestPublication;
use crate::aeron::{Client, Outcome, Publication};
use crate::config::{Channel, ClusterConfig};
use crate::shm::PublicationLog;
use crate::sink::Handoff;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A cluster never says what its session timeout is. By default it is 10 s.
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(250);

/// The channel to the member at `endpoint`. Over IPC and multicast, one channel reaches whichever is leader.
pub(super) fn channel_to(config: &ClusterConfig, endpoint: &str) -> Channel {
    let channel = config.ingress();
    if channel.is_ipc() || channel.is_multicast() { channel } else { channel.with("endpoint", endpoint) }
}

pub(super) fn add_control(client: &Client, config: &ClusterConfig, channel: &Channel) -> RequestPublication {
    let channel = channel.without(&["session-id", "init-term-id", "term-id", "term-offset", "tags", "pub-wnd"]);
    RequestPublication::add(
        client,
        &channel.with("term-length", "64k").with("sparse", false),
        config.ingress_stream_id.int(),
    )
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// Since then.
    Opening(Instant),
    Open,
    Broken,
}

pub(super) struct Ingress {
    pub session_term: SessionTerm,
    control: RequestPublication,
    data: Publication,
    log: Option<Arc<PublicationLog>>,
    pub link: Link,
    next_keep_alive: Instant,
}

impl Ingress {
    pub fn new(
        client: &Client,
        config: &ClusterConfig,
        session_term: SessionTerm,
        channel: &Channel,
        control: RequestPublication,
    ) -> Self {
        let data = Publication::add(client, channel, config.ingress_stream_id.int(), true, &[]);
        let now = client.now();
        Self { session_term, control, data, log: None, link: Link::Opening(now), next_keep_alive: now }
    }

    pub fn poll(&mut self, client: &Client, handoff: &Handoff) -> Outcome<Link> {
        let has_control = self.control.poll_connected()?;
        if has_control && client.now() >= self.next_keep_alive && self.control.offer(&self.session_term.keep_alive())? {
            self.next_keep_alive = client.now() + KEEP_ALIVE_PERIOD;
        }
        self.log = self.data.poll()?;
        match (self.link, self.log.as_ref().filter(|log| has_control && log.is_connected())) {
            (Link::Opening(_), Some(log)) if handoff.provide(log.clone(), self.session_term.header()) => {
                self.link = Link::Open
            }
            (Link::Opening(since), _) => client.poll_soon(since),
            (_, None) => self.link = Link::Broken,
            (_, Some(_)) => {}
        }
        Ok(self.link)
    }

    /// Asks the cluster to close the session, behind all that the sink accepted. Returns where the request is.
    pub fn request_close(&mut self, handoff: &Handoff) -> Option<Arc<PublicationLog>> {
        let request = self.session_term.close();
        if handoff.append(&request) {
            return self.log.clone();
        }
        // With messages unsent, the sink's close has already said that they are lost.
        self.control.offer(&request).is_ok_and(|is_taken| is_taken).then(|| self.control.log().cloned())?
    }
}
