//! Asks members where they keep the log. It is the query of Aeron's ClusterBackup, and takes none of their sessions.

use crate::client::RequestPublication;
use crate::cluster::{EventCode, PROTOCOL_VERSION, Reply, challenge_response};
use crate::sbe::Header;
use crate::sbe::cluster as sbe;
use crate::{Client, Fault, ImageChange, Outcome, Subscription};
use aconn_base::config::{Channel, ClusterLogConfig, Members, Secret};
use aconn_base::ids::{CorrelationId, CounterId, LeadershipTermId, MemberId, RecordingId, StreamId};
use aconn_shm::Reader;
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

/// A member drops the queries that come during an election, so an unanswered one is sent again this often.
const REPEAT_PERIOD: Duration = Duration::from_millis(300);
/// The pause before a publication that the driver refused is asked for again. A name may resolve later.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);
/// A member gives all queries the same session id, so an authenticator can mix up two that overlap, and reject a good
/// one. A refusal counts only when it has come this many times.
const MAX_REFUSALS: usize = 3;
/// How many frames one poll takes of each member's answers.
const MAX_FRAMES: usize = 64;
/// Far more than any answer needs.
const MAX_ANSWER_BYTES: usize = 1 << 16;
/// The schema version of Aeron 1.50, whose followers never count more as committed than the leader does.
const SAFE_FOLLOWERS_VERSION: u16 = 15;

/// What a member says of itself. The ids of the recording and the counter are its own.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberState {
    pub is_leader: bool,
    pub term: LeadershipTermId,
    pub recording_id: RecordingId,
    /// Holds its commit position. A restart can change the id, and the Archive takes any that it is given.
    pub commit_counter_id: CounterId,
    /// `HOST:PORT`
    pub archive_endpoint: String,
    pub cluster_size: usize,
    schema_version: u16,
}

impl MemberState {
    /// Before Aeron 1.50, a follower counts all that it holds as committed after an election. It and the leader are a
    /// majority of up to three members, and not of more.
    pub fn can_pass_commit(&self) -> bool {
        self.cluster_size > 3 && self.schema_version < SAFE_FOLLOWERS_VERSION
    }

    /// Whether a replay that was started by what `earlier` said is still bounded by the commit position.
    pub fn has_same_log(&self, earlier: &Self) -> bool {
        (self.recording_id, self.commit_counter_id) == (earlier.recording_id, earlier.commit_counter_id)
    }

    /// `listed_id` is the id under which the member was asked.
    fn of(response: &sbe::BackupResponse, schema_version: u16, listed_id: MemberId) -> Result<Self, String> {
        let id = response.member_id.map_or(listed_id, MemberId);
        // Each member is `id,ingress,consensus,log,catchup,archive`, and later versions add to that.
        let members = || response.cluster_members.split('|').filter(|member| !member.is_empty());
        let own = members().find(|member| member.split(',').next().and_then(|id| id.trim().parse().ok()) == Some(id));
        let archive = own.and_then(|own| format!("{id}={}", own.split(',').nth(5)?).parse::<Members>().ok());
        let endpoint = archive.as_ref().and_then(|archive| archive.endpoint_of(id));
        Ok(Self {
            is_leader: response.leader_member_id == id.0,
            term: LeadershipTermId(response.last_leadership_term_id),
            recording_id: RecordingId(response.log_recording_id),
            commit_counter_id: CounterId(response.commit_position_counter_id),
            archive_endpoint: endpoint.ok_or("its list of members has no HOST:PORT for its Archive")?.to_owned(),
            cluster_size: members().count(),
            schema_version,
        })
    }
}

/// The member's answer, or why it refused to give one.
type Answer = RefCell<Option<Result<MemberState, String>>>;

/// One question to one member, which is repeated until it is answered or this is dropped.
pub struct Query {
    answer: Rc<Answer>,
    pub start: Instant,
}

impl Query {
    /// The answer, once. The member gave it after the query was made.
    pub fn take(&self) -> Option<Result<MemberState, String>> {
        self.answer.take()
    }
}

