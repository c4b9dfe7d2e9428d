//! A sink: publishes messages, and accounts for each one that it accepts.

mod callers;
mod coverage;
mod flush;
mod handoff;
mod ledger;
mod losses;
mod outage;
mod policy;
mod producer;
mod receipts;
mod recorded_channel;
mod recorder;
mod recorders;
mod role;
mod sequence;
mod stamp;

pub use callers::OfferState;
pub(crate) use handoff::Handoff;
pub use producer::writing_order;
pub use receipts::Receipts;

use crate::runtime::mailbox::{Inbox, mailbox};
use crate::runtime::{NewHandle, Registration};
use aconn_base::config::{Channel, SinkConfig};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Result, Status};
use aconn_base::ids::Position;
use aconn_base::metrics::{AnyMeters, SinkMeters, SinkMetrics};
use aconn_base::report::{Report, Topic};
use aconn_protocol::{Archive, Fault};
use aconn_shm::{Accepted, Prefix, Sleepers, Writer};
use callers::Callers;
use ledger::Ledger;
use outage::Outage;
use policy::Reaction;
use receipts::Bookkeeper;
use role::SinkRole;
use sequence::Sequence;
use stamp::Clock;
use std::sync::Arc;
use std::time::Duration;

/// After a failure, `report().last_error()` gives the cause.
pub struct Sink {
    writer: Writer,
    sleepers: Sleepers,
    ledger: Arc<Ledger>,
    /// Messages shorter than this need no further check. 0 while a claim is open.
    quick_below: usize,
    /// The same for a message with no value. Always 0 with `producerId`, `stampTime` or a prefix, so that other sinks
    /// pay for no check.
    unvalued_below: usize,
    /// Only with a `producerId`.
    sequence: Option<Sequence>,
    /// Only with `stampTime`.
    clock: Option<Clock>,
    report: Arc<Report<SinkMeters>>,
    /// The part of `unconfirmed_bytes` that a flush has reported.
    reported_loss: u64,
    callers: Callers,
    bookkeeper: Bookkeeper,
    /// The publications that replace this one.
    inbox: Inbox<Arc<Ledger>>,
    outage: Arc<Outage>,
    config: SinkConfig,
    registration: Registration,
    /// Only for a Cluster's ingress: where its publications come from, and the session that lasts as long as it does.
    handoff: Option<(Arc<Handoff>, Arc<Registration>)>,
}

/// What a sink is made of, once its first publication is in the inbox.
struct Parts {
    config: SinkConfig,
    report: Arc<Report<SinkMeters>>,
    inbox: Inbox<Arc<Ledger>>,
    outage: Arc<Outage>,
}

/// What to do about `NOT_CONNECTED` on this channel.
fn not_connected_advice(channel: &Channel) -> String {
    let mut advice = match channel.get("fc") {
        Some(flow_control) if flow_control.starts_with("tagged") => {
            format!("with fc={flow_control}, only subscribers whose channel has that group tag count: give them gtag=")
        }
        Some(flow_control) if flow_control.contains('/') => {
            format!(
                "with fc={flow_control}, the whole group must join: start that many on the same channel and streamId"
            )
        }
        _ => "start one on the same channel and streamId".to_owned(),
    };
    if !channel.is_ipc() {
        advice += ". If one is running, its driver's errors (aconn stat) say whether it turned this sender away";
    }
    advice
}

impl Sink {
    pub fn create(config: SinkConfig) -> Result<Self> {
        let (handle, finish) = Self::prepare(config)?;
        Registration::start(handle).map(finish)
    }

    /// The conductor's half, and what makes the host's once that has connected.
    pub fn prepare(config: SinkConfig) -> Result<(NewHandle, impl FnOnce(Registration) -> Self)> {
        if config.record {
            Archive::check_supported()?;
        }
        let connection = config.connection();
        let report = Arc::new(Report::new(connection.name.clone()).advising(not_connected_advice(&config.channel)));
        let ((outbox, inbox), outage) = (mailbox(), Arc::new(Outage::new()));
        let shared = (config.clone(), report.clone(), outage.clone());
        let role = Box::new(move || Box::new(SinkRole::new(shared.0, shared.1, outbox, shared.2)) as _);
        let handle = NewHandle { role, connection, report: report.clone(), control: Arc::default() };
        Ok((handle, move |registration| Self::new(Parts { config, report, inbox, outage }, registration)))
    }

