//! A sink: publishes messages, and accounts for each one that it accepts.

mod outlet;
mod policy;
mod publisher;
mod recorder;

use crate::aeron::{Accepted, Archive, Writer};
use crate::config::SinkConfig;
use crate::deadline::{Backoff, Deadline};
use crate::error::{Result, Status};
use crate::metrics::{SinkMeters, SinkMetrics};
use crate::report::{Report, Topic, explain, lock};
use crate::supervisor::Supervisor;
use outlet::{Exchange, Outlet};
use policy::Reaction;
use publisher::Publisher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// After a failure, `report().last_error()` gives the cause.
pub struct Sink {
    writer: Writer,
    outlet: Arc<Outlet>,
    /// Messages shorter than this need no further check. 0 while a claim is open.
    quick_below: usize,
    report: Arc<Report<SinkMeters>>,
    /// The part of `unconfirmed_bytes` that a flush has reported.
    reported_loss: u64,
    exchange: Arc<Exchange>,
    config: SinkConfig,
    supervisor: Supervisor,
}

impl Sink {
    pub fn create(config: SinkConfig) -> Result<Self> {
        if config.record {
            Archive::check_supported()?;
        }
        let connection = config.connection();
        let report = Arc::new(Report::new(connection.name.clone()));
        let exchange = Arc::new(Exchange::new());
        let publisher = Publisher {
            config: config.clone(),
            connection: connection.clone(),
            report: report.clone(),
            exchange: exchange.clone(),
            outlets: Vec::new(),
        };
        let supervisor = Supervisor::start(publisher, connection, report.clone())?;
        let outlet = exchange.take(lock(&exchange.next)).expect("a connected sink has an outlet");
        let writer = Writer::new(outlet.log.clone());
        let mut sink = Self { writer, outlet, quick_below: 0, report, reported_loss: 0, exchange, config, supervisor };
        sink.allow_writes();
        Ok(sink)
    }

    pub fn report(&self) -> &Arc<Report<SinkMeters>> {
        &self.report
    }

    pub fn metrics(&self) -> SinkMetrics {
        self.report.meters.snapshot()
    }

    fn allow_writes(&mut self) {
        self.quick_below = self.config.initial_buffer_capacity.size().min(self.writer.max_message()) + 1;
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
        if self.outlet.is_open() { Ok(()) } else { self.replace_outlet() }
    }

    #[cold]
    fn replace_outlet(&mut self) -> Result<(), Status> {
        if let Some(failure) = self.exchange.failure.get() {
            return Err(self.report.fail(failure.clone()));
        }
        let next = self.exchange.has_next.load(Acquire).then(|| self.exchange.next.try_lock().ok());
        if let Some(outlet) = next.flatten().and_then(|next| self.exchange.take(next)) {
            self.outlet.write_off(&self.report);
            self.writer = Writer::new(outlet.log.clone());
            self.outlet = outlet;
            self.allow_writes();
        }
        if self.outlet.is_open() { Ok(()) } else { Err(self.report.retry(self.exchange.outage())) }
    }

    /// Whether a message of `length` bytes may be tried.
    #[inline]
    fn admit(&mut self, length: usize) -> Result<(), Status> {
        self.check_no_claim()?;
        let is_open = self.check_open();
        if length >= self.quick_below { Err(self.refuse_too_large(length, self.writer.max_message())) } else { is_open }
    }

