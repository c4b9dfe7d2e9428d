//! Decides what a source reads, from where and when. It does no I/O and reads no clock.
//!
//! Give it each `Event` with `handle`, and then call `advance`. After that, carry out each action of `poll_action`, and
//! come back by `poll_timeout`. Which recordings belong together, their order, and what has been read or is missing are for
//! the model in `aconn_archives` to say.

mod context;
mod fault;
mod lane;
mod lanes;
mod links;
mod outputs;

mod start;
mod survey;
mod tail;
mod waits;

use super::exchange::{Action, ArchiveIndex, Event};
use super::notice::Notice;
use crate::runtime::{Readiness, Vitals};
use crate::source::token::Slot;
use aconn_archives::token::Token;
use aconn_archives::watched::Catalogue;
use aconn_archives::{Reading, Tail};
use aconn_base::config::{Connection, Order, SourceConfig};
use aconn_base::error::Error;
use aconn_base::event::{ACONN_EVENT_DISCONNECTED, ACONN_EVENT_RECONNECTED};
use aconn_base::ids::{Position, RecordingId};
use aconn_base::metrics::*;
use aconn_base::report::Topic;
use aconn_protocol::archive::{CreateDeadline, Supplier};
use aconn_protocol::{Fault, Outcome};
use context::Context;
use fault::FollowFault;
use lanes::Lanes;
use links::{Interest, Links};
use outputs::{Outputs, SourceState};
use start::Search;
use std::time::{Duration, Instant};
use survey::{SURVEY_SLOT, Survey};
use waits::Waits;

/// A source is idle once nothing has happened to it for this long.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// The lag is summed again after this long for each publication that it is of, so that a long queue costs no more.
const LAG_PERIOD: Duration = Duration::from_micros(25);

enum Phase {
    /// The Archives are being listed for a create. Holds since when they have been.
    Searching(Option<Instant>),
    /// A create waits for these lanes' first replays, so that it can refuse a checkpoint or a channel that does not work.
    Trying(Vec<Slot>),
    Connected,
    /// None of several Archives answers. A lane that is live goes on.
    WithoutArchives,
    /// The driver or an only Archive has been lost. Once the Archives have been listed again, the host is told first.
    Disconnected,
    Failed,
}

pub(super) struct Follower {
    config: SourceConfig,
    connection: Connection,
    phase: Phase,
    deadline: CreateDeadline,
    /// Until the source has started: its token, and the recording ids that its checkpoint names.
    token: Option<Token>,
    named_ids: Vec<RecordingId>,
    links: Links,
    catalogue: Catalogue,
    /// None until the source has started.
    reading: Option<Reading>,
    lanes: Lanes,
    waits: Waits,
    survey: Survey,
    /// With `last`, until the source has started.
    tail: Option<Tail>,
    out: Outputs,
    /// An Archive has answered or fallen silent, and the model has yet to take that in.
    has_news: bool,
    is_backed_up: bool,
    last_activity: Option<Instant>,
    is_idle: bool,
    /// With when it may next be summed.
    lag: (i64, Option<Instant>),
    passed_over: usize,
}

impl Follower {
    pub fn new(config: SourceConfig, token: Option<Token>) -> Self {
        let connection = config.connection();
        let wanted_id = config.recording_id.map(|id| RecordingId(id.0));
        Self {
            phase: Phase::Searching(None),
            deadline: CreateDeadline::new(&connection),
            named_ids: token.iter().flat_map(Token::recording_ids).chain(wanted_id).collect(),
            token,
            links: Links::new(&connection),
            catalogue: Catalogue::new(&connection),
            reading: None,
            lanes: Lanes::default(),
            waits: Waits::default(),
            survey: Survey::default(),
            tail: None,
            out: Outputs::default(),
            has_news: false,
            is_backed_up: false,
            last_activity: None,
            is_idle: false,
            lag: (0, None),
            passed_over: 0,
            config,
            connection,
        }
    }

