//! What a follower has to show for its last step: actions, its next timeout, and the source's state.

use crate::source::follow::exchange::{Action, ArchiveIndex, LaneAction};
use crate::source::follow::notice::{LaneNotice, Notice};
use crate::source::range::suitability::ValuesSeen;
use crate::source::token::Slot;
use aconn_base::event::ACONN_EVENT_FELL_BEHIND;
use aconn_base::report::Topic;
use std::collections::VecDeque;
use std::fmt::Display;
use std::time::{Duration, Instant};

/// The `state` metric follows this while the source is connected.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum SourceState {
    /// It has not caught up yet, or has said that it fell behind.
    #[default]
    Behind,
    /// It has caught up before, and now replays the start of another recording.
    Resuming,
    /// Each lane is live, or has read all there is.
    CaughtUp,
    Ended,
}

#[derive(Default)]
pub(super) struct Outputs {
    pub actions: VecDeque<Action>,
    pub timeout: Option<Instant>,
    pub state: SourceState,
    /// A lane is waiting to learn how far its publication has been recorded.
    pub wants_positions: bool,
    /// The Archive that gave the last replay.
    pub archive_in_use: ArchiveIndex,
    /// More lanes are merged than an Archive gives replays to, so each asks only for rations.
    pub rations_replays: bool,
    pub values_seen: ValuesSeen,
}

impl Outputs {
    pub fn push(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn act(&mut self, slot: Slot, action: LaneAction) {
        self.push(Action::Lane(slot, action));
    }

    pub fn send(&mut self, notice: Notice) {
        self.push(Action::Tell(notice));
    }

    pub fn tell(&mut self, slot: Slot, notice: LaneNotice) {
        self.send(Notice::Lane(slot, notice));
    }

    pub fn warn(&mut self, topic: Topic, warning: impl Display) {
        self.push(Action::Warn(topic, warning.to_string()));
    }

    pub fn wake_at(&mut self, time: Instant) {
        self.timeout = Some(self.timeout.map_or(time, |earlier| earlier.min(time)));
    }

    /// For a wait that began at `start`: the longer it has lasted, the less often it is worth a look.
    pub fn wake_soon(&mut self, start: Instant, now: Instant) {
        self.wake_at(now + ((now - start) / 4).clamp(Duration::from_micros(100), Duration::from_millis(8)));
    }

    pub fn begin_replay(&mut self) {
        if self.state == SourceState::CaughtUp {
            self.state = SourceState::Resuming;
        }
    }

    /// Only the first lane to leave the live stream is reported.
    pub fn fall_behind(&mut self) {
        if std::mem::replace(&mut self.state, SourceState::Behind) != SourceState::Behind {
            self.send(Notice::Plain(ACONN_EVENT_FELL_BEHIND));
        }
    }
}
