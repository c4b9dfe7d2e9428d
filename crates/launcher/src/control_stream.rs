//! The Archives that a running driver has. Two on one control stream would both carry out every request.

use crate::failure::Result;
use crate::mark_file::{LIVENESS, MarkFile};
use aconn_base::config::Channel;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::ids::{ClientId, EpochMillis, RegistrationId, SessionId, StreamId};
use aconn_protocol::{BlockingClient, Publication};
use aconn_shm::{Cnc, CounterRecord, counter_type};
use std::time::Duration;

/// An Archive marks its file once a second, so its client beat for at most about this long after the last mark.
const MARK_PERIOD_MILLIS: i64 = 1500;
/// How long after a client's timeout its driver may take to drop it.
const DRIVER_LAG: Duration = Duration::from_secs(3);

/// Has the driver drop a dead Archive now. Aeron refuses a second Archive of one id on a driver.
pub fn expire(cnc: &Cnc, dead: &MarkFile) {
    let mut backoff = Backoff::sleeping_until(Deadline::after(LIVENESS));
    while cnc.expire_archive(dead.archive_id, dead.last_activity + MARK_PERIOD_MILLIS) && backoff.pause() {}
}

/// Whether an Archive takes requests on this IPC stream. A silent one counts until its driver drops it.
pub fn is_taken(client: &BlockingClient, stream_id: StreamId) -> Result<bool> {
    let cnc = client.client.cnc();
    if !cnc.has_archive() {
        return Ok(false);
    }
    let (_probe, session_id) = probe(client, stream_id)?;
    let (first, deadline) = (heartbeats(cnc, stream_id, session_id), Deadline::after(LIVENESS + DRIVER_LAG));
    Ok(client.wait_for(|| {
        let latest = heartbeats(cnc, stream_id, session_id);
        let has_beaten = latest.iter().any(|beat| !first.contains(beat));
        Ok((latest.is_empty() || has_beaten || deadline.has_passed()).then_some(!latest.is_empty()))
    })?)
}

/// Whether an Archive subscribes to this IPC stream, be it alive or not.
pub fn has_listener(client: &BlockingClient, stream_id: StreamId) -> Result<bool> {
    let (_probe, session_id) = probe(client, stream_id)?;
    Ok(!heartbeats(client.client.cnc(), stream_id, session_id).is_empty())
}

/// A subscription shows in the counters only while its stream has a publication.
fn probe(client: &BlockingClient, stream_id: StreamId) -> Result<(Publication, SessionId)> {
    let channel = Channel::default().with("term-length", "64k");
    let mut probe = Publication::add(&client.client, &channel, stream_id, true, &[]);
    let session_id = client.wait_for(|| probe.poll())?.session_id;
    Ok((probe, session_id))
}

/// The last heartbeats of the Archives that subscribe to this session.
fn heartbeats(cnc: &Cnc, stream_id: StreamId, session_id: SessionId) -> Vec<EpochMillis> {
    let is_of_session = |position: &CounterRecord| {
        let key = position.stream_key();
        (key.stream_id, key.session_id) == (stream_id, session_id)
    };
    let is_archive =
        |client_id: &ClientId| cnc.counters_of(counter_type::ARCHIVE_SESSIONS).any(|it| it.owner_id() == *client_id);
    let heartbeat = |client_id| {
        cnc.counters_of(counter_type::CLIENT_HEARTBEAT)
            .find(|it| it.registration_id() == RegistrationId::from(client_id))
    };
    let subscribers =
        cnc.counters_of(counter_type::SUBSCRIBER_POSITION).filter(is_of_session).map(CounterRecord::owner_id);
    subscribers.filter(is_archive).filter_map(heartbeat).map(CounterRecord::last_beat).collect()
}
