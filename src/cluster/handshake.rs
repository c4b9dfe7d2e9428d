//! Opens a session: finds a member that listens, goes where it redirects, and answers a challenge.

use super::events::Signal;
use super::ingress::{Ingress, add_control, channel_to};
use super::protocol::{self, SessionEvent, code};
use super::subscriber::EgressSubscriber;
use crate::aeron::client::RequestPublication;
use crate::aeron::{Client, Fault, Outcome};
use crate::config::{Channel, ClusterConfig, Members, Secret};
use crate::error::Status;
use crate::report::clip;
use std::time::{Duration, Instant};

/// A follower can name a leader that has just died.
const REDIRECT_PATIENCE: Duration = Duration::from_secs(1);
/// How long an answer is waited for at first. A member that begins an election forgets what it was asked.
pub(super) const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(60);
/// While followers know of no leader, or of different ones, they redirect in circles.
const REDIRECT_PAUSE: Duration = Duration::from_millis(50);
/// Aeron's default, for a cluster that does not say.
const LEADER_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

struct Member {
    channel: Channel,
    requests: Box<RequestPublication>,
}

enum State {
    /// Until then. The request then goes to the leader at this channel, or with none to any member.
    Pausing(Instant, Option<Channel>),
    /// Until one connects, or for a leader until then.
    Calling(Vec<Member>, Option<Instant>),
    /// The request has yet to be sent, if it is here.
    Asking { member: Member, unsent: Option<Vec<u8>>, correlation_id: i64, since: Instant },
}

/// How far it has got, for the error if it gets no further.
enum Progress {
    NoMember,
    Unanswered(Channel),
    Redirected(Option<Channel>),
}

pub(super) struct Handshake {
    start: Instant,
    response_channel: Channel,
    state: State,
    progress: Progress,
    redirects: u32,
}

/// A session that is open, and how long to wait for its next leader.
pub(super) type Opened = (Ingress, Duration);

impl Handshake {
    pub fn new(now: Instant, response_channel: Channel) -> Self {
        Self {
            start: now,
            response_channel,
            state: State::Pausing(now, None),
            progress: Progress::NoMember,
            redirects: 0,
        }
    }

    /// `patience` doubles each time that it runs out, since an unanswered request holds one of the cluster's sessions.
    pub fn poll(
        &mut self,
        client: &Client,
        config: &ClusterConfig,
        egress: &EgressSubscriber,
        patience: &mut Duration,
    ) -> Outcome {
        let now = client.now();
        if now > self.start + config.timeout_millis.millis() {
            return Err(self.time_out(config));
        }
        client.poll_soon(self.start);
        if let State::Pausing(until, leader) = &self.state
            && now >= *until
        {
            let channels = match (leader, &config.ingress_endpoints) {
                (Some(leader), _) => vec![leader.clone()],
                (None, Some(members)) => members.endpoints().map(|endpoint| channel_to(config, endpoint)).collect(),
                (None, None) => vec![config.ingress()],
            };
            let call = |channel| Member { requests: add_control(client, config, &channel).into(), channel };
            let until = leader.as_ref().map(|_| now + REDIRECT_PATIENCE);
            self.state = State::Calling(channels.into_iter().map(call).collect(), until);
        }
        if let State::Calling(members, until) = &mut self.state {
            if let Some(member) = first_connected(members)? {
                let (channel, stream_id) = (self.response_channel.to_string(), config.egress_stream_id.int());
                let request = |id| protocol::connect(id, &channel, stream_id, reveal(config.credentials.as_ref()));
                self.ask(client, egress, member, request);
            } else if until.is_some_and(|until| now > until) {
                self.state = State::Pausing(now, None);
            }
        }
        if let State::Asking { member, unsent, since, .. } = &mut self.state {
            if unsent.as_ref().map_or(Ok(false), |request| member.requests.offer(request))? {
                *unsent = None;
            }
            let is_overdue = now > *since + *patience;
            if is_overdue {
                *patience = (2 * *patience).min(MAX_PATIENCE);
            }
            if is_overdue || !member.requests.poll_connected()? {
                // An answer that is being read just now would open a session, which only a fresh start gets rid of.
                egress.await_answer(0);
                self.state = State::Pausing(now, None);
            }
        }
        Ok(())
    }

    fn ask(
        &mut self,
        client: &Client,
        egress: &EgressSubscriber,
        member: Member,
        request: impl FnOnce(i64) -> Vec<u8>,
    ) {
        // Sessions on other drivers may share the egress channel, so a driver's own ids would not do.
        let correlation_id = (client.driver().environment().random() >> 1) as i64 | 1;
        egress.await_answer(correlation_id);
        self.progress = Progress::Unanswered(member.channel.clone());
        self.state =
            State::Asking { member, unsent: Some(request(correlation_id)), correlation_id, since: client.now() };
    }

    /// The member that was sent this request, if its answer is still wanted.
    fn take_asked(&mut self, answered_id: i64, now: Instant) -> Option<Member> {
        let is_wanted = matches!(self.state, State::Asking { correlation_id, .. } if correlation_id == answered_id);
        match is_wanted.then(|| std::mem::replace(&mut self.state, State::Pausing(now, None)))? {
            State::Asking { member, .. } => Some(member),
            _ => None,
        }
    }

