//! Visits all the members at once, and starts a replay from the best.

use super::attempt::{Attempt, Goal, Outlook};
use super::choice::{Candidate, Choice, Waited, Wish, choose, find_end};
use super::contact::confine;
use super::notice::{End, Start};
use super::supply::Supply;
use super::visit::Visit;
use aconn_archives::log_token::Place;
use aconn_base::config::ClusterLogConfig;
use aconn_base::ids::Position;
use aconn_protocol::cluster_log::Queries;
use aconn_protocol::{Client, Fault, Outcome};
use std::time::{Duration, Instant};

/// For so long after reading a member has failed, any other is preferred.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);

/// How far the source has got.
#[derive(Clone, Copy)]
pub(super) enum Standing {
    /// It is being created, with this token or with none.
    New(Option<Place>),
    /// The host has read all before `next`. A replay that lets it check its last entry begins at `replay_start`.
    /// A sequencer's source can still be on its way from a snapshot to its `token`.
    Reading { replay_start: Position, next: Position, token: Option<Place>, end: End },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// There is no replay, or its member has fallen silent.
    AnyMember,
    /// The replay is from the leader.
    Follower,
}

pub(super) struct Found {
    pub supply: Box<Supply>,
    /// Unless the host goes on from where it is.
    pub start: Option<Start>,
    pub end: End,
}

pub(super) struct Search {
    pub purpose: Purpose,
    pub began: Instant,
    /// Each is a member's, in the order of the list.
    visits: Vec<Visit>,
    /// When the first member's facts came.
    first_answer: Option<Instant>,
    attempt: Option<(Box<Attempt>, End)>,
}

/// When reading each member last failed.
pub(super) type Failures = [Option<Instant>];

impl Search {
    pub fn new(purpose: Purpose, config: &ClusterLogConfig, start: Instant) -> Self {
        let visits = (0..config.members.iter().count()).map(|member| Visit::new(member, start)).collect();
        Self { purpose, began: start, visits, first_answer: None, attempt: None }
    }

    pub fn has_attempt(&self) -> bool {
        self.attempt.is_some()
    }

    pub fn poll(
        &mut self,
        client: &Client,
        queries: &mut Queries,
        config: &ClusterLogConfig,
        standing: Standing,
        failures: &mut Failures,
    ) -> Outcome<Option<Found>> {
        self.visits.iter_mut().try_for_each(|visit| visit.poll(client, queries, config))?;
        let Some((attempt, end)) = self.attempt.take() else {
            return self.decide(client, config, standing, failures).map(|()| None);
        };
        let member = attempt.member;
        match confine(attempt.poll(client, queries, config))? {
            Ok(Outlook::Going(attempt)) => self.attempt = Some((attempt, end)),
            Ok(Outlook::Done(supply, start)) => return Ok(Some(Found { supply, start, end })),
            Err(cause) => {
                failures[member] = Some(client.now());
                self.visits[member].fail(cause, client.now());
                self.first_answer = None;
            }
        }
        Ok(None)
    }

    fn waited(&mut self, now: Instant, config: &ClusterLogConfig) -> Waited {
        let known = self.visits.iter().filter(|visit| visit.facts.is_some()).count();
        let Some(first_answer) = (known > 0).then(|| *self.first_answer.get_or_insert(now)) else {
            self.first_answer = None;
            return Waited::Little;
        };
        let is_one_coming = self.visits.iter().any(Visit::is_under_way);
        if known == self.visits.len() || now >= self.began + config.timeout() {
            Waited::Enough
        } else if now >= first_answer + config.failover * if is_one_coming { 3 } else { 1 } {
            Waited::Some
        } else {
            Waited::Little
        }
    }

    fn candidates(&self, now: Instant, failures: &Failures) -> Vec<Candidate> {
        let known = self.visits.iter().enumerate().filter_map(|(member, visit)| Some((member, visit.facts.as_ref()?)));
        let candidates = known.map(|(member, facts)| Candidate {
            member,
            is_leader: facts.state.is_leader,
            term: facts.state.term,
            cluster_size: facts.state.cluster_size,
            start: facts.log.start_position,
            recorded: facts.recorded,
            failed_at: failures[member].filter(|&time| now < time + FAILURE_MEMORY),
        });
        candidates.collect()
    }

    fn decide(
        &mut self,
        client: &Client,
        config: &ClusterLogConfig,
        standing: Standing,
        failures: &Failures,
    ) -> Outcome {
        let now = client.now();
        let (waited, mut candidates) = (self.waited(now, config), self.candidates(now, failures));
        let (wish, end) = match standing {
            Standing::New(place) => {
                // A sequencer's source begins with a snapshot, which lies before its token.
                let wants_oldest = place.is_none() || config.is_sequencer();
                // A replay that ended where a lagging follower does would leave out committed messages, and not say so.
                let makes_do = candidates.len() == self.visits.len() || (config.follows && waited >= Waited::Some);
                (Wish { reached: place.map(|place| place.position), wants_oldest }, find_end(&candidates, makes_do))
            }
            Standing::Reading { next, end, .. } => (Wish { reached: Some(next), wants_oldest: false }, Some(end)),
        };
        let Some(end) = end else { return Ok(()) };
        if self.purpose == Purpose::Follower {
            candidates.retain(|it| !it.is_leader && it.failed_at.is_none());
        }
        let (member, goal) = match (choose(&candidates, wish, waited), standing) {
            (Choice::Read(member), Standing::Reading { replay_start, .. }) => (member, Goal::At(replay_start)),
            (Choice::Wait, _) => return Ok(()),
            _ if self.purpose == Purpose::Follower => return Ok(()),
            (Choice::Read(member) | Choice::Purged(member), Standing::New(place)) => (member, Goal::Find(place)),
            (Choice::Purged(member), Standing::Reading { next, token, .. }) => {
                let ahead = token.filter(|token| token.position > next);
                (member, Goal::Find(ahead.or(Some(Place { position: next, ..Place::default() }))))
            }
            (Choice::Refuse(error), _) => return Err(error.into()),
        };
        if let Some((contact, facts)) = self.visits[member].take(now) {
            self.attempt = Some((Attempt::new(member, contact, facts, goal, now), end));
            client.poll_soon(now);
        }
        Ok(())
    }

    /// The fault of a search that has found nothing.
    pub fn give_up(&self, queries: &Queries, config: &ClusterLogConfig) -> Fault {
        let causes = self.visits.iter().enumerate().map(|(member, visit)| {
            let ((id, endpoint), refusal) = (config.member(member), queries.refusal(member).map(Fault::to_string));
            let cause = visit.cause.clone().or(refusal).unwrap_or_else(|| match &visit.facts {
                Some(facts) => format!("its log ends at position {}, before what has been read", facts.recorded),
                None if visit.is_under_way() => "its Archive has not answered".to_owned(),
                None => "it has not answered".to_owned(),
            });
            format!("member {id} ({endpoint}): {cause}")
        });
        Fault::Cluster(format!(
            "no member could be read within {} ms: {}. Members answer only while they have a leader. Check that {}, and \
             that they can reach this machine on {}",
            config.timeout().as_millis(),
            Vec::from_iter(causes).join("; "),
            if config.is_sequencer() {
                "sequencer has their first ports"
            } else {
                "clusterLog has their consensus endpoints"
            },
            config.egress_channel,
        ))
    }
}
