//! LIVE mode on the conductor.

use super::notice::Notice;
use super::watched::WatchedSessions;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, StreamUse, Vitals};
use aconn_base::config::{Channel, Connection, SourceConfig};
use aconn_base::error::Error;
use aconn_base::ids::{EpochMillis, Position, ProcessId, SessionId};
use aconn_base::metrics::{ACONN_STATE_FAILED, ACONN_STATE_LIVE, ACONN_STATE_RECONNECTING, SourceMeters};
use aconn_base::report::{Report, Topic};
use aconn_protocol::client::SHORTEST_LIVENESS;
use aconn_protocol::{Client, DriverLoss, Fault, ImageChange, Outcome, RefusalKind, Subscription};
use aconn_shm::Image;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A host that has taken no notice for `UNPOLLED` has at most this many sessions that are over kept for it.
const MAX_ENDED_SESSIONS: usize = 32;
const UNPOLLED: Duration = Duration::from_secs(1);
/// Beyond this many, the oldest reports of missed sessions become one.
const MAX_MISSED_SESSIONS: usize = 1024;
/// How long all the sources that share an unreliable image have to notice a new Archive, and let go of that image.
const UNRELIABLE_IMAGE_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Connectivity {
    Connected,
    Disconnected,
    /// The subscription is being made again, though the handle's client goes on.
    Resubscribing,
}

pub(in crate::source) struct Subscriber {
    connection: Connection,
    /// Another subscriber's options conflict with `preferred_channel`, so the connection's is used as it is.
    has_conflict: bool,
    fall_behind: Duration,
    report: Arc<Report<SourceMeters>>,
    outbox: Outbox<Notice>,
    subscription: Option<Subscription>,
    /// No subscription is made before this time.
    subscribe_at: Option<Instant>,
    watched: WatchedSessions,
    /// The channel names one session and has `rejoin=false`, and that session has broken off.
    is_session_over: bool,
    connectivity: Connectivity,
    /// The host's images are held here too, so that unmapping falls to the conductor.
    images: Vec<Arc<Image>>,
    /// The bytes that were read of images that are gone.
    departed_bytes: i64,
    /// The `Cnc::identity` of the last connection, and whether the one before it had another.
    driver: Option<(ProcessId, EpochMillis)>,
    is_new_driver: bool,
}

impl Subscriber {
    pub fn new(config: &SourceConfig, report: Arc<Report<SourceMeters>>, outbox: Outbox<Notice>) -> Self {
        report.meters.state.set(ACONN_STATE_LIVE);
        let fall_behind = config.fall_behind_millis.millis();
        Self {
            connection: config.connection(),
            has_conflict: false,
            fall_behind,
            watched: WatchedSessions::new(fall_behind, config.channel.get("rejoin") != Some("false")),
            is_session_over: false,
            report,
            outbox,
            subscription: None,
            subscribe_at: None,
            connectivity: Connectivity::Connected,
            images: Vec::new(),
            departed_bytes: 0,
            driver: None,
            is_new_driver: false,
        }
    }

    /// Whether this source carries out `rejoin=false` itself. Given to the driver, that would apply to the session's
    /// other subscribers too.
    fn enforces_no_rejoin(&self) -> bool {
        let channel = &self.connection.channel;
        let is_received = !channel.is_ipc() && !channel.is_spy();
        is_received && channel.get("rejoin") == Some("false") && channel.session_id().is_some()
    }

    /// Whether an Archive on this driver may come to share this source's image, and record its holes as padding.
    fn endangers_recording(&self, client: &Client) -> bool {
        let channel = &self.connection.channel;
        let has_many_receivers = |route: &Channel| route.is_multicast() || route.get("control").is_some();
        is_unreliable(channel)
            && self.connection.routes().any(|route| !route.is_spy() && has_many_receivers(route))
            && client.cnc().has_archive()
    }

    /// The channel to subscribe to. It spells out the options that the guarantees rest on, and leaves out those that
    /// would harm other subscribers on this driver.
    fn preferred_channel(&self, client: &Client) -> Channel {
        let mut channel = self.connection.channel.with_reliable_default();
        if self.enforces_no_rejoin() {
            channel = channel.with("rejoin", true);
        }
        if self.endangers_recording(client) {
            let cause = "the Archive on this driver may record this stream, so lost packets are asked for again";
            self.report.warn(Topic::Setup, format_args!("reliable=false has no effect: {cause}"));
            channel = channel.with("reliable", true);
        }
        channel
    }

