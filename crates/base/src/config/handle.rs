//! The top-level keys of a source and of a sink.

use super::driver::Cpu;
use super::values::{Bounded, INT_MAX, Millis, PositiveMillis, choice};
use super::{ArchiveConfig, Channel, DriverConfig, MAX_ARCHIVES, Moment, invalid, parse, routes};
use crate::error::Result;
use crate::ids::StreamId;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;
use std::time::Duration;

const MAX_NAME_BYTES: usize = 256;
/// Aeron's longest message.
const MAX_MESSAGE_BYTES: i64 = 16 << 20;

choice! {
    Mode {
        Live = "LIVE",
        Archive = "ARCHIVE",
        CatchUp = "CATCH_UP",
    }
}

choice! {
    Recordings {
        Latest = "LATEST",
        All = "ALL",
    }
}

choice! {
    Publishers {
        One = "ONE",
        Many = "MANY",
    }
}

choice! {
    Deliver {
        Received = "RECEIVED",
        Recorded = "RECORDED",
    }
}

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
}

/// Declares a config struct with the shared keys first. serde's `flatten` would let unknown keys through.
macro_rules! handle_config {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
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
                    $($field: $default,)*
                }
            }
        }

        impl $name {
            pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
                let config: Self = parse(json.as_ref())?;
                config.check().map(|()| config)
            }

            pub(super) fn check(&self) -> Result<()> {
                if self.driver.is_some() && !self.launch_embedded_driver {
                    return Err(invalid("driver configures the embedded driver, so it needs launchEmbeddedDriver: true"));
                }
                if let Some(archives) = &self.archives {
                    validate_archives(archives, self.archive.is_some())?;
                }
                self.connection().validate(self.uses_archive())?;
                self.validate()
            }

            pub fn connection(&self) -> Connection {
                let default_name = || format!("{} stream {}", self.channel, self.stream_id.0);
                let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
                Connection {
                    channel: self.channel.clone(),
                    stream_id: self.stream_id.id(),
                    destinations: self.destinations.clone(),
                    directory: given(&self.aeron_directory_name).map(PathBuf::from),
                    embedded: self.launch_embedded_driver.then(|| self.driver.clone().unwrap_or_default()),
                    driver_timeout: self.driver_timeout_millis.millis(),
                    reconnect: self.reconnect,
                    conductor_cpu: self.conductor_cpu.map(Cpu::size),
                    name: given(&self.name)
                        .unwrap_or_else(|| crate::text::clip(&default_name(), MAX_NAME_BYTES).to_owned()),
                    archive: self.archive.iter().chain(self.archives.iter().flatten()).next().cloned().unwrap_or_default(),
                    archives: self.archives.clone().unwrap_or_default(),
                    failover: self.failover_millis.millis(),
                }
            }
        }
    };
}

handle_config! {
    /// A source's configuration.
    SourceConfig {
        /// LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags.
        mode: Mode = Mode::Live,
        /// Where the Archive sends replays. Port 0 picks a free port.
        replay_channel: Channel = Channel::default(),
        /// The most fragments read in one poll.
        fragment_limit: Bounded<1, INT_MAX> = Bounded(50),
        /// Payloads are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged.
        binary_mode: bool = false,
        /// Keep what arrives before `start_complete`, and deliver it afterwards.
        cache_event_log: bool = false,
        /// How much `cacheEventLog` keeps before it stops reading.
        cache_limit_bytes: Bounded<0, { i64::MAX }> = Bounded(16 << 20),
        /// Lend copies, which nothing can spoil. Always so with `tether=false`.
        copy_payloads: bool = false,
        /// After a poll has caught up with a burst, the next spins until this much has passed. 3000 suits IPC.
        gather_nanos: Bounded<0, 100_000> = Bounded(0),
        /// A longer message is a MESSAGE_SKIPPED event.
        max_message_bytes: Bounded<1, INT_MAX> = Bounded(MAX_MESSAGE_BYTES),
        /// Where to start with no checkpoint: the LATEST recording, or ALL from the first.
        recordings: Recordings = Recordings::Latest,
        /// The recording of a checkpoint. Alone, it means that recording's start.
        recording_id: Option<Bounded<0, { i64::MAX }>> = None,
        /// The position of a checkpoint.
        start_position: Option<Bounded<{ i64::MIN }, { i64::MAX }>> = None,
        /// How long a source may lag before it goes back to the Archive (CATCH_UP), or is left behind (`tether=false`).
        fall_behind_millis: PositiveMillis = Bounded(500),
        /// Recorded data that was removed before it was read is a GAP event, instead of a failure.
        skip_missing: bool = false,
        /// Follow ONE publisher at a time, or MANY: every publisher of the channel and stream at once.
        publishers: Publishers = Publishers::One,
        /// A token to resume from. It overrides `recordings`.
        checkpoint: Option<String> = None,
        /// A CATCH_UP source may be created before any recording exists.
        await_recording: bool = false,
        /// Deliver a message once it is RECEIVED, or only once it is RECORDED.
        deliver: Deliver = Deliver::Received,
        /// The first value to deliver: a whole number, or an RFC 3339 time. It implies `recordings: ALL`.
        from: Option<Moment> = None,
        /// The first value not to deliver, in mode ARCHIVE: a whole number, or an RFC 3339 time.
        until: Option<Moment> = None,
    }
}

