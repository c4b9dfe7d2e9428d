//! Opens a session: asks the members that listen in turn, goes where they redirect, and answers a challenge.

use super::awaited::AwaitedAnswers;
use super::link::{MAX_LINKS, MemberLink, channel_to};
use aconn_base::config::{Channel, ClusterConfig, Members, Secret};
use aconn_base::error::Status;
use aconn_base::ids::{ClusterSessionId, CorrelationId, MemberId};
use aconn_base::report::clip;
use aconn_protocol::client::RequestPublication;
use aconn_protocol::cluster::{self as protocol, EventCode, SessionEvent, SessionTerm};
use aconn_protocol::{Client, Fault, Outcome};
use std::time::{Duration, Instant};

/// How long one member has to answer before the next is asked too. Each that answers opens a stream to this host, so
/// they are not all asked at once.
const HEAD_START: Duration = Duration::from_millis(500);
/// The head start of a member that a follower names, which may be a leader that has just died.
const LEADER_HEAD_START: Duration = Duration::from_secs(1);
/// How long an answer is waited for at first. A member that begins an election forgets what it was asked.
pub(crate) const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(8);
/// The pause before a redirect is followed. While followers know of no leader, or of different ones, they redirect in
/// circles.
const REDIRECT_PAUSE: Duration = Duration::from_millis(50);
const MAX_LEADER_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(60);
/// Aeron's default timeout for a leader's heartbeats, for a cluster that does not say what its own is.
const LEADER_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

struct Request {
    correlation_id: CorrelationId,
    unsent: Option<Vec<u8>>,
    since: Instant,
}

struct Member {
    link: MemberLink,
    is_listening: bool,
    /// The request that this member has not yet answered.
    request: Option<Request>,
    last_asked: Option<Instant>,
    /// How long its answer is waited for. It doubles each time that it runs out, since an unanswered request may hold
    /// one of the cluster's sessions.
    patience: Duration,
}

impl Member {
    fn new(link: MemberLink, patience: Duration) -> Self {
        Self { link, is_listening: false, request: None, last_asked: None, patience }
    }
}

/// How far the handshake has got, for the error if it gets no further.
enum Progress {
    NoMember,
    Unanswered(Channel),
    Redirected(Option<Channel>),
}

/// The ends of the errors that name what the host has configured.
#[derive(Clone, Copy)]
pub(crate) struct Advice {
    pub if_none_listens: &'static str,
    pub if_full: &'static str,
}

pub(crate) struct Handshake {
    advice: Advice,
    start: Instant,
    response_channel: Channel,
    members: Vec<Member>,
    /// The index of the member that a follower has named, and from when it may be asked.
    leader: Option<(usize, Instant)>,
    /// From when a member that has not been named as the leader may be asked.
    next_turn: Instant,
    progress: Progress,
    redirects: u32,
}

/// A session that is open.
pub(crate) struct Opened {
    pub session_term: SessionTerm,
    /// The channel to its leader, and the publication there that the session is tied to.
    pub channel: Channel,
    pub control: RequestPublication,
    /// How long to wait for its next leader.
    pub leader_wait: Duration,
}

impl Handshake {
    pub fn new(
        now: Instant,
        config: &ClusterConfig,
        response_channel: Channel,
        patience: Duration,
        advice: Advice,
    ) -> Self {
        Self {
            advice,
            start: now,
            response_channel,
            members: MemberLink::to_each_member(config).into_iter().map(|link| Member::new(link, patience)).collect(),
            leader: None,
            next_turn: now,
            progress: Progress::NoMember,
            redirects: 0,
        }
    }

