//! One replay: its subscription, the request for it, and its image.

use super::call::{ArchiveRefusal, Call};
use super::protocol::{NONE, Request, error_code};
use super::session::Archive;
use crate::client::RequestPublication;
use crate::{Client, Fault, ImageChange, Outcome, Refusal, Subscription};
use aconn_base::config::Channel;
use aconn_base::ids::{CounterId, Position, RecordingId, ReplaySessionId, ReplayToken, StreamId};
use aconn_shm::Image;
use std::sync::Arc;
use std::time::Instant;

/// A replay of up to this much has a sparse log. Its subscription gives that much storage in one step.
const SHORT_BYTES: i64 = 1 << 20;

/// Why a replay did not begin, or broke off. The session with the Archive goes on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReplayFault {
    #[error("the Archive has no replay to spare")]
    NoTurn,
    #[error("its start is in the middle of a frame")]
    MidFrame,
    /// Holds the position at which that file begins.
    #[error("the Archive has no segment file for position {0}")]
    MissingSegment(Position),
    #[error("{0}. replayChannel must be one on which the Archive can reach this machine")]
    Unreachable(String),
    #[error("{0}. The recording is damaged, or the Archive's aeron.archive.replay.checksum is not what recorded it")]
    Checksum(String),
    #[error("the Archive's driver is still closing the socket of the last replay to this address")]
    Closing,
    #[error("it was stopped")]
    Stopped,
    #[error("nothing came for archive.timeoutMillis")]
    Stalled,
    #[error("it began at another position")]
    Misplaced,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Driver(Refusal),
}

impl From<ArchiveRefusal> for ReplayFault {
    /// The one place that reads the Archive's words: it gives most causes the same code, and its wording varies.
    fn from(ArchiveRefusal { code, words }: ArchiveRefusal) -> Self {
        let mentions = |signs: &[&str]| signs.iter().any(|sign| words.to_lowercase().contains(sign));
        let segment = || words.rsplit_once(".rec")?.0.rsplit_once('-')?.1.parse().ok();
        match segment() {
            _ if code == error_code::MAX_REPLAYS => Self::NoTurn,
            _ if mentions(&["valid frame", "data header"]) => Self::MidFrame,
            Some(position) if mentions(&["segment not found", "file not created", "does not exist"]) => {
                Self::MissingSegment(position)
            }
            _ if mentions(&["please retry"]) => Self::Closing,
            _ if mentions(&["checksum"]) => Self::Checksum(words),
            _ if mentions(&["no connection established"]) => Self::Unreachable(words),
            _ => Self::Refused(words),
        }
    }
}

pub struct ReplayRequest {
    pub recording_id: RecordingId,
    pub position: Position,
    /// None follows an active recording.
    pub length: Option<i64>,
    pub channel: Channel,
}

enum State {
    Subscribing,
    /// A replay to a response channel is asked for on a publication of its own. A token ties that request to the session.
    AwaitingToken(Call),
    Publishing {
        token: Option<ReplayToken>,
    },
    Requested(Call),
    Begun(Call, ReplaySessionId),
}

/// An Archive sends its reason for breaking a replay off before it ends the stream, but the two come by different ways.
/// So an end counts only once the Archive has answered a later request, by when any reason has come.
enum End {
    NotYet,
    AwaitingReason(Call),
    Closed,
}

/// Dropping a replay stops it, since an Archive runs only so many at once.
pub struct Replay {
    archive: Archive,
    subscription: Subscription,
    request: ReplayRequest,
    /// The counter that it never passes.
    limit: Option<CounterId>,
    stream_id: StreamId,
    /// Only for a response channel.
    requests: Option<RequestPublication>,
    state: State,
    image: Option<Arc<Image>>,
    end: End,
    pub start: Instant,
}

impl Replay {
    pub fn start(client: &Client, archive: &Archive, request: ReplayRequest) -> Self {
        let channel = request.channel.without(&["session-id", "tether", "reliable", "rejoin"]);
        // No sink, live source or recording has such a stream, and each replay gets another.
        let stream_id = client.private_stream_id();
        let subscription =
            Subscription::add(client, &channel.with("reliable", true).with("rejoin", false), stream_id, &[]);
        Self {
            archive: archive.clone(),
            subscription: subscription.reading_at_most(request.length.unwrap_or(i64::MAX)),
            request: ReplayRequest { channel, ..request },
            limit: None,
            stream_id,
            requests: None,
            state: State::Subscribing,
            image: None,
            end: End::NotYet,
            start: client.now(),
        }
    }

    /// Keeps it at or below the position in a counter of the Archive's driver. Call it before the first poll.
    pub fn bounded_by(mut self, limit: CounterId) -> Self {
        self.limit = Some(limit);
        self
    }

