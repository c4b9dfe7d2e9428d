//! A source: delivers messages and notices, in order, from a live stream or from the Archive.

mod any_feed;
mod assembler;
mod batch;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod follow;
mod gathering;
mod held_back;
#[allow(unsafe_code)]
mod lent;
mod live;
mod log;
mod range;
mod session;
mod sleeping;
mod token;

pub(crate) use assembler::{Assembler, Outcome as Assembly};
pub(crate) use batch::Batch;
pub(crate) use feed::{Backlog, Feed};
pub use lent::{Buffered, Lent};
pub(crate) use session::text_flag;

use crate::runtime::mailbox::mailbox;
use crate::runtime::{Descriptor, NewHandle, Registration, Role};
use aconn_archives::log_token::LogToken;
use aconn_archives::token::{Flaw, Token};
use aconn_base::config::{Mode, SourceConfig};
use aconn_base::error::{Result, Status};
use aconn_base::event::Event;
use aconn_base::ids::StreamId;
use aconn_base::memory;
use aconn_base::metrics::{SourceMeters, SourceMetrics};
use aconn_base::report::{Report, Topic};
use aconn_protocol::Archive;
use aconn_shm::SocketAlarm;
use any_feed::AnyFeed;
use batch::{Caching, Copies, Tally};
use feed::fill;
use follow::{FollowFeed, FollowRole};
use gathering::Gathering;
use live::{LiveFeed, Subscriber};
use session::{Lone, Rules};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

fn read_token(text: &str, stream_id: StreamId) -> Result<Token> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Status::BadCheckpoint.because(format!("cannot resume from the checkpoint: {cause}"))
    };
    if LogToken::is_one(text) {
        return Err(refuse(&"it is of a source with sequencer or clusterLog, and this one has neither"));
    }
    let token: Token = text.parse().map_err(|flaw| {
        let advice = match flaw {
            Flaw::Empty => ". If no token has been stored yet, leave checkpoint out",
            Flaw::NoToken => ". Give the token itself, not the name or the JSON of a file that holds it",
            _ => "",
        };
        refuse(&format_args!("{flaw}{advice}"))
    })?;
    if token.stream_id != stream_id {
        return Err(refuse(&format_args!("it is of stream {}, and streamId is {stream_id}", token.stream_id)));
    }
    Ok(token)
}

/// How soon the last wait that had to pause was over.
#[derive(Clone, Copy, PartialEq)]
enum Traffic {
    Dense,
    Sparse,
}

/// After a failure, `report().last_error()` gives the cause.
pub struct Source {
    feed: AnyFeed,
    backlog: Backlog,
    copies: Copies,
    fragment_limit: usize,
    value_offset: Option<usize>,
    /// The last batch had room left.
    is_keeping_up: bool,
    gathering: Gathering,
    /// Events that were read and counted ahead of a poll: by `wait`, or before `start_complete`.
    ahead: VecDeque<Event>,
    /// How much more may be kept before `start_complete`. None once delivery has begun.
    cache_room: Option<usize>,
    /// The next poll has more to do than release and read.
    is_irregular: bool,
    /// Something may have been read since the last release.
    is_lending: bool,
    /// The host is closing the source with messages of the last poll not yet handed on.
    has_undelivered: bool,
    report: Arc<Report<SourceMeters>>,
    traffic: Traffic,
    /// Made when a wait first sleeps until a message has been recorded.
    socket_alarm: Option<SocketAlarm>,
    /// Made when the host first asks for it.
    descriptor: Option<Arc<Descriptor>>,
    /// Shared with the sink, if this is a Cluster session's source.
    registration: Arc<Registration>,
}

impl Source {
    pub fn create(config: SourceConfig) -> Result<Self> {
        let (handle, finish) = Self::prepare(config)?;
        Registration::start(handle).map(finish)
    }

