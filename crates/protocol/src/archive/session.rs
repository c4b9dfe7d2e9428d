//! A session with Aeron's Archive. Each handle has its own, so that its timeouts and credentials are its own too.

use super::call::{Answer, ArchiveRefusal, Call, Calls};
use super::channels::{Responses, open_requests};
use super::protocol::{Request, Response, UPDATE_CHANNEL_VERSION, error_code, version_in};
use crate::client::RequestPublication;
use crate::{ArchiveFault, Client, Fault, Outcome};
use aconn_base::config::{ArchiveConfig, Channel, Secret, invalid};
use aconn_base::error::{Result, Status};
use aconn_base::ids::{ControlSessionId, CorrelationId, Position, RecordingId, RegistrationId, SessionId, StreamId};
use aconn_shm::RecordedPosition;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// After an Archive has refused a replay for want of a spare, this process assumes for this long that someone waits.
const CONTENTION_MEMORY: Duration = Duration::from_millis(500);
/// How often a session that could give a replay up asks whether the Archive has one to spare.
const SPARE_REPLAY_PERIOD: Duration = Duration::from_millis(250);
/// For so long an answer wakes the conductor of a host that waits for a recording. One that falls short is followed at
/// once by the next request, so after this the conductor's naps set the pace.
const EAGER_WAIT: Duration = Duration::from_millis(2);

enum State {
    Subscribing,
    /// Holds the channel on which the Archive is to answer.
    AwaitingArchive(Channel),
    Connecting(Call),
    Open,
}

struct Session {
    client: Client,
    config: ArchiveConfig,
    start: Instant,
    state: State,
    responses: Responses,
    requests: Option<RequestPublication>,
    calls: Calls,
    is_local: bool,
    /// That of the protocol, as the Archive gave it when the session opened.
    version: Option<i32>,
    /// When the Archive is next asked whether it has a replay to spare, and the last such request.
    spare_replay: (Instant, Option<Call>),
}

/// The session closes when the last clone goes.
#[derive(Clone)]
pub struct Archive(Rc<RefCell<Session>>);

impl Archive {
    /// Fails in a build with no Archive support.
    pub fn check_supported() -> Result<()> {
        if cfg!(feature = "archive") {
            return Ok(());
        }
        let advice = "use mode LIVE and no record, or build it with its default features";
        Err(Status::Unsupported.because(format!("this library was built without Archive support: {advice}")))
    }

    pub fn connect(client: &Client, config: &ArchiveConfig) -> Self {
        let secrets = [&config.credentials, &config.challenge_response].into_iter().flatten().cloned().collect();
        Self(Rc::new(RefCell::new(Session {
            client: client.clone(),
            config: config.clone(),
            start: client.now(),
            state: State::Subscribing,
            responses: Responses::open(client, config),
            requests: None,
            calls: Calls::new(client, secrets),
            is_local: false,
            version: None,
            spare_replay: (client.now(), None),
        })))
    }

    /// Takes the Archive's responses, and its pings, which must be read for the session to last. True once it is open.
    pub fn poll(&self) -> Outcome<bool> {
        self.0.borrow_mut().poll()
    }

    /// The session must be open.
    pub fn call(&self, request: Request) -> Call {
        let mut session = self.0.borrow_mut();
        let call = session.calls.add(request);
        // If sending fails, the next poll meets the same fault and reports it.
        _ = session.send();
        call
    }

    /// Has `client`'s handle polled for the next answer, since its host has been waiting from `since` on.
    pub fn await_answer(&self, client: &Client, since: Instant) {
        if client.now() < since + EAGER_WAIT {
            self.0.borrow().responses.await_next(client);
        }
        client.poll_soon(since);
    }

    /// Another publication for requests. The Archive sends a replay that is asked for on it to that subscription, which
    /// is on a response channel.
    pub(super) fn open_requests_for(&self, subscription_id: RegistrationId, client: &Client) -> RequestPublication {
        open_requests(client, &self.0.borrow().config, Some(subscription_id))
    }

    /// As `call`, on a publication from `open_requests_for`. None if that does not take the request yet.
    pub(super) fn call_on(&self, requests: &mut RequestPublication, request: Request) -> Outcome<Option<Call>> {
        if !requests.poll_connected()? {
            return Ok(None);
        }
        let calls = &mut self.0.borrow_mut().calls;
        let call = calls.add(request.clone());
        calls.mark_sent(&call);
        Ok(requests.offer(&request.encode(calls.control_session_id, call.id))?.then_some(call))
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.borrow().config.timeout_millis.millis()
    }

