//! A sink's Archives: has each record its publication, and again after a fault, for as long as enough are left.

use super::coverage::{Coverage, Holding, RecorderStatus, judge};
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::survey::Survey;
use crate::runtime::Vitals;
use aconn_archives::mark::PublicationMark;
use aconn_archives::{Holdings, Rank, Scope};
use aconn_base::config::{Channel, Connection};
use aconn_base::error::Error;
use aconn_base::ids::{Position, RecordingId};
use aconn_base::logging;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::archive::{Alias, AliasCheck, ValueMark};
use aconn_protocol::{ArchiveFault, Client, Fault, Outcome};
use aconn_shm::PublicationLog;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

/// An only Archive that leaves a request unanswered this long may be dead, though its session has not timed out.
const MAX_SILENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Whoever stopped a recording may have more to do.
const PAUSE_AFTER_STOP: Duration = Duration::from_secs(1);

enum State {
    /// The instant is when to try the Archive again.
    Lost(Instant),
    Connecting,
    /// The Archive has answered, and can record this channel.
    Answering(Channel),
    Recording,
}

struct Member {
    state: State,
    /// None while the Archive is lost.
    recorder: Option<Recorder>,
    holding: Holding,
    /// Why the Archive was last lost, until it records again.
    fault: Option<Fault>,
    /// When its recording was last known to be keeping up. None until it is first reviewed, since no position is asked for
    /// while the publication waits to open.
    last_seen: Option<Instant>,
    /// What the Archive's last recorder found, for its next recorder.
    foreign_recording: Option<RecordingId>,
}

/// The sink's publication, as far as it has got.
#[derive(Clone, Copy)]
enum Stream<'a> {
    Unpublished,
    /// It has been asked for, and has no mark yet.
    Unmarked,
    Unopened(&'a PublicationLog),
    Open {
        ledger: &'a Ledger,
        is_flushing: bool,
    },
}

pub(super) struct Recorders {
    connection: Connection,
    report: Arc<Report<SinkMeters>>,
    members: Vec<Member>,
    needed: usize,
    values: ValueMark,
    /// Every recording of the publication gets this, on every Archive, after an outage too.
    mark: Option<PublicationMark>,
    aliases: AliasCheck,
    /// Since when enough have been ready, while the others are waited for.
    enough_since: Option<Instant>,
}

impl Member {
    fn position(&self) -> Position {
        self.holding.ranges.last().map_or(Position::ZERO, |latest| latest.end)
    }

    /// No recording is begun without a `mark`.
    fn advance(&mut self, stream: Stream, mark: Option<&PublicationMark>, now: Instant) -> Outcome {
        let Some(recorder) = &mut self.recorder else { return Ok(()) };
        match (&self.state, stream, mark) {
            (State::Connecting, ..) => {
                if let Some(channel) = recorder.poll_channel()? {
                    self.state = State::Answering(channel);
                }
            }
            (State::Answering(_), Stream::Unmarked, _) => recorder.poll_survey()?,
            // Nothing has been accepted yet, so it misses nothing, wherever a shared publication has got to.
            (State::Answering(_), Stream::Unopened(log), Some(mark)) => {
                recorder.poll_started(log, mark)?.inspect(|_| self.begin(Position::ZERO));
            }
            (State::Answering(_), Stream::Open { ledger, .. }, Some(mark)) => {
                recorder.poll_started(&ledger.log, mark)?.inspect(|&start| self.begin(start));
            }
            (State::Recording, Stream::Open { ledger, is_flushing }, _) => {
                let outcome = recorder.poll_position(is_flushing.then(|| ledger.account.accepted()));
                if let Some(latest) = self.holding.ranges.last_mut().filter(|latest| recorder.position > latest.end) {
                    (latest.end, self.last_seen) = (recorder.position, Some(now));
                }
                outcome?;
            }
            _ => _ = recorder.archive().poll()?,
        }
        Ok(())
    }

