//! How a host sleeps with `deliver: RECORDED`, when the Archive wakes it as soon as a message has been recorded.

use super::Source;
use super::any_feed::AnyFeed;
use super::session::Session;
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

    fn has_recorded_frame(&self) -> bool {
        self.counters().any(|(session, counter)| {
            counter.and_then(RecordedPosition::get) > Some(session.reached()) && session.has_frame()
        })
    }
}

impl Source {
    /// Sleeps for up to `longest` if a wake-up is sure to come, and otherwise for up to `nap`.
    pub(super) fn sleep_until_recorded(&mut self, nap: Duration, longest: Duration) {
        if self.socket_alarm.is_none() {
            self.socket_alarm = SocketAlarm::open().ok();
        }
        let (Some(alarm), feed) = (&mut self.socket_alarm, &self.feed) else { return std::thread::sleep(nap) };
        let name = alarm.name();
        let is_sure = feed.wake_socket_for_any_message(name) == WakeUp::Promised && alarm.is_reached();
        if !feed.has_recorded_frame() {
            let is_pending = || feed.counters().all(|(_, counter)| counter.is_some_and(|it| it.will_wake(name)));
            alarm.sleep(if is_sure { longest } else { nap }, is_pending);
        }
    }
}