handle_config! {
    /// A sink's configuration.
    SinkConfig {
        /// The largest payload. Aeron's own limit, a term / 8, applies too.
        initial_buffer_capacity: Bounded<1, INT_MAX> = Bounded(4096),
        /// The longest wait in one offer.
        offer_timeout_nanos: Bounded<0, { i64::MAX }> = Bounded(2_000_000_000),
        /// A session of its own. If false, it shares the driver's session for this channel and stream.
        exclusive_publication: bool = true,
        /// The Archive records from the first message.
        record: bool = false,
        /// The longest drain on close.
        close_timeout_millis: Millis = Bounded(5000),
        /// A name that lasts across restarts, for exactly-once output. Needs `record`.
        producer_id: Option<String> = None,
        /// An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call.
        wake_readers: bool = true,
        /// How many of `archives` must be recording.
        min_archives: Bounded<1, { MAX_ARCHIVES as i64 }> = Bounded(1),
        /// Each message's value is the time in nanoseconds since the epoch, which never falls.
        stamp_time: bool = false,
    }
}

fn validate_archives(archives: &[ArchiveConfig], has_archive: bool) -> Result<()> {
    if has_archive {
        return Err(invalid("archive and archives both say how to reach the Archive: give only one"));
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

    /// The connection's channel, and each of its destinations.
    pub fn routes(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(&self.channel).chain(&self.destinations)
    }

    fn validate(&self, uses_archive: bool) -> Result<()> {
        if self.name.len() > MAX_NAME_BYTES {
            return Err(invalid(format_args!("name is {} bytes long; the limit is {MAX_NAME_BYTES}", self.name.len())));
        }
        if let Some(directory) = self.directory.as_ref().filter(|path| path.to_string_lossy().contains('\0')) {
            return Err(invalid(format_args!("aeronDirectoryName {directory:?} holds a NUL character")));
        }
        if !self.destinations.is_empty() && self.channel.get("control-mode") != Some("manual") {
            return Err(invalid("destinations needs a channel with control-mode=manual"));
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

impl SourceConfig {
    /// Whether the source goes on past what has been recorded by the time that it is created.
    pub fn follows(&self) -> bool {
        self.mode == Mode::CatchUp
    }

    pub fn uses_archive(&self) -> bool {
        self.mode != Mode::Live
    }

    /// Whether `(recording_id, position)` is a checkpoint.
    pub fn has_plain_checkpoints(&self) -> bool {
        self.publishers == Publishers::One && self.archives.is_none()
    }

    /// Whether a source that has no token starts with the latest recording, and passes over the earlier ones.
    pub fn starts_with_latest(&self) -> bool {
        self.recordings == Recordings::Latest && self.recording_id.is_none() && self.from.is_none()
    }

    /// A key that is set, and means something only with an Archive.
    fn archive_key(&self) -> Option<&'static str> {
        let keys = [
            ("skipMissing", self.skip_missing),
            ("publishers: MANY", self.publishers == Publishers::Many),
            ("checkpoint", self.checkpoint.is_some()),
            ("awaitRecording", self.await_recording),
            ("deliver: RECORDED", self.deliver == Deliver::Recorded),
            ("archives", self.archives.is_some()),
            ("from", self.from.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn validate(&self) -> Result<()> {
        if let Some(key) = self.archive_key().filter(|_| !self.uses_archive()) {
            return Err(invalid(format_args!("{key} would be ignored in mode LIVE: set mode to ARCHIVE or CATCH_UP")));
        }
        if self.until.is_some() && self.mode != Mode::Archive {
            return Err(invalid("until ends a replay, so it needs mode ARCHIVE"));
        }
        if let (Some(from), Some(until)) = (self.from, self.until)
            && until < from
        {
            return Err(invalid(format_args!("until ({}) is before from ({})", until.0, from.0)));
        }
        match (self.recording_id, self.start_position) {
            (None, Some(position)) => Err(invalid(format_args!(
                "startPosition {} means nothing without recordingId: give both halves of the checkpoint",
                position.0
            ))),
            (Some(id), _) if !self.uses_archive() => Err(invalid(format_args!(
                "recordingId {} would be ignored in mode LIVE: set mode to ARCHIVE or CATCH_UP",
                id.0
            ))),
            (Some(_), _) if self.checkpoint.is_some() => {
                Err(invalid("recordingId and checkpoint both say where to start: give only one"))
            }
            (Some(_), _) if self.publishers == Publishers::Many => Err(invalid(
                "recordingId names one publisher's recording, so with publishers: MANY give a checkpoint token",
            )),
            (Some(_), _) if self.archives.is_some() => {
                Err(invalid("recordingId names a recording of one Archive, so with archives give a checkpoint token"))
            }
            _ if self.mode == Mode::CatchUp && self.channel.get("reliable") == Some("false") => {
                Err(invalid("mode CATCH_UP misses no message, so its channel cannot have reliable=false"))
            }
            // In these modes the channel also picks the recordings, which are read whether or not it carries data.
            _ if self.uses_archive() => routes::check_replay(&self.replay_channel),
            _ => routes::check_source(&self.channel, &self.destinations),
        }
    }
}

impl SinkConfig {
    pub fn uses_archive(&self) -> bool {
        self.record
    }

    fn validate(&self) -> Result<()> {
        if self.channel.is_spy() {
            return Err(invalid(format_args!("channel {} is a spy, which only a source can use", self.channel)));
        }
        self.producer_id.as_deref().map_or(Ok(()), |id| self.validate_producer(id))?;
        if self.stamp_time {
            self.check_owns_values("stampTime")?;
        }
        let listed = self.connection().each_archive().len();
        if self.min_archives.size() > listed {
            return Err(invalid(format_args!("minArchives is {}, but archives lists {listed}", self.min_archives.0)));
        }
        if self.archives.is_some() && !self.record {
            return Err(invalid("archives would be ignored without record: true"));
        }
        routes::check_sink(&self.channel, &self.destinations)
    }

    fn validate_producer(&self, id: &str) -> Result<()> {
        if !(1..=MAX_NAME_BYTES).contains(&id.len()) {
            return Err(invalid(format_args!(
                "producerId is {} bytes long; it must have from 1 to {MAX_NAME_BYTES}",
                id.len()
            )));
        }
        if !self.record {
            return Err(invalid("producerId needs record: true, since what it has sent is read from its recordings"));
        }
        if self.archives.is_some() {
            return Err(invalid("producerId relies on one Archive to fence earlier sinks, so it cannot have archives"));
        }
        if self.stamp_time {
            return Err(invalid("producerId and stampTime both decide each message's value: give only one"));
        }
        self.check_owns_values("producerId")
    }

    /// Refuses a configuration in which another sink, or a driver, could write the message values that `setting` relies
    /// on.
    fn check_owns_values(&self, setting: &str) -> Result<()> {
        if !self.exclusive_publication {
            let cause = "needs a session of its own, so exclusivePublication cannot be false";
            return Err(invalid(format_args!("{setting} {cause}")));
        }
        let connection = self.connection();
        // A driver's timestamp offsets count from the payload, so a negative one is in the frame's header.
        let stamps = |key: &&str| {
            connection.routes().filter_map(|channel| channel.get(key)).any(|at| at == "reserved" || at.starts_with('-'))
        };
        match ["channel-snd-ts-offset", "channel-rcv-ts-offset", "media-rcv-ts-offset"].into_iter().find(stamps) {
            Some(key) => Err(invalid(format_args!(
                "{setting} keeps each message's value in the reserved value, which {key} in the channel overwrites"
            ))),
            None => Ok(()),
        }
    }
}