    /// It fails only if an Archive is lost that the source cannot go on without.
    pub fn handle(&mut self, now: Instant, event: Event) -> Outcome {
        match event {
            Event::Opened(archive) => self.links.open(archive, &mut self.catalogue, &mut self.out),
            Event::Lost(archive, fault) => {
                let is_final = self.is_creating() && matches!(fault, Fault::Handle(_));
                if self.connection.archives.is_empty() || fault.is_of_driver() || is_final {
                    return Err(fault);
                }
                self.links.lose(archive, fault, now, &mut self.out);
                self.has_news |= self.is_answering(archive);
                self.catalogue.holdings.silence(archive);
            }
            Event::Answered(archive, answers) => {
                if self.links.take(archive, answers, &mut self.catalogue, now, &mut self.out) {
                    self.last_activity = Some(now);
                }
                self.catalogue.tidy(|id, recording| self.out.push(Action::WatchPublisher(id, recording.clone())));
                self.has_news = true;
            }
            Event::News(archive, recording_id) => {
                self.links.hurry(archive);
                let stopped = recording_id.map(|recording_id| Supplier { archive, recording_id });
                let stopped = stopped.filter(|&it| self.catalogue.entry(it).is_some_and(|entry| !entry.is_active()));
                stopped.into_iter().for_each(|supplier| self.catalogue.doubt_recording(supplier));
            }
            Event::Publisher(id, publisher) => {
                if !self.catalogue.take_publisher(id, publisher) {
                    self.out.push(Action::ForgetPublisher(id));
                }
            }
            Event::Sampled(SURVEY_SLOT, sample) => self.survey.take(sample.found),
            Event::Sampled(slot, sample) => {
                self.lanes.get_mut(slot).expect("a lane is sampled").take_sample(sample, now)
            }
            Event::BackedUp(is_backed_up) => self.is_backed_up = is_backed_up,
        }
        Ok(())
    }

    /// A source that knows where it starts is created all the same: its polls tell what its replays then meet.
    pub fn check_deadline(&mut self, now: Instant) -> Outcome {
        match self.phase {
            _ if !self.is_creating() || !self.deadline.has_passed(now) => {}
            Phase::Searching(None) => return Err(self.deadline.fault("listing the stream's recordings")),
            Phase::Searching(_) => return Err(self.deadline.fault("choosing the recording to start with")),
            _ => self.phase = Phase::Connected,
        }
        Ok(())
    }

    /// Acts on the events that it has been given, and on the time.
    pub fn advance(&mut self, now: Instant) -> Outcome<Readiness> {
        self.out.timeout = None;
        self.catalogue.answered = self.links.answered();
        let is_ready = match self.phase {
            Phase::Searching(since) => self.with_links(now, Links::gather)? && self.search(since, now)?,
            Phase::Disconnected => self.with_links(now, Links::gather)?,
            Phase::Trying(_) | Phase::Connected | Phase::WithoutArchives => self.read(now)?,
            Phase::Failed => true,
        };
        if !self.has_ended() {
            self.with_links(now, Links::advance);
        }
        Ok(if is_ready { Readiness::Connected } else { Readiness::Connecting })
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.out.actions.pop_front()
    }

