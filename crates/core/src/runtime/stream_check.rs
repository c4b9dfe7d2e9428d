//! Finds out whether an Archive that has no IPC client takes its requests on a handle's stream.

use super::role::StreamUse;
use aconn_base::config::{ArchiveConfig, Channel, Connection};
use aconn_base::ids::{ClientId, StreamId};
use aconn_protocol::Client;
use aconn_protocol::client::{Probe, Services};
use std::time::Instant;

#[derive(Default)]
enum Stage {
    #[default]
    Done,
    /// The Archive may not have opened its subscriptions yet.
    Starting,
    /// Probes the stream on which the Archive is expected. That nearly always finds it, and puts no session on the
    /// handle's stream.
    Expected(Probe),
    /// Probes the handle's own stream, since the Archive's requests have been moved, perhaps to there.
    Own(Probe),
}

#[derive(Default)]
pub(super) struct StreamCheck {
    /// The client of the Archive whose stream is being looked for.
    archive: Option<ClientId>,
    stage: Stage,
    since: Option<Instant>,
}

impl StreamCheck {
    /// Makes the driver show `services` the stream on which a new Archive takes requests. False while a handle that is
    /// not yet open should wait for that.
    pub fn poll(
        &mut self,
        client: &Client,
        services: &Services,
        connection: &Connection,
        stream_use: StreamUse,
    ) -> bool {
        let is_exposed = stream_use.is_open_to_others() && connection.routes().any(Channel::is_ipc);
        let (archive, now) = (services.unplaced_archive().filter(|_| is_exposed), client.now());
        if std::mem::replace(&mut self.archive, archive) != archive {
            self.stage = if archive.is_some() { Stage::Starting } else { Stage::Done };
            self.since = Some(now);
        }
        let Some((archive, since)) = archive.zip(self.since) else { return true };
        let is_overdue = now >= since + connection.driver_timeout / 2;
        let expected = expected_stream_id(connection);
        match &mut self.stage {
            Stage::Done => return true,
            Stage::Starting if !Services::has_started(client.cnc(), archive) => {
                let must_wait = connection.stream_id == expected && !is_overdue;
                if must_wait {
                    client.poll_soon(since);
                }
                return !must_wait;
            }
            Stage::Starting if stream_use == StreamUse::Reads => {
                self.stage = Stage::Expected(Probe::open(client, expected));
            }
            // A sink's own publication shows as much as a probe would.
            Stage::Starting => {
                self.stage = Stage::Done;
                return true;
            }
            Stage::Expected(probe) => {
                if probe.poll() {
                    self.stage = Stage::Own(Probe::open(client, connection.stream_id));
                }
            }
            Stage::Own(probe) => {
                if probe.poll() {
                    self.stage = Stage::Done;
                }
            }
        }
        client.poll_soon(since);
        is_overdue
    }
}

fn expected_stream_id(connection: &Connection) -> StreamId {
    let local = connection.each_archive().iter().find(|archive| archive.control_request_channel.is_ipc());
    local.map_or(ArchiveConfig::default().control_request_stream_id, |archive| archive.control_request_stream_id).id()
}
