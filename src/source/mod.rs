//! A source: delivers messages and notices, in order, from a live stream or from the Archive.

mod assembler;
mod batch;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod live;
mod mailbox;
mod replay;
mod session;

use crate::aeron::Archive;
use crate::config::{Mode, SourceConfig};
use crate::deadline::{Backoff, Deadline};
use crate::error::{Error, Result, Status};
use crate::event::Event;
use crate::metrics::{SourceMeters, SourceMetrics};
use crate::report::Report;
use crate::supervisor::Supervisor;
use batch::{Batch, Copies, Tally};
use live::{LiveFeed, Subscriber};
use mailbox::mailbox;
use replay::{ReplayFeed, Replayer};
use session::Rules;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// Where a source's events come from.
trait Feed {
    /// The host has finished with what was lent.
    fn release(&mut self);
    fn has_notice(&self) -> bool;
    /// Whether there is anything to read. If so, the next read starts with it.
    fn find_frame(&mut self) -> bool;
    /// Acts on what the supervisor has said. Nothing may be lent, since sessions can go.
    fn take_notices(&mut self, backlog: &mut Backlog);
    /// The batch must want more.
    fn read(&mut self, batch: &mut Batch);
}

/// Notices that no poll has had room for yet, and the failure that follows them.
#[derive(Default)]
struct Backlog {
    events: VecDeque<Event>,
    failure: Option<Error>,
    /// There is one or the other.
    is_waiting: bool,
}