    fn new(parts: Parts, registration: Registration) -> Self {
        let Parts { config, report, mut inbox, outage } = parts;
        let ledger = inbox.lock_and_take().expect("a connected sink has a publication");
        let mut sink = Self {
            writer: Writer::new(ledger.log.clone()),
            sleepers: Sleepers::of(ledger.log.clone(), config.wake_readers),
            sequence: config.producer_id.as_ref().map(|_| Sequence::after(ledger.last_value)),
            callers: Callers::new(),
            bookkeeper: Bookkeeper::new(ledger.clone(), &config, report.clone(), outage.clone(), registration.waker()),
            ledger,
            quick_below: 0,
            unvalued_below: 0,
            clock: config.stamp_time.then(Clock::default),
            report,
            reported_loss: 0,
            inbox,
            outage,
            config,
            registration,
            handoff: None,
        };
        sink.allow_writes();
        sink
    }

    pub fn report(&self) -> &Arc<Report<SinkMeters>> {
        &self.report
    }

    pub fn metrics(&self) -> SinkMetrics {
        self.report.meters.snapshot()
    }

    fn allow_writes(&mut self) {
        self.quick_below = self.config.initial_buffer_capacity.size().min(self.max_message()) + 1;
        let is_plain = self.sequence.is_none() && self.clock.is_none() && self.ledger.prefix.is_none();
        self.unvalued_below = if is_plain { self.quick_below } else { 0 };
    }

    #[inline]
    fn prefix_length(&self) -> usize {
        if self.ledger.prefix.is_some() { size_of::<Prefix>() } else { 0 }
    }

    /// The longest payload that Aeron takes.
    #[inline]
    fn max_message(&self) -> usize {
        self.writer.max_message() - self.prefix_length()
    }

    fn check_no_claim(&self) -> Result<(), Status> {
        if self.quick_below > 0 {
            return Ok(());
        }
        Err(self.report.fail(Status::InvalidState.because("a claim is open: commit or abort it first")))
    }

    /// Moves on to a new publication if there is one. Never waits.
    #[inline]
    fn check_open(&mut self) -> Result<(), Status> {
        if self.ledger.is_open() { Ok(()) } else { self.replace_publication() }
    }

    #[cold]
    fn replace_publication(&mut self) -> Result<(), Status> {
        if let Some(failure) = self.outage.failure() {
            return Err(self.report.fail(failure.clone()));
        }
        if let Some(ledger) = self.inbox.take() {
            match self.sequence.as_ref().map(|sequence| sequence.check_continued_by(&ledger)) {
                Some(Err(fault)) => return Err(self.finish(fault.into())),
                Some(Ok(())) => self.ledger.account.confirm(self.ledger.account.accepted()),
                None => self.ledger.write_off(&self.report),
            }
            self.bookkeeper.turn_to(&ledger);
            self.writer = Writer::new(ledger.log.clone());
            self.sleepers = Sleepers::of(ledger.log.clone(), self.config.wake_readers);
            self.ledger = ledger;
            self.allow_writes();
        }
        if self.ledger.is_open() { Ok(()) } else { Err(self.report.retry(self.outage.status())) }
    }

    fn finish(&self, error: Error) -> Status {
        self.outage.fail(error.clone());
        self.ledger.write_off(&self.report);
        self.registration.wake();
        self.report.fail(self.outage.failure().cloned().unwrap_or(error))
    }

    /// Whether a message of `length` bytes may be tried.
    #[inline]
    fn admit(&mut self, length: usize) -> Result<(), Status> {
        self.check_no_claim()?;
        self.callers.note_thread(&self.ledger);
        let is_open = self.check_open();
        if length >= self.quick_below { Err(self.refuse_too_large(length, self.max_message())) } else { is_open }
    }

    #[cold]
    fn refuse_too_large(&self, length: usize, aeron_limit: usize) -> Status {
        let capacity = self.config.initial_buffer_capacity.size();
        let over_capacity = format!("initialBufferCapacity, which is {capacity}");
        let limit = match aeron_limit {
            limit if length <= limit => format!("{over_capacity}. Raise it"),
            limit if limit < self.max_message() => {
                format!(
                    "the {limit} bytes of one frame, which is the most for a claim. Offer it, or raise mtu= in the channel"
                )
            }
            limit => format!(
                "{}Aeron's limit of {limit} bytes, an eighth of a term and at most 16 MiB. Raise term-length= in the channel",
                if length > capacity { format!("{over_capacity}, and than ") } else { String::new() }
            ),
        };
        let error = Status::TooLarge.because(format!("a message of {length} bytes is longer than {limit}"));
        self.count_drop(&error);
        self.report.fail(error)
    }

    fn count_drop(&self, cause: impl std::fmt::Display) {
        self.report.meters.dropped_count.add(1);
        self.report.meters.share_mishaps();
        self.report.warn(Topic::Drop, format_args!("dropped a message: {cause}"));
    }

    /// Records why the log took nothing.
    #[inline]
    fn declined(&self, status: Status) -> Status {
        if status == Status::MaxPosition { self.give_up_full_publication() } else { self.report.retry(status) }
    }