    pub fn take(
        &mut self,
        signal: Signal,
        client: &Client,
        config: &ClusterConfig,
        egress: &EgressSubscriber,
    ) -> Outcome<Option<Opened>> {
        match signal {
            Signal::Challenge { correlation_id, session_id } => {
                if let Some(member) = self.take_asked(correlation_id, client.now()) {
                    let response = reveal(config.challenge_response.as_ref());
                    self.ask(client, egress, member, |id| protocol::challenge_response(id, session_id, response));
                }
                Ok(None)
            }
            Signal::Answer(answer) => match self.take_asked(answer.correlation_id, client.now()) {
                Some(member) => self.take_answer(&answer, member, client, config),
                None if answer.code == code::OK => Err(Fault::Cluster("the cluster answered too late".to_owned())),
                None => Ok(None),
            },
            // Of an earlier session.
            Signal::NewLeader(..) | Signal::Closed(..) | Signal::Silence(_) => Ok(None),
        }
    }

    fn take_answer(
        &mut self,
        answer: &SessionEvent,
        member: Member,
        client: &Client,
        config: &ClusterConfig,
    ) -> Outcome<Option<Opened>> {
        let refusal =
            || format!("the cluster on {} refused the session: {}", config.address(), words(config, &answer.detail));
        match answer.code {
            code::OK => {
                let ingress = Ingress::new(client, config, answer.session_term, &member.channel, *member.requests);
                // As Aeron's own client does.
                let leader_wait = 2 * answer.heartbeat_timeout.unwrap_or(LEADER_HEARTBEAT_TIMEOUT).min(MAX_PATIENCE);
                return Ok(Some((ingress, leader_wait)));
            }
            code::REDIRECT => {
                let members = answer.detail.parse::<Members>().ok();
                let endpoint = members.as_ref().and_then(|members| members.endpoint_of(answer.leader_id));
                let leader = endpoint.map(|endpoint| channel_to(config, endpoint));
                self.state = State::Pausing(client.now() + REDIRECT_PAUSE * self.redirects.min(10), leader.clone());
                (self.progress, self.redirects) = (Progress::Redirected(leader), self.redirects + 1);
            }
            // By an election.
            code::CLOSED => self.state = State::Pausing(client.now() + REDIRECT_PAUSE, None),
            code::AUTHENTICATION_REJECTED => {
                let cause = format!("{}. Check credentials and challengeResponse", refusal());
                return Err(Status::ClusterFailed.because(cause).into());
            }
            _ if answer.detail.contains("session limit") => {
                let advice = "It is full: close another session, or raise its aeron.cluster.max.sessions";
                return Err(Fault::Cluster(format!("{}. {advice}", refusal())));
            }
            _ => return Err(Fault::Cluster(refusal())),
        }
        Ok(None)
    }

    fn time_out(&self, config: &ClusterConfig) -> Fault {
        let (address, stream_id) = (config.address(), config.ingress_stream_id.0);
        let cause = match &self.progress {
            Progress::NoMember if config.ingress().is_ipc() => format!(
                "nothing listens on {address} stream {stream_id}. Only a leader on this driver does, and only with \
                 aeron.cluster.ingress.ipc.allowed=true. Check that and ingressStreamId, or give ingressEndpoints"
            ),
            Progress::NoMember => format!(
                "no member listens on {address} stream {stream_id}. Either the cluster is down or has no leader, or \
                 the addresses are not its ingressEndpoints, or ingressStreamId is not its ingress stream"
            ),
            Progress::Unanswered(member) => format!(
                "the member on {member} took the request, and no answer came. Either the members cannot reach \
                 egressChannel {}, or the cluster has no leader",
                self.response_channel
            ),
            Progress::Redirected(Some(leader)) => {
                format!("a follower named the leader on {leader}, which is down or cannot be reached from here")
            }
            Progress::Redirected(None) => "the members that answered know of no leader".to_owned(),
        };
        Fault::Cluster(format!("no session with the cluster within {} ms: {cause}", config.timeout_millis.0))
    }
}

/// A member that the driver refuses, as for a name that does not resolve, is a fault only if it is the last.
fn first_connected(members: &mut Vec<Member>) -> Outcome<Option<Member>> {
    for index in (0..members.len()).rev() {
        match members[index].requests.poll_connected() {
            Ok(true) => return Ok(Some(members.remove(index))),
            Ok(false) => {}
            Err(Fault::DriverRefused(_)) if members.len() > 1 => drop(members.remove(index)),
            Err(fault) => return Err(fault),
        }
    }
    Ok(None)
}

fn reveal(secret: Option<&Secret>) -> &str {
    secret.map_or("", Secret::reveal)
}

/// The cluster's own words, fit to be shown.
pub(super) fn words(config: &ClusterConfig, detail: &str) -> String {
    let secrets = [&config.credentials, &config.challenge_response].into_iter().flatten();
    clip(&Secret::hide_in(detail, secrets), 512).to_owned()
}
