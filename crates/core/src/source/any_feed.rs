//! A source's feed, of whichever mode.

use super::feed::Feed;
use super::follow::FollowFeed;
use super::live::LiveFeed;
use super::session::Session;
use crate::runtime::Waker;
use aconn_base::ids::{Position, StreamId};
use aconn_shm::{Alarm, Seat, SocketName, WakeUp, Wakers};

/// The two common feeds are named, so that a poll reaches them with no indirect call.
pub(super) enum AnyFeed {
    Live(LiveFeed),
    Follow(Box<FollowFeed>),
    /// A Cluster session's egress.
    Given(Box<dyn Feed>),
}

impl AnyFeed {
    pub fn started(mut self, waker: &Waker) -> Self {
        if let Self::Follow(feed) = &mut self {
            feed.start(waker.clone());
        }
        self
    }

    fn sessions(&self) -> impl Iterator<Item = &Session> {
        let (live, followed) = match self {
            Self::Live(feed) => (Some(feed.sessions()), None),
            Self::Follow(feed) => (None, Some(feed.sessions())),
            Self::Given(_) => (None, None),
        };
        live.into_iter().flatten().chain(followed.into_iter().flatten())
    }

    /// A number that changes whenever a frame is read.
    pub fn progress(&self) -> i64 {
        let given = if let Self::Given(feed) = self { feed.progress() } else { 0 };
        self.sessions().fold(given, |sum, session| sum.wrapping_add(session.reached().0))
    }

    /// Whether every message comes with a wake-up from its writer. A message that is held back until it is recorded
    /// does not.
    pub fn is_always_woken(&self) -> bool {
        let wakers =
            |session: &Session| if session.limit == Position::MAX { session.image().wakers() } else { Wakers::None };
        self.sessions().map(wakers).min() == Some(Wakers::All)
    }

    /// Asks the writers to end a sleep on the result. None if none of them would.
    pub fn set_alarm(&self) -> Option<Alarm> {
        let first = self.sessions().find(|session| session.image().wakers() != Wakers::None)?;
        let alarm = first.image().alarm(StreamId(first.template.stream_id));
        self.sessions().for_each(|session| session.image().wake_waiters());
        Some(alarm)
    }

    /// A place on the sockets of an embedded driver, if a session comes through them. The writers are asked to wake it.
    pub fn take_seat(&self) -> Option<Seat> {
        let received = self.sessions().find_map(|session| session.image().received.as_ref())?;
        let seat = Seat::take(received.cnc().local_driver()?)?;
        self.wake_socket(seat.name());
        Some(seat)
    }

    pub fn wake_socket(&self, name: SocketName) -> WakeUp {
        let weakest = self.sessions().map(|session| session.image().wake_socket(name)).min();
        weakest.filter(|_| self.is_always_woken()).unwrap_or(WakeUp::InDoubt)
    }
}