    /// The length of a replay that the Archive can write whole while nothing reads it: a publisher may be half a term
    /// ahead of its subscriber.
    pub fn unattended_length(term_length: i32) -> i64 {
        SHORT_BYTES.min(i64::from(term_length) / 2)
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    pub fn position(&self) -> Position {
        self.request.position
    }

    /// Where it ends, unless it follows the recording.
    pub fn end(&self) -> Option<Position> {
        self.request.length.map(|length| self.request.position + length)
    }

    pub fn stream_id(&self) -> StreamId {
        self.stream_id
    }

    /// Whether the Archive has agreed to it.
    pub fn has_begun(&self) -> bool {
        matches!(self.state, State::Begun(..))
    }

    /// Once its first frame has arrived.
    pub fn image(&self) -> Option<&Arc<Image>> {
        self.image.as_ref()
    }

    /// The Archive has revoked it, or the driver has taken its image back, as it also does after a replay that is complete.
    pub fn is_closed(&self) -> bool {
        matches!(self.end, End::Closed)
    }

    /// Its stream is over, and a later poll may yet give the Archive's reason. Ask after seeing that it cannot be read.
    pub fn awaits_reason(&self) -> bool {
        match self.end {
            End::NotYet => self.is_revoked(),
            End::AwaitingReason(_) => true,
            End::Closed => false,
        }
    }

    fn is_revoked(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.is_revoked())
    }

    /// Whether the Archive is known to be done with it, so that it no longer counts against the Archive's limit.
    pub fn has_ended(&self) -> bool {
        !matches!(self.end, End::NotYet) || self.image.as_ref().is_some_and(|image| image.end_of_stream().is_some())
    }

    /// The outer error is of a wider scope than this replay.
    pub fn poll(&mut self) -> Outcome<Result<(), ReplayFault>> {
        match self.advance() {
            Err(Fault::DriverRefused(refusal)) => Ok(Err(ReplayFault::Driver(refusal))),
            Ok(Err(ReplayFault::NoTurn)) => {
                self.archive.note_contention();
                Ok(Err(ReplayFault::NoTurn))
            }
            outcome => outcome,
        }
    }

    fn advance(&mut self) -> Outcome<Result<(), ReplayFault>> {
        let client = self.subscription.client().clone();
        if self.image.is_none() {
            client.poll_soon(self.start);
        }
        match &self.state {
            State::Subscribing => {
                let Some(channel) = self.subscription.poll_resolved(&self.request.channel)? else { return Ok(Ok(())) };
                self.request.channel = channel;
                self.state = match self.request.channel.is_response() {
                    true => State::AwaitingToken(
                        self.archive.call(Request::ReplayToken { recording_id: self.request.recording_id }),
                    ),
                    false => State::Requested(self.archive.call(self.replay_request(None))),
                };
            }
            State::AwaitingToken(call) => match call.take() {
                Some(Ok(answer)) => self.state = State::Publishing { token: answer.replay_token() },
                Some(Err(refusal)) => return Ok(Err(refusal.into())),
                None => {}
            },
            State::Publishing { token } => self.request_by_own_publication(&client, *token)?,
            State::Requested(call) | State::Begun(call, _) => match call.take() {
                Some(Err(refusal)) => return Ok(Err(refusal.into())),
                Some(Ok(answer)) => {
                    if let State::Requested(call) = std::mem::replace(&mut self.state, State::Subscribing) {
                        self.state = State::Begun(call, answer.replay_session_id().unwrap_or(ReplaySessionId(NONE)));
                    }
                }
                None => {}
            },
        }
        if let State::Begun(_, id) = self.state { self.watch_image(id) } else { Ok(Ok(())) }
    }

    fn replay_request(&self, token: Option<ReplayToken>) -> Request {
        let ReplayRequest { recording_id, position, length, ref channel } = self.request;
        // Giving a whole log its storage would take far longer than a short replay does.
        let is_short = length.is_some_and(|length| length <= SHORT_BYTES);
        let channel = if is_short { channel.with_default("sparse", true) } else { channel.clone() };
        let (channel, stream_id) = (channel.to_string(), self.stream_id);
        match self.limit {
            Some(limit) => Request::BoundedReplay { recording_id, position, length, limit, channel, stream_id, token },
            None => Request::Replay { recording_id, position, length, channel, stream_id, token },
        }
    }

    fn request_by_own_publication(&mut self, client: &Client, token: Option<ReplayToken>) -> Outcome {
        let request = self.replay_request(token);
        let open = || self.archive.open_requests_for(self.subscription.id(), client);
        if let Some(call) = self.archive.call_on(self.requests.get_or_insert_with(open), request)? {
            self.state = State::Requested(call);
        }
        Ok(())
    }

    fn watch_image(&mut self, replay_session_id: ReplaySessionId) -> Outcome<Result<(), ReplayFault>> {
        let mut is_over = self.is_revoked();
        self.subscription.poll_changes(|change| is_over |= !matches!(change, ImageChange::Joined(_)))?;
        if is_over && matches!(self.end, End::NotYet) {
            self.end = End::AwaitingReason(self.archive.call(Request::StopReplay { replay_session_id }));
        }
        match &self.end {
            End::AwaitingReason(call) if call.is_answered() => self.end = End::Closed,
            End::AwaitingReason(call) => call.hurry(self.subscription.client()),
            End::NotYet | End::Closed => {}
        }
        if self.image.is_some() {
            return Ok(Ok(()));
        }
        Ok(match self.subscription.images().next() {
            Some(image) if image.join_position != self.request.position => Err(ReplayFault::Misplaced),
            Some(image) if image.is_boundary(image.join_position).is_some() => {
                self.image = Some(image.clone());
                Ok(())
            }
            _ if self.is_closed() => Err(ReplayFault::Stopped),
            _ => Ok(()),
        })
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        if let (State::Begun(_, replay_session_id), false) = (&self.state, self.has_ended()) {
            self.archive.call(Request::StopReplay { replay_session_id: *replay_session_id });
        }
    }
}