    /// Sends the requests that are due. It raises `patience` to the most that any member has been given, for the next
    /// handshake to start with.
    pub fn poll(
        &mut self,
        client: &Client,
        config: &ClusterConfig,
        awaited: &AwaitedAnswers,
        patience: &mut Duration,
    ) -> Outcome {
        let now = client.now();
        if now > self.start + config.timeout_millis.millis() {
            return Err(self.time_out(config));
        }
        client.poll_soon(self.start);
        for member in &mut self.members {
            member.is_listening = member.link.poll_listening(client, config)?;
        }
        // A member that the driver refuses, as for a name that does not resolve, is a fault only if all are.
        if let Some(mut refusals) = self.members.iter().map(|member| member.link.refusal()).collect::<Option<Vec<_>>>()
        {
            return Err(refusals.swap_remove(0).clone());
        }
        if let Some(index) = self.next_to_ask(now) {
            let (channel, stream_id) = (self.response_channel.to_string(), config.egress_stream_id.id());
            let request = |id| protocol::connect(id, &channel, stream_id, reveal(config.credentials.as_ref()));
            self.ask(client, awaited, index, request);
        }
        for (index, member) in self.members.iter_mut().enumerate() {
            let Some(Request { unsent, since, .. }) = &mut member.request else { continue };
            if unsent.as_ref().map_or(Ok(false), |request| member.link.offer(request))? {
                *unsent = None;
            }
            let is_overdue = now > *since + member.patience;
            if is_overdue {
                member.patience = (2 * member.patience).min(MAX_PATIENCE);
                *patience = member.patience.max(*patience);
            }
            if is_overdue || !member.is_listening {
                // If the host's thread is reading the answer just now, that still opens a session. `take_answer` then fails,
                // and the handshake starts afresh.
                awaited.forget(index);
                member.request = None;
                // The cluster closes a session whose publication ends.
                drop(member.link.take_publication());
            }
        }
        Ok(())
    }

    /// The leader if one has been named, and otherwise the member that has waited longest.
    fn next_to_ask(&self, now: Instant) -> Option<usize> {
        // The host and a follower may give one member different addresses, and it must not open two sessions.
        let is_being_asked = |member_id| {
            self.members.iter().any(|member| member.link.member_id == member_id && member.request.is_some())
        };
        let is_free = |&index: &usize| {
            let member = &self.members[index];
            member.is_listening && !is_being_asked(member.link.member_id)
        };
        let leader = self.leader.filter(|&(_, from)| now >= from).map(|(index, _)| index).filter(is_free);
        let longest_waiting =
            (0..self.members.len()).filter(is_free).min_by_key(|&index| self.members[index].last_asked);
        leader.or(longest_waiting.filter(|_| now >= self.next_turn))
    }

    fn ask(
        &mut self,
        client: &Client,
        awaited: &AwaitedAnswers,
        index: usize,
        request: impl FnOnce(CorrelationId) -> Vec<u8>,
    ) {
        // Sessions on other drivers may share the egress channel, so a driver's own ids would not do.
        let (correlation_id, now) =
            (CorrelationId((client.driver().environment().random() >> 1) as i64 | 1), client.now());
        awaited.set(index, correlation_id);
        let member = &mut self.members[index];
        debug_assert!(member.request.is_none(), "a member that is asked twice could open two sessions");
        member.request = Some(Request { correlation_id, unsent: Some(request(correlation_id)), since: now });
        member.last_asked = Some(now);
        self.leader.take_if(|(leader, _)| *leader == index);
        self.next_turn = self.next_turn.max(now + HEAD_START);
        self.progress = Progress::Unanswered(member.link.channel.clone());
    }

    /// The index of the member that was sent this request, if its answer is still wanted.
    fn take_asked(&mut self, answered_id: CorrelationId) -> Option<usize> {
        let is_answered = |request: &mut Request| request.correlation_id == answered_id;
        self.members.iter_mut().position(|member| member.request.take_if(is_answered).is_some())
    }

    pub fn take_challenge(
        &mut self,
        correlation_id: CorrelationId,
        session_id: ClusterSessionId,
        client: &Client,
        config: &ClusterConfig,
        awaited: &AwaitedAnswers,
    ) {
        if let Some(index) = self.take_asked(correlation_id) {
            let response = reveal(config.challenge_response.as_ref());
            self.ask(client, awaited, index, |id| protocol::challenge_response(id, session_id, response));
        }
    }

