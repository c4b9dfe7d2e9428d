//! The top-level keys that sources and sinks share.

use super::{ArchiveConfig, Channel, DriverConfig, MAX_ARCHIVES, Members, embedded_archive, invalid};
use crate::error::Result;
use crate::ids::StreamId;
use std::path::PathBuf;
use std::time::Duration;

pub(super) const MAX_NAME_BYTES: usize = 256;

/// The keys that sources and sinks share.
#[derive(Clone, Debug)]
pub struct Connection {
    pub channel: Channel,
    pub stream_id: StreamId,
    pub destinations: Vec<Channel>,
    pub directory: Option<PathBuf>,
    /// The embedded driver's settings, if there is to be one.
    pub embedded: Option<DriverConfig>,
    pub driver_timeout: Duration,
    pub reconnect: bool,
    pub conductor_cpu: Option<usize>,
    pub name: String,
    /// The value of the key `archive`, or the first of `archives`.
    pub archive: ArchiveConfig,
    /// Empty unless the key `archives` is set.
    pub archives: Vec<ArchiveConfig>,
    pub failover: Duration,
    pub sequencer: Option<Members>,
    /// Where the embedded Archive keeps its recordings, if there is to be one.
    pub embedded_archive: Option<PathBuf>,
}

/// Declares a config struct with the shared keys first. serde's `flatten` would let unknown keys through.
macro_rules! handle_config {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        use super::connection::{Connection, MAX_NAME_BYTES, validate_archives};
        use super::driver::Cpu;
        use super::values::{Bounded, INT_MAX, PositiveMillis};
        use super::{ArchiveConfig, Channel, DriverConfig, Members, embedded_archive, invalid, parse};
        use crate::error::Result;
        use std::path::PathBuf;

        $(#[$meta])*
        #[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            /// Any Aeron URI: IPC, UDP unicast, multicast, multi-destination or spy.
            pub channel: Channel,
            /// The stream within the channel.
            pub stream_id: Bounded<1, INT_MAX>,
            /// The UDP destinations of a channel with `control-mode=manual`.
            pub destinations: Vec<Channel>,
            /// The media driver's directory. By default Aeron's, or a private one when embedded.
            pub aeron_directory_name: Option<String>,
            /// Run Aeron's C driver in this process. Handles with the same directory share it.
            pub launch_embedded_driver: bool,
            /// Bounds connecting, and noticing a dead driver.
            pub driver_timeout_millis: PositiveMillis,
            /// Rebuild after the driver or the Archive is lost. If false, that finishes the handle.
            pub reconnect: bool,
            /// The CPU for the library's conductor, a thread that this process's handles on one driver share.
            pub conductor_cpu: Option<Cpu>,
            /// Labels logs and counters. By default made from the channel and stream.
            pub name: Option<String>,
            /// The embedded driver's settings.
            pub driver: Option<DriverConfig>,
            /// How to reach the Archive. By default the one on this driver, over IPC.
            pub archive: Option<ArchiveConfig>,
            /// Several Archives, best first, in place of `archive`.
            pub archives: Option<Vec<ArchiveConfig>>,
            /// How long one of `archives` may be silent before reads and flushes go on without it.
            pub failover_millis: PositiveMillis,
            /// Run Aeron's Archive beside this process, on an embedded driver.
            pub launch_embedded_archive: bool,
            /// Where the embedded Archive keeps its recordings. It is never deleted.
            pub archive_directory_name: String,
            /// A sequencer's members, such as `0=host:9000,1=host:9100,2=host:9200`, in place of `channel` and the Archive keys.
            pub sequencer: Option<Members>,
            /// Where a sequencer's or a cluster's members answer. By default it is chosen for this host.
            pub egress_channel: Option<Channel>,
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    channel: Channel::default(),
                    stream_id: Bounded(10),
                    destinations: Vec::new(),
                    aeron_directory_name: None,
                    launch_embedded_driver: false,
                    driver_timeout_millis: Bounded(10_000),
                    reconnect: true,
                    conductor_cpu: None,
                    name: None,
                    driver: None,
                    archive: None,
                    archives: None,
                    failover_millis: Bounded(1000),
                    launch_embedded_archive: false,
                    archive_directory_name: embedded_archive::DEFAULT_DIRECTORY.to_owned(),
                    sequencer: None,
                    egress_channel: None,
                    $($field: $default,)*
                }
            }
        }

        impl $name {
            pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
                let config = parse::<Self>(json.as_ref())?.with_dependent_defaults(json.as_ref())?;
                config.check().map(|()| config)
            }

            pub(super) fn check(&self) -> Result<()> {
                if self.driver.is_some() && !self.launches_driver() {
                    return Err(invalid("driver configures the embedded driver, so it needs launchEmbeddedDriver: true"));
                }
                if let Some(archives) = &self.archives {
                    validate_archives(archives, self.archive.is_some())?;
                }
                let (connection, launches) = (self.connection(), self.launch_embedded_archive);
                let (archives, has_sequencer) = (connection.each_archive(), self.sequencer.is_some());
                embedded_archive::validate(launches, &self.archive_directory_name, archives, has_sequencer)?;
                connection.validate((self.uses_archive() || launches) && !self.has_members())?;
                self.validate()
            }

            pub fn launches_driver(&self) -> bool {
                self.launch_embedded_driver || self.launch_embedded_archive
            }

            pub fn connection(&self) -> Connection {
                let default_name =
                    || self.own_name().unwrap_or_else(|| format!("{} stream {}", self.channel, self.stream_id.0));
                let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
                Connection {
                    channel: self.channel.clone(),
                    stream_id: self.stream_id.id(),
                    destinations: self.destinations.clone(),
                    directory: given(&self.aeron_directory_name).map(PathBuf::from),
                    embedded: self.launches_driver().then(|| self.driver.clone().unwrap_or_default()),
                    driver_timeout: self.driver_timeout_millis.millis(),
                    reconnect: self.reconnect,
                    conductor_cpu: self.conductor_cpu.map(Cpu::size),
                    name: given(&self.name)
                        .unwrap_or_else(|| crate::text::clip(&default_name(), MAX_NAME_BYTES).to_owned()),
                    archive: self.archive.iter().chain(self.archives.iter().flatten()).next().cloned().unwrap_or_default(),
                    archives: self.archives.clone().unwrap_or_default(),
                    failover: self.failover_millis.millis(),
                    sequencer: self.sequencer.clone(),
                    embedded_archive: embedded_archive::directory(self.launch_embedded_archive, &self.archive_directory_name),
                }
            }
        }
    };
}
pub(super) use handle_config;

