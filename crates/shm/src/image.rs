//! One session of a subscription: its log, and this subscriber's position in it.

use super::counters::Counter;
use super::log_buffer::LogBuffer;
use super::{counter_type, system_counter};
use aconn_base::ids::{Position, RegistrationId, RingPosition, SessionId, TermId};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI64};

/// Aeron's default for a receiver, which drivers before 1.47 do not show.
const DEFAULT_RECEIVER_WINDOW: i64 = 128 * 1024;

/// The memory stays mapped for as long as this lives, whatever becomes of the driver.
pub struct Image {
    pub log: LogBuffer,
    /// This subscriber's position, as the driver sees it.
    pub counter: Counter,
    /// How far the driver has received. None if the publisher is on this driver.
    pub received: Option<Counter>,
    /// The driver may put padding in the place of lost packets.
    pub is_lossy: bool,
    pub untethered: Option<Untethered>,
    /// Names the log within its driver.
    pub id: RegistrationId,
    pub session_id: SessionId,
    pub join_position: Position,
}

/// A driver stops counting an untethered subscriber with no change to its counter, and then zeroes what it has not
/// read, in no order that a reader could check. The only sign is a response, which always comes first.
pub struct Untethered {
    /// No response before this position has withdrawn the image.
    checked: AtomicI64,
    is_withdrawn: AtomicBool,
}

impl Untethered {
    /// `response_position` is that of the response which announced the image.
    pub fn since(response_position: RingPosition) -> Self {
        Self { checked: response_position.0.into(), is_withdrawn: false.into() }
    }
}

impl Image {
    #[inline]
    pub fn initial_term_id(&self) -> TermId {
        self.log.initial_term_id
    }

    #[inline]
    pub fn term_length(&self) -> i64 {
        self.log.term_length as i64
    }

    /// The longest payload of one frame.
    #[inline]
    pub fn max_payload(&self) -> usize {
        self.log.mtu - super::frame::HEADER_LENGTH
    }

    /// If false, the driver may stop protecting unread frames from being overwritten.
    #[inline]
    pub fn is_tethered(&self) -> bool {
        self.untethered.is_none()
    }

    /// Where the publisher said that the stream ends.
    #[inline]
    pub fn end_of_stream(&self) -> Option<Position> {
        self.log.end_of_stream()
    }

    /// The publisher withdrew the stream without waiting for it to be read.
    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.log.is_revoked()
    }

    /// Whether padding may stand where packets were lost.
    #[inline]
    pub fn is_lossy(&self) -> bool {
        self.is_lossy
    }

    /// The driver's count of lost packets that it replaced with padding. None if it never does so to this image.
    #[inline]
    pub fn gap_fills(&self) -> Option<i64> {
        self.is_lossy.then(|| self.counter.cnc().system_counter(system_counter::GAP_FILLS))
    }

    /// The committed position. None once the driver has reused its counter.
    #[inline]
    pub fn released(&self) -> Option<Position> {
        self.counter.last_position()
    }

    /// From where it joined to the committed position.
    #[inline]
    pub fn read_bytes(&self) -> i64 {
        self.released().map_or(0, |position| position - self.join_position)
    }

    /// How far the driver has received it, or its publisher has written it.
    #[inline]
    pub fn written(&self) -> Position {
        self.received.as_ref().map_or_else(|| self.log.tail_position(), Counter::position)
    }

    /// The bytes that the driver holds beyond the committed position.
    #[inline]
    pub fn backlog(&self) -> i64 {
        let written = self.received.as_ref().map_or(Some(self.log.tail_position()), Counter::last_position);
        written.zip(self.released()).map_or(0, |(written, read)| (written - read).max(0))
    }

    /// Whether this subscriber is so far behind that the publisher must wait for it, or is about to.
    pub fn holds_publisher_back(&self) -> bool {
        if !self.has_unread_frame(Position::MAX) {
            return false;
        }
        // A driver moves a limit in steps: an eighth of the window for a publisher, and a quarter for a sender.
        let most = if self.received.is_some() { self.receiver_window() / 2 } else { self.publisher_window() / 4 * 3 };
        self.backlog() >= most
    }

    fn publisher_window(&self) -> i64 {
        self.log.publication_window().unwrap_or(i64::MAX).min(self.term_length() / 2)
    }

    fn receiver_window(&self) -> i64 {
        let widest = self.log.receiver_window().unwrap_or(DEFAULT_RECEIVER_WINDOW).min(self.term_length() / 2);
        // With `cc=cubic` the window opens and closes.
        let mut shown = self.counter.cnc().counters_of(counter_type::PER_IMAGE);
        let cubic = shown.find(|it| it.registration_id() == self.id && it.label().starts_with("rcv-cc-cubic-wnd"));
        cubic.map_or(widest, |window| window.value().min(widest))
    }

    /// The same session for a new reader, which starts at the committed position. None if the driver has dropped it.
    pub fn rejoined(&self) -> Option<Self> {
        let checked = self.untethered.as_ref().map(|untethered| RingPosition(untethered.checked.load(Acquire)));
        let join_position = self.counter.position();
        self.is_counted().then(|| Self {
            log: self.log.clone(),
            counter: self.counter.clone(),
            received: self.received.clone(),
            untethered: checked.map(Untethered::since),
            join_position,
            ..*self
        })
    }

    /// Whether the driver has protected, up to now, all that lies beyond the committed position. It frees the counter
    /// when the client times out or unsubscribes, and when any subscriber rejects the image.
    #[inline(always)]
    pub fn is_counted(&self) -> bool {
        self.counter.is_allocated() && self.untethered.as_ref().is_none_or(|untethered| !self.is_withdrawn(untethered))
    }

    #[inline(never)]
    fn is_withdrawn(&self, untethered: &Untethered) -> bool {
        let cnc = self.counter.cnc();
        let unchecked = RingPosition(untethered.checked.load(Acquire))..cnc.response_position();
        if !unchecked.is_empty() {
            if cnc.withdraws(unchecked.clone(), [self.id, self.counter.registration_id()]) != Ok(false) {
                untethered.is_withdrawn.store(true, Release);
            }
            untethered.checked.fetch_max(unchecked.end.0, AcqRel);
        }
        untethered.is_withdrawn.load(Acquire)
    }

    /// Lets the driver delete a stream that has ended. Nothing may be reading this image.
    pub fn skip_to_end(&self) {
        if let Some(end) = self.end_of_stream().filter(|_| self.is_counted()) {
            self.counter.set_position(end);
        }
    }
}
