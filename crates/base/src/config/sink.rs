//! The top-level keys of a sink.

use super::connection::handle_config;
use super::values::Millis;
use super::{MAX_ARCHIVES, routes, sequencer};

handle_config! {
    /// A sink's configuration.
    SinkConfig {
        /// The largest payload. Aeron's own limit, a term / 8, applies too.
        initial_buffer_capacity: Bounded<1, INT_MAX> = Bounded(4096),
        /// The longest wait in one offer. With `sequencer` it is 10 s by default, which outlasts an election.
        offer_timeout_nanos: Bounded<0, { i64::MAX }> = Bounded(2_000_000_000),
        /// A session of its own. If false, it shares the driver's session for this channel and stream.
        exclusive_publication: bool = true,
        /// The Archive records from the first message.
        record: bool = false,
        /// The longest drain on close.
        close_timeout_millis: Millis = Bounded(5000),
        /// A name that lasts across restarts, for exactly-once output. Needs `record` or `sequencer`.
        producer_id: Option<String> = None,
        /// An offer wakes this library's sources that sleep on the same driver. If false it never makes a system call.
        wake_readers: bool = true,
        /// How many of `archives` must be recording.
        min_archives: Bounded<1, { MAX_ARCHIVES as i64 }> = Bounded(1),
        /// Each message's value is the time in nanoseconds since the epoch, which never falls.
        stamp_time: bool = false,
        /// With `sequencer`, a name. Sinks with one `producerId` and different replicas run side by side.
        replica: Option<String> = None,
    }
}

/// As long as a sequencer's sink takes to refuse offers, so that none is dropped in a change of leader.
const SEQUENCERS_OFFER_TIMEOUT_NANOS: i64 = 10_000_000_000;

impl SinkConfig {
    /// Sets the defaults that depend on other keys. `json` is what it was parsed from.
    fn with_dependent_defaults(mut self, json: &[u8]) -> Result<Self> {
        if self.sequencer.is_some() && parse::<serde_json::Value>(json)?.get("offerTimeoutNanos").is_none() {
            self.offer_timeout_nanos = Bounded(SEQUENCERS_OFFER_TIMEOUT_NANOS);
        }
        Ok(self)
    }

    pub fn uses_archive(&self) -> bool {
        self.record
    }

    fn has_members(&self) -> bool {
        self.sequencer.is_some()
    }

    /// The name in logs and counters of a sink whose channel and stream do not say where it writes.
    fn own_name(&self) -> Option<String> {
        self.sequencer.as_ref().map(|members| format!("sequencer {members} stream {}", self.stream_id.0))
    }

    fn validate(&self) -> Result<()> {
        if self.sequencer.is_some() {
            return self.validate_with_sequencer();
        }
        if self.replica.is_some() || self.egress_channel.is_some() {
            let key = if self.replica.is_some() { "replica" } else { "egressChannel" };
            return Err(invalid(format_args!("{key} would be ignored without sequencer")));
        }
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

    fn validate_with_sequencer(&self) -> Result<()> {
        let default = Self::default();
        let replaced = [
            ("channel", self.channel != default.channel),
            ("record", self.record),
            ("archive", self.archive.is_some()),
            ("archives", self.archives.is_some()),
            ("minArchives", self.min_archives != default.min_archives),
            ("failoverMillis", self.failover_millis != default.failover_millis),
            ("launchEmbeddedArchive", self.launch_embedded_archive),
            ("archiveDirectoryName", self.archive_directory_name != default.archive_directory_name),
        ];
        if let Some((key, _)) = replaced.into_iter().find(|&(_, is_set)| is_set) {
            return Err(invalid(format_args!(
                "sequencer comes in place of {key}, since its members carry and record every message: give only one"
            )));
        }
        if self.stamp_time {
            return Err(invalid(
                "stampTime would be ignored: with sequencer, each message's value is the sequencer's time",
            ));
        }
        if !self.exclusive_publication {
            return Err(invalid("sequencer needs a session of its own, so exclusivePublication cannot be false"));
        }
        if self.replica.is_some() && self.producer_id.is_none() {
            return Err(invalid("replica needs producerId, which names the sequence that the replicas share"));
        }
        sequencer::check_name("producerId", self.producer_id.as_deref())?;
        sequencer::check_name("replica", self.replica.as_deref())?;
        self.egress_channel.as_ref().map_or(Ok(()), sequencer::check_egress)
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
