//! The streams of a driver: those that it carries, and those that its Archive has recorded.

use crate::archives::list;
use crate::console::say;
use crate::failure::Result;
use crate::streams::{Streams, spans};
use aconn_archives::is_tombstone;
use aconn_base::config::{ArchiveConfig, Bounded, Connection};
use aconn_protocol::{Archive, BlockingArchive, BlockingClient};
use aconn_shm::{Cnc, counter_type};
use std::collections::BTreeSet;

/// `stat` is run when things have gone wrong, so it does not wait long for an Archive that hangs.
const ARCHIVE_PATIENCE_MILLIS: i64 = 2000;

pub fn read(cnc: &Cnc, connection: &Connection, are_asked_for: bool) -> Streams {
    let mut streams = Streams::default();
    add_live(&mut streams, cnc);
    if cnc.has_archive()
        && Archive::check_supported().is_ok()
        && let Err(failure) = add_recorded(&mut streams, cnc, connection, are_asked_for)
    {
        say(format_args!("the Archive's streams are not shown: {}", failure.message));
    }
    streams
}

fn add_live(streams: &mut Streams, cnc: &Cnc) {
    let archive_clients = Vec::from_iter(cnc.counters_of(counter_type::ARCHIVE_SESSIONS).map(|it| it.owner_id()));
    let requests = ArchiveConfig::default();
    // A session that is both sent and received here has a counter of each kind.
    let mut seen = BTreeSet::new();
    for kind in [counter_type::PUBLISHER_LIMIT, counter_type::RECEIVER_HIGH_WATER_MARK] {
        for counter in cnc.counters_of(kind) {
            let (key, Some(channel)) = (counter.stream_key(), counter.channel()) else { continue };
            let is_of_archive = archive_clients.contains(&counter.owner_id())
                || (!archive_clients.is_empty() && requests.takes_requests_on(&channel, key.stream_id));
            // The library takes its answers and its replays on negative stream ids.
            if key.stream_id.0 > 0 && !is_of_archive && seen.insert((key.stream_id, key.session_id)) {
                streams.add_live_session(key.stream_id, &channel.to_string());
            }
        }
    }
}

fn add_recorded(streams: &mut Streams, cnc: &Cnc, connection: &Connection, are_asked_for: bool) -> Result<()> {
    let client = BlockingClient::connect(cnc.directory(), connection.driver_timeout)?;
    let config = ArchiveConfig { timeout_millis: Bounded(ARCHIVE_PATIENCE_MILLIS), ..ArchiveConfig::default() };
    // Where the Archive has moved its requests, that stream may carry a user's data.
    if !aconn_launcher::has_listener(&client, config.control_request_stream_id.id())? {
        say("the Archive's streams are not shown, since it has moved its requests. `aconn recordings` lists them");
        return Ok(());
    }
    let archive = BlockingArchive::connect(&client, &config)?;
    let mut listing = list(&archive, None)?;
    listing.retain(|listed| !is_tombstone(&listed.recording));
    for (listed, span) in listing.iter().zip(spans(&archive, &listing, are_asked_for)) {
        streams.add_recording(listed, span);
    }
    Ok(())
}
