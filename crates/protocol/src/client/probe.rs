//! An empty publication, which makes a driver show who subscribes to an IPC stream. A driver's counters show a
//! subscription only while it has a session.

use super::{Client, Publication};
use aconn_base::config::Channel;
use aconn_base::ids::{SessionId, StreamId};
use aconn_shm::counter_type;
use std::ops::RangeInclusive;

/// This library's subscriptions take no notice of sessions with these ids. There are several, so that probes which are
/// opened at the same time do not clash.
const FIRST_SESSION_ID: SessionId = SessionId(i32::from_be_bytes(*b"\x80ac\0"));
pub(super) const SESSION_IDS: RangeInclusive<SessionId> =
    FIRST_SESSION_ID..=SessionId(FIRST_SESSION_ID.0 + u8::MAX as i32);

/// None if the stream has a publication already, or the driver refused another.
pub struct Probe(Option<Publication>);

impl Probe {
    pub fn open(client: &Client, stream_id: StreamId) -> Self {
        let mut published = client.cnc().counters_of(counter_type::PUBLISHER_LIMIT).map(|limit| limit.stream_key());
        let is_needed = !published.any(|key| key.stream_id == stream_id && key.channel.starts_with("aeron:ipc"));
        let session_id = SessionId(FIRST_SESSION_ID.0 + i32::from(client.id().0 as u8));
        let channel = Channel::default().with("term-length", "64k").with("session-id", session_id);
        // It is exclusive, since the driver would otherwise give its session to the stream's next shared publication.
        Self(is_needed.then(|| Publication::add(client, &channel.with("alias", "aconn-probe"), stream_id, true, &[])))
    }

    /// True once the driver has linked the subscriptions that it had, or has refused. The handle's own requests meet
    /// the same fault, and report it.
    pub fn poll(&mut self) -> bool {
        match self.0.as_mut().map(Publication::poll) {
            Some(Ok(log)) => log.is_some(),
            Some(Err(_)) | None => {
                self.0 = None;
                true
            }
        }
    }
}