    /// Tells this process's other replays that the Archive has refused one for want of a spare.
    pub(super) fn note_contention(&self) {
        self.0.borrow().note_contention();
    }

    /// How long the oldest unanswered request has waited.
    pub fn silence(&self) -> Duration {
        self.0.borrow().calls.silence()
    }

    /// The Archive's number for this control session, once it is open.
    pub fn control_session_id(&self) -> Option<ControlSessionId> {
        self.0.borrow().calls.control_session_id
    }

    /// Opens another session with the same settings.
    pub(super) fn connect_again(&self) -> Self {
        let session = self.0.borrow();
        Self::connect(&session.client, &session.config)
    }

    /// Whether it knows `Request::UpdateChannel`. An older one would leave that unanswered.
    pub fn can_update_channels(&self) -> bool {
        self.0.borrow().version >= Some(UPDATE_CHANNEL_VERSION)
    }

    /// Whether every request has been answered.
    pub fn is_idle(&self) -> bool {
        self.0.borrow().calls.are_answered()
    }

    /// An error that the Archive sent unasked, once.
    pub fn take_complaint(&self) -> Option<String> {
        self.0.borrow_mut().calls.complaint.take()
    }

    /// Where the Archive has said that a recording stopped. It tells only the session that started it.
    pub fn stop_signalled(&self, recording_id: RecordingId) -> Option<Position> {
        self.0.borrow().calls.last_stop.filter(|&(id, _)| id == recording_id).map(|(_, position)| position)
    }

    /// Whether it shares this client's media driver.
    pub fn is_local(&self) -> bool {
        self.0.borrow().is_local
    }

    /// The counter of a recording of `session_id` that is under way, if the Archive is on this driver and shows it.
    pub fn recorded_position(&self, recording_id: RecordingId, session_id: SessionId) -> Option<RecordedPosition> {
        let control_session_id = self.control_session_id().filter(|_| self.is_local())?;
        RecordedPosition::find(self.0.borrow().client.cnc(), control_session_id, recording_id, session_id)
    }

    pub fn is_same_session(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Where the Archive is to send replays: its `replayChannel`, or else `otherwise` if it can reach that.
    pub fn replay_channel(&self, otherwise: &Channel) -> Channel {
        let Session { config, is_local, .. } = &*self.0.borrow();
        // An Archive elsewhere is known to reach the channel on which it answers.
        let answers_on = config.control_response_channel.as_ref().filter(|_| otherwise.is_ipc() && !is_local);
        let answers_on = answers_on.map(|channel| channel.without(&["term-length", "mtu"]));
        config.replay_channel.clone().or(answers_on).unwrap_or_else(|| otherwise.clone())
    }

    /// An Archive on this driver takes requests over IPC too, even from a handle that reaches it over UDP.
    pub fn check_room_for(&self, channel: &Channel, stream_id: StreamId) -> Result<()> {
        let is_over_udp = !self.0.borrow().config.control_request_channel.is_ipc();
        if is_over_udp && ArchiveConfig::default().takes_requests_on(channel, stream_id) && self.is_local() {
            return Err(invalid(format_args!(
                "the Archive is on this driver, where by default it also takes requests on aeron:ipc stream \
                 {stream_id}, and data there would jam it. Choose another streamId, or move its \
                 aeron.archive.local.control.stream.id and reach it there, with archive.controlRequestStreamId"
            )));
        }
        Ok(())
    }

    /// Whether the Archive has lately had no replay to spare. It does not tell who is waiting for one, so any process
    /// on any host may be. Calling this has the Archive asked, and a later call gives its answer.
    pub fn poll_contended(&self) -> bool {
        let mut session = self.0.borrow_mut();
        session.ask_for_spare_replay();
        let refusals = session.client.driver().replay_refusals().borrow();
        let is_recent = |time: &Instant| session.client.now() < *time + CONTENTION_MEMORY;
        !refusals.is_empty() && refusals.get(&session.address()).is_some_and(is_recent)
    }
}

impl Session {
    fn address(&self) -> String {
        self.config.address()
    }

    fn note_contention(&self) {
        self.client.driver().replay_refusals().borrow_mut().insert(self.address(), self.client.now());
    }

