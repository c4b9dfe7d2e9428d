//! One Cluster session with a sequencer: opens it, follows its leaders, and ends it when they fall silent.
//!
//! Nothing is lost with a session, since the producers' table outlasts it. So a silence is not looked into: it ends the
//! session, and the next one finds the leader.

use crate::members::awaited::AwaitedAnswers;
use crate::members::handshake::{Advice, FIRST_PATIENCE, Handshake, Opened, words};
use crate::members::link::{channel_to, with_short_terms};
use aconn_base::config::{Bounded, Channel, ClusterConfig, Members};
use aconn_base::ids::{ClusterSessionId, CorrelationId, MemberId, StreamId};
use aconn_base::logging;
use aconn_protocol::client::RequestPublication;
use aconn_protocol::cluster::{EventCode, Reply, SessionEvent, SessionTerm};
use aconn_protocol::sequencer::{self, Answer};
use aconn_protocol::{Client, Fault, ImageChange, Outcome, Subscription};
use aconn_shm::{Prefix, Reader};
use std::time::{Duration, Instant};

/// Between keep-alives. A leader that has been quiet for half as long is pinged too.
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(500);
/// Longer than an election takes, so that a session usually goes on with the next leader.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);
/// For a sink that ends with its session. By then the sequencer has timed that out.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
/// The most frames that one poll reads of one member's stream.
const MAX_FRAMES: usize = 1024;
/// An eighth of it takes a full batch, and half of it is more than a member's receiver window.
const SHORTEST_TERM: usize = 512 * 1024;
/// The term of a sequencer's log. A longer one would carry no longer message.
const LONGEST_TERM: usize = 8 << 20;

const ADVICE: Advice = Advice {
    if_none_listens: "the addresses are not those that aconn sequencer was given",
    if_full: "close another sink",
};

struct Leader {
    session_term: SessionTerm,
    ingress: RequestPublication,
    is_listening: bool,
    /// The publication that opened the session, which the leader closes if that ends.
    _opener: Option<RequestPublication>,
    since: Instant,
    heard_at: Instant,
    next_keep_alive: Instant,
}

enum State {
    Subscribing,
    Connecting(Handshake),
    Led(Box<Leader>),
}

/// A leader that takes envelopes.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub session_term: SessionTerm,
    /// The longest envelope that both the publication and the sequencer's log take.
    pub max_envelope: usize,
    pub term_length: usize,
}

pub(super) struct Session {
    config: ClusterConfig,
    ingress_term_length: usize,
    subscription: Subscription,
    readers: Vec<Reader>,
    /// The frame that is being looked at.
    frame: Vec<u8>,
    awaited: AwaitedAnswers,
    patience: Duration,
    state: State,
    /// The session that the service has greeted, and the longest envelope that its log takes.
    greeting: Option<(ClusterSessionId, usize)>,
}

impl Session {
    /// `longest_envelope` is the longest that the sink would send.
    pub fn new(client: &Client, config: &ClusterConfig, longest_envelope: usize) -> Self {
        // On a stream of its own, a session reads nothing that is meant for another, or for one before it.
        let stream_id = -i64::from(client.private_stream_id().0) - 1;
        let config = ClusterConfig { egress_stream_id: Bounded(stream_id), ..config.clone() };
        let egress = with_short_terms(&config.egress()).with_reliable_default();
        let longest_term = 8 * (size_of::<Prefix>() + longest_envelope);
        Self {
            ingress_term_length: longest_term.next_power_of_two().clamp(SHORTEST_TERM, LONGEST_TERM),
            subscription: Subscription::add(client, &egress, config.egress_stream_id.id(), &[]),
            config,
            readers: Vec::new(),
            frame: Vec::new(),
            awaited: AwaitedAnswers::default(),
            patience: FIRST_PATIENCE,
            state: State::Subscribing,
            greeting: None,
        }
    }

    pub fn egress_stream_id(&self) -> StreamId {
        self.config.egress_stream_id.id()
    }

    /// None until the service has greeted the session, so that nothing is ever sent to another kind of cluster.
    pub fn route(&self) -> Option<Route> {
        let State::Led(leader) = &self.state else { return None };
        let (_, max_envelope) = self.greeting.filter(|&(greeted, _)| greeted == leader.session_term.session_id)?;
        let term_length = leader.ingress.log().filter(|_| leader.is_listening)?.log.term_length;
        let max_envelope = max_envelope.min(term_length / 8 - size_of::<Prefix>());
        Some(Route { session_term: leader.session_term, max_envelope, term_length })
    }

