//! The top-level keys of a source.

use super::connection::handle_config;
use super::values::{Secret, choice};
use super::{Moment, routes};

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

choice! {
    Order {
        Publisher = "PUBLISHER",
        Value = "VALUE",
    }
}

handle_config! {
    /// A source's configuration.
    SourceConfig {
        /// LIVE; ARCHIVE replays to the end; CATCH_UP replays, joins live and falls back when it lags.
        #[serde(skip_serializing)]
        #[schemars(with = "Mode", extend("default" = "LIVE"))]
        mode: Option<Mode> = None,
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
        /// Each message's value is the little-endian 64-bit number at this offset of its payload.
        value_offset: Option<Bounded<0, { MAX_MESSAGE_BYTES - 8 }>> = None,
        /// Values never decrease within a publication, so a range may be searched for.
        values_rise: bool = false,
        /// Values are nanoseconds since the epoch, though no mark says so.
        values_are_times: bool = false,
        /// Deliver in each PUBLISHER's order, or in mode ARCHIVE merge the publishers by VALUE.
        order: Order = Order::Publisher,
        /// With no checkpoint, begin this many messages before the end.
        last: Option<Bounded<0, { i64::MAX }>> = None,
        /// With `sequencer`, several streams in their one order, in place of `streamId`.
        stream_ids: Vec<Bounded<1, INT_MAX>> = Vec::new(),
        /// The consensus endpoints of any Aeron Cluster's members, whose committed log is read.
        cluster_log: Option<Members> = None,
        /// With `clusterLog`, the stream on which the members talk to each other.
        consensus_stream_id: Bounded<1, INT_MAX> = Bounded(108),
        /// With `clusterLog`, sent to the cluster's authenticator as it is, and not encrypted.
        #[serde(skip_serializing)]
        cluster_credentials: Option<Secret> = None,
        /// Sent if the cluster's authenticator answers with a challenge.
        #[serde(skip_serializing)]
        cluster_challenge_response: Option<Secret> = None,
    }
}

impl SourceConfig {
    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.reads_cluster_log() { Mode::CatchUp } else { Mode::Live })
    }

    /// Whether the source reads the log of a sequencer or of another Aeron Cluster.
    pub fn reads_cluster_log(&self) -> bool {
        self.sequencer.is_some() || self.cluster_log.is_some()
    }

    /// None of a source's defaults is set from its other keys.
    fn with_dependent_defaults(self, _json: &[u8]) -> Result<Self> {
        Ok(self)
    }

    fn has_members(&self) -> bool {
        self.reads_cluster_log()
    }

    /// Whether the source goes on past what has been recorded by the time that it is created.
    pub fn follows(&self) -> bool {
        self.mode() == Mode::CatchUp
    }

    pub fn uses_archive(&self) -> bool {
        self.mode() != Mode::Live
    }

    /// Whether `(recording_id, position)` is a checkpoint.
    pub fn has_plain_checkpoints(&self) -> bool {
        self.publishers() == Publishers::One && self.archives.is_none() && !self.reads_cluster_log()
    }

    /// Whether a source that has no token starts with the latest recording, and passes over the earlier ones.
    pub fn starts_with_latest(&self) -> bool {
        let implies_all = self.selection().is_range() || self.last.is_some() || self.order == Order::Value;
        self.recordings == Recordings::Latest && self.recording_id.is_none() && !implies_all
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
            ("last", self.last.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    fn validate(&self) -> Result<()> {
        if self.reads_cluster_log() { self.validate_with_log() } else { self.validate_without_log() }?;
        if let Some(key) = self.archive_key().filter(|_| !self.uses_archive()) {
            return Err(invalid(format_args!("{key} would be ignored in mode LIVE: set mode to ARCHIVE or CATCH_UP")));
        }
        self.validate_selection()?;
        if self.cluster_log.is_some() && self.launch_embedded_archive {
            return Err(invalid("clusterLog reads the members' Archives, so it takes no launchEmbeddedArchive"));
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
            (Some(_), _) if self.publishers() == Publishers::Many => Err(invalid(
                "recordingId names one publisher's recording, so with publishers: MANY give a checkpoint token",
            )),
            (Some(_), _) if self.archives.is_some() => {
                Err(invalid("recordingId names a recording of one Archive, so with archives give a checkpoint token"))
            }
            _ if self.mode() == Mode::CatchUp && self.channel.get("reliable") == Some("false") => {
                Err(invalid("mode CATCH_UP misses no message, so its channel cannot have reliable=false"))
            }
            // In these modes the channel also picks the recordings, which are read whether or not it carries data.
            _ if self.uses_archive() => routes::check_replay(&self.replay_channel),
            _ => routes::check_source(&self.channel, &self.destinations),
        }
    }
}