    #[cold]
    fn give_up_full_publication(&self) -> Status {
        let error = Error::from(Fault::MaxPosition);
        self.report.fail(error.clone());
        if !self.config.reconnect {
            self.outage.fail(error);
        }
        self.ledger.mark_full();
        self.registration.wake();
        if self.config.reconnect { self.report.retry(Status::Reconnecting) } else { Status::MaxPosition }
    }

    #[inline]
    fn count_back_pressure(&self, status: Status) -> Status {
        self.report.meters.back_pressure_count.add(u64::from(status == Status::BackPressured));
        status
    }

    #[inline(always)]
    fn count(&self, accepted: Accepted) -> Position {
        self.enter_in_account(accepted);
        self.sleepers.wake();
        accepted.position
    }

    #[inline(always)]
    fn enter_in_account(&self, accepted: Accepted) {
        self.ledger.account.accept(accepted.position);
        self.report.meters.published_count.add(accepted.count as u64);
        self.report.meters.published_bytes.add(accepted.bytes as u64);
    }

    /// Whether the publication is open, and the caller the same as before.
    #[inline(always)]
    fn is_ready(&self) -> bool {
        self.ledger.is_open() && self.callers.is_same_thread()
    }

    /// The commonest offer, which calls nothing and so saves no registers. None leaves it to `offer` or `try_offer`.
    #[inline(always)]
    pub fn offer_short(&mut self, payload: &[u8]) -> Option<Position> {
        let is_plain = Writer::is_short(payload) && payload.len() < self.unvalued_below && self.is_ready();
        if !is_plain || self.sleepers.are_waiting() {
            return None;
        }
        let position = self.writer.write_short(payload, 0)?;
        self.enter_in_account(Accepted { count: 1, bytes: payload.len(), position });
        Some(position)
    }

    /// As `offer_short`, for a payload of medium length.
    #[inline(always)]
    pub fn offer_medium(&mut self, payload: &[u8]) -> Option<Position> {
        if payload.len() >= self.unvalued_below || !self.is_ready() || self.sleepers.are_waiting() {
            return None;
        }
        let position = self.writer.write_medium(payload, 0)?;
        self.enter_in_account(Accepted { count: 1, bytes: payload.len(), position });
        Some(position)
    }

    #[inline(always)]
    fn offer_quickly(&mut self, payload: &[u8], value: i64, below: usize) -> Option<Position> {
        if payload.len() >= below || !self.is_ready() {
            return None;
        }
        let position = self.writer.write_quickly(payload, value)?;
        Some(self.count(Accepted { count: 1, bytes: payload.len(), position }))
    }

    #[inline(never)]
    fn attempt(&mut self, payload: &[u8], value: Option<i64>) -> Result<Position, Status> {
        match value {
            None => self.check_needs_no_value().and_then(|()| self.admit(payload.len()))?,
            Some(value) if self.admit_value(payload.len(), value)? => {}
            Some(_) => return Ok(self.ledger.account.accepted()),
        }
        let stamped = self.stamp(value.unwrap_or(0))?;
        let written = match &self.ledger.prefix {
            Some(prefix) => self.writer.write_prefixed(prefix, payload, stamped),
            None => self.writer.write(payload, stamped),
        };
        let position = written.map_err(|status| self.declined(status))?;
        self.count(Accepted { count: 1, bytes: payload.len(), position });
        value.inspect(|&value| self.note_published(value));
        Ok(position)
    }

    /// Publishes one message if that needs no wait. Returns the position past it.
    #[inline(always)]
    pub fn try_offer(&mut self, payload: &[u8]) -> Result<Position, Status> {
        match self.offer_quickly(payload, 0, self.unvalued_below) {
            Some(position) => Ok(position),
            None => self.attempt(payload, None).map_err(|status| self.count_back_pressure(status)),
        }
    }

    /// As `try_offer`, with a value if there is one.
    #[inline]
    pub fn try_offer_with(&mut self, payload: &[u8], value: Option<i64>) -> Result<Position, Status> {
        match value {
            None => self.try_offer(payload),
            Some(_) => self.attempt(payload, value).map_err(|status| self.count_back_pressure(status)),
        }
    }

    /// Publishes one message, or drops it once `offerTimeoutNanos` has passed. Returns the position past it.
    #[inline(always)]
    pub fn offer(&mut self, payload: &[u8]) -> Result<Position, Status> {
        match self.offer_quickly(payload, 0, self.unvalued_below) {
            Some(position) => Ok(position),
            None => self.offer_patiently(payload, None),
        }
    }

