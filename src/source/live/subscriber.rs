//! LIVE mode on the conductor.

use super::Notice;
use crate::aeron::{Client, Fault, ImageChange, Outcome, RefusalKind, Subscription};
use crate::config::{Channel, Connection};
use crate::error::Error;
use crate::metrics::{ACONN_STATE_FAILED, ACONN_STATE_LIVE, ACONN_STATE_RECONNECTING, SourceMeters};
use crate::report::Report;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, Vitals};
use crate::shm::Image;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A host that has taken no notice for `UNPOLLED` has at most this many sessions that are over kept for it.
const MAX_ENDED_SESSIONS: usize = 32;
const UNPOLLED: Duration = Duration::from_secs(1);
/// Beyond this many, the oldest reports of missed sessions become one.
const MAX_MISSED_SESSIONS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Connectivity {
    Connected,
    Disconnected,
}

pub(in crate::source) struct Subscriber {
    connection: Connection,
    /// The connection's channel, with what the guarantees rest on stated.
    channel: Channel,
    report: Arc<Report<SourceMeters>>,
    outbox: Outbox<Notice>,
    subscription: Option<Subscription>,
    connectivity: Connectivity,
    /// Held here too, so that unmapping falls to the conductor.
    images: Vec<Arc<Image>>,
    /// What was read of those that are gone.
    departed_bytes: i64,
    /// The `Cnc::identity` of the last connection, and whether the one before it had another.
    driver: (i64, i64),
    is_new_driver: bool,
}

impl Subscriber {
    pub fn new(connection: Connection, report: Arc<Report<SourceMeters>>, outbox: Outbox<Notice>) -> Self {
        report.meters.state.set(ACONN_STATE_LIVE);
        Self {
            channel: connection.channel.with_reliable_default(),
            connection,
            report,
            outbox,
            subscription: None,
            connectivity: Connectivity::Connected,
            images: Vec::new(),
            departed_bytes: 0,
            driver: (0, 0),
            is_new_driver: false,
        }
    }

    /// True once it is subscribed.
    fn subscribe(&mut self, client: &Client) -> Outcome<bool> {
        let Connection { channel, stream_id, destinations, .. } = &self.connection;
        let add = || Subscription::add(client, &self.channel, *stream_id, destinations);
        match self.subscription.get_or_insert_with(add).poll_ready() {
            // Another subscriber has the driver's defaults, which all on the stream must then share. Loss is reported.
            Err(Fault::DriverRefused(refusal)) if refusal.kind == RefusalKind::Conflict && self.channel != *channel => {
                self.channel = channel.clone();
                self.subscription = Some(Subscription::add(client, channel, *stream_id, destinations));
                Ok(false)
            }
            outcome => outcome,
        }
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
                notices.iter().position(is_stale).into_iter().for_each(|index| let_go(notices, index));
            }
            merge_missed(notices);
        });
    }
}

/// Puts a report in the place of the session that joins at `index`.
fn let_go(notices: &mut VecDeque<Notice>, index: usize) {
    let Some(Notice::Joined(image, _)) = notices.remove(index) else { return };
    image.skip_to_end();
    let has_left = |notice: &Notice| matches!(notice, Notice::Left(id) if *id == image.id);
    let is_disconnect = |notice: &Notice| matches!(notice, Notice::Disconnected);
    let left = notices.iter().skip(index).take_while(|notice| !is_disconnect(notice)).position(has_left);
    left.and_then(|offset| notices.remove(index + offset));
    let (session_id, end) = (image.session_id, image.end_of_stream());
    match end.map_or(-1, |end| end - image.join_position) {
        0 => {}
        bytes => notices.insert(index, Notice::Missed { session_id, position: end.unwrap_or(0), bytes }),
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
    notices.iter_mut().find(|notice| is_missed(notice)).into_iter().for_each(|oldest| *oldest = Notice::unknown(0));
}

impl Role for Subscriber {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if !self.subscribe(client)? {
            return Ok(Readiness::Connecting);
        }
        let driver = client.cnc().identity();
        self.is_new_driver = std::mem::replace(&mut self.driver, driver) != driver;
        // The host is told that it is connected before it is told of any session.
        let (Some(subscription), Connectivity::Connected) = (&mut self.subscription, self.connectivity) else {
            return Ok(Readiness::Connected);
        };
        subscription.poll_changes(|change| {
            self.outbox.send(match change {
                ImageChange::Joined(image) => {
                    self.images.push(image.clone());
                    Notice::Joined(image, client.now())
                }
                ImageChange::Left(id) => Notice::Left(id),
                ImageChange::Missed { session_id } => Notice::unknown(session_id),
            });
        })?;
        self.report.meters.lag_bytes.set(self.images.iter().map(|image| image.backlog() as u64).sum());
        Ok(Readiness::Connected)
    }

    fn interrupted(&mut self, _: &Fault, failure: Option<&Error>) {
        self.subscription = None;
        self.report.meters.state.set(if failure.is_some() { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING });
        if std::mem::replace(&mut self.connectivity, Connectivity::Disconnected) == Connectivity::Connected {
            self.outbox.send(Notice::Disconnected);
        }
        if let Some(failure) = failure {
            self.outbox.send(Notice::Failed(failure.clone()));
        }
    }

    fn restored(&mut self) {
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

    fn vitals(&self) -> Vitals {
        let read_bytes = self.departed_bytes + self.images.iter().map(|image| image.read_bytes()).sum::<i64>();
        Vitals {
            needs_polls: true,
            read_bytes,
            lag_bytes: self.images.iter().map(|image| image.backlog()).sum(),
            ..Vitals::default()
        }
    }

    fn has_work_for_host(&self) -> bool {
        self.outbox.waiting() > 0 || self.images.iter().any(|image| image.has_unread_frame(i64::MAX))
    }
}