    /// When the leader last said something to this session.
    pub fn heard_at(&self) -> Option<Instant> {
        if let State::Led(leader) = &self.state { Some(leader.heard_at) } else { None }
    }

    /// False if `message` was not taken, and must be offered again.
    pub fn offer(&mut self, message: &[u8]) -> Outcome<bool> {
        if let State::Led(leader) = &mut self.state { leader.ingress.offer(message) } else { Ok(false) }
    }

    /// Has the sink polled as soon as something comes.
    pub fn await_frame(&self, client: &Client) {
        self.readers.iter().for_each(|reader| client.poll_on_frame(reader.image(), self.egress_stream_id()));
    }

    /// Gives each of the service's answers to `take`. Fails once the session is over.
    pub fn poll(&mut self, client: &Client, take: impl FnMut(&Answer) -> Outcome) -> Outcome {
        if let State::Subscribing = self.state {
            let egress = with_short_terms(&self.config.egress());
            let Some(channel) = self.subscription.poll_resolved(&egress)? else { return Ok(()) };
            self.state = State::Connecting(Handshake::new(client.now(), &self.config, channel, self.patience, ADVICE));
        }
        self.subscription.poll_changes(|change| match change {
            ImageChange::Joined(image) => self.readers.push(Reader::new(image)),
            ImageChange::Left(image_id) => self.readers.retain(|reader| reader.image().id != image_id),
            ImageChange::Missed { .. } => {}
        })?;
        self.read_egress(client, take)?;
        if let State::Connecting(handshake) = &mut self.state {
            return handshake.poll(client, &self.config, &self.awaited, &mut self.patience);
        }
        self.keep_alive(client)
    }

    fn read_egress(&mut self, client: &Client, mut take: impl FnMut(&Answer) -> Outcome) -> Outcome {
        let mut frame = std::mem::take(&mut self.frame);
        for index in 0..self.readers.len() {
            for _ in 0..MAX_FRAMES {
                if !copy_next_frame(&mut self.readers[index], &mut frame)? {
                    break;
                }
                if let Some(answer) = Reply::decode(&frame).map_or(Ok(None), |reply| self.take(reply, client))? {
                    take(&answer)?;
                }
            }
        }
        self.frame = frame;
        Ok(())
    }

    fn take(&mut self, reply: Reply, client: &Client) -> Outcome<Option<Answer>> {
        match reply {
            Reply::Message { session_id, payload, .. } => {
                self.note_heard(session_id, client.now());
                match sequencer::Reply::decode(payload) {
                    Some(sequencer::Reply::Answer(answer)) => return Ok(Some(answer)),
                    // The service has a publication of its own, so its greeting can overtake the session's opening.
                    Some(sequencer::Reply::Greeting { max_envelope }) if self.route().is_none() => {
                        self.greeting = Some((session_id, max_envelope));
                    }
                    Some(sequencer::Reply::Greeting { .. }) | None => {}
                }
            }
            Reply::Pong { session_id, .. } => self.note_heard(session_id, client.now()),
            Reply::Event(event) => self.take_event(&event, client)?,
            Reply::NewLeader { session_term, leader_id, members } => {
                self.follow(session_term, leader_id, &members, client)
            }
            Reply::Challenge { correlation_id, session_id } => {
                if let State::Connecting(handshake) = &mut self.state {
                    handshake.take_challenge(correlation_id, session_id, client, &self.config, &self.awaited);
                }
            }
            Reply::Unknown => {}
        }
        Ok(None)
    }

    fn note_heard(&mut self, session_id: ClusterSessionId, now: Instant) {
        if let State::Led(leader) = &mut self.state
            && leader.session_term.session_id == session_id
        {
            leader.heard_at = now;
        }
    }

    fn take_event(&mut self, event: &SessionEvent, client: &Client) -> Outcome {
        match &mut self.state {
            State::Connecting(handshake) if self.awaited.contains(event.correlation_id) => {
                if let Some(Opened { session_term, channel, control, .. }) =
                    handshake.take_answer(event, client, &self.config)?
                {
                    self.turn_to(session_term, &channel, Some(control), client);
                }
                Ok(())
            }
            // A leader that has been replaced can no longer close anything.
            State::Led(leader)
                if event.code == EventCode::Closed
                    && event.session_term.session_id == leader.session_term.session_id
                    && event.session_term.term >= leader.session_term.term =>
            {
                Err(Fault::Cluster(format!("the sequencer closed the session: {}", words(&self.config, &event.detail))))
            }
            _ => Ok(()),
        }
    }

