//! The Archives that a command works on, and the recordings in them that it is for.

use crate::archive::secret;
use crate::attach::Attachment;
use crate::failure::Result;
use crate::settings::{Object, Role};
use aconn_base::config::{ArchiveConfig, Connection};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::{BlockingArchive, Recording};
use serde_json::Value;
use std::ops::Range;
use std::path::PathBuf;

/// A recording, and how far it had got when it was listed.
#[derive(Clone, Debug)]
pub struct Held {
    pub recording: Recording,
    pub end: Position,
}

impl Held {
    /// One that has stopped since it was listed is brought up to date.
    pub fn measure(archive: &BlockingArchive, mut recording: Recording) -> Result<Self> {
        let position = if recording.is_active() { archive.active_position(recording.id)? } else { None };
        if recording.is_active()
            && position.is_none()
            && let Some(stopped) = archive.describe(recording.id)?
        {
            recording = stopped;
        }
        Ok(Self { end: recording.stop_position.or(position).unwrap_or(recording.start_position), recording })
    }

    pub fn positions(&self) -> Range<Position> {
        self.recording.start_position..self.end
    }

    pub fn bytes(&self) -> i64 {
        self.end - self.recording.start_position
    }
}

#[derive(clap::Args)]
pub struct SecretFlag {
    /// Holds the Archive's secret, in place of `credentials`. With neither, it is ACONN_ARCHIVE_SECRET
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    secret_file: Option<PathBuf>,
}

impl SecretFlag {
    /// It travels unencrypted, so give it only to the Archives that may ask for it.
    pub fn present_to(&self, archives: &mut [ArchiveConfig]) -> Result<()> {
        let secret = secret::read(self.secret_file.as_deref())?;
        for archive in archives {
            let needs_it = archive.credentials.is_none() && !archive.control_request_channel.is_ipc();
            if needs_it || self.secret_file.is_some() {
                archive.credentials = secret.clone();
            }
        }
        Ok(())
    }
}

pub struct Archives {
    pub connection: Connection,
    /// That of `archive`, or those of `archives`, and then any more that were given.
    pub configs: Vec<ArchiveConfig>,
    has_stream_id: bool,
    has_channel: bool,
}

impl Archives {
    pub fn takes(key: &str) -> bool {
        let of_driver = matches!(key, "aeronDirectoryName" | "driverTimeoutMillis" | "launchEmbeddedDriver");
        of_driver || matches!(key, "channel" | "streamId" | "archive" | "archives")
    }

    /// A handle's defaults for the channel and the stream do not apply here.
    pub fn describe_flag(flag: clap::Arg) -> clap::Arg {
        match flag.get_id().as_str() {
            "channel" => flag.help("Take only the recordings of this channel [default: every channel]"),
            "stream-id" => flag.help("Take only the recordings of this stream [default: every stream]"),
            _ => flag,
        }
    }

    pub fn new(mut values: Object, more: impl IntoIterator<Item = Value>) -> Result<Self> {
        let (has_stream_id, has_channel) = (values.contains_key("streamId"), values.contains_key("channel"));
        let is_list = values.get("archives").is_some_and(|archives| !archives.is_null());
        let listed = if is_list { values.remove("archives") } else { None };
        let connection = Role::Source.validate(&values)?;
        // As a source would have them checked, but on a channel that no Archive takes its requests on.
        let parse = |archives: Value| {
            let source = serde_json::json!({"mode": "ARCHIVE", "channel": "aeron:udp?tags=0", "archives": archives, "archive": values.get("archive").filter(|_| is_list)});
            Role::Source.validate(source.as_object().unwrap_or(&values)).map(|connection| connection.archives)
        };
        let mut configs = listed.map_or_else(|| Ok(vec![connection.archive.clone()]), parse)?;
        for archive in more {
            configs.extend(parse(Value::Array(vec![archive]))?);
        }
        configs.iter().try_for_each(ArchiveConfig::validate)?;
        Ok(Self { connection, configs, has_stream_id, has_channel })
    }

    pub fn connect(&self, attachment: &Attachment, index: usize) -> Result<BlockingArchive> {
        Ok(BlockingArchive::connect(&attachment.client, &self.configs[index])?)
    }

    /// Those of the stream id, if one was given.
    pub fn list(&self, archive: &BlockingArchive) -> Result<Vec<Held>> {
        let recordings = archive.list(RecordingId::FIRST, self.has_stream_id.then_some(self.connection.stream_id))?;
        recordings.into_iter().map(|recording| Held::measure(archive, recording)).collect()
    }

    /// Whether it is of the channel, if one was given.
    pub fn is_chosen(&self, Held { recording, .. }: &Held) -> bool {
        !self.has_channel || recording.is_of(&self.connection.channel, recording.stream_id)
    }
}