    /// When `advance` must next be called, unless an event comes first.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.out.timeout
    }

    fn with_links<R>(
        &mut self,
        now: Instant,
        work: impl FnOnce(&mut Links, &mut Catalogue, &Interest, &mut Outputs) -> R,
    ) -> R {
        let interest = Interest {
            config: &self.config,
            lanes: &|| self.lanes.iter().map(|lane| lane.id).collect(),
            last_finished: self.lanes.iter().next_back().filter(|lane| lane.is_finished()).map(|lane| lane.id),
            named_ids: &self.named_ids,
            is_reading: !matches!(self.phase, Phase::Searching(_) | Phase::Disconnected),
            is_idle: self.is_idle,
            wants_positions: std::mem::take(&mut self.out.wants_positions),
            now,
        };
        work(&mut self.links, &mut self.catalogue, &interest, &mut self.out)
    }

    /// The lanes, what they wait for, and all that they work with.
    fn split(&mut self, now: Instant) -> (&mut Lanes, &mut Waits, Context<'_>) {
        let context = Context {
            now,
            is_creating: self.is_creating(),
            config: &self.config,
            connection: &self.connection,
            catalogue: &mut self.catalogue,
            reading: self.reading.as_mut().expect("the source has started"),
            out: &mut self.out,
            survey: &mut self.survey,
            is_backed_up: self.is_backed_up,
            is_last_behind: false,

            spare: Vec::new(),
        };
        (&mut self.lanes, &mut self.waits, context)
    }

    /// True once the source has been created.
    fn search(&mut self, since: Option<Instant>, now: Instant) -> Outcome<bool> {
        let since = since.unwrap_or(now);
        self.phase = Phase::Searching(Some(since));
        if !self.place_last(now)? {
            return Ok(false);
        }
        let (config, connection, faults) = (&self.config, &self.connection, self.links.faults());
        let is_overdue = now >= since + connection.archive.timeout_millis.millis();
        if !std::mem::take(&mut self.has_news) && since < now {
            return Ok(false);
        }
        let mut search =
            Search { config, connection, catalogue: &mut self.catalogue, faults, is_overdue, tail: self.tail.as_ref() };
        let Some((start, provenance)) = search.run(self.token.as_ref())? else { return Ok(false) };
        if start.passed_over > 0 {
            self.passed_over = self.catalogue.count_passed_over(&start.reading);
        }
        self.reading = Some(start.reading);
        (self.token, self.named_ids, self.has_news) = (None, Vec::new(), true);
        if self.passed_over > 0 {
            let (count, advice) = (self.passed_over, "Set recordings to ALL to read them too");
            self.out
                .warn(Topic::Setup, format_args!("passed over {count} earlier recording(s) of this stream. {advice}"));
        }
        if self.tail.take().is_none() && !self.config.follows() {
            self.catalogue.fix_ceilings();
        }
        let (lanes, _, mut cx) = self.split(now);
        *lanes = Lanes::start(&mut cx, start.bookmarks, provenance)?;
        self.phase = Phase::Trying(self.lanes.iter().map(|lane| lane.slot).collect());
        self.out.wake_at(now);
        Ok(false)
    }

    /// True once it is known where `last` begins, or if that is not set. What is recorded meanwhile is not counted.
    fn place_last(&mut self, now: Instant) -> Outcome<bool> {
        let Some(count) = self.config.last_count() else { return Ok(true) };
        let (config, catalogue, survey, out) = (&self.config, &mut self.catalogue, &mut self.survey, &mut self.out);
        let tail = self.tail.get_or_insert_with(|| {
            catalogue.holdings.settle();
            if !config.follows() {
                catalogue.fix_ceilings();
            }
            Tail::new(&catalogue.holdings, count, config.selection(), config.order == Order::Value)
        });
        // A long count is no sign of an Archive that is stuck.
        if tail::count_back(tail, survey, catalogue, config, now, out)? {
            (self.deadline, self.has_news) = (CreateDeadline::new(&self.connection), true);
        }
        Ok(tail.question().is_none())
    }

    /// True once the source has been created.
    fn read(&mut self, now: Instant) -> Outcome<bool> {
        if !self.links.has_answering() && !self.connection.reconnect {
            return Err(self.links.faults());
        }
        let (has_news, lag_at) = (std::mem::take(&mut self.has_news), self.lag.1);
        let (lanes, waits, mut cx) = self.split(now);
        if has_news {
            cx.reading.update(&mut cx.catalogue.holdings).map_err(FollowFault::Refused)?;
            cx.catalogue.release(cx.reading, |id| lanes.iter().any(|lane| lane.id == id));
        }
        if has_news && cx.config.follows() && !cx.is_creating {
            waits.check(&mut cx, lanes)?;
        }
        let state_before = cx.out.state;
        lanes.advance(&mut cx)?;
        let is_learning = cx.is_creating && lanes.are_learning_values(&cx);
        let is_lag_due = cx.out.state != state_before || (has_news && lag_at.is_none_or(|time| now >= time));
        let lag = is_lag_due.then(|| lanes.lag(&cx));
        let is_quiet = cx.out.state == SourceState::CaughtUp
            && cx.catalogue.changed < cx.catalogue.answered
            && lanes.iter().all(|lane| lane.is_idle(&cx));

        if let Some((bytes, count)) = lag {
            self.lag = (bytes, Some(now + LAG_PERIOD * count as u32));
        }
        self.last_activity = self.last_activity.filter(|_| is_quiet).or(Some(now));
        self.is_idle = self.last_activity.is_some_and(|time| now >= time + IDLE_AFTER);
        self.change_phase(is_learning);
        Ok(!self.is_creating())
    }

    fn change_phase(&mut self, is_learning: bool) {
        match (&mut self.phase, self.links.has_answering()) {
            (Phase::Trying(slots), _) => {
                slots.retain(|&slot| self.lanes.iter().any(|lane| lane.slot == slot && lane.is_trying()));
                if slots.is_empty() && !is_learning {
                    self.phase = Phase::Connected;
                }
            }
            _ if self.out.state == SourceState::Ended => {}
            (Phase::Connected, false) => {
                self.phase = Phase::WithoutArchives;
                self.out.send(Notice::Plain(ACONN_EVENT_DISCONNECTED));
            }
            (Phase::WithoutArchives, true) => {
                self.out.push(Action::CountReconnect);
                self.restore();
            }
            _ => {}
        }
    }

    /// Every session, replay and subscription has been dropped. With a `failure`, the source is finished.
    pub fn interrupt(&mut self, fault: &Fault, failure: Option<&Error>) {
        (self.links, self.waits, self.is_idle) = (Links::new(&self.connection), Waits::default(), false);
        self.survey = Survey::default();
        (0..self.catalogue.holdings.archive_count()).for_each(|archive| self.catalogue.holdings.silence(archive));
        if self.reading.is_none() || self.has_ended() {
            return;
        }
        if !self.lanes.are_finished() {
            self.out.state = SourceState::Behind;
        }
        self.lanes.interrupt();
        let before =
            std::mem::replace(&mut self.phase, if failure.is_some() { Phase::Failed } else { Phase::Disconnected });
        if !matches!(before, Phase::Disconnected) && !matches!(fault, Fault::Handle(_)) {
            self.out.send(Notice::DetachAll);
            if matches!(before, Phase::Connected) {
                self.out.send(Notice::Plain(ACONN_EVENT_DISCONNECTED));
            }
        }
        failure.into_iter().for_each(|failure| self.out.send(Notice::Failed(failure.clone())));
    }

    /// The source is connected again.
    pub fn restore(&mut self) {
        if matches!(self.phase, Phase::Disconnected | Phase::WithoutArchives) {
            self.phase = Phase::Connected;
            self.out.send(Notice::Plain(ACONN_EVENT_RECONNECTED));
        }
    }

    pub fn is_creating(&self) -> bool {
        matches!(self.phase, Phase::Searching(_) | Phase::Trying(_))
    }

    /// Whether an ARCHIVE source has read all that was due.
    pub fn has_ended(&self) -> bool {
        self.out.state == SourceState::Ended
    }

    /// Whether nothing has happened for a while, and nothing will until a publisher or an operator does something.
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// Whether `archive` has listed the stream in its present session.
    pub fn is_answering(&self, archive: ArchiveIndex) -> bool {
        self.catalogue.holdings.is_answering(archive)
    }

    /// Whether the answers that `archive` has yet to give hold the source up.
    pub fn is_waiting_for(&self, archive: ArchiveIndex) -> bool {
        self.links.is_waiting_for(archive, &self.catalogue)
    }

    pub fn show(&self, meters: &SourceMeters) {
        meters.state.set(match (&self.phase, self.out.state) {
            (_, SourceState::Ended) => ACONN_STATE_ENDED,
            (Phase::Failed, _) => ACONN_STATE_FAILED,
            (Phase::Disconnected | Phase::WithoutArchives, _) => ACONN_STATE_RECONNECTING,
            (_, SourceState::Behind | SourceState::Resuming) => ACONN_STATE_REPLAYING,
            (_, SourceState::CaughtUp) => ACONN_STATE_LIVE,
        });
        meters.lag_bytes.set(self.lag.0 as u64);
        meters.passed_over_count.set(self.passed_over as u64);
    }

    /// `is_heard` says whether an Archive's answers come promptly.
    pub fn vitals(&self, is_heard: impl Fn(ArchiveIndex) -> bool) -> Vitals {
        let archive_count = self.catalogue.holdings.archive_count();
        let mut vitals = Vitals { archive_count, ..Vitals::default() };
        if self.reading.is_none() {
            return vitals;
        }
        (vitals.read_bytes, vitals.lag_bytes) = (self.lanes.read_bytes(), self.lag.0);
        for archive in (0..archive_count).filter(|&archive| self.is_answering(archive) && is_heard(archive)) {
            vitals.positions[archive] =
                Some(self.catalogue.newest(archive).map_or(Position::ZERO, |entry| entry.recorded));
        }
        let mut preferred = std::iter::once(self.out.archive_in_use).chain(0..archive_count);
        vitals.archive_in_use = preferred.find(|&archive| vitals.positions[archive].is_some());
        vitals.is_cut_off = vitals.archive_in_use.is_none() && !self.has_ended();
        vitals
    }
}