    /// Gives the source's half for the conductor, and a function that makes the host's half once that has connected.
    pub fn prepare(config: SourceConfig) -> Result<(NewHandle, impl FnOnce(Registration) -> Self)> {
        let connection = config.connection();
        let report = Arc::new(Report::new(connection.name.clone()));
        let rules = Rules {
            max_message: config.max_message_bytes.size(),
            is_text: !config.binary_mode,
            // The short way for a lone message lends in place, and gives the reserved value.
            copies: config.copy_payloads || (config.value_offset.is_some() && !config.uses_archive()),
            takes_fingerprints: false,
        };
        let finish = Self::maker(&config, report.clone())?;
        let role_report = report.clone();
        let (feed, role): (_, Box<dyn FnOnce() -> Box<dyn Role> + Send>) = if config.mode() == Mode::Live {
            let (outbox, inbox) = mailbox();
            let role = move || Box::new(Subscriber::new(&config, role_report, outbox)) as _;
            (AnyFeed::Live(LiveFeed::new(inbox, rules, connection.stream_id)), Box::new(role))
        } else if config.reads_cluster_log() {
            Archive::check_supported()?;
            let (feed, role) = log::prepare(&config, role_report)?;
            (AnyFeed::Log(Box::new(feed)), Box::new(move || Box::new(role()) as _))
        } else {
            Archive::check_supported()?;
            let (outbox, inbox) = mailbox();
            let token = config.checkpoint.as_deref().map(|text| read_token(text, connection.stream_id)).transpose()?;
            let feed = FollowFeed::new(inbox, &config, rules, report.clone());
            let role = move || Box::new(FollowRole::new(config, token, role_report, outbox)) as _;
            (AnyFeed::Follow(Box::new(feed)), Box::new(role))
        };
        let handle = NewHandle { role, connection, report, control: Arc::default() };
        Ok((handle, move |registration: Registration| {
            finish(feed.started(registration.waker()), Arc::new(registration))
        }))
    }

    /// Gives a function that makes a source of `feed`. The caller supplies the half for the conductor.
    pub(crate) fn prepare_with(
        config: &SourceConfig,
        feed: Box<dyn Feed>,
        report: Arc<Report<SourceMeters>>,
    ) -> Result<impl FnOnce(Arc<Registration>) -> Self + use<>> {
        Self::maker(config, report).map(|finish| move |registration| finish(AnyFeed::Given(feed), registration))
    }

    fn maker(
        config: &SourceConfig,
        report: Arc<Report<SourceMeters>>,
    ) -> Result<impl FnOnce(AnyFeed, Arc<Registration>) -> Self + use<>> {
        let copies = Copies::new(if config.cache_event_log { Caching::On } else { Caching::Off });
        let copies = copies.ok_or_else(|| Status::DriverRefused.because("there is no memory for another source"))?;
        let (fragment_limit, is_irregular) = (config.fragment_limit.size(), config.cache_event_log);
        let cache_room = config.cache_event_log.then_some(config.cache_limit_bytes.size());
        let value_offset = config.selection().offset;
        let gathering = Gathering::new(Duration::from_nanos(config.gather_nanos.0 as u64));
        Ok(move |feed, registration| Self {
            feed,
            backlog: Backlog::default(),
            copies,
            fragment_limit,
            value_offset,
            is_keeping_up: true,
            gathering,
            ahead: VecDeque::with_capacity(1),
            cache_room,
            is_irregular,
            is_lending: false,
            has_undelivered: false,
            report,
            traffic: Traffic::Dense,
            socket_alarm: None,
            descriptor: None,
            registration,
        })
    }

    pub fn report(&self) -> &Arc<Report<SourceMeters>> {
        &self.report
    }

    pub fn metrics(&self) -> SourceMetrics {
        self.report.meters.snapshot()
    }

    /// Turns `binaryMode` on from here, for a host that has shown that it decodes the payloads.
    pub fn expect_binary(&mut self) {
        match &mut self.feed {
            AnyFeed::Live(feed) => feed.expect_binary(),
            AnyFeed::Follow(feed) => feed.expect_binary(),
            AnyFeed::Log(feed) => feed.expect_binary(),
            AnyFeed::Given(feed) => feed.expect_binary(),
        }
    }

    /// With `cacheEventLog`, begins delivery.
    pub fn start_complete(&mut self) {
        self.cache_room = None;
        self.copies.caching = Caching::Off;
        self.descriptor.iter().for_each(|descriptor| descriptor.make_readable());
    }