    fn begin(&mut self, start: Position) {
        self.holding.ranges.push(start..start);
        (self.state, self.holding.state, self.last_seen, self.fault) =
            (State::Recording, RecorderStatus::Recording, None, None);
    }

    fn silence(&self) -> Duration {
        self.recorder.as_ref().map_or(Duration::ZERO, |recorder| recorder.archive().silence())
    }
}

impl Recorders {
    pub fn new(
        connection: &Connection,
        needed: usize,
        values: ValueMark,
        report: Arc<Report<SinkMeters>>,
        now: Instant,
    ) -> Self {
        let member = |_| Member {
            state: State::Lost(now),
            recorder: None,
            holding: Holding { ranges: Vec::new(), state: RecorderStatus::Stopped },
            fault: None,
            last_seen: None,
            foreign_recording: None,
        };
        let members = connection.each_archive().iter().map(member).collect();
        Self {
            connection: connection.clone(),
            report,
            members,
            needed,
            values,
            mark: None,
            aliases: AliasCheck::default(),
            enough_since: None,
        }
    }

    /// The recorder of the first Archive, which is a producer's only one.
    pub fn first(&mut self) -> Option<&mut Recorder> {
        self.members[0].recorder.as_mut()
    }

    fn has_only_one(&self) -> bool {
        self.connection.archives.is_empty()
    }