    fn add_subscription(&self, client: &Client) -> Subscription {
        let Connection { channel, stream_id, destinations, .. } = &self.connection;
        let channel = if self.has_conflict { channel.clone() } else { self.preferred_channel(client) };
        if !self.connection.routes().any(Channel::is_untethered) {
            return Subscription::add(client, &channel, *stream_id, destinations);
        }
        // Only the driver can leave this source behind once the whole process has stopped or died.
        let liveness = (self.fall_behind * 4 / 5).max(SHORTEST_LIVENESS);
        Subscription::add(&client.with_liveness(liveness, &self.connection), &channel, *stream_id, destinations)
    }

    /// Makes the subscription if there is none. True once that is ready.
    fn subscribe(&mut self, client: &Client) -> Outcome<bool> {
        let takes_loss = self.subscription.as_ref().is_some_and(|it| is_unreliable(it.channel()));
        if takes_loss && !self.has_conflict && self.endangers_recording(client) {
            // An image that was made unreliable stays so, and must be replaced. The driver drops it only when it has no
            // subscriber at all.
            self.disconnect(Connectivity::Resubscribing);
            self.subscribe_at = Some(client.now() + UNRELIABLE_IMAGE_PAUSE);
        }
        if self.subscribe_at.is_some_and(|time| client.now() < time) {
            return Ok(false);
        }
        let mut subscription = self.subscription.take().unwrap_or_else(|| self.add_subscription(client));
        match subscription.client().check().and_then(|()| subscription.poll_ready()) {
            // Another subscriber has the driver's defaults, which all on the stream must then share. Any loss that
            // follows is still reported.
            Err(Fault::DriverRefused(refusal)) if refusal.kind == RefusalKind::Conflict && !self.has_conflict => {
                self.has_conflict = true;
                self.subscribe(client)
            }
            Err(Fault::DriverLost(_, DriverLoss::ClientTimedOut)) if subscription.client().id() != client.id() => {
                let cause = "this process stood still, and the driver left its untethered source behind";
                self.report.warn(Topic::Connection, format_args!("{cause}. Rejoining"));
                self.disconnect(Connectivity::Resubscribing);
                client.poll_within(Duration::ZERO);
                Ok(false)
            }
            outcome => {
                self.subscription = Some(subscription);
                outcome
            }
        }
    }

    fn disconnect(&mut self, how: Connectivity) {
        self.subscription = None;
        self.watched.clear();
        // A create that is still under way has told its host nothing.
        let has_connected = self.driver.is_some();
        if self.connectivity == Connectivity::Connected && has_connected {
            self.outbox.send(Notice::Disconnected);
        }
        if self.connectivity != Connectivity::Disconnected && has_connected {
            self.connectivity = how;
        }
    }

    fn take_changes(&mut self, client: &Client) -> Outcome {
        debug_assert!(self.connectivity == Connectivity::Connected, "a session would join before RECONNECTED");
        let enforces_no_rejoin = self.enforces_no_rejoin();
        let Self { subscription: Some(subscription), watched, images, outbox, is_session_over, report, .. } = self
        else {
            return Ok(());
        };
        watched.poll(subscription, outbox, images, report);
        subscription.poll_changes(|change| match change {
            _ if *is_session_over => {}
            ImageChange::Joined(image) => {
                images.push(image.clone());
                watched.join(client, image, outbox);
            }
            ImageChange::Left(id) => {
                let has_broken_off = |image: &Arc<Image>| image.id == id && image.end_of_stream().is_none();
                *is_session_over = enforces_no_rejoin && images.iter().any(has_broken_off);
                watched.leave(id, client.now(), outbox);
            }
            ImageChange::Missed { session_id } => _ = outbox.send(Notice::unknown(session_id)),
        })?;
        if self.is_session_over {
            self.subscription = None;
        }
        Ok(())
    }

    fn lag_bytes(&self) -> i64 {
        self.images.iter().filter(|image| !self.watched.withholds(image.id)).map(|image| image.backlog()).sum()
    }

    /// Lets go of the oldest sessions that have ended before the host has even heard of them.
    fn bound_unpolled(&mut self, now: Instant) {
        let is_over = |image: &Arc<Image>| {
            image.end_of_stream().is_some() || !self.subscription.as_ref().is_some_and(|held| held.holds(image))
        };
        let is_stale =
            |notice: &Notice| matches!(notice, Notice::Joined(image, at) if now >= *at + UNPOLLED && is_over(image));
        self.outbox.edit(|notices| {
            let excess = notices.iter().filter(|notice| is_stale(notice)).count().saturating_sub(MAX_ENDED_SESSIONS);
            for _ in 0..excess {
                notices.iter().position(is_stale).into_iter().for_each(|index| replace_with_gap(notices, index));
            }
            merge_missed(notices);
        });
    }
}