struct Pending {
    member: usize,
    correlation_id: CorrelationId,
    answer: Weak<Answer>,
    start: Instant,
    next_send: Instant,
    refusals: usize,
}

/// A member can take one reader's response to a challenge for another's, and then answers with the wrong id. So ids are
/// random, since those that two drivers count up could be equal.
fn new_correlation_id(client: &Client) -> CorrelationId {
    CorrelationId((client.driver().environment().random() >> 1) as i64)
}

enum Link {
    Unadded,
    Added(Box<RequestPublication>),
    /// Holds the driver's refusal, and when it came.
    Refused(Fault, Instant),
}

impl Link {
    /// False if `message` was not taken.
    fn offer(&mut self, client: &Client, endpoint: &str, stream_id: StreamId, message: &[u8]) -> Outcome<bool> {
        match self {
            Self::Added(requests) => match requests.poll_connected() {
                Ok(true) => return requests.offer(message),
                Ok(false) => {}
                Err(fault @ Fault::DriverRefused(_)) => *self = Self::Refused(fault, client.now()),
                Err(fault) => return Err(fault),
            },
            Self::Refused(_, since) if client.now() < *since + REFUSAL_PAUSE => {}
            Self::Unadded | Self::Refused(..) => {
                let channel = with_short_terms(&Channel::udp().with("endpoint", endpoint));
                *self = Self::Added(RequestPublication::add(client, &channel, stream_id).into());
            }
        }
        Ok(false)
    }
}

/// A member opens a publication for each answer, and so would make a log of its default length each time.
fn with_short_terms(channel: &Channel) -> Channel {
    channel.with("term-length", "64k").with_default("sparse", false)
}

/// The publications to the members, and the subscription to their answers. A member is named by its index in the list.
pub struct Queries {
    config: Rc<ClusterLogConfig>,
    subscription: Subscription,
    stream_id: StreamId,
    /// The channel on which the members answer, once its port is known.
    resolved: Option<String>,
    /// Each image, with the fragments of the answer that it is in the middle of.
    readers: Vec<(Reader, Vec<u8>)>,
    links: Vec<Link>,
    pending: Vec<Pending>,
}

impl Queries {
    pub fn open(client: &Client, config: Rc<ClusterLogConfig>) -> Self {
        let (channel, stream_id) = (with_short_terms(&config.egress_channel), client.private_stream_id());
        Self {
            subscription: Subscription::add(client, &channel.with_reliable_default(), stream_id, &[]),
            stream_id,
            resolved: None,
            readers: Vec::new(),
            links: config.members.iter().map(|_| Link::Unadded).collect(),
            pending: Vec::new(),
            config,
        }
    }

    pub fn ask(&mut self, member: usize) -> Query {
        let client = self.subscription.client();
        let correlation_id = new_correlation_id(client);
        let (answer, start) = (Rc::default(), client.now());
        self.pending.push(Pending {
            member,
            correlation_id,
            answer: Rc::downgrade(&answer),
            start,
            next_send: start,
            refusals: 0,
        });
        client.poll_soon(start);
        Query { answer, start }
    }

    /// Why this driver cannot send to a member, if it cannot.
    pub fn refusal(&self, member: usize) -> Option<&Fault> {
        if let Link::Refused(fault, _) = &self.links[member] { Some(fault) } else { None }
    }

    pub fn poll(&mut self) -> Outcome {
        let client = self.subscription.client().clone();
        self.pending.retain(|pending| pending.answer.strong_count() > 0);
        self.pending.iter().for_each(|pending| client.poll_soon(pending.start));
        if self.resolved.is_none() {
            let channel = with_short_terms(&self.config.egress_channel);
            self.resolved = self.subscription.poll_resolved(&channel)?.map(|channel| channel.to_string());
        }
        if self.resolved.is_some() {
            self.receive()?.iter().try_for_each(|message| self.take(&client, message))?;
        }
        self.send(&client)
    }