pub(super) fn validate_archives(archives: &[ArchiveConfig], has_archive: bool) -> Result<()> {
    if has_archive {
        return Err(invalid(
            "archive and archives both say how to reach the Archive: give only one. Each object in archives takes the keys of archive",
        ));
    }
    if !(1..=MAX_ARCHIVES).contains(&archives.len()) {
        return Err(invalid(format_args!("archives lists {}; it must list from 1 to {MAX_ARCHIVES}", archives.len())));
    }
    for (index, archive) in archives.iter().enumerate() {
        let (channel, stream_id) = (&archive.control_request_channel, archive.control_request_stream_id.id());
        if archives[..index].iter().any(|earlier| earlier.takes_requests_on(channel, stream_id)) {
            return Err(invalid(format_args!("archives lists the Archive on {} twice", archive.address())));
        }
    }
    Ok(())
}

impl Connection {
    /// The Archives that `archives` lists, or else the one of `archive`.
    pub fn each_archive(&self) -> &[ArchiveConfig] {
        if self.archives.is_empty() { std::slice::from_ref(&self.archive) } else { &self.archives }
    }

    /// The stream on which an embedded Archive takes requests.
    pub fn embedded_archive_stream_id(&self) -> StreamId {
        embedded_archive::request_stream_id(self.each_archive()).unwrap_or(self.archive.control_request_stream_id.id())
    }

    /// The connection's channel, and each of its destinations.
    pub fn routes(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(&self.channel).chain(&self.destinations)
    }

    pub(super) fn validate(&self, uses_archive: bool) -> Result<()> {
        if self.name.len() > MAX_NAME_BYTES {
            return Err(invalid(format_args!("name is {} bytes long; the limit is {MAX_NAME_BYTES}", self.name.len())));
        }
        if let Some(directory) = self.directory.as_ref().filter(|path| path.to_string_lossy().contains('\0')) {
            return Err(invalid(format_args!("aeronDirectoryName {directory:?} holds a NUL character")));
        }
        if !self.destinations.is_empty() && self.channel.get("control-mode") != Some("manual") {
            return Err(invalid("destinations needs a channel with control-mode=manual"));
        }
        if let Some(members) = &self.sequencer {
            members.check_sequencer_ports().map_err(|cause| invalid(format_args!("sequencer: {cause}")))?;
        }
        self.embedded.as_ref().map_or(Ok(()), DriverConfig::validate)?;
        if !uses_archive {
            return Ok(());
        }
        if self.each_archive().iter().any(|archive| archive.takes_requests_on(&self.channel, self.stream_id)) {
            return Err(invalid(format_args!(
                "the Archive takes its requests on {} stream {}, and data there would jam it. Choose another \
                 streamId, or move the Archive's aeron.archive.local.control.stream.id (over UDP, \
                 aeron.archive.control.stream.id) and set archive.controlRequestStreamId to match",
                self.channel, self.stream_id
            )));
        }
        self.each_archive().iter().try_for_each(ArchiveConfig::validate)
    }
}