/// Whether the channel turns retransmission off. The Java driver takes any other word than `true` for false.
fn is_unreliable(channel: &Channel) -> bool {
    channel.get("reliable").is_some_and(|reliable| reliable != "true")
}

/// Lets go of the session that joins at `index` of `notices`, and puts a report of what it held in its place.
fn replace_with_gap(notices: &mut VecDeque<Notice>, index: usize) {
    let Some(Notice::Joined(image, _)) = notices.remove(index) else { return };
    image.skip_to_end();
    let has_left = |notice: &Notice| matches!(notice, Notice::Left(id) if *id == image.id);
    let is_disconnect = |notice: &Notice| matches!(notice, Notice::Disconnected);
    let left = notices.iter().skip(index).take_while(|notice| !is_disconnect(notice)).position(has_left);
    left.and_then(|offset| notices.remove(index + offset));
    let (session_id, end) = (image.session_id, image.end_of_stream());
    match end.map_or(-1, |end| end - image.join_position) {
        0 => {}
        bytes => notices.insert(index, Notice::Missed { session_id, position: end.unwrap_or(Position::ZERO), bytes }),
    }
}

fn merge_missed(notices: &mut VecDeque<Notice>) {
    let is_missed = |notice: &Notice| matches!(notice, Notice::Missed { .. });
    let mut excess = notices.iter().filter(|notice| is_missed(notice)).count().saturating_sub(MAX_MISSED_SESSIONS);
    if excess == 0 {
        return;
    }
    notices.retain(|notice| {
        let is_dropped = excess > 0 && is_missed(notice);
        excess -= usize::from(is_dropped);
        !is_dropped
    });
    notices
        .iter_mut()
        .find(|notice| is_missed(notice))
        .into_iter()
        .for_each(|oldest| *oldest = Notice::unknown(SessionId(0)));
}

impl Role for Subscriber {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if !self.is_session_over && !self.subscribe(client)? {
            return Ok(Readiness::Connecting);
        }
        let driver = client.cnc().identity();
        self.is_new_driver = self.driver.replace(driver) != Some(driver);
        match self.connectivity {
            // The host is told that it is connected before it is told of any session.
            Connectivity::Disconnected => return Ok(Readiness::Connected),
            Connectivity::Resubscribing => {
                self.report.meters.reconnect_count.add(1);
                self.restored();
            }
            Connectivity::Connected => {}
        }
        self.take_changes(client)?;
        self.report.meters.lag_bytes.set(self.lag_bytes() as u64);
        Ok(Readiness::Connected)
    }

    fn interrupted(&mut self, _: &Fault, failure: Option<&Error>) {
        self.report.meters.state.set(if failure.is_some() { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING });
        self.disconnect(Connectivity::Disconnected);
        (self.has_conflict, self.is_session_over) = (false, false);
        if let Some(failure) = failure {
            self.outbox.send(Notice::Failed(failure.clone()));
        }
    }

    fn restored(&mut self) {
        debug_assert!(self.connectivity != Connectivity::Connected, "RECONNECTED would come with no DISCONNECTED");
        self.connectivity = Connectivity::Connected;
        self.report.meters.state.set(ACONN_STATE_LIVE);
        self.outbox.send(Notice::Reconnected { is_new_driver: self.is_new_driver });
    }

    fn sweep(&mut self, now: Instant) {
        if self.outbox.waiting() > MAX_ENDED_SESSIONS {
            self.bound_unpolled(now);
        }
        let departed = self.images.extract_if(.., |image| Arc::strong_count(image) == 1);
        self.departed_bytes += departed.map(|image| image.read_bytes()).sum::<i64>();
    }

    fn close(&mut self, _: &Client) -> bool {
        true
    }

    fn stream_use(&self) -> StreamUse {
        StreamUse::Reads
    }

    fn vitals(&self) -> Vitals {
        let read_bytes = self.departed_bytes + self.images.iter().map(|image| image.read_bytes()).sum::<i64>();
        Vitals { needs_polls: true, read_bytes, lag_bytes: self.lag_bytes(), ..Vitals::default() }
    }

    fn has_work_for_host(&self) -> bool {
        let is_unread = |image: &Arc<Image>| image.has_unread_frame(Position::MAX) && !self.watched.withholds(image.id);
        self.outbox.waiting() > 0 || self.images.iter().any(is_unread)
    }
}
