//! A source's feed, of whichever mode.

use super::feed::Feed;
use super::follow::FollowFeed;
use super::live::LiveFeed;
use super::log::LogFeed;
use super::session::Session;
use crate::runtime::Waker;
use aconn_base::ids::{Position, StreamId};
use aconn_shm::{Alarm, Image, Seat, SocketName, WakeUp, Wakers};

/// The common feeds are named, so that a poll reaches them with no indirect call.
pub(super) enum AnyFeed {
    Live(LiveFeed),
    Follow(Box<FollowFeed>),
    Log(Box<LogFeed>),
    /// A Cluster session's egress.
    Given(Box<dyn Feed>),
}

impl AnyFeed {
    pub fn started(mut self, waker: &Waker) -> Self {
        match &mut self {
            Self::Follow(feed) => feed.start(waker.clone()),
            Self::Log(feed) => feed.start(),
            Self::Live(_) | Self::Given(_) => {}
        }
        self
    }

    /// The next `count` events have been given to the host, which may take a token after any of them.
    #[inline(always)]
    pub fn lend(&mut self, count: usize) {
        match self {
            Self::Follow(feed) => feed.journal().lend(count),
            Self::Log(feed) => feed.marks().lend(count),
            Self::Live(_) | Self::Given(_) => {}
        }
    }

    /// The host has finished with the events that it was lent.
    #[inline(always)]
    pub fn settle(&mut self) {
        match self {
            Self::Follow(feed) => feed.journal().settle(),
            Self::Log(feed) => feed.marks().settle(),
            Self::Live(_) | Self::Given(_) => {}
        }
    }

    fn sessions(&self) -> impl Iterator<Item = &Session> {
        let (live, followed) = match self {
            Self::Live(feed) => (Some(feed.sessions()), None),
            Self::Follow(feed) => (None, Some(feed.sessions())),
            Self::Log(_) | Self::Given(_) => (None, None),
        };
        live.into_iter().flatten().chain(followed.into_iter().flatten())
    }

    /// The replay of a Cluster's log, which is no session, and its stream.
    fn log_image(&self) -> Option<(&Image, StreamId)> {
        if let Self::Log(feed) = self { feed.image() } else { None }
    }

    /// Each image that is read, with the stream by which its writer wakes a sleeper.
    fn images(&self) -> impl Iterator<Item = (&Image, StreamId)> {
        self.sessions()
            .map(|session| (&**session.image(), StreamId(session.template.stream_id)))
            .chain(self.log_image())
    }

    /// A number that changes whenever a frame is read.
    pub fn progress(&self) -> i64 {
        let other = match self {
            Self::Log(feed) => feed.progress(),
            Self::Given(feed) => feed.progress(),
            Self::Live(_) | Self::Follow(_) => 0,
        };
        self.sessions().fold(other, |sum, session| sum.wrapping_add(session.reached().0))
    }

    /// Whether every message comes with a wake-up from its writer. A message that is held back until it is recorded
    /// does not.
    pub fn is_always_woken(&self) -> bool {
        let wakers =
            |session: &Session| if session.limit == Position::MAX { session.image().wakers() } else { Wakers::None };
        self.sessions().map(wakers).chain(self.log_image().map(|(image, _)| image.wakers())).min() == Some(Wakers::All)
    }

    /// Asks the writers to end a sleep on the result. None if none of them would.
    pub fn set_alarm(&self) -> Option<Alarm> {
        let (first, stream_id) = self.images().find(|(image, _)| image.wakers() != Wakers::None)?;
        let alarm = first.alarm(stream_id);
        self.images().for_each(|(image, _)| image.wake_waiters());
        Some(alarm)
    }

    /// A place on the sockets of an embedded driver, if a session comes through them. The writers are asked to wake it.
    pub fn take_seat(&self) -> Option<Seat> {
        let received = self.images().find_map(|(image, _)| image.received.as_ref())?;
        let seat = Seat::take(received.cnc().local_driver()?)?;
        self.wake_socket(seat.name());
        Some(seat)
    }

    pub fn wake_socket(&self, name: SocketName) -> WakeUp {
        let weakest = self.images().map(|(image, _)| image.wake_socket(name)).min();
        weakest.filter(|_| self.is_always_woken()).unwrap_or(WakeUp::InDoubt)
    }
}