    fn send(&mut self, client: &Client) -> Outcome {
        let Self { config, resolved: Some(channel), pending, links, .. } = self else { return Ok(()) };
        for pending in pending.iter_mut().filter(|pending| client.now() >= pending.next_send) {
            let query = sbe::BackupQuery {
                correlation_id: pending.correlation_id.0,
                response_stream_id: self.stream_id.0,
                version: Some(PROTOCOL_VERSION),
                log_position: None,
                response_channel: channel.as_str().into(),
                encoded_credentials: config.credentials.as_ref().map_or("", Secret::reveal).as_bytes(),
            };
            let (_, endpoint) = config.member(pending.member);
            if links[pending.member].offer(client, endpoint, config.consensus_stream_id, &query.encode())? {
                pending.next_send = client.now() + REPEAT_PERIOD;
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> Outcome<Vec<Vec<u8>>> {
        let (readers, mut messages) = (&mut self.readers, Vec::new());
        self.subscription.poll_changes(|change| match change {
            ImageChange::Joined(image) => readers.push((Reader::new(image), Vec::new())),
            ImageChange::Left(id) => readers.retain(|(reader, _)| reader.image().id != id),
            ImageChange::Missed { .. } => {}
        })?;
        for (reader, fragments) in readers {
            reader.read(MAX_FRAMES, |frame| {
                if !frame.is_padding() {
                    fragments.truncate(if frame.begins() { 0 } else { MAX_ANSWER_BYTES });
                    fragments.extend_from_slice(frame.payload);
                    messages.extend(frame.ends().then(|| std::mem::take(fragments)));
                }
                true
            });
            reader.commit();
        }
        Ok(messages)
    }

    fn take(&mut self, client: &Client, message: &[u8]) -> Outcome {
        let config = self.config.clone();
        if let Some((response, header)) = sbe::BackupResponse::decode(message).zip(Header::decode(message)) {
            let state = |member| MemberState::of(&response, header.version, config.member(member).0);
            self.settle(CorrelationId(response.correlation_id), state);
        }
        match Reply::decode(message) {
            Some(Reply::Event(event)) if self.tries_again(client, event.correlation_id) => {}
            Some(Reply::Event(event)) => self.settle(event.correlation_id, |_| {
                let secrets = Vec::from_iter(config.credentials.iter().chain(&config.challenge_response).cloned());
                let is_login = event.code == EventCode::AuthenticationRejected;
                let advice = if is_login { ". Check clusterCredentials and clusterChallengeResponse" } else { "" };
                Err(format!("it refused the query for its log: {}{advice}", Secret::hide_in(&event.detail, &secrets)))
            }),
            Some(Reply::Challenge { correlation_id, session_id }) => {
                let Some(pending) = self.pending.iter().find(|it| it.correlation_id == correlation_id) else {
                    return Ok(());
                };
                let credentials = config.challenge_response.as_ref().map_or("", Secret::reveal);
                let response = challenge_response(correlation_id, session_id, credentials);
                let (_, endpoint) = config.member(pending.member);
                // If it is not taken, the repeat of the query brings another challenge.
                self.links[pending.member].offer(client, endpoint, config.consensus_stream_id, &response)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Counts a refusal. True if the query is to be made again.
    fn tries_again(&mut self, client: &Client, correlation_id: CorrelationId) -> bool {
        let Some(pending) = self.pending.iter_mut().find(|it| it.correlation_id == correlation_id) else {
            return false;
        };
        pending.refusals += 1;
        if pending.refusals < MAX_REFUSALS {
            (pending.correlation_id, pending.next_send) = (new_correlation_id(client), client.now() + REPEAT_PERIOD);
        }
        pending.refusals < MAX_REFUSALS
    }

    fn settle(&mut self, correlation_id: CorrelationId, answer: impl FnOnce(usize) -> Result<MemberState, String>) {
        let Some(index) = self.pending.iter().position(|it| it.correlation_id == correlation_id) else { return };
        let pending = self.pending.remove(index);
        if let Some(place) = pending.answer.upgrade() {
            place.replace(Some(answer(pending.member)));
        }
    }
}