    #[cold]
    fn refuse_too_large(&self, length: usize, aeron_limit: usize) -> Status {
        let capacity = self.config.initial_buffer_capacity.size();
        let over_capacity = format!("initialBufferCapacity, which is {capacity}");
        let limit = match aeron_limit {
            limit if length <= limit => format!("{over_capacity}. Raise it"),
            limit if limit < self.writer.max_message() => {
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
        self.report.warn(Topic::Drop, format_args!("dropped a message: {cause}"));
    }

    /// Records why the log took nothing.
    #[inline]
    fn declined(&self, status: Status) -> Status {
        if status == Status::MaxPosition { self.give_up_full_outlet() } else { self.report.retry(status) }
    }

    #[cold]
    fn give_up_full_outlet(&self) -> Status {
        let error = publisher::exhausted();
        self.report.fail(error.clone());
        if !self.config.reconnect {
            _ = self.exchange.failure.set(error);
        }
        self.outlet.shut();
        if self.config.reconnect { self.report.retry(Status::Reconnecting) } else { Status::MaxPosition }
    }

    #[inline]
    fn count_back_pressure(&self, status: Status) -> Status {
        self.report.meters.back_pressure_count.add(u64::from(status == Status::BackPressured));
        status
    }

    #[inline(always)]
    fn count(&self, accepted: Accepted) -> i64 {
        self.outlet.account.accept(accepted.position);
        self.report.meters.published_count.add(accepted.count as u64);
        self.report.meters.published_bytes.add(accepted.bytes as u64);
        accepted.position
    }

    #[inline(always)]
    fn offer_quickly(&mut self, payload: &[u8]) -> Option<i64> {
        if payload.len() >= self.quick_below || !self.outlet.is_open() {
            return None;
        }
        let position = self.writer.write_quickly(payload, 0)?;
        Some(self.count(Accepted { count: 1, bytes: payload.len(), position }))
    }

    #[inline(never)]
    fn attempt(&mut self, payload: &[u8]) -> Result<i64, Status> {
        self.admit(payload.len())?;
        let position = self.writer.write(payload, 0).map_err(|status| self.declined(status))?;
        Ok(self.count(Accepted { count: 1, bytes: payload.len(), position }))
    }

    /// Publishes one message if that needs no wait. Returns the position past it.
    #[inline(always)]
    pub fn try_offer(&mut self, payload: &[u8]) -> Result<i64, Status> {
        match self.offer_quickly(payload) {
            Some(position) => Ok(position),
            None => self.attempt(payload).map_err(|status| self.count_back_pressure(status)),
        }
    }

    /// Publishes one message, or drops it once `offerTimeoutNanos` has passed. Returns the position past it.
    #[inline(always)]
    pub fn offer(&mut self, payload: &[u8]) -> Result<i64, Status> {
        match self.offer_quickly(payload) {
            Some(position) => Ok(position),
            None => self.offer_patiently(payload),
        }
    }

    #[inline(never)]
    fn offer_patiently(&mut self, payload: &[u8]) -> Result<i64, Status> {
        let timeout = Duration::from_nanos(self.config.offer_timeout_nanos.0 as u64);
        let (mut backoff, mut has_met_back_pressure) = (None, false);
        loop {
            let status = match self.attempt(payload) {
                Ok(position) => return Ok(position),
                Err(status) => status,
            };
            self.report.meters.not_connected_retry_count.add(u64::from(status == Status::NotConnected));
            if !has_met_back_pressure {
                has_met_back_pressure = self.count_back_pressure(status) == Status::BackPressured;
            }
            match policy::reaction(status) {
                Reaction::Retry if backoff.get_or_insert_with(|| Backoff::until(Deadline::after(timeout))).pause() => {
                    continue;
                }
                Reaction::Retry => self.count_drop(explain(status)),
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
        let Some((first, _)) = message(0) else { return self.check_no_claim().map(|()| 0) };
        self.admit(first.len())?;
        match self.writer.write_batch(self.quick_below - 1, message) {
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
        if length > self.writer.max_payload() {
            self.check_no_claim()?;
            return Err(self.refuse_too_large(length, self.writer.max_payload().min(self.writer.max_message())));
        }
        self.admit(length)?;
        self.writer.claim(length).map_err(|status| self.count_back_pressure(self.declined(status)))?;
        self.quick_below = 0;
        Ok(self.writer.claimed())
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
    pub fn commit(&mut self) -> Result<i64, Status> {
        self.end_claim()?;
        if !self.outlet.is_open() {
            self.writer.abort();
            return Err(self.replace_outlet().err().unwrap_or_else(|| self.report.retry(Status::Reconnecting)));
        }
        match self.writer.commit() {
            Some(accepted) => Ok(self.count(accepted)),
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
                Ok(()) if self.outlet.log.is_connected() => return Ok(()),
                Ok(()) => self.report.retry(Status::NotConnected),
                Err(status) => status,
            };
            if !status.is_retry() || !backoff.pause() {
                return Err(status);
            }
        }
    }

    /// False if the deadline passes with something still on its way.
    fn drain(&mut self, deadline: Deadline) -> bool {
        _ = self.check_open();
        let outlet = &self.outlet;
        if self.config.record && !outlet.account.is_settled() {
            self.exchange.is_flushing.store(true, Release);
            self.supervisor.wake();
        }
        let mut backoff = Backoff::until(deadline);
        loop {
            if !outlet.look() {
                outlet.write_off(&self.report);
            }
            if outlet.account.is_settled() || !backoff.pause() {
                break;
            }
        }
        // After a flush that only checked, the supervisor should go on asking the Archive.
        let is_drained = outlet.account.is_settled();
        self.exchange.is_flushing.store(!is_drained, Release);
        is_drained
    }

    fn report_loss(&mut self, cause: &str) -> Result<(), Status> {
        let total = self.outlet.written_off_total(&self.report);
        match total - std::mem::replace(&mut self.reported_loss, total) {
            0 => Ok(()),
            lost => {
                let fate = if self.config.record { "recorded" } else { "delivered" };
                let message =
                    format!("{lost} accepted bytes, frame headers included, may not have been {fate}: {cause}");
                Err(self.report.fail(Status::DataLost.because(message)))
            }
        }
    }

    /// Waits until all that was accepted is read, sent or recorded. Reports each loss once.
    pub fn flush(&mut self, timeout: Duration) -> Result<(), Status> {
        self.check_no_claim()?;
        let is_drained = self.drain(Deadline::after(timeout));
        self.report_loss("the subscriber, the media driver or the recording went away first")?;
        match self.exchange.failure.get() {
            _ if !is_drained => Err(self.report.retry(Status::TimedOut)),
            Some(failure) => Err(self.report.fail(failure.clone())),
            None => Ok(()),
        }
    }

    /// Aborts any open claim, and drains for at most `closeTimeoutMillis`. Fails if a loss is still unreported.
    pub fn close(mut self) -> Result<(), Status> {
        let deadline = Deadline::after(self.config.close_timeout_millis.millis());
        self.writer.abort();
        self.allow_writes();
        self.drain(deadline);
        self.outlet.write_off(&self.report);
        self.supervisor.stop(deadline);
        self.report_loss("the sink closed first")
    }
}