    /// Takes back the last batch, and fills `events` with the next. It waits only for `gatherNanos`.
    #[inline(always)]
    pub fn poll(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        self.report.note_poll();
        if self.is_irregular {
            return self.poll_irregular(events);
        }
        if self.is_lending {
            self.take_back(events);
        }
        if self.gathering.is_under_way() && !events.is_empty() {
            self.gathering.finish();
        }
        if let Some(count) = events.first_mut().and_then(|event| self.read_lone(event)) {
            return Ok(count);
        }
        let has_work = match &mut self.feed {
            AnyFeed::Live(feed) => feed.find_frame() || feed.has_notice(),
            AnyFeed::Follow(feed) => feed.find_frame() || feed.has_notice(),
            AnyFeed::Log(feed) => feed.find_frame() || feed.has_notice(),
            AnyFeed::Given(feed) => feed.find_frame(),
        };
        if !has_work && !self.backlog.is_waiting {
            return Ok(0);
        }
        self.gather_batch(events)
    }

    /// The poll of a host that spins on a live stream: nothing is lent, and at most one message has come. It cannot
    /// panic. None leaves it to `poll`.
    #[inline(always)]
    pub fn poll_lone(&mut self, event: &mut Event) -> Option<usize> {
        if self.is_irregular || self.is_lending || self.gathering.is_under_way() {
            return None;
        }
        self.report.note_poll();
        self.read_lone(event)
    }

    #[inline(always)]
    fn read_lone(&mut self, event: &mut Event) -> Option<usize> {
        let (AnyFeed::Live(feed), false) = (&mut self.feed, self.backlog.is_waiting) else { return None };
        match feed.read_lone(event) {
            Lone::Nothing => Some(0),
            Lone::Message { length } => {
                self.is_lending = true;
                self.report.meters.received_count.add(1);
                self.report.meters.received_bytes.add(length.into());
                Some(1)
            }
            Lone::Other => None,
        }
    }

    /// Takes back the last batch. After a poll with no room for events, a token can still be taken within that batch.
    #[inline(always)]
    fn take_back(&mut self, events: &[Event]) {
        if !matches!(self.feed, AnyFeed::Follow(_) | AnyFeed::Log(_)) {
            return self.release();
        }
        if !events.is_empty() {
            self.feed.settle();
        }
        self.release();
        self.is_lending = events.is_empty();
    }

    #[inline(always)]
    fn lend(&mut self, capacity: usize, count: usize) {
        if capacity > 0 {
            self.feed.lend(count);
        }
    }

    /// Fills `events`. It is out of line, so that an empty poll saves no registers.
    #[inline(never)]
    fn gather_batch(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        let outcome = self.gather(events, true);
        self.lend(events.len(), outcome.unwrap_or(0));
        outcome
    }

    /// Writes the token that follows the first `done` events of the last poll. Returns its length.
    pub fn checkpoint(&mut self, done: usize, text: &mut [u8]) -> Result<usize, Status> {
        let length = match &mut self.feed {
            AnyFeed::Follow(feed) => feed.write_token(done, text),
            AnyFeed::Log(feed) => feed.write_token(done, text),
            AnyFeed::Live(_) | AnyFeed::Given(_) => {
                let advice = "a LIVE source has no checkpoint: use mode CATCH_UP or ARCHIVE";
                return Err(self.report.fail(Status::InvalidState.because(advice)));
            }
        };
        let advice = "the token is longer than the room given for it: ACONN_CHECKPOINT_MAX always fits";
        length.ok_or_else(|| self.report.fail(Status::TooLarge.because(advice)))
    }

    #[inline(always)]
    fn release(&mut self) {
        self.is_lending = false;
        self.copies.release();
        match &mut self.feed {
            AnyFeed::Live(feed) => feed.release(),
            AnyFeed::Follow(feed) => feed.release(),
            AnyFeed::Log(feed) => feed.release(),
            AnyFeed::Given(feed) => feed.release(),
        }
    }

