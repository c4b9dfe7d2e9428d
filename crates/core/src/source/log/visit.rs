//! Learns what one member holds of the log, and keeps that up to date until the member is chosen or passed over.

use super::contact::{Contact, confine};
use super::fault;
use aconn_base::config::ClusterLogConfig;
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_protocol::archive::{Answer, Call, Request};
use aconn_protocol::cluster_log::{MemberState, Queries, Query};
use aconn_protocol::{Archive, Client, Fault, Outcome, Recording};
use aconn_shm::java_constants::SNAPSHOT_STREAM_ID_DEFAULT;
use std::time::{Duration, Instant};

/// The pause before a member that has failed is visited again.
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long what a member has said is gone by.
const FRESHNESS: Duration = Duration::from_secs(1);

/// What a member holds.
#[derive(Clone)]
pub(super) struct Facts {
    /// It was given while the session with the Archive was open. A restart ends that session, so on it the counter is
    /// still that of the commit position.
    pub state: MemberState,
    pub log: Recording,
    /// How far the log is recorded. Its last entries may not be committed.
    pub recorded: Position,
    /// A sequencer's finished snapshots, oldest first.
    pub snapshots: Vec<Recording>,
}

struct Inquiry {
    query: Query,
    state: Option<MemberState>,
    description: Call,
    listing: Option<Call>,
}

enum Step {
    /// Only the member can say where its Archive is.
    Asking(Query),
    Connecting(Contact, MemberState),
    Inquiring(Contact, Box<Inquiry>),
    /// The facts are asked for again at this time.
    Known(Contact, Instant),
    /// The member is asked at this time.
    Resting(Instant),
}

pub(super) struct Visit {
    member: usize,
    step: Step,
    pub facts: Option<Facts>,
    /// Why the member could not be read, when that was last tried.
    pub cause: Option<String>,
}

/// The answer to `query`, once it has come. Fails the source if the member refuses, or is not safe to read.
pub(super) fn take_state(query: &Query, config: &ClusterLogConfig, member: usize) -> Outcome<Option<MemberState>> {
    match query.take().transpose().map_err(|cause| fault::of_member(config.member(member).0, cause))? {
        Some(state) if state.can_pass_commit() => Err(fault::too_many_members(state.cluster_size).into()),
        state => Ok(state),
    }
}

impl Visit {
    pub fn new(member: usize, start: Instant) -> Self {
        Self { member, step: Step::Resting(start), facts: None, cause: None }
    }

    /// Whether the member has answered, and the rest of its facts are on their way.
    pub fn is_under_way(&self) -> bool {
        self.facts.is_none() && matches!(self.step, Step::Connecting(..) | Step::Inquiring(..))
    }

    /// Gives the session away, if the member's facts are known.
    pub fn take(&mut self, now: Instant) -> Option<(Contact, Facts)> {
        match std::mem::replace(&mut self.step, Step::Resting(now)) {
            Step::Known(contact, _) | Step::Inquiring(contact, _) => Some((contact, self.facts.take()?)),
            _ => None,
        }
    }

    pub fn fail(&mut self, cause: String, now: Instant) {
        (self.step, self.facts, self.cause) = (Step::Resting(now + RETRY_PAUSE), None, Some(cause));
    }

    pub fn poll(&mut self, client: &Client, queries: &mut Queries, config: &ClusterLogConfig) -> Outcome {
        let step = std::mem::replace(&mut self.step, Step::Resting(client.now()));
        match confine(self.advance(step, client, queries, config))? {
            Ok(step) => self.step = step,
            Err(cause) => self.fail(cause, client.now()),
        }
        Ok(())
    }

    fn advance(
        &mut self,
        step: Step,
        client: &Client,
        queries: &mut Queries,
        config: &ClusterLogConfig,
    ) -> Outcome<Step> {
        let now = client.now();
        Ok(match step {
            Step::Resting(until) if now < until => step,
            Step::Resting(_) => Step::Asking(queries.ask(self.member)),
            Step::Asking(query) => match take_state(&query, config, self.member)? {
                Some(state) => {
                    let archive = Archive::connect(client, &config.archive_at(&state.archive_endpoint));
                    client.poll_soon(now);
                    Step::Connecting(Contact::new(archive, state.recording_id, now), state)
                }
                None => Step::Asking(query),
            },
            Step::Connecting(mut contact, state) => match contact.poll(client)? {
                true => self.inquire(contact, &state, queries, config),
                false => Step::Connecting(contact, state),
            },
            Step::Inquiring(mut contact, mut inquiry) => {
                contact.poll(client)?;
                inquiry.state = inquiry.state.or(take_state(&inquiry.query, config, self.member)?);
                // A member that has fallen silent since is no longer one to choose.
                self.facts.take_if(|_| now > inquiry.query.start + config.failover);
                match inquiry.poll(client, &contact)? {
                    Some(facts) => {
                        self.facts = Some(facts);
                        Step::Known(contact, now + FRESHNESS)
                    }
                    None => Step::Inquiring(contact, inquiry),
                }
            }
            Step::Known(mut contact, until) => {
                contact.poll(client)?;
                match &self.facts {
                    Some(facts) if now >= until => self.inquire(contact, &facts.state, queries, config),
                    _ => Step::Known(contact, until),
                }
            }
        })
    }

    fn inquire(&self, contact: Contact, state: &MemberState, queries: &mut Queries, config: &ClusterLogConfig) -> Step {
        let snapshots =
            Request::List { from_id: RecordingId::FIRST, stream_id: Some(StreamId(SNAPSHOT_STREAM_ID_DEFAULT)) };
        let inquiry = Inquiry {
            query: queries.ask(self.member),
            state: None,
            description: contact.archive.call(Request::Describe { recording_id: state.recording_id }),
            listing: config.is_sequencer().then(|| contact.archive.call(snapshots)),
        };
        Step::Inquiring(contact, inquiry.into())
    }
}

impl Inquiry {
    fn poll(&mut self, client: &Client, contact: &Contact) -> Outcome<Option<Facts>> {
        let mut calls = self.listing.iter().chain([&self.description]);
        if let Some(unanswered) = calls.find(|call| !call.is_answered()) {
            unanswered.hurry(client);
            return Ok(None);
        }
        let (Some(state), Some(recorded)) = (self.state.clone(), contact.recorded) else { return Ok(None) };
        let found = |call: &Call| -> Outcome<Vec<Recording>> {
            Ok(call.poll(client, "cannot list the log")?.map(Answer::into_recordings).unwrap_or_default())
        };
        let log = found(&self.description)?.into_iter().find(|log| log.id == state.recording_id);
        let log = log.ok_or_else(|| Fault::Cluster("its Archive does not have the log's recording".to_owned()))?;
        let recorded =
            recorded.max(log.stop_position).ok_or_else(|| Fault::Cluster("it is in an election".to_owned()))?;
        let mut snapshots = self.listing.as_ref().map(found).transpose()?.unwrap_or_default();
        snapshots.retain(|snapshot| snapshot.stop_position > Some(snapshot.start_position));
        Ok(Some(Facts { state, log, recorded, snapshots }))
    }
}
