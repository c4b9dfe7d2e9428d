//! How a host sleeps with `deliver: RECORDED`, when the Archive wakes it as soon as a message has been recorded.

use super::Source;
use super::any_feed::AnyFeed;
use super::session::Session;
use aconn_base::error::Status;
use aconn_shm::{RecordedPosition, SocketAlarm, SocketName, WakeUp};
use std::time::Duration;

impl AnyFeed {
    fn counters(&self) -> impl Iterator<Item = (&Session, Option<&RecordedPosition>)> {
        let feed = if let Self::Follow(feed) = self { Some(feed) } else { None };
        feed.into_iter().flat_map(|feed| feed.counters())
    }

    /// Whether every session is held back by a counter whose Archive wakes sleepers.
    pub(super) fn is_woken_by_archive(&self) -> bool {
        self.counters().map(|(_, counter)| counter.is_some_and(RecordedPosition::has_waker)).min() == Some(true)
    }

    /// Asks whoever makes the next message deliverable to make that socket readable.
    pub(super) fn wake_socket_for_any_message(&self, name: SocketName) -> WakeUp {
        if !self.is_woken_by_archive() {
            return self.wake_socket(name);
        }
        let ask = |(session, counter): (&Session, Option<&RecordedPosition>)| {
            let wake_up = counter.map_or(WakeUp::InDoubt, |counter| counter.wake_socket(name));
            if counter.and_then(RecordedPosition::get) <= Some(session.reached()) {
                return wake_up;
            }
            // An Archive that spies can record a message before its datagram has come.
            session.image().wake_socket(name);
            WakeUp::InDoubt
        };
        self.counters().map(ask).min().unwrap_or(WakeUp::InDoubt)
    }
}

impl Source {
    /// Sleeps for up to `longest` if a wake-up is sure to come, and otherwise for up to `nap`.
    pub(super) fn sleep_until_recorded(&mut self, nap: Duration, longest: Duration) -> Result<(), Status> {
        if self.socket_alarm.is_none() {
            self.socket_alarm = SocketAlarm::open().ok();
        }
        let Some(name) = self.socket_alarm.as_ref().map(SocketAlarm::name) else {
            std::thread::sleep(nap);
            return Ok(());
        };
        let (before, wake_up) = (self.feed.progress(), self.feed.wake_socket_for_any_message(name));
        // A recorded message is no reason to stay awake unless it can be read, which it cannot into a full cache.
        let has_read = self.has_event()? || self.feed.progress() != before;
        if let (false, Some(alarm), feed) = (has_read, &mut self.socket_alarm, &self.feed) {
            let is_sure = wake_up == WakeUp::Promised && alarm.is_reached();
            let is_pending = || feed.counters().all(|(_, counter)| counter.is_some_and(|it| it.will_wake(name)));
            alarm.sleep(if is_sure { longest } else { nap }, is_pending);
        }
        Ok(())
    }
}
