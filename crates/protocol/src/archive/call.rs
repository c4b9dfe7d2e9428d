//! The requests of one session that are under way, and their answers.

use super::Recording;
use super::protocol::{NONE, Request, Response, error_code};
use crate::{ArchiveFault, Client, Fault, Outcome};
use aconn_base::config::Secret;
use aconn_base::ids::{
    ControlSessionId, CorrelationId, Position, RecordingId, RegistrationId, ReplaySessionId, ReplayToken,
};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

pub enum Answer {
    /// An id or a position, as `Request` says. It is read with the method of that name.
    Value(i64),
    /// `next_id` is above all that were found, and no recording below it is left to list. It can be far below the catalogue's
    /// end: where a listing begins in a gap before the last recording, the Archive only adds one to the id that it was given.
    Recordings {
        found: Vec<Recording>,
        next_id: RecordingId,
    },
    Challenge,
}

impl Answer {
    /// None for -1, which is the Archive's word for nothing.
    fn value(&self) -> Option<i64> {
        if let Self::Value(value) = *self { Some(value).filter(|&value| value != NONE) } else { None }
    }

    pub fn position(&self) -> Option<Position> {
        self.value().map(Position)
    }

    pub fn recording_id(&self) -> Option<RecordingId> {
        self.value().map(RecordingId)
    }

    pub fn subscription_id(&self) -> Option<RegistrationId> {
        self.value().map(RegistrationId)
    }

    pub fn replay_session_id(&self) -> Option<ReplaySessionId> {
        self.value().map(ReplaySessionId)
    }

    pub(super) fn replay_token(&self) -> Option<ReplayToken> {
        self.value().map(ReplayToken)
    }

