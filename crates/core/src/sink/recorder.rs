//! Has one Archive record one publication, and follows how far it has got.

use super::recorded_channel::{recordable, recorded_channel, route};
use super::survey::Survey;
use aconn_archives::mark::PublicationMark;
use aconn_base::config::{Channel, Connection, invalid};
use aconn_base::ids::{Position, RecordingId, RegistrationId, SessionId};
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::archive::protocol::error_code;
use aconn_protocol::archive::{Call, Request, ValueMark};
use aconn_protocol::{Archive, ArchiveFault, Client, Outcome, Recording};
use aconn_shm::{PublicationLog, RecordedPosition};
use std::sync::Arc;
use std::time::{Duration, Instant};

const POSITION_PERIOD: Duration = Duration::from_millis(20);
/// While a counter shows the position of a sink's only recording, a request shows only that the Archive still answers.
const LIVENESS_PERIOD: Duration = Duration::from_millis(200);
/// Tells the recordings of a sink's several Archives from each other's replicas.
const INDEX_KEY: &str = "aconn-archive";

/// A state with a `Call` waits for the Archive's answer to that request.
enum State {
    Unasked,
    Subscribing(Call),
    Finding(Call),
    Checking(Call),
    /// The last recording of the session is of this publication and has stopped. If it is a copy, an active one can lie before it.
    Listing(Call),
    /// A recording has the publication's terms, which proves nothing as they are pinned. So its position is asked for.
    Measuring(Box<Recording>, Call),
    /// The recording has not begun yet. The instant is when to look for it again.
    Pausing(Instant),
    /// Keeps when the recording's position was last asked for, and the request until it is answered.
    Recording {
        id: RecordingId,
        asked_at: Instant,
        position: Option<Call>,
    },
    Stopped {
        id: RecordingId,
        description: Call,
    },
}