    /// `answer` was awaited when it was read.
    pub fn take_answer(
        &mut self,
        answer: &SessionEvent,
        client: &Client,
        config: &ClusterConfig,
    ) -> Outcome<Option<Opened>> {
        let Some(index) = self.take_asked(answer.correlation_id) else {
            return if answer.code == EventCode::Ok { Err(too_late()) } else { Ok(None) };
        };
        let refusal =
            || format!("the cluster on {} refused the session: {}", config.address(), words(config, &answer.detail));
        match answer.code {
            EventCode::Ok => {
                let link = &mut self.members[index].link;
                let control = link.take_publication().ok_or_else(too_late)?;
                let heartbeat_timeout = answer.heartbeat_timeout.unwrap_or(LEADER_HEARTBEAT_TIMEOUT);
                // Aeron's own client also waits twice the heartbeat timeout for a new leader.
                let leader_wait = 2 * heartbeat_timeout.min(MAX_LEADER_HEARTBEAT_TIMEOUT);
                let (session_term, channel) = (answer.session_term, link.channel.clone());
                return Ok(Some(Opened { session_term, channel, control, leader_wait }));
            }
            EventCode::Redirect => self.redirect(answer, client.now(), config),
            // An election has closed the session before it was open.
            EventCode::Closed => self.next_turn = client.now() + REDIRECT_PAUSE,
            EventCode::AuthenticationRejected => {
                let cause = format!("{}. Check credentials and challengeResponse", refusal());
                return Err(Status::ClusterFailed.because(cause).into());
            }
            _ if answer.detail.contains("session limit") => {
                return Err(Fault::Cluster(format!("{}. It is full: {}", refusal(), self.advice.if_full)));
            }
            _ => return Err(Fault::Cluster(refusal())),
        }
        Ok(None)
    }

    fn redirect(&mut self, answer: &SessionEvent, now: Instant, config: &ClusterConfig) {
        let members = answer.detail.parse::<Members>().ok();
        let endpoint = members.as_ref().and_then(|members| members.endpoint_of(answer.leader_id));
        let channel = endpoint.map(|endpoint| channel_to(config, endpoint));
        let from = now + REDIRECT_PAUSE * self.redirects.min(10);
        let index = channel.as_ref().and_then(|channel| self.find_or_add(answer.leader_id, channel));
        self.leader = index.map(|index| (index, from));
        self.next_turn = if index.is_some() { from + LEADER_HEAD_START } else { from };
        (self.progress, self.redirects) = (Progress::Redirected(channel), self.redirects + 1);
    }

    /// The index of the member on `channel`. None if it is new, and there is no room for another.
    fn find_or_add(&mut self, member_id: MemberId, channel: &Channel) -> Option<usize> {
        let known = self.members.iter().position(|member| member.link.channel == *channel);
        if known.is_some() || self.members.len() == MAX_LINKS {
            return known;
        }
        self.members.push(Member::new(MemberLink::new(Some(member_id), channel.clone()), FIRST_PATIENCE));
        Some(self.members.len() - 1)
    }

    fn time_out(&self, config: &ClusterConfig) -> Fault {
        let (address, stream_id) = (config.address(), config.ingress_stream_id.0);
        let cause = match &self.progress {
            Progress::NoMember if config.ingress().is_ipc() => format!(
                "nothing listens on {address} stream {stream_id}. Only a leader on this driver does, and only with \
                 aeron.cluster.ingress.ipc.allowed=true. Check that and ingressStreamId, or give ingressEndpoints"
            ),
            Progress::NoMember => format!(
                "no member listens on {address} stream {stream_id}. Either the cluster is down or has no leader, or {}",
                self.advice.if_none_listens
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

fn too_late() -> Fault {
    Fault::Cluster("the cluster answered too late".to_owned())
}

fn reveal(secret: Option<&Secret>) -> &str {
    secret.map_or("", Secret::reveal)
}

/// The cluster's own words, fit to be shown.
pub(crate) fn words(config: &ClusterConfig, detail: &str) -> String {
    let secrets = [&config.credentials, &config.challenge_response].into_iter().flatten();
    clip(&Secret::hide_in(detail, secrets), 512).to_owned()
}