    fn ask_for_spare_replay(&mut self) {
        let now = self.client.now();
        if matches!(self.spare_replay, (due, None) if now >= due) {
            self.spare_replay = (now + SPARE_REPLAY_PERIOD, Some(self.calls.add(Request::SpareReplay)));
        }
    }

    fn take_spare_replay_answer(&mut self) {
        let answer = self.spare_replay.1.take_if(|call| call.is_answered()).and_then(|call| call.take());
        if let Some(Err(ArchiveRefusal { code: error_code::MAX_REPLAYS, .. })) = answer {
            self.note_contention();
        }
    }

    fn poll(&mut self) -> Outcome<bool> {
        let timeout = self.config.timeout_millis.millis();
        let received = self.receive();
        if let State::Open = self.state {
            received?;
            self.take_spare_replay_answer();
            self.send()?;
            return if self.calls.silence() > timeout { Err(ArchiveFault::Silent.into()) } else { Ok(true) };
        }
        // An Archive that rejects a client ends the stream straight after it has said why.
        self.connect()?;
        received?;
        if let State::Open = self.state {
            return Ok(true);
        }
        if self.client.now() > self.start + timeout {
            let (address, waited) = (self.address(), timeout);
            return Err(if self.config.control_request_channel.is_ipc() {
                ArchiveFault::NotFoundOverIpc { address, waited }.into()
            } else {
                ArchiveFault::NotFoundOverUdp { address, waited }.into()
            });
        }
        self.client.poll_soon(self.start);
        Ok(false)
    }

    fn receive(&mut self) -> Outcome {
        if let State::Subscribing = self.state {
            return Ok(());
        }
        let (calls, version) = (&mut self.calls, &mut self.version);
        self.responses.poll(|message| {
            *version = version.or_else(|| version_in(message));
            if let Some((control_session_id, correlation_id, response)) = Response::decode(message) {
                calls.take(control_session_id, correlation_id, response);
            }
        })
    }

    fn send(&mut self) -> Outcome {
        let Some(requests) = &mut self.requests else { return Ok(()) };
        if !requests.poll_connected()? {
            return Err(ArchiveFault::SessionEnded.into());
        }
        self.calls.send(|message| requests.offer(message))
    }

    fn connect(&mut self) -> Outcome {
        let reveal = |secret: &Option<Secret>| secret.as_ref().map_or("", Secret::reveal).to_owned();
        let request = match &mut self.state {
            State::Subscribing => {
                if let Some((channel, subscription_id)) = self.responses.poll_address()? {
                    self.requests = Some(open_requests(&self.client, &self.config, subscription_id));
                    self.state = State::AwaitingArchive(channel);
                }
                return Ok(());
            }
            State::AwaitingArchive(channel) => {
                if !self.requests.as_mut().map_or(Ok(false), RequestPublication::poll_connected)? {
                    return Ok(());
                }
                let (response_channel, response_stream_id) = (channel.to_string(), self.responses.stream_id);
                Request::Connect { response_channel, response_stream_id, credentials: reveal(&self.config.credentials) }
            }
            State::Connecting(call) => match call.take() {
                None => return self.send(),
                Some(Ok(Answer::Challenge)) => {
                    Request::ChallengeResponse { credentials: reveal(&self.config.challenge_response) }
                }
                Some(Ok(_)) => {
                    self.is_local = self.config.control_request_channel.is_ipc() || self.responses.are_local();
                    self.state = State::Open;
                    return Ok(());
                }
                Some(Err(refusal)) => return Err(self.rejected(refusal)),
            },
            State::Open => return Ok(()),
        };
        self.state = State::Connecting(self.calls.add(request));
        self.send()
    }

    fn rejected(&self, refusal: ArchiveRefusal) -> Fault {
        let is_login = refusal.code == error_code::AUTHENTICATION_REJECTED;
        let fault = refusal.into_fault(format_args!("cannot connect to the Archive on {}", self.address()));
        if is_login {
            Status::ArchiveFailed.because(format!("{fault}. Check archive.credentials")).into()
        } else {
            fault
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.send();
        if let (Some(requests), Some(control_session_id)) = (&mut self.requests, self.calls.control_session_id) {
            _ = requests.offer(&Request::CloseSession.encode(Some(control_session_id), CorrelationId::NONE));
        }
    }
}