pub(super) struct Recorder {
    client: Client,
    archive: Archive,
    connection: Connection,
    /// The place of this recorder's Archive in the connection's list.
    index: usize,
    values: ValueMark,
    report: Arc<Report<SinkMeters>>,
    state: State,
    /// When the recording was first asked for.
    start: Instant,
    session_id: SessionId,
    /// How far the recording is known to have got.
    pub position: Position,
    /// That position, and since when someone has been waiting for it to move.
    wait: Option<(Position, Instant)>,
    /// The recording's counter, if the Archive is on this driver.
    pub counter: Option<RecordedPosition>,
    /// The Archive's subscription. None if another sink of a shared publication made it.
    subscription_id: Option<RegistrationId>,
    complaint: Option<String>,
    /// What a producer adds to the recording's channel. No other recording has the same.
    mark: Vec<(&'static str, String)>,
    pub survey: Survey,
    /// A recording that has this publication's session id, and another's messages. An Archive on another driver goes
    /// on with a dead publisher's until that driver times the session out.
    pub foreign_recording: Option<RecordingId>,
}

impl Recorder {
    pub fn connect(
        client: &Client,
        connection: &Connection,
        index: usize,
        values: ValueMark,
        report: Arc<Report<SinkMeters>>,
    ) -> Self {
        Self {
            client: client.clone(),
            archive: Archive::connect(client, &connection.each_archive()[index]),
            connection: connection.clone(),
            index,
            values,
            report,
            state: State::Unasked,
            start: client.now(),
            session_id: SessionId(0),
            position: Position::ZERO,
            wait: None,
            counter: None,
            subscription_id: None,
            complaint: None,
            mark: Vec::new(),
            survey: Survey::Unasked,
            foreign_recording: None,
        }
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    pub fn set_mark(&mut self, mark: Vec<(&'static str, String)>) -> Outcome {
        self.mark = mark;
        // A later life has to read it back.
        match self.recorded_channel(SessionId::MIN).to_string().parse::<Channel>() {
            Ok(_) => Ok(()),
            Err(cause) => Err(invalid(format_args!("channel is too long to carry producerId: {cause}")).into()),
        }
    }

    /// Lists the stream's newest recordings. The session must be open.
    pub fn poll_survey(&mut self) -> Outcome {
        self.archive.poll()?;
        self.survey.poll(&self.client, &self.archive, self.connection.stream_id);
        Ok(())
    }

    /// A channel that has no room for the mark is recorded without.
    fn marked_channel(&self, session_id: SessionId, mark: &PublicationMark) -> Channel {
        let plain = self.recorded_channel(session_id);
        let marked = self.survey.hints().iter().fold(mark.added_to(&plain), |it, (key, value)| it.with(key, value));
        if marked.to_string().parse::<Channel>().is_ok() { marked } else { plain }
    }

    fn recorded_channel(&self, session_id: SessionId) -> Channel {
        let channel = recorded_channel(&self.connection.channel, session_id, self.archive.is_local(), self.values);
        let channel = if self.connection.archives.is_empty() { channel } else { channel.with(INDEX_KEY, self.index) };
        self.mark.iter().fold(channel, |channel, (key, value)| channel.with(key, value))
    }

    /// A producer's recording counts even if it has stopped, which a newer life can have done by now.
    fn is_own(&self, found: &Recording, channel: &Channel) -> bool {
        match self.mark.is_empty() {
            true => found.is_active() && found.is_of(channel, self.connection.stream_id),
            false => found
                .channel
                .parse::<Channel>()
                .is_ok_and(|recorded| self.mark.iter().all(|(key, value)| recorded.get(key) == Some(value))),
        }
    }

    /// For a recording of this session id. Where terms are pinned, only the mark tells one run from another.
    fn is_of_publication(&self, found: &Recording, log: &PublicationLog, mark: &PublicationMark) -> bool {
        let has_mark = || found.channel.parse().is_ok_and(|it| PublicationMark::read(&it).as_ref() == Some(mark));
        found.initial_term_id == log.log.initial_term_id
            && (self.connection.channel.get("init-term-id").is_none() || has_mark())
    }

    fn begin(&mut self, recording: &Recording) -> State {
        (self.position, self.survey) = (recording.start_position, Survey::Done(None));
        self.counter = self.archive.recorded_position(recording.id, self.session_id);
        State::Recording { id: recording.id, asked_at: self.client.now(), position: None }
    }

    /// What follows once the Archive has described the last recording of this session id. None if it is foreign.
    fn check(&mut self, found: Recording, log: &PublicationLog) -> Option<State> {
        let has_our_terms =
            (found.initial_term_id, found.term_length as usize) == (log.log.initial_term_id, log.log.term_length);
        if !has_our_terms || !self.values.suits(&found) || self.foreign_recording == Some(found.id) {
            self.foreign_recording = Some(found.id);
            return None;
        }
        if self.connection.channel.get("init-term-id").is_none() || !found.is_active() {
            return Some(self.begin(&found));
        }
        let position = self.archive.call(Request::Position { recording_id: found.id });
        Some(State::Measuring(Box::new(found), position))
    }

    /// The channel to publish on, once the Archive has answered.
    pub fn poll_channel(&mut self) -> Outcome<Option<Channel>> {
        if !self.archive.poll()? {
            return Ok(None);
        }
        let Connection { channel, stream_id, .. } = &self.connection;
        self.archive.check_room_for(channel, *stream_id)?;
        let recordable = recordable(channel, self.archive.is_local())?;
        if channel.get("ssc").is_some_and(|given| Some(given) != recordable.get("ssc")) {
            let reason = "the Archive spies on the stream, and must count as its subscriber";
            self.report.warn(Topic::Setup, format_args!("record: true overrides ssc=false in the channel: {reason}"));
        }
        Ok(Some(recordable))
    }

    /// Where the recording starts, once it has begun.
    pub fn poll_started(&mut self, log: &PublicationLog, mark: &PublicationMark) -> Outcome<Option<Position>> {
        let session_id = log.session_id;
        self.archive.poll()?;
        self.complaint = self.archive.take_complaint().or(self.complaint.take());
        let (now, stream_id, is_local) = (self.client.now(), self.connection.stream_id, self.archive.is_local());
        let channel = self.marked_channel(session_id, mark);
        let doing = format_args!("cannot record {channel} stream {stream_id}");
        let archive = self.archive.clone();
        let subscribe = || archive.call(Request::StartRecording { channel: channel.to_string(), stream_id, is_local });
        let find = || archive.call(Request::Find { channel_part: route(&channel).to_owned(), stream_id, session_id });
        let pause = State::Pausing(now + ((now - self.start) / 4).min(POSITION_PERIOD));
        let next = match &self.state {
            State::Unasked => {
                (self.start, self.session_id) = (now, session_id);
                Some(State::Subscribing(subscribe()))
            }
            State::Subscribing(call) => match call.take() {
                Some(Err(refusal)) if refusal.code != error_code::ACTIVE_SUBSCRIPTION => {
                    return Err(refusal.into_fault(doing));
                }
                Some(answer) => {
                    self.subscription_id =
                        answer.ok().and_then(|answer| answer.subscription_id()).or(self.subscription_id);
                    Some(State::Finding(find()))
                }
                None => None,
            },
            State::Finding(call) => call.poll(&self.client, doing)?.map(|answer| match answer.recording_id() {
                Some(recording_id) => State::Checking(self.archive.call(Request::Describe { recording_id })),
                None => pause,
            }),
            State::Checking(call) => {
                call.poll(&self.client, doing)?.map(|answer| match answer.into_recordings().pop() {
                    Some(found) if self.is_own(&found, &channel) => self.check(found, log).unwrap_or(pause),
                    Some(found) if self.is_of_publication(&found, log, mark) => {
                        let (from_id, channel_part) = (RecordingId::FIRST, format!("session-id={session_id}"));
                        State::Listing(archive.call(Request::ListMatching { from_id, stream_id, channel_part }))
                    }
                    _ => pause,
                })
            }
            State::Listing(call) => call.poll(&self.client, doing)?.map(|answer| {
                let is_own = |found: &Recording| found.session_id == session_id && self.is_own(found, &channel);
                let found = answer.into_recordings().into_iter().rfind(is_own);
                found.and_then(|found| self.check(found, log)).unwrap_or(pause)
            }),
            State::Measuring(found, call) => match (found.clone(), call.poll(&self.client, doing)?) {
                (found, Some(answer)) => Some(match answer.position() {
                    Some(recorded) if recorded <= log.log.tail_position() => self.begin(&found),
                    Some(_) => {
                        self.foreign_recording = Some(found.id);
                        pause
                    }
                    None => pause,
                }),
                (_, None) => None,
            },
            State::Pausing(until) if now < *until => None,
            // A subscription that the Archive has already may be on its way out, so the request is repeated. Our own
            // ends too, with a foreign session that it has recorded.
            State::Pausing(_) if self.subscription_id.is_none() || self.foreign_recording.is_some() => {
                Some(State::Subscribing(subscribe()))
            }
            State::Pausing(_) => Some(State::Finding(find())),
            State::Recording { .. } | State::Stopped { .. } => None,
        };
        if let Some(next) = next {
            self.state = next;
        }
        let waited = self.connection.each_archive()[self.index].timeout_millis.millis();
        if let State::Recording { .. } = self.state {
            return Ok(Some(self.position));
        } else if now > self.start + waited {
            let foreign = self.foreign_recording.map(|id| {
                format!(
                    "its recording {id} is of another publisher with session id {session_id}, such as an earlier life \
                     of this one. Take session-id out of the channel, or wait until that recording has stopped"
                )
            });
            let advice = || "check that the channel reaches it, and its error log".to_owned();
            let cause = foreign.or(self.complaint.take()).unwrap_or_else(advice);
            return Err(ArchiveFault::NotRecording { channel: channel.to_string(), waited, cause }.into());
        }
        self.client.poll_soon(self.start);
        Ok(None)
    }

    /// Brings `position` up to date, and hurries while it is below `awaited`. Fails once the recording has stopped.
    pub fn poll_position(&mut self, awaited: Option<Position>) -> Outcome {
        self.archive.poll()?;
        // The Archive says only once why a recording failed, such as for a full disk.
        if let Some(complaint) = self.archive.take_complaint() {
            self.report.warn(Topic::Replay, format_args!("the Archive said: {complaint}"));
        }
        let stopped = |recording_id, known: &mut Position, stop: Option<Position>| {
            *known = stop.unwrap_or(*known);
            Err(ArchiveFault::RecordingStopped { recording_id, position: *known }.into())
        };
        let now = self.client.now();
        self.client.poll_within(POSITION_PERIOD);
        match &mut self.state {
            State::Recording { id, asked_at, position } => {
                // The position in a stop signal is exact even if the recording has been extended or purged since.
                if let Some(stop) = self.archive.stop_signalled(*id) {
                    return stopped(*id, &mut self.position, Some(stop));
                }
                if let Some(answer) = position.as_ref().and_then(Call::take) {
                    let recorded = match answer {
                        Err(refusal) if refusal.code != error_code::UNKNOWN_RECORDING => {
                            return Err(refusal.into_fault(format_args!("cannot get the position of recording {id}")));
                        }
                        answer => answer.ok().and_then(|answer| answer.position()),
                    };
                    let Some(recorded) = recorded else {
                        let description = self.archive.call(Request::Describe { recording_id: *id });
                        self.state = State::Stopped { id: *id, description };
                        return Ok(());
                    };
                    self.position = recorded;
                    *position = None;
                }
                let shown = self.counter.as_ref().and_then(RecordedPosition::get);
                self.position = shown.map_or(self.position, |shown| shown.max(self.position));
                let is_awaited = awaited.is_some_and(|awaited| self.position < awaited);
                let is_shown = self.counter.as_ref().is_some_and(RecordedPosition::is_active);
                let has_own_pace = is_shown && self.connection.archives.is_empty();
                let period = if has_own_pace { LIVENESS_PERIOD } else { POSITION_PERIOD };
                if position.is_none() && (is_awaited || now >= *asked_at + period) {
                    (*asked_at, *position) = (now, Some(self.archive.call(Request::Position { recording_id: *id })));
                }
                self.wait.take_if(|(known, _)| !is_awaited || *known != self.position);
                if let (true, Some(call)) = (is_awaited, position) {
                    call.hurry(&self.client);
                    self.archive.await_answer(&self.client, self.wait.get_or_insert((self.position, now)).1);
                }
                Ok(())
            }
            State::Stopped { id, description } => {
                match description.poll(&self.client, "cannot look up its recording")? {
                    Some(answer) => {
                        let ours =
                            answer.into_recordings().pop().filter(|recording| recording.session_id == self.session_id);
                        stopped(
                            *id,
                            &mut self.position,
                            self.archive.stop_signalled(*id).or(ours.and_then(|recording| recording.stop_position)),
                        )
                    }
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// The Archive drops its subscription by itself when the session ends, but only some time after.
    pub fn poll_stopped(&mut self) -> bool {
        self.stop();
        self.archive.poll().is_err() || self.archive.is_idle()
    }

    fn stop(&mut self) {
        if let Some(subscription_id) = self.subscription_id.take() {
            self.archive.call(Request::StopRecording { subscription_id });
        }
    }
}

impl Drop for Recorder {
    /// A subscription that never had a session would never end.
    fn drop(&mut self) {
        if !matches!(self.state, State::Recording { .. } | State::Stopped { .. }) {
            self.stop();
        }
    }
}