    fn count(&self, is_counted: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| is_counted(member)).count()
    }

    fn too_few(&self) -> Fault {
        Fault::too_few(self.members.iter().map(|member| member.fault.as_ref()))
    }

    /// Two names for one Archive would count twice towards `minArchives`.
    fn poll_alias(&mut self) -> Poll<Option<Alias>> {
        if self.has_only_one() || self.count(|member| matches!(member.state, State::Answering(_))) == 0 {
            return Poll::Ready(None);
        }
        let sessions = Vec::from_iter(self.members.iter().map(|member| match member.state {
            State::Answering(_) | State::Recording => member.recorder.as_ref().map(Recorder::archive),
            State::Lost(_) | State::Connecting => None,
        }));
        // If an Archive has gone meanwhile, its own session fails too.
        self.aliases.poll(&sessions).unwrap_or(Poll::Pending)
    }

    fn poll_each(&mut self, client: &Client, stream: Stream) -> Outcome {
        let (now, has_only_one, alias) = (client.now(), self.has_only_one(), self.poll_alias());
        let mark = self.mark.as_ref().filter(|_| alias == Poll::Ready(None));
        for (index, member) in self.members.iter_mut().enumerate() {
            if matches!(member.state, State::Lost(retry_at) if now >= retry_at) {
                let recorder = Recorder::connect(client, &self.connection, index, self.values, self.report.clone());
                member.recorder.insert(recorder).foreign_recording = member.foreign_recording;
                member.state = State::Connecting;
            }
            let was_lost = member.fault.is_some();
            let mut outcome = match (alias, &member.state) {
                (Poll::Ready(Some(alias)), State::Answering(_)) if index == alias.0 || index == alias.1 => {
                    Err(Error::from(alias).into())
                }
                _ => member.advance(stream, mark, now),
            };
            // An Archive that has been restarted would never answer in its old session.
            if !has_only_one && matches!(member.state, State::Recording) && member.silence() > self.connection.failover
            {
                outcome = Err(ArchiveFault::Overdue.into());
            }
            let fault = match outcome {
                Ok(()) if was_lost && member.fault.is_none() => {
                    logging::info(format_args!("{}: archives[{index}] is recording again", self.report.name()));
                    continue;
                }
                Ok(()) => continue,
                Err(fault) => fault,
            };
            let is_wrong_from_the_start = matches!(fault, Fault::Handle(_)) && !matches!(stream, Stream::Open { .. });
            if has_only_one || fault.is_of_driver() || is_wrong_from_the_start {
                return Err(fault);
            }
            member.foreign_recording = member.recorder.take().and_then(|recorder| recorder.foreign_recording);
            let is_stop = matches!(fault, Fault::Archive(ArchiveFault::RecordingStopped { .. }));
            member.state = State::Lost(now + if is_stop { PAUSE_AFTER_STOP } else { RETRY_PAUSE });
            member.holding.state = match member.holding.state {
                RecorderStatus::Recording | RecorderStatus::Unknown if !is_stop => RecorderStatus::Unknown,
                _ => RecorderStatus::Stopped,
            };
            self.report.warn(Topic::Connection, format_args!("archives[{index}] is not recording: {fault}"));
            member.fault = Some(fault);
        }
        Ok(())
    }

    /// True once all Archives are ready, or enough are and the others have failed or had their time.
    fn await_enough(&mut self, now: Instant, is_ready: impl Fn(&Member) -> bool) -> Outcome<bool> {
        let awaited = self.count(|member| !is_ready(member) && member.fault.is_none());
        let ready = self.count(is_ready);
        if ready + awaited < self.needed {
            return Err(self.too_few());
        }
        self.enough_since = (ready >= self.needed).then(|| self.enough_since.unwrap_or(now));
        let is_done = |since: &mut Instant| awaited == 0 || now >= *since + self.connection.failover;
        if self.enough_since.take_if(is_done).is_none() {
            return Ok(false);
        }
        // Archives that are still connecting are not waited for a second time.
        let late = self.members.iter_mut().enumerate().filter(|(_, member)| matches!(member.state, State::Connecting));
        for (index, member) in late.filter(|(_, member)| member.fault.is_none()) {
            let fault = member.fault.insert(ArchiveFault::Overdue.into());
            self.report.warn(Topic::Connection, format_args!("archives[{index}] is not recording: {fault}"));
        }
        Ok(true)
    }

    /// The channel to publish on, once the Archives have answered.
    pub fn poll_channel(&mut self, client: &Client) -> Outcome<Option<Channel>> {
        self.poll_each(client, Stream::Unpublished)?;
        if !self.await_enough(client.now(), |member| matches!(member.state, State::Answering(..)))? {
            return Ok(None);
        }
        let channels = self.members.iter().filter_map(|member| match &member.state {
            State::Answering(channel) => Some(channel),
            _ => None,
        });
        // An Archive on this driver needs a change to the channel, which does the others no harm.
        Ok(channels.max_by_key(|channel| **channel != self.connection.channel).cloned())
    }

    /// Has the Archives list the stream, while the driver makes the publication.
    pub fn poll_surveys(&mut self, client: &Client) -> Outcome {
        self.poll_each(client, Stream::Unmarked)
    }

    fn make_mark(&self, client: &Client, log: &PublicationLog) -> PublicationMark {
        let listings = self.members.iter().map(|member| member.recorder.as_ref()?.survey.listing());
        let scope = Scope::of_route(&self.connection.channel, self.connection.stream_id);
        // Sinks that share a publication agree on this, and no other publication has it.
        let nonce = (log.id.0 as u64).rotate_left(32) ^ client.cnc().identity().1.0 as u64;
        let clock = Rank::new(client.driver().environment().epoch_millis().0);
        let sessions = self.members.iter().filter_map(|it| it.recorder.as_ref()?.archive().control_session_id());
        let control_session = sessions.min_by_key(|id| id.0);
        Holdings::of(scope, listings).mark_for(log.log.initial_term_id, log.session_id, nonce, clock, control_session)
    }

    /// True once the recordings have begun.
    pub fn poll_started(&mut self, client: &Client, log: &PublicationLog) -> Outcome<bool> {
        if self.mark.is_none() {
            self.poll_surveys(client)?;
            let is_surveyed = |member: &Member| member.recorder.iter().any(|it| matches!(it.survey, Survey::Done(_)));
            if !self.await_enough(client.now(), is_surveyed)? {
                return Ok(false);
            }
            self.mark = Some(self.make_mark(client, log));
        }
        self.poll_each(client, Stream::Unopened(log))?;
        self.await_enough(client.now(), |member| matches!(member.state, State::Recording))
    }

    /// Settles what has been recorded, as soon as it can if `is_flushing`. Fails once the publication is of no use.
    pub fn poll_positions(&mut self, client: &Client, ledger: &Ledger, is_flushing: bool) -> Outcome {
        let outcome = self.poll_each(client, Stream::Open { ledger, is_flushing });
        if !self.has_only_one() {
            self.review(client.now());
        } else if let Some(counter) = self.first().and_then(|recorder| recorder.counter.as_ref()) {
            ledger.recorded.get_or_init(|| counter.clone());
        }
        self.settle(ledger);
        outcome?;
        let left = self.count(|member| member.holding.state != RecorderStatus::Stopped);
        if left < if self.connection.reconnect { 1 } else { self.needed } { Err(self.too_few()) } else { Ok(()) }
    }

    /// An Archive that answers and records nothing, while another does, is cut off from the stream.
    fn review(&mut self, now: Instant) {
        let furthest = self.members.iter().map(Member::position).max().unwrap_or(Position::ZERO);
        for (member, config) in self.members.iter_mut().zip(&self.connection.archives) {
            let is_answering = matches!(member.state, State::Recording);
            if is_answering && member.position() >= furthest {
                member.last_seen = Some(now);
            }
            member.holding.state = match now - *member.last_seen.get_or_insert(now) {
                unseen if is_answering && unseen <= self.connection.failover => RecorderStatus::Recording,
                unseen if unseen > config.timeout_millis.millis() => RecorderStatus::Stopped,
                _ if is_answering => RecorderStatus::Unknown,
                _ => member.holding.state,
            };
        }
    }

    fn settle(&mut self, ledger: &Ledger) {
        let range_count: usize = self.members.iter().map(|member| member.holding.ranges.len()).sum();
        // Each verdict reaches the start or the end of a range.
        for _ in 0..2 * range_count {
            let holdings = self.members.iter().map(|member| &member.holding);
            match judge(holdings, self.needed, ledger.account.settled()) {
                Coverage::RecordedTo(position) => ledger.account.confirm(position),
                Coverage::LostTo(position) => ledger.write_off_before(position, &self.report),
                Coverage::Undecided => break,
            }
        }
        for Holding { ranges, .. } in self.members.iter_mut().map(|member| &mut member.holding) {
            let past =
                ranges.iter().rev().skip(1).rev().take_while(|range| range.end <= ledger.account.settled()).count();
            ranges.drain(..past);
        }
    }

    fn is_recording(&self, member: &Member) -> bool {
        let is_silent = self.has_only_one() && member.silence() > MAX_SILENCE;
        member.holding.state == RecorderStatus::Recording && !is_silent
    }

    /// Why offers cannot be taken, if they cannot.
    pub fn shortfall(&self) -> Option<String> {
        match self.count(|member| self.is_recording(member)) {
            count if count >= self.needed => None,
            _ if self.has_only_one() => Some("the Archive has stopped answering".to_owned()),
            count => Some(format!("{count} of archives are recording, and minArchives is {}", self.needed)),
        }
    }

    pub fn add_to(&self, vitals: &mut Vitals) {
        vitals.is_cut_off = self.shortfall().is_some();
        for (position, member) in vitals.positions.iter_mut().zip(&self.members) {
            *position = self.is_recording(member).then(|| member.position());
        }
    }

    /// True once each Archive has stopped its recording, or is not answering.
    pub fn poll_stopped(&mut self) -> bool {
        let patience = if self.has_only_one() { Duration::MAX } else { self.connection.failover };
        let stop = |member: &mut Member| match (&member.state, &mut member.recorder) {
            (State::Recording, Some(recorder)) => recorder.poll_stopped() || member.silence() > patience,
            _ => true,
        };
        self.members.iter_mut().map(stop).filter(|&has_stopped| !has_stopped).count() == 0
    }
}