impl Backlog {
    fn push(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

enum AnyFeed {
    Live(LiveFeed),
    Replay(Box<ReplayFeed>),
}

/// After a failure, `report().last_error()` gives the cause.
pub struct Source {
    feed: AnyFeed,
    backlog: Backlog,
    copies: Copies,
    fragment_limit: usize,
    /// Events that were read and counted ahead of a poll: by `wait`, or before `start_complete`.
    ahead: VecDeque<Event>,
    /// How much more may be kept before `start_complete`. None once delivery has begun.
    cache_room: Option<usize>,
    /// The next poll has more to do than release and read.
    is_irregular: bool,
    /// Something may have been read since the last release.
    is_lending: bool,
    report: Arc<Report<SourceMeters>>,
    _supervisor: Supervisor,
}

impl Source {
    pub fn create(config: SourceConfig) -> Result<Self> {
        let connection = config.connection();
        let report = Arc::new(Report::new(connection.name.clone()));
        let rules = Rules {
            max_message: config.max_message_bytes.size(),
            is_text: !config.binary_mode,
            copies: config.copy_payloads,
        };
        let (feed, supervisor) = if config.mode == Mode::Live {
            let (outbox, inbox) = mailbox();
            let role = Subscriber::new(connection.clone(), report.clone(), outbox);
            let feed = LiveFeed::new(inbox, rules, connection.stream_id);
            (AnyFeed::Live(feed), Supervisor::start(role, connection, report.clone())?)
        } else {
            Archive::check_supported()?;
            let (outbox, inbox) = mailbox();
            let role = Replayer::new(config.clone(), report.clone(), outbox);
            let feed = ReplayFeed::new(inbox, rules, report.clone());
            (AnyFeed::Replay(Box::new(feed)), Supervisor::start(role, connection, report.clone())?)
        };
        let mut copies = Copies::new();
        copies.is_keeping = config.cache_event_log;
        Ok(Self {
            feed,
            backlog: Backlog::default(),
            copies,
            fragment_limit: config.fragment_limit.size(),
            ahead: VecDeque::with_capacity(1),
            cache_room: config.cache_event_log.then_some(config.cache_limit_bytes.size()),
            is_irregular: config.cache_event_log,
            is_lending: false,
            report,
            _supervisor: supervisor,
        })
    }

    pub fn report(&self) -> &Arc<Report<SourceMeters>> {
        &self.report
    }

    pub fn metrics(&self) -> SourceMetrics {
        self.report.meters.snapshot()
    }

    /// With `cacheEventLog`, begins delivery.
    pub fn start_complete(&mut self) {
        self.cache_room = None;
        self.copies.is_keeping = false;
    }

    /// Takes back the last batch, and fills `events` with the next. Never waits.
    #[inline(always)]
    pub fn poll(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        if self.is_irregular {
            return self.poll_irregular(events);
        }
        if self.is_lending {
            self.release();
        }
        let has_work = match &mut self.feed {
            AnyFeed::Live(feed) => feed.find_frame() || feed.has_notice(),
            AnyFeed::Replay(feed) => feed.find_frame() || feed.has_notice(),
        };
        if !has_work && !self.backlog.is_waiting {
            return Ok(0);
        }
        if let (AnyFeed::Live(feed), [event, ..], false) = (&mut self.feed, &mut *events, self.backlog.is_waiting)
            && let Some(length) = feed.read_lone(event)
        {
            self.is_lending = true;
            self.report.meters.received_count.add(1);
            self.report.meters.received_bytes.add(length as u64);
            return Ok(1);
        }
        self.gather(events, true)
    }

    #[inline(always)]
    fn release(&mut self) {
        self.is_lending = false;
        self.copies.release();
        match &mut self.feed {
            AnyFeed::Live(feed) => feed.release(),
            AnyFeed::Replay(feed) => feed.release(),
        }
    }

    /// With `may_take_notices`, nothing may be lent. Out of line, so that an empty poll saves no registers.
    #[inline(never)]
    fn gather(&mut self, events: &mut [Event], may_take_notices: bool) -> Result<usize, Status> {
        self.is_lending = true;
        let mut batch =
            Batch { events, tally: Tally::default(), fragments: self.fragment_limit, copies: &mut self.copies };
        match &mut self.feed {
            AnyFeed::Live(feed) => fill(&mut batch, feed, &mut self.backlog, may_take_notices),
            AnyFeed::Replay(feed) => fill(&mut batch, &mut **feed, &mut self.backlog, may_take_notices),
        }
        if batch.tally.events > 0 {
            batch.count(&self.report);
        } else if let (Some(failure), true) = (&self.backlog.failure, self.backlog.events.is_empty()) {
            return Err(self.report.fail(failure.clone()));
        }
        Ok(batch.tally.events)
    }

    #[inline(never)]
    fn poll_irregular(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        if self.cache_room.is_some() {
            self.fill_cache();
            return Ok(0);
        }
        if self.ahead.is_empty() {
            self.is_irregular = false;
            self.copies.kept = Vec::new();
            self.ahead.shrink_to(1);
            self.release();
            return self.gather(events, true);
        }
        let count = self.ahead.len().min(events.len()).min(self.fragment_limit);
        let (early, rest) = events.split_at_mut(count);
        early.iter_mut().zip(self.ahead.drain(..count)).for_each(|(slot, event)| *slot = event);
        let room = if self.ahead.is_empty() { rest.len().min(self.fragment_limit - count) } else { 0 };
        Ok(count + self.gather(&mut rest[..room], false).unwrap_or(0))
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
            let Some(room @ 1..) = self.cache_room else { break };
            // A failure waits its turn behind what is cached.
            let Ok(Some(event)) = self.read_ahead() else { break };
            self.cache_room = Some(room.saturating_sub((event.length as usize).max(size_of::<Event>())));
        }
        self.release();
    }

    /// Takes back the last batch, and waits until a poll would give an event.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Status> {
        let mut backoff = None;
        loop {
            let before = self.progress();
            if self.cache_room.is_some() {
                self.fill_cache();
            } else if !self.ahead.is_empty() || self.read_ahead()?.is_some() {
                return Ok(());
            }
            let backoff = backoff.get_or_insert_with(|| Backoff::until(Deadline::after(timeout)));
            // A long message takes many polls, with no reason to sleep between them.
            if self.progress() != before {
                backoff.restart();
            }
            if !backoff.pause() {
                return Err(self.report.retry(Status::TimedOut));
            }
        }
    }

    /// Changes whenever a frame is read.
    fn progress(&self) -> i64 {
        match &self.feed {
            AnyFeed::Live(feed) => feed.progress(),
            AnyFeed::Replay(feed) => feed.progress(),
        }
    }
}

#[inline(always)]
fn fill(batch: &mut Batch, feed: &mut impl Feed, backlog: &mut Backlog, may_take_notices: bool) {
    if feed.has_notice() || backlog.is_waiting {
        deliver_notices(batch, feed, backlog, may_take_notices);
    }
    if batch.has_room() {
        feed.read(batch);
    }
}

#[cold]
fn deliver_notices(batch: &mut Batch, feed: &mut impl Feed, backlog: &mut Backlog, may_take_notices: bool) {
    if may_take_notices {
        feed.take_notices(backlog);
    }
    while let Some(event) = batch.has_room().then(|| backlog.events.pop_front()).flatten() {
        batch.push(event);
    }
    backlog.is_waiting = !backlog.events.is_empty() || backlog.failure.is_some();
}

impl Drop for Source {
    /// Lets a sink that is flushing see that the last batch was read.
    fn drop(&mut self) {
        // What a wait has read ahead was never delivered.
        if self.ahead.is_empty() {
            self.release();
        }
    }
}