    /// Fills `events` from the feed, and counts them. With `may_take_notices`, nothing may be lent.
    #[inline(always)]
    fn gather(&mut self, events: &mut [Event], may_take_notices: bool) -> Result<usize, Status> {
        self.is_lending = true;
        let mut batch = Batch {
            events,
            tally: Tally::default(),
            fragments: self.fragment_limit,
            is_keeping_up: self.is_keeping_up,
            copies: &mut self.copies,
        };
        match &mut self.feed {
            AnyFeed::Live(feed) => fill(&mut batch, feed, &mut self.backlog, may_take_notices),
            AnyFeed::Follow(feed) => fill(&mut batch, &mut **feed, &mut self.backlog, may_take_notices),
            AnyFeed::Log(feed) => fill(&mut batch, &mut **feed, &mut self.backlog, may_take_notices),
            AnyFeed::Given(feed) => fill(&mut batch, &mut **feed, &mut self.backlog, may_take_notices),
        }
        if batch.tally.events > 0 {
            if let Some(offset) = self.value_offset {
                batch.take_values_from_payloads(offset);
            }
            batch.count(&self.report);
            self.is_keeping_up = batch.wants_more();
            self.gathering.note_read(batch.tally.events, batch.wants_more());
        } else if let (Some(failure), true) = (&self.backlog.failure, self.backlog.events.is_empty()) {
            return Err(self.report.fail(failure.clone()));
        }
        Ok(batch.tally.events)
    }

    #[inline(never)]
    fn poll_irregular(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        if self.descriptor.is_some() { self.poll_before_sleep(events) } else { self.poll_held_back(events) }
    }

    /// Delivers what was read ahead, and then the rest.
    fn poll_held_back(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        if self.cache_room.is_some() {
            self.fill_cache();
            return Ok(0);
        }
        if self.ahead.is_empty() {
            self.is_irregular = self.descriptor.is_some();
            self.take_back(events);
            self.copies.free_cache();
            self.ahead.shrink_to(1);
            return self.gather_batch(events);
        }
        if !events.is_empty() {
            self.feed.settle();
        }
        let count = self.ahead.len().min(events.len()).min(self.fragment_limit);
        let (early, rest) = events.split_at_mut(count);
        early.iter_mut().zip(self.ahead.drain(..count)).for_each(|(slot, event)| *slot = event);
        let room = if self.ahead.is_empty() { rest.len().min(self.fragment_limit - count) } else { 0 };
        let count = count + self.gather(&mut rest[..room], false).unwrap_or(0);
        self.lend(events.len(), count);
        Ok(count)
    }

    /// Reads one event into `ahead`.
    #[inline(never)]
    fn read_ahead(&mut self) -> Result<Option<Event>, Status> {
        let mut event = [Event::default()];
        self.release();
        if self.gather(&mut event, true)? == 0 {
            return Ok(None);
        }
        self.is_irregular = true;
        self.ahead.extend(event);
        Ok(Some(event[0]))
    }

    fn fill_cache(&mut self) {
        for _ in 0..self.fragment_limit {
            let (Some(room @ 1..), Caching::On) = (self.cache_room, self.copies.caching) else { break };
            if !memory::reserve(&mut self.ahead, 1) {
                self.copies.caching = Caching::OutOfMemory;
                break;
            }
            // A failure waits its turn behind what is cached.
            let Ok(Some(event)) = self.read_ahead() else { break };
            self.cache_room = Some(room.saturating_sub((event.length as usize).max(size_of::<Event>())));
        }
        match (self.copies.caching, self.cache_room) {
            (Caching::OutOfMemory, Some(1..)) => {
                self.cache_room = Some(0);
                self.report
                    .warn(Topic::Setup, "there is no memory for more of the cache: reading stops until start_complete");
            }
            (Caching::OutOfMemory, _) => {}
            _ => self.release(),
        }
    }
}

impl Drop for Source {
    /// Lets a sink that is flushing see that the last batch was read.
    fn drop(&mut self) {
        // What a wait has read ahead was never delivered.
        if self.ahead.is_empty() && !self.has_undelivered {
            self.release();
        }
    }
}