    #[inline(never)]
    fn offer_patiently(&mut self, payload: &[u8], value: Option<i64>) -> Result<Position, Status> {
        let timeout = Duration::from_nanos(self.config.offer_timeout_nanos.0 as u64);
        let (mut backoff, mut has_met_back_pressure) = (None, false);
        loop {
            let status = match self.attempt(payload, value) {
                Ok(position) => return Ok(position),
                Err(status) => status,
            };
            self.report.meters.not_connected_retry_count.add(u64::from(status == Status::NotConnected));
            if !has_met_back_pressure {
                has_met_back_pressure = self.count_back_pressure(status) == Status::BackPressured;
            }
            // A host that sends again on hearing of a new leader is a moment ahead of the publication to that.
            let awaits_leader = status == Status::Reconnecting && self.handoff.is_some();
            match if awaits_leader { Reaction::Retry } else { policy::reaction(status) } {
                Reaction::Retry if backoff.get_or_insert_with(|| Backoff::until(Deadline::after(timeout))).pause() => {
                    continue;
                }
                Reaction::Retry => self.count_drop(self.report.explain(status)),
                Reaction::Drop => self.count_drop(self.report.last_error()),
                Reaction::Refuse => {}
            }
            return Err(status);
        }
    }

    /// Publishes the payloads and reserved values that `message` gives for 0, 1, 2 and so on, until it gives none or
    /// one cannot be taken without waiting. Returns how many were taken, or why the first was not.
    #[inline(always)]
    pub fn offer_batch<'a>(
        &mut self,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> Result<usize, Status> {
        let Some((first, first_value)) = message(0) else { return self.check_no_claim().map(|()| 0) };
        if self.sequence.is_some() {
            return self.offer_sequence(message);
        }
        self.admit(first.len())?;
        if self.clock.is_some() {
            return self.offer_stamped(first_value, message);
        }
        self.write_batch(message)
    }

    /// The first message has been admitted.
    #[inline(always)]
    fn write_batch<'a>(&mut self, message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy) -> Result<usize, Status> {
        let written = match &self.ledger.prefix {
            Some(prefix) => self.writer.write_prefixed_batch(prefix, self.quick_below - 1, message),
            None => self.writer.write_batch(self.quick_below - 1, message),
        };
        match written {
            Ok(accepted) => {
                self.count(accepted);
                Ok(accepted.count)
            }
            Err(status) => Err(self.count_back_pressure(self.declined(status))),
        }
    }

    /// Lends room for one message in the log itself. Never waits.
    #[inline]
    pub fn claim(&mut self, length: usize) -> Result<&mut [u8], Status> {
        self.check_needs_no_value()?;
        let skip = self.prefix_length();
        if length > self.writer.max_payload() - skip {
            self.check_no_claim()?;
            return Err(self.refuse_too_large(length, (self.writer.max_payload() - skip).min(self.max_message())));
        }
        self.admit(length)?;
        self.writer.claim(skip + length).map_err(|status| self.count_back_pressure(self.declined(status)))?;
        (self.quick_below, self.unvalued_below) = (0, 0);
        let (before, payload) = self.writer.claimed().split_at_mut(skip);
        self.ledger.prefix.inspect(|prefix| before.copy_from_slice(prefix));
        Ok(payload)
    }

    #[inline]
    fn end_claim(&mut self) -> Result<(), Status> {
        if self.quick_below > 0 {
            return Err(self.report.fail(Status::InvalidState.because("no claim is open")));
        }
        self.allow_writes();
        Ok(())
    }

    /// Publishes the open claim. Returns the position past it. The claim is over, whatever the result.
    #[inline]
    pub fn commit(&mut self) -> Result<Position, Status> {
        self.end_claim()?;
        self.callers.note_thread(&self.ledger);
        if !self.ledger.is_open() {
            self.writer.abort();
            return Err(self.replace_publication().err().unwrap_or_else(|| self.report.retry(Status::Reconnecting)));
        }
        if let Some(clock) = &mut self.clock {
            self.writer.set_claimed_value(clock.read().0);
        }
        match self.writer.commit() {
            Some(accepted) => Ok(self.count(Accepted { bytes: accepted.bytes - self.prefix_length(), ..accepted })),
            None => Err(self.report.fail(Status::DataLost.because(
                "the claim was held past the driver's unblock timeout, and was not published: send the message again",
            ))),
        }
    }

    pub fn abort(&mut self) -> Result<(), Status> {
        self.end_claim().map(|()| self.writer.abort())
    }

    /// Waits for a subscriber. Fails with what it was waiting on.
    pub fn await_connected(&mut self, timeout: Duration) -> Result<(), Status> {
        self.check_no_claim()?;
        let mut backoff = Backoff::sleeping_until(Deadline::after(timeout));
        loop {
            let status = match self.check_open() {
                Ok(()) if self.ledger.log.is_connected() => return Ok(()),
                Ok(()) => self.report.retry(Status::NotConnected),
                Err(status) => status,
            };
            if !status.is_retry() || !backoff.pause() {
                return Err(status);
            }
        }
    }
}
