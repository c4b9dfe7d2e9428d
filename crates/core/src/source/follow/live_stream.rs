//! A lane's subscription to the publication that is being recorded.

use super::entry::Entry;
use super::progress::Positions;
use aconn_base::config::Connection;
use aconn_base::ids::{Position, TermId};
use aconn_protocol::client::SHORTEST_LIVENESS;
use aconn_protocol::{Client, DriverLoss, Fault, ImageChange, Outcome, Refusal, Subscription};
use aconn_shm::Image;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A host that has stopped reading can hold the publisher back from here on: the smallest window is half of 64 KiB.
const STILL_LAG_BYTES: i64 = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Presence {
    Awaited,
    Joined,
    /// The driver has taken the image back, or has dropped this subscription's client.
    Gone,
}

pub(super) struct LiveStream {
    subscription: Subscription,
    /// With `session-id=`, a restarted publisher differs from the recorded one only in this.
    initial_term_id: TermId,
    image: Option<Arc<Image>>,
    presence: Presence,
    /// The host moves to it only when it has read what was recorded as it subscribed.
    goal: Position,
    pub start: Instant,
    lagging_since: Option<Instant>,
}

impl LiveStream {
    pub fn subscribe(client: &Client, connection: &Connection, entry: &Entry) -> Self {
        let channel = connection.channel.with("session-id", entry.recording.session_id).with_reliable_default();
        let own_client = client.with_liveness(SHORTEST_LIVENESS, connection);
        Self {
            subscription: Subscription::add(&own_client, &channel, connection.stream_id, &connection.destinations),
            initial_term_id: entry.recording.initial_term_id,
            image: None,
            presence: Presence::Awaited,
            goal: entry.recorded_before,
            start: client.now(),
            lagging_since: None,
        }
    }

    /// The outer error is of a wider scope than this subscription.
    pub fn poll(&mut self) -> Outcome<Result<(), Refusal>> {
        match self.watch() {
            Err(Fault::DriverRefused(refusal)) => Ok(Err(refusal)),
            Err(Fault::DriverLost(_, DriverLoss::ClientTimedOut)) => {
                self.presence = Presence::Gone;
                Ok(Ok(()))
            }
            outcome => outcome.map(Ok),
        }
    }

    fn watch(&mut self) -> Outcome {
        self.subscription.client().check()?;
        if !self.subscription.poll_ready()? {
            return Ok(());
        }
        let Self { subscription, image, presence, initial_term_id, .. } = self;
        subscription.poll_changes(|change| match (change, *presence) {
            (ImageChange::Joined(joined), Presence::Awaited) if joined.initial_term_id() == *initial_term_id => {
                (*image, *presence) = (Some(joined), Presence::Joined);
            }
            (ImageChange::Left(id), _) if image.as_ref().is_some_and(|image| image.id == id) => {
                *presence = Presence::Gone
            }
            (ImageChange::Missed { .. }, Presence::Awaited) => *presence = Presence::Gone,
            _ => {}
        })
    }

    pub fn is_awaited(&self) -> bool {
        self.presence == Presence::Awaited
    }

    pub fn is_gone(&self) -> bool {
        self.presence == Presence::Gone
    }

    pub fn end_of_stream(&self) -> Option<Position> {
        self.image.as_ref().filter(|image| !image.is_revoked())?.end_of_stream()
    }

    /// Its image, if the host can move to it now.
    pub fn joinable(&self, positions: Positions) -> Option<&Arc<Image>> {
        let image = self.image.as_ref().filter(|_| self.presence == Presence::Joined)?;
        (positions.boundary >= image.join_position && positions.reached >= self.goal).then_some(image)
    }

    /// A subscriber that does not keep up holds the publisher back, which the Archive is there to prevent.
    /// Gives how long this one has lagged. A host `is_starved` if it is behind, and has nothing here to read.
    pub fn lag(
        &mut self,
        now: Instant,
        entry: &Entry,
        reached: Position,
        is_still: bool,
        is_starved: bool,
    ) -> Option<Duration> {
        let image = self.image.as_ref()?;
        // The driver sees a batch as read only at the next poll.
        let unread = entry.recorded - reached.min(image.released().unwrap_or(reached));
        let most = if is_still { STILL_LAG_BYTES } else { i64::MAX }.min(image.term_length() / 4);
        let is_lagging = unread >= most || (is_still && is_starved);
        self.lagging_since = is_lagging.then(|| self.lagging_since.unwrap_or(now));
        self.lagging_since.map(|since| now - since)
    }

    /// The host has just moved to it.
    pub fn forget_lag(&mut self) {
        self.lagging_since = None;
    }
}
