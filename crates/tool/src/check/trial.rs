//! Tries a configuration on its driver and Archive, without touching its stream.

use super::outcome::Outcome;
use crate::archives::list;
use crate::attach::Attachment;
use crate::checkpoint::find_removal;
use crate::settings::Role;
use aconn_archives::token::Token;
use aconn_archives::{Holdings, Origin, Scope, checkpoint};
use aconn_base::config::{Channel, ClusterConfig, Connection, SinkConfig, SourceConfig};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::{BlockingArchive, BlockingClient, Publication, Subscription};

pub fn driver(connection: &Connection, attachment: &Attachment) -> Outcome {
    let cnc = attachment.client.client.cnc();
    let running = format!("process {} runs in {}", cnc.pid(), cnc.directory().display());
    match (&attachment.launched, &connection.embedded) {
        (Some(_), _) if connection.embedded_archive.is_some() => {
            Outcome::Ok("the embedded driver and Archive start".to_owned())
        }
        (Some(_), _) => Outcome::Ok("the embedded driver starts".to_owned()),
        (None, None) => Outcome::Ok(running),
        (None, Some(_)) if connection.embedded_archive.is_some() => Outcome::Warning(format!(
            "{running}, with an Archive on these recordings. Unless that is this file's host, change archiveDirectoryName"
        )),
        (None, Some(_)) => Outcome::Warning(format!(
            "{running}. Unless that is this file's host, turn launchEmbeddedDriver off or change aeronDirectoryName"
        )),
    }
}

/// Has the driver open `channel`, on a private stream id. A subscriber on the real one would take messages, and a
/// publisher would be recorded.
pub fn channel(blocking: &BlockingClient, role: Role, channel: &Channel, destinations: &[Channel]) -> Outcome {
    let (client, stream_id) = (&blocking.client, blocking.client.private_stream_id());
    let opened = match role {
        Role::Source | Role::Cluster => {
            let mut subscription = Subscription::add(client, channel, stream_id, destinations);
            blocking.wait_for(|| Ok(subscription.poll_ready()?.then_some(())))
        }
        Role::Sink => {
            let mut publication = Publication::add(client, channel, stream_id, true, destinations);
            blocking.wait_for(|| publication.poll()).map(drop)
        }
    };
    match opened {
        Ok(()) => Outcome::Ok(format!("the driver opens {channel} for a {}", role.name())),
        Err(error) if channel.is_multicast() && channel.get("interface").is_none() => {
            Outcome::Failed(format!("{error}. If no interface takes multicast by default, name one with interface="))
        }
        Err(error) => Outcome::Failed(error.to_string()),
    }
}

pub fn session(attachment: &Attachment, config: &ClusterConfig) -> Outcome {
    let directory = Some(attachment.client.client.cnc().directory().display().to_string());
    let attached = ClusterConfig { aeron_directory_name: directory, launch_embedded_driver: false, ..config.clone() };
    match aconn_core::cluster::connect(attached) {
        Ok(_) => Outcome::Ok("the cluster opens a session".to_owned()),
        Err(error) => Outcome::Failed(error.message),
    }
}

/// The trial's sink has no `producerId`, with which it would fence the host that is running.
pub fn sequencer(attachment: &Attachment, config: &SinkConfig) -> Outcome {
    let attached = SinkConfig {
        aeron_directory_name: Some(attachment.client.client.cnc().directory().display().to_string()),
        launch_embedded_driver: false,
        driver: None,
        producer_id: None,
        replica: None,
        ..config.clone()
    };
    match aconn_core::sink::Sink::create(attached) {
        Ok(_) => Outcome::Ok("the sequencer takes a sink".to_owned()),
        Err(error) => Outcome::Failed(error.message),
    }
}

pub fn log(attachment: &Attachment, config: &SourceConfig) -> Outcome {
    let directory = Some(attachment.client.client.cnc().directory().display().to_string());
    let attached =
        SourceConfig { aeron_directory_name: directory, launch_embedded_driver: false, driver: None, ..config.clone() };
    match aconn_core::source::Source::create(attached) {
        Ok(source) => Outcome::Ok(format!("a member replays it, with {} bytes to read", source.metrics().lag_bytes)),
        Err(error) => Outcome::Failed(error.message),
    }
}

pub fn recording(archive: &BlockingArchive, config: &SourceConfig) -> Outcome {
    let connection = config.connection();
    let (channel, stream_id) = (&connection.channel, connection.stream_id);
    let mut holdings = match list(archive, Some(stream_id)) {
        Ok(listing) => Holdings::of(Scope::of_source(&connection), [Some(&listing[..])]),
        Err(failure) => return Outcome::Failed(failure.message),
    };
    if let Some(text) = &config.checkpoint {
        return match place(text, config, &mut holdings) {
            Ok(()) => Outcome::Ok("the checkpoint fits the Archive's recordings".to_owned()),
            Err(cause) => Outcome::Failed(format!("cannot resume from the checkpoint: {cause}")),
        };
    }
    let pieces = holdings.in_order().into_iter().flat_map(|publication| publication.pieces());
    let recordings = Vec::from_iter(pieces.map(|piece| &piece.recording));
    let advice = "`aconn recordings` lists what there is, and a sink with record: true makes one";
    let Some(id) = config.recording_id.map(|id| RecordingId(id.0)) else {
        return match recordings.last() {
            Some(latest) => Outcome::Ok(format!("{} found; the latest is {latest}", recordings.len())),
            None if config.await_recording && config.follows() => {
                Outcome::Ok("there is none yet, and the source will wait for one".to_owned())
            }
            None => Outcome::Failed(format!("there is no recording of {channel} stream {stream_id}. {advice}")),
        };
    };
    let Some(recording) = recordings.iter().find(|recording| recording.id == id) else {
        return Outcome::Failed(format!("there is no recording {id} of {channel} stream {stream_id}. {advice}"));
    };
    let positions = recording.start_position..=recording.stop_position.unwrap_or(Position::MAX);
    match config.start_position.map(|position| Position(position.0)) {
        Some(position) if !position.is_aligned() || !positions.contains(&position) => Outcome::Failed(format!(
            "startPosition {position} is no position of {recording}. Use one that a message of it carried"
        )),
        _ => Outcome::Ok(format!("found {recording}")),
    }
}

fn place(text: &str, config: &SourceConfig, holdings: &mut Holdings) -> Result<(), String> {
    let token = text.parse::<Token>().map_err(|flaw| flaw.to_string())?;
    if token.stream_id != config.stream_id.id() {
        return Err(format!("it is of stream {}", token.stream_id));
    }
    let lag = checkpoint::measure(holdings, Origin::Token(&token)).map_err(|refusal| refusal.to_string())?;
    find_removal(&lag).filter(|_| !config.skip_missing).map_or(Ok(()), Err)
}
