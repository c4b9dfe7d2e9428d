//! The two ways for a host to sleep until a source has something: in `wait`, or on its descriptor.

use super::{Source, Traffic};
use crate::runtime::Descriptor;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Status;
use aconn_base::event::Event;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

/// The longest sleep of a wait. It bounds the delay of a notice, and of a message whose wake-up was missed.
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// After a wait this long, spinning would probably be wasted on the next.
const LONG_WAIT: Duration = Duration::from_micros(200);

impl Source {
    /// Takes back the last batch, and waits until a poll would give an event.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Status> {
        self.descriptor.iter().for_each(|descriptor| descriptor.note_awake());
        if self.has_event()? {
            return Ok(());
        }
        let deadline = Deadline::after(timeout);
        let sleeps_at_once =
            self.traffic == Traffic::Sparse && (self.feed.is_always_woken() || self.feed.is_woken_by_archive());
        let outcome =
            self.await_event(if sleeps_at_once { Backoff::sleeping_until(deadline) } else { Backoff::until(deadline) });
        if timeout >= LONG_WAIT {
            self.traffic = if deadline.elapsed_of(timeout) < LONG_WAIT { Traffic::Dense } else { Traffic::Sparse };
        }
        outcome
    }

    pub(super) fn has_event(&mut self) -> Result<bool, Status> {
        self.report.note_poll();
        if self.cache_room.is_some() {
            self.fill_cache();
            return Ok(false);
        }
        Ok(!self.ahead.is_empty() || self.read_ahead()?.is_some())
    }

    fn await_event(&mut self, mut backoff: Backoff) -> Result<(), Status> {
        while let Some(nap) = backoff.spin_or_plan_nap() {
            let before = self.feed.progress();
            if !nap.is_zero() && self.feed.is_woken_by_archive() {
                self.sleep_until_recorded(nap, LONGEST_NAP.min(backoff.remaining()))?;
            } else if !nap.is_zero() {
                // A quiet stream's datagram wakes this thread, which receives it, and the driver sleeps on.
                let is_quiet = self.traffic == Traffic::Sparse && backoff.remaining() >= LONGEST_NAP;
                let seat = (is_quiet && self.feed.is_always_woken()).then(|| self.feed.take_seat()).flatten();
                let alarm = if seat.is_none() { self.feed.set_alarm() } else { None };
                if self.has_event()? {
                    return Ok(());
                }
                match (seat, alarm) {
                    _ if self.feed.progress() != before => {}
                    (Some(seat), _) => seat.sleep(LONGEST_NAP),
                    (_, Some(alarm)) if self.feed.is_always_woken() => {
                        alarm.sleep(LONGEST_NAP.min(backoff.remaining()))
                    }
                    (_, Some(alarm)) => alarm.sleep(nap),
                    (None, None) => std::thread::sleep(nap),
                }
            }
            if self.has_event()? {
                return Ok(());
            }
            // A long message takes many polls, with no reason to sleep between them.
            if self.feed.progress() != before {
                backoff.restart();
            }
        }
        Err(self.report.retry(Status::TimedOut))
    }

    /// A descriptor that is readable while a poll may find something. It is the same at every call.
    pub fn descriptor(&mut self) -> Result<RawFd, Status> {
        if let Some(descriptor) = &self.descriptor {
            return Ok(descriptor.raw());
        }
        let refuse = |error| Status::DriverRefused.because(format!("cannot make the source's descriptor: {error}"));
        let descriptor = Arc::new(Descriptor::open().map_err(|error| self.report.fail(refuse(error)))?);
        descriptor.make_readable();
        self.registration.keep_up_to_date(&descriptor);
        self.is_irregular = true;
        Ok(self.descriptor.insert(descriptor).raw())
    }

    /// A poll that finds nothing is taken as the host going to sleep on its descriptor.
    pub(super) fn poll_before_sleep(&mut self, events: &mut [Event]) -> Result<usize, Status> {
        self.descriptor.iter().for_each(|descriptor| descriptor.note_awake());
        let count = self.poll_held_back(events)?;
        let (Some(descriptor), 0, 1..) = (&self.descriptor, count, events.len()) else { return Ok(count) };
        if descriptor.fall_asleep(|| self.feed.wake_socket_for_any_message(descriptor.name())) {
            self.registration.waker().wake();
        }
        let before = self.feed.progress();
        let outcome = self.poll_held_back(events);
        if outcome != Ok(0) || self.feed.progress() != before {
            self.descriptor.iter().for_each(|descriptor| descriptor.make_readable());
        }
        outcome
    }
}
