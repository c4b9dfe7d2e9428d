//! Finds out whether the cluster has a leader, while a session hears from none.
//!
//! A leader tells each of its sessions that it leads. So one that answers a stranger, and says nothing to the
//! session, is of a cluster that has restarted or has closed it, unless the session's egress is full. The question is a
//! probe, which opens no session.

use crate::members::link::{MAX_LINKS, MemberLink, channel_to, with_short_terms};
use aconn_base::config::{Channel, ClusterConfig, Members};
use aconn_base::ids::{CorrelationId, LeadershipTermId, StreamId};
use aconn_protocol::cluster::{self as protocol, EventCode, Reply, SessionEvent};
use aconn_protocol::{Client, Fault, ImageChange, Outcome, Subscription};
use aconn_shm::Reader;
use std::time::{Duration, Instant};

/// The pause before a member's first probe, and after each that it answers. It doubles while they go unanswered, since
/// a leader that is only busy will put each of them in its error log.
const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// How long a leader that has answered a probe has to reach the session, on a stream that it may still be opening.
const LEADER_GRACE: Duration = Duration::from_secs(3);
/// How much longer the session's own leader has while egress may be full. It outlasts a dead reader's hold on a driver.
const CROWDED_GRACE: Duration = Duration::from_secs(30);
/// The most frames that one poll reads of one member's answers.
const MAX_FRAMES: usize = 16;

struct Member {
    link: MemberLink,
    next_probe: Instant,
    period: Duration,
}

enum Finding {
    NoLeader,
    /// The leader of this term has answered a probe, and has until this time to reach the session.
    Leader(LeadershipTermId, Instant),
    /// The leader may have no room on egress, so it has been given until this time.
    CrowdedLeader(Instant),
}

pub(super) struct LeaderSearch {
    /// A probe's correlation id is its member's index.
    members: Vec<Member>,
    /// The stream for answers to probes. Each member that answers opens a publication, and on a stream of their own
    /// those can have short terms.
    stream_id: StreamId,
    subscription: Option<Box<Subscription>>,
    readers: Vec<Reader>,
    next_subscription: Instant,
    finding: Finding,
}

impl LeaderSearch {
    /// `leader` is the channel to the last leader, which the host may not have named.
    pub fn new(client: &Client, config: &ClusterConfig, leader: &Channel) -> Self {
        let (now, stream_id) = (client.now(), client.private_stream_id());
        let mut search = Self {
            members: Vec::new(),
            stream_id,
            subscription: None,
            readers: Vec::new(),
            next_subscription: now,
            finding: Finding::NoLeader,
        };
        let links = MemberLink::to_each_member(config).into_iter().chain([MemberLink::new(None, leader.clone())]);
        links.for_each(|link| search.add(link, now + PROBE_PERIOD));
        search
    }

    fn add(&mut self, link: MemberLink, next_probe: Instant) {
        let is_known = self.members.iter().any(|member| member.link.channel == link.channel);
        if !is_known && self.members.len() < MAX_LINKS {
            self.members.push(Member { link, next_probe, period: PROBE_PERIOD });
        }
    }

    /// Fails once the session is known to be over. `is_crowded_out` says whether the leader of a term may be unable to
    /// reach it for want of room.
    pub fn poll(
        &mut self,
        client: &Client,
        config: &ClusterConfig,
        is_crowded_out: impl Fn(LeadershipTermId) -> bool,
    ) -> Outcome {
        let now = client.now();
        match self.finding {
            Finding::Leader(term, deadline) if now > deadline && is_crowded_out(term) => {
                self.finding = Finding::CrowdedLeader(now + CROWDED_GRACE);
                Ok(())
            }
            Finding::CrowdedLeader(deadline) if now > deadline => {
                let cause = "the session has ended: the cluster's leader has closed it, or finds egress always full. \
                             Look for a reader of egressChannel that has stalled, or give this session its own";
                Err(Fault::Cluster(cause.to_owned()))
            }
            Finding::Leader(_, deadline) if now > deadline => {
                let cause = "the session has ended: the cluster has a leader that does not know it, as after a restart";
                Err(Fault::Cluster(cause.to_owned()))
            }
            Finding::NoLeader if now >= self.next_subscription => match self.ask(client, config) {
                // The session may yet hear from its leader, so a driver that is short of room must not end it.
                Err(Fault::DriverRefused(_)) => {
                    (self.subscription, self.next_subscription) = (None, now + PROBE_PERIOD);
                    self.readers.clear();
                    Ok(())
                }
                outcome => outcome,
            },
            _ => Ok(()),
        }
    }

    fn ask(&mut self, client: &Client, config: &ClusterConfig) -> Outcome {
        let (now, channel) = (client.now(), with_short_terms(&config.egress()));
        let add = || Subscription::add(client, &channel.with_reliable_default(), self.stream_id, &[]).into();
        let subscription = self.subscription.get_or_insert_with(add);
        let Some(response_channel) = subscription.poll_resolved(&channel)? else { return Ok(()) };
        subscription.poll_changes(|change| match change {
            ImageChange::Joined(image) => self.readers.push(Reader::new(image)),
            ImageChange::Left(image_id) => self.readers.retain(|reader| reader.image().id != image_id),
            ImageChange::Missed { .. } => {}
        })?;
        for answer in self.read_answers() {
            self.take(&answer, now, config);
        }
        for (index, member) in self.members.iter_mut().enumerate() {
            if !member.link.poll_listening(client, config)? {
                member.period = PROBE_PERIOD;
                member.next_probe = member.next_probe.min(now + PROBE_PERIOD);
            } else if now >= member.next_probe
                && member.link.offer(&protocol::probe(
                    CorrelationId(index as i64),
                    &response_channel.to_string(),
                    self.stream_id,
                ))?
            {
                (member.next_probe, member.period) = (now + member.period, 2 * member.period);
            }
        }
        Ok(())
    }

    fn read_answers(&mut self) -> Vec<SessionEvent> {
        let mut answers = Vec::new();
        for reader in &mut self.readers {
            reader.read(MAX_FRAMES, |frame| {
                if let (true, Some(Reply::Event(answer))) = (frame.is_whole(), Reply::decode(frame.payload)) {
                    answers.push(answer);
                }
                true
            });
            reader.commit();
        }
        answers
    }

    fn take(&mut self, answer: &SessionEvent, now: Instant, config: &ClusterConfig) {
        let Some(member) = self.members.get_mut(answer.correlation_id.0 as usize) else { return };
        (member.next_probe, member.period) = (now + PROBE_PERIOD, PROBE_PERIOD);
        match answer.code {
            EventCode::Error => self.finding = Finding::Leader(answer.session_term.term, now + LEADER_GRACE),
            EventCode::Redirect => {
                let members = answer.detail.parse::<Members>().ok();
                if let Some(endpoint) = members.as_ref().and_then(|members| members.endpoint_of(answer.leader_id)) {
                    self.add(MemberLink::new(Some(answer.leader_id), channel_to(config, endpoint)), now);
                }
            }
            _ => {}
        }
    }
}
