//! The Archives that a command works on, and the recordings in them that it is for.

use crate::archive::secret;
use crate::attach::{self, Attachment, EMBEDDED_ARCHIVE_KEYS};
use crate::failure::Result;
use crate::settings::{Object, Role};
use aconn_archives::Listed;
use aconn_base::config::{ArchiveConfig, Connection};
use aconn_base::ids::{RecordingId, StreamId};
use aconn_protocol::{BlockingArchive, Recording};
use serde_json::Value;
use std::path::PathBuf;

/// The stream of the recordings that `aconn purge` makes for a moment. It is negative, as no handle's can be.
pub const SPACER_STREAM_ID: StreamId = StreamId(i32::MIN);

/// Adds how far it has got. One that has stopped since it was listed is brought up to date.
pub fn measure(archive: &BlockingArchive, recording: Recording) -> Result<Listed> {
    if !recording.is_active() {
        return Ok(recording.into());
    }
    Ok(match archive.active_position(recording.id)? {
        Some(end) => Listed { recording, end },
        None => archive.describe(recording.id)?.unwrap_or(recording).into(),
    })
}

/// In the order of their ids: those of one stream, or all.
pub fn list(archive: &BlockingArchive, stream_id: Option<StreamId>) -> Result<Vec<Listed>> {
    let recordings = archive.list(RecordingId::FIRST, stream_id)?.into_iter();
    recordings.filter(|it| it.stream_id != SPACER_STREAM_ID).map(|recording| measure(archive, recording)).collect()
}

/// One of a listing that is in the order of its ids.
pub fn find(listing: &[Listed], id: RecordingId) -> Option<&Listed> {
    listing.binary_search_by_key(&id, |listed| listed.recording.id).ok().map(|index| &listing[index])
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
        let of_embedded_archive = EMBEDDED_ARCHIVE_KEYS.contains(&key);
        of_driver || of_embedded_archive || matches!(key, "channel" | "streamId" | "archive" | "archives")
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
        let mut connection = attach::validate(&values)?;
        // As a source would have them checked, but on a channel that no Archive takes its requests on.
        let parse = |archives: Value| {
            let source = serde_json::json!({"mode": "ARCHIVE", "channel": "aeron:udp?tags=0", "archives": archives, "archive": values.get("archive").filter(|_| is_list)});
            Role::Source.validate(source.as_object().unwrap_or(&values)).map(|connection| connection.archives)
        };
        let mut configs = listed.map_or_else(|| Ok(vec![connection.archive.clone()]), parse)?;
        if let (true, Some(_)) = (is_list, &connection.embedded_archive) {
            // It says on which stream the embedded one takes requests.
            connection.archives = configs.clone();
        }
        for archive in more {
            configs.extend(parse(Value::Array(vec![archive]))?);
        }
        configs.iter().try_for_each(ArchiveConfig::validate)?;
        Ok(Self { connection, configs, has_stream_id, has_channel })
    }

    pub fn connect(&self, attachment: &Attachment, index: usize) -> Result<BlockingArchive> {
        Ok(BlockingArchive::connect(&attachment.client, &self.configs[index])?)
    }

    /// The stream id, if one was given.
    pub fn stream_id(&self) -> Option<StreamId> {
        self.has_stream_id.then_some(self.connection.stream_id)
    }

    /// An Archive, as a watcher's name has it. Its control stream would there be taken for the stream of the data.
    pub fn name(&self, index: usize) -> String {
        let (config, usual_stream_id) = (&self.configs[index], ArchiveConfig::default().control_request_stream_id.id());
        let (channel, stream_id) = (&config.control_request_channel, config.control_request_stream_id.id());
        let place = channel.get("endpoint").map_or_else(|| channel.to_string(), str::to_owned);
        if stream_id == usual_stream_id { place } else { format!("{place} (control stream {stream_id})") }
    }

    /// What was chosen, to follow an Archive's name in a watcher's name.
    pub fn describe_choice(&self) -> String {
        let channel = self.has_channel.then(|| format!(", channel {}", self.connection.channel));
        self.stream_id().map(|stream_id| format!(", stream {stream_id}")).into_iter().chain(channel).collect()
    }

    /// Whether it is of the channel and the stream, where those were given.
    pub fn is_chosen(&self, Listed { recording, .. }: &Listed) -> bool {
        self.stream_id().is_none_or(|stream_id| stream_id == recording.stream_id)
            && (!self.has_channel || recording.is_of(&self.connection.channel, recording.stream_id))
    }
}
