//! Offers of one message or a batch: the hot path.

use super::handle::Sink;
use super::kind::Kind;
use super::policy::{self, Reaction};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Status;
use aconn_base::ids::Position;
use aconn_shm::{Accepted, Writer};
use std::task::Poll;
use std::time::Duration;

/// What one offer has met so far, between its attempts.
#[derive(Default)]
pub struct Obstacle {
    has_met_back_pressure: bool,
}

impl Sink {
    /// Whether a message of `length` bytes may be tried.
    #[inline]
    pub(super) fn admit(&mut self, length: usize) -> Result<(), Status> {
        self.check_no_claim()?;
        self.callers.note_thread(&self.ledger);
        let is_open = self.check_open();
        if length >= self.quick_below { Err(self.refuse_too_large(length, self.max_message())) } else { is_open }
    }

    #[inline(always)]
    pub(super) fn count(&self, accepted: Accepted) -> Position {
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
    pub(super) fn offer_quickly(&mut self, payload: &[u8], value: i64, below: usize) -> Option<Position> {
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
    pub(super) fn offer_patiently(&mut self, payload: &[u8], value: Option<i64>) -> Result<Position, Status> {
        let (mut backoff, mut obstacle) = (None, Obstacle::default());
        loop {
            let may_wait = |sink: &Self| {
                sink.pause_for_room(
                    backoff.get_or_insert_with(|| Backoff::until(Deadline::after(sink.offer_timeout()))),
                )
            };
            if let Poll::Ready(outcome) = self.continue_offer(payload, value, &mut obstacle, may_wait) {
                return outcome;
            }
        }
    }

    pub fn offer_timeout(&self) -> Duration {
        Duration::from_nanos(self.config.offer_timeout_nanos.0 as u64)
    }

    /// One attempt of an `offer`, for a host that does the waiting itself. If waiting could help, `may_wait` says
    /// whether there is time left for that. Pending means that nothing was published, and that it should try again.
    #[inline]
    pub fn continue_offer(
        &mut self,
        payload: &[u8],
        value: Option<i64>,
        obstacle: &mut Obstacle,
        may_wait: impl FnOnce(&Self) -> bool,
    ) -> Poll<Result<Position, Status>> {
        let status = match self.attempt(payload, value) {
            Ok(position) => return Poll::Ready(Ok(position)),
            Err(status) => status,
        };
        self.report.meters.not_connected_retry_count.add(u64::from(status == Status::NotConnected));
        if !obstacle.has_met_back_pressure {
            obstacle.has_met_back_pressure = self.count_back_pressure(status) == Status::BackPressured;
        }
        // A host that sends again on hearing of a new leader does so a moment before the sink has a publication to it.
        // And an offer that was already waiting for a sequencer has its whole timeout.
        let awaits_leader = status == Status::Reconnecting
            && (matches!(self.kind, Kind::Ingress(_))
                || (obstacle.has_met_back_pressure && self.ledger.bell.is_some()));
        match if awaits_leader { Reaction::Retry } else { policy::reaction(status) } {
            Reaction::Retry if may_wait(self) => return Poll::Pending,
            Reaction::Retry => self.count_drop(self.report.explain(status)),
            Reaction::Drop => self.count_drop(self.report.last_error()),
            Reaction::Refuse => {}
        }
        Poll::Ready(Err(status))
    }

    /// As `Backoff::pause`. Only an acknowledgement makes room in a full backlog, so its sink sleeps until the next.
    pub fn pause_for_room(&self, backoff: &mut Backoff) -> bool {
        let (account, length) = (&self.ledger.account, self.ledger.log.log.term_length as i64);
        match self.ledger.bell.as_ref().filter(|_| self.ledger.is_open()) {
            // Padding at the end of a term can take an eighth of a backlog, so more than that must be free.
            Some(bell) => bell.pause(|| account.accepted() - account.settled() < length / 4 * 3, backoff),
            None => backoff.pause(),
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
        match self.kind {
            Kind::Producer(_) => self.offer_sequence(message),
            Kind::Stamper(_) => self.admit(first.len()).and_then(|()| self.offer_stamped(first_value, message)),
            Kind::Plain | Kind::Ingress(_) => {
                self.admit(first.len())?;
                self.write_batch(message)
            }
        }
    }

    /// The first message has been admitted.
    #[inline(always)]
    pub(super) fn write_batch<'a>(
        &mut self,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> Result<usize, Status> {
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
}