    fn follow(&mut self, session_term: SessionTerm, leader_id: MemberId, members: &str, client: &Client) {
        let State::Led(leader) = &self.state else { return };
        let current = leader.session_term;
        if session_term.session_id != current.session_id || session_term.term <= current.term {
            return;
        }
        if let Some(endpoint) = members.parse::<Members>().ok().as_ref().and_then(|all| all.endpoint_of(leader_id)) {
            let name = self.config.name.as_deref().unwrap_or_default();
            logging::info(format_args!("{name}: the sequencer's leader is now member {leader_id}, at {endpoint}"));
            self.turn_to(session_term, &channel_to(&self.config, endpoint), None, client);
        }
    }

    fn turn_to(
        &mut self,
        session_term: SessionTerm,
        channel: &Channel,
        opener: Option<RequestPublication>,
        client: &Client,
    ) {
        let channel = channel.with("term-length", self.ingress_term_length).with("sparse", false);
        let now = client.now();
        self.state = State::Led(Box::new(Leader {
            session_term,
            ingress: RequestPublication::add(client, &channel, self.config.ingress_stream_id.id()),
            is_listening: false,
            _opener: opener,
            since: now,
            heard_at: now,
            next_keep_alive: now,
        }));
    }

    fn keep_alive(&mut self, client: &Client) -> Outcome {
        let State::Led(leader) = &mut self.state else { return Ok(()) };
        let now = client.now();
        leader.is_listening = leader.ingress.poll_connected()?;
        if leader.is_listening
            && now >= leader.next_keep_alive
            && leader.ingress.offer(&leader.session_term.keep_alive())?
        {
            leader.next_keep_alive = now + KEEP_ALIVE_PERIOD;
            if now >= leader.heard_at + KEEP_ALIVE_PERIOD / 2 {
                leader.ingress.offer(&leader.session_term.ping(CorrelationId(0)))?;
            }
        }
        let longest_silence = if self.config.reconnect { LONGEST_SILENCE } else { SESSION_TIMEOUT };
        if now > leader.heard_at + longest_silence {
            return Err(Fault::Cluster(format!(
                "no leader of the sequencer has been heard for {} s. It needs a majority of its members",
                longest_silence.as_secs()
            )));
        }
        let (since, session_id) = (leader.since, leader.session_term.session_id);
        let is_greeted = self.greeting.is_some_and(|(greeted, _)| greeted == session_id);
        if !is_greeted && now > since + LONGEST_SILENCE {
            return Err(Fault::Cluster(format!(
                "the cluster on {} opened a session, and did not greet it as a sequencer does. Either it has lost its \
                 majority, or aconn sequencer does not run it: for another cluster, open a Cluster session",
                self.config.address()
            )));
        }
        if !is_greeted || !leader.is_listening {
            client.poll_soon(since);
        }
        Ok(())
    }

    /// Asks the leader to close the session. One that does not hear of it sees the publications end.
    pub fn request_close(&mut self) {
        if let State::Led(leader) = &mut self.state {
            _ = leader.ingress.offer(&leader.session_term.close());
        }
    }

    /// Whether all that was offered has been sent, or never will be.
    pub fn is_drained(&self) -> bool {
        let State::Led(leader) = &self.state else { return true };
        leader.ingress.log().is_none_or(|log| log.is_drained())
    }
}

/// False if there is none. Whatever a sequencer sends fits in one frame, so a fragment is copied as nothing.
fn copy_next_frame(reader: &mut Reader, copy: &mut Vec<u8>) -> Outcome<bool> {
    if !reader.has_frame() {
        return Ok(false);
    }
    copy.clear();
    let is_well_formed = reader.read(1, |frame| {
        copy.extend_from_slice(if frame.is_whole() { frame.payload } else { &[] });
        true
    });
    if !is_well_formed {
        return Err(Fault::Cluster("the sequencer's answers hold a malformed frame".to_owned()));
    }
    // The copy is good only if the driver was still protecting the frame. If not, the image is about to leave.
    let is_good = reader.is_held();
    reader.commit();
    Ok(is_good)
}