    pub fn into_recordings(self) -> Vec<Recording> {
        if let Self::Recordings { found, .. } = self { found } else { Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct ArchiveRefusal {
    pub code: i64,
    pub words: String,
}

impl ArchiveRefusal {
    /// Whether a removal was refused only for a replay or an earlier removal, either of which will end.
    pub fn is_for_now(&self) -> bool {
        ["replay in progress", "active replay", "delete operation in progress"].iter().any(|it| self.words.contains(it))
    }

    pub fn into_fault(self, doing: impl std::fmt::Display) -> Fault {
        let advice = match self.code {
            error_code::MAX_RECORDINGS => ". Raise the Archive's aeron.archive.max.concurrent.recordings",
            error_code::STORAGE_SPACE => ". The Archive's disk is nearly full: free some of it, as with `aconn purge`",
            _ => "",
        };
        ArchiveFault::Refused { doing: doing.to_string(), words: self.words + advice }.into()
    }
}

type Answers = RefCell<VecDeque<Result<Answer, ArchiveRefusal>>>;

/// One request. Dropping it discards the answer, and does not take the request back.
pub struct Call {
    answers: Rc<Answers>,
    start: Instant,
    last_turn: Rc<Cell<Instant>>,
    pub(super) id: CorrelationId,
}

impl Call {
    /// The answer, once. A replay or a replication that has begun can still get a refusal after it.
    pub fn take(&self) -> Option<Result<Answer, ArchiveRefusal>> {
        self.answers.borrow_mut().pop_front()
    }

    /// As `take`, for a caller that is held up until then. A refusal is a fault of the session.
    pub fn poll(&self, client: &Client, doing: impl std::fmt::Display) -> Outcome<Option<Answer>> {
        self.hurry(client);
        self.take().transpose().map_err(|refusal| refusal.into_fault(doing))
    }

    pub fn is_answered(&self) -> bool {
        !self.answers.borrow().is_empty()
    }

    /// Has the handle polled again soon.
    pub fn hurry(&self, client: &Client) {
        client.poll_soon(self.start.max(self.last_turn.get()));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unsent,
    Sent,
    /// A replay or a replication has begun.
    Answered,
}

struct Pending {
    request: Request,
    stage: Stage,
    answers: Weak<Answers>,
    /// When it was made, or the last part of its answer came.
    last_progress: Instant,
    found: Vec<Recording>,
}

pub(super) struct Calls {
    client: Client,
    secrets: Vec<Secret>,
    /// By correlation id, and so in the order in which they were made.
    pending: BTreeMap<CorrelationId, Pending>,
    /// When a listing last got on, or made way for one that it had held up. Neither a long answer nor a wait behind others
    /// is a sign of a slow Archive.
    last_turn: Rc<Cell<Instant>>,
    pub control_session_id: Option<ControlSessionId>,
    pub complaint: Option<String>,
    /// The id and the stop position of the last recording that the Archive has signalled as stopped.
    pub last_stop: Option<(RecordingId, Position)>,
}

impl Calls {
    pub fn new(client: &Client, secrets: Vec<Secret>) -> Self {
        Self {
            client: client.clone(),
            secrets,
            pending: BTreeMap::new(),
            last_turn: Rc::new(Cell::new(client.now())),
            control_session_id: None,
            complaint: None,
            last_stop: None,
        }
    }

    pub fn add(&mut self, request: Request) -> Call {
        if let Request::Replicate { from, .. } = &request {
            self.secrets.extend(from.credentials.clone().filter(|secret| !self.secrets.contains(secret)));
        }
        let (start, id) = (self.client.now(), self.client.cnc().next_correlation_id());
        let call = Call { answers: Rc::default(), start, last_turn: self.last_turn.clone(), id };
        let answers = Rc::downgrade(&call.answers);
        let pending = Pending { request, stage: Stage::Unsent, answers, last_progress: call.start, found: Vec::new() };
        self.pending.insert(call.id, pending);
        call
    }

    /// Offers the requests in order, until one is not taken or must wait for a listing.
    pub fn send(&mut self, mut offer: impl FnMut(&[u8]) -> Outcome<bool>) -> Outcome {
        // A replay that is dropped before it begins stops by itself, since nothing subscribes to it.
        self.pending.retain(|_, pending| !pending.goes_on() || pending.answers.strong_count() > 0);
        let mut is_listing = false;
        for (&id, pending) in &mut self.pending {
            let is_held_up = is_listing && pending.request.is_listing();
            if pending.stage == Stage::Unsent && !is_held_up {
                if !offer(&pending.request.encode(self.control_session_id, id))? {
                    break;
                }
                pending.stage = Stage::Sent;
            }
            is_listing |= pending.request.is_listing();
        }
        Ok(())
    }

    /// For a request that has gone by another publication.
    pub fn mark_sent(&mut self, call: &Call) {
        debug_assert!(self.pending.contains_key(&call.id), "the call is of this session, and has no answer yet");
        self.pending.entry(call.id).and_modify(|pending| pending.stage = Stage::Sent);
    }

    /// The requests whose answers are overdue after a timeout. An Archive can take seconds to begin a replay.
    fn awaited(&self) -> impl Iterator<Item = &Pending> {
        self.pending.values().filter(|pending| !pending.is_replay() && pending.stage != Stage::Answered)
    }

    pub fn silence(&self) -> Duration {
        let oldest = self.awaited().next().map(|pending| pending.last_progress);
        oldest.map_or(Duration::ZERO, |time| self.client.now().saturating_duration_since(time))
    }

    pub fn are_answered(&self) -> bool {
        self.awaited().next().is_none()
    }

    pub fn take(&mut self, control_session_id: ControlSessionId, correlation_id: CorrelationId, response: Response) {
        if let Response::RecordingStopped { recording_id, position } = response {
            self.last_stop = Some((recording_id, position));
            return;
        }
        let Some(mut pending) = self.pending.remove(&correlation_id) else {
            // An error about a replay that was dropped is of no interest.
            if let Response::Error { words, .. } = response
                && !words.contains("replay")
            {
                self.complaint = Some(self.hide_secrets(&words));
            }
            return;
        };
        self.control_session_id = Some(control_session_id);
        let answer = match response {
            Response::Descriptor(recording) if pending.request.most_listed().is_some() => {
                if aconn_base::memory::reserve(&mut pending.found, 1) {
                    let next_id = recording.id.next();
                    pending.found.push(recording);
                    if Some(pending.found.len()) < pending.request.most_listed() {
                        return self.keep(correlation_id, pending);
                    }
                    Ok(Answer::Recordings { found: std::mem::take(&mut pending.found), next_id })
                } else {
                    let words = "there is no memory for the list of recordings".to_owned();
                    Err(ArchiveRefusal { code: error_code::GENERIC, words })
                }
            }
            Response::Descriptor(recording) => {
                Ok(Answer::Recordings { next_id: recording.id.next(), found: vec![recording] })
            }
            Response::EndOfListing(next_id) => {
                let next_id = pending.found.last().map_or(next_id, |last| next_id.max(last.id.next()));
                Ok(Answer::Recordings { found: std::mem::take(&mut pending.found), next_id })
            }
            Response::Ok(value) => Ok(Answer::Value(value)),
            Response::Error { code, words } => Err(ArchiveRefusal { code, words: self.hide_secrets(&words) }),
            Response::Challenge | Response::RecordingStopped { .. } => Ok(Answer::Challenge),
        };
        let has_begun = pending.goes_on() && answer.is_ok();
        if let Some(answers) = pending.answers.upgrade() {
            answers.borrow_mut().push_back(answer);
        }
        if pending.request.is_listing() {
            // The listings behind it have not been waiting on the Archive.
            for held_up in self.pending.values_mut().filter(|pending| pending.stage == Stage::Unsent) {
                held_up.last_progress = self.client.now();
                self.last_turn.set(self.client.now());
            }
        }
        if has_begun {
            self.keep(correlation_id, Pending { stage: Stage::Answered, ..pending });
        }
    }

    fn keep(&mut self, correlation_id: CorrelationId, pending: Pending) {
        self.pending.insert(correlation_id, Pending { last_progress: self.client.now(), ..pending });
        self.last_turn.set(self.client.now());
        self.client.poll_soon(self.client.now());
    }

    fn hide_secrets(&self, text: &str) -> String {
        Secret::hide_in(text, &self.secrets)
    }
}

impl Pending {
    fn goes_on(&self) -> bool {
        self.is_replay() || matches!(self.request, Request::Replicate { .. })
    }

    fn is_replay(&self) -> bool {
        matches!(self.request, Request::Replay { .. } | Request::BoundedReplay { .. })
    }
}
