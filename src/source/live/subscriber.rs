//! LIVE mode on the supervisor's thread.

use super::Notice;
use crate::aeron::{Client, EmbeddedDriver, Image, ImageChange, Subscription};
use crate::config::Connection;
use crate::deadline::Deadline;
use crate::error::{Error, Result};
use crate::metrics::{ACONN_STATE_FAILED, ACONN_STATE_LIVE, ACONN_STATE_RECONNECTING, SourceMeters};
use crate::report::Report;
use crate::source::mailbox::Outbox;
use crate::supervisor::Role;
use std::sync::Arc;
use std::time::Duration;

pub(in crate::source) struct Subscriber {
    connection: Connection,
    report: Arc<Report<SourceMeters>>,
    outbox: Outbox<Notice>,
    /// Held here too, so that unmapping falls to this thread and not the host's.
    images: Vec<Arc<Image>>,
    /// The `Cnc::identity` of the last connection, and whether the one before it had another.
    driver: (i64, i64),
    is_new_driver: bool,
}

impl Subscriber {
    pub fn new(connection: Connection, report: Arc<Report<SourceMeters>>, outbox: Outbox<Notice>) -> Self {
        report.meters.state.set(ACONN_STATE_LIVE);
        Self { connection, report, outbox, images: Vec::new(), driver: (0, 0), is_new_driver: false }
    }
}

impl Role for Subscriber {
    type Meters = SourceMeters;
    type Link = (Subscription, Client);
    // As Aeron's own client.
    const LONGEST_NAP: Duration = Duration::from_millis(16);

    fn uses_archive(&self) -> bool {
        false
    }

    fn connect(&mut self, client: &Client) -> Result<Self::Link> {
        let Connection { channel, stream_id, destinations, .. } = &self.connection;
        let subscription = Subscription::add(client, channel, *stream_id, destinations)?;
        let driver = client.cnc().identity();
        self.is_new_driver = std::mem::replace(&mut self.driver, driver) != driver;
        Ok((subscription, client.clone()))
    }

    fn tend(&mut self, (subscription, client): &mut Self::Link) -> Result<bool> {
        for _ in 0..client.take_vanished_sessions() {
            self.outbox.send(Notice::Missed { session_id: 0 });
        }
        while let Some(change) = subscription.next_change() {
            self.outbox.send(match change {
                ImageChange::Left(id) => Notice::Left(id),
                ImageChange::Arrived(arrival) => {
                    let session_id = arrival.session_id;
                    let image = subscription.open(arrival, i64::MAX)?;
                    self.images.extend(image.clone());
                    image.map_or(Notice::Missed { session_id }, Notice::Joined)
                }
            });
        }
        self.report.meters.lag_bytes.set(self.images.iter().map(|image| image.backlog() as u64).sum());
        Ok(false)
    }

    fn interrupted(&mut self, error: &Error, is_final: bool) {
        let state = &self.report.meters.state;
        let was_live = state.get() == ACONN_STATE_LIVE;
        state.set(if is_final { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING });
        if was_live {
            self.outbox.send(Notice::Disconnected);
        }
        if is_final {
            self.outbox.send(Notice::Failed(error.clone()));
        }
    }

    fn restored(&mut self) {
        self.report.meters.state.set(ACONN_STATE_LIVE);
        self.outbox.send(Notice::Reconnected { is_new_driver: self.is_new_driver });
    }

    fn sweep(&mut self) {
        self.images.retain(|image| Arc::strong_count(image) > 1);
    }

    fn close(&mut self, _: Self::Link, _: Option<&EmbeddedDriver>, _: Deadline) {}
}
