//! What an Archive is to be, and the properties that tell Aeron so.

use crate::failure::{Cause, Result};
use aconn_base::config::Secret;
use aconn_base::ids::StreamId;
use aconn_base::os::Access;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub const CONTROL_STREAM_ID: &str = "aeron.archive.local.control.stream.id";
const FILE_SYNC_LEVEL: &str = "aeron.archive.file.sync.level";
const RECORD_CHECKSUM: &str = "aeron.archive.record.checksum";

/// The properties that an Archive gets unless the user gives others. The terms are small enough for a container's
/// /dev/shm. No log is sparse, since a sparse one faults when that is full.
const DEFAULTS: [&str; 10] = [
    "aeron.threading.mode=SHARED",
    "aeron.archive.threading.mode=SHARED",
    "aeron.ipc.term.buffer.length=4m",
    "aeron.term.buffer.length=2m",
    "aeron.term.buffer.sparse.file=false",
    "aeron.archive.control.term.buffer.sparse=false",
    "aeron.counters.buffer.length=1m",
    "aeron.dir.delete.on.start=true",
    "aeron.dir.delete.on.shutdown=true",
    // Replays do not verify the checksum, since Aeron would then refuse every frame that was recorded without one.
    "aeron.archive.record.checksum=io.aeron.archive.checksum.Crc32c",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    /// Aeron's Java driver, in the Archive's process.
    Own,
    Attached,
}

/// Who may remove data. Those who can use the driver always may.
pub enum Removal {
    Local,
    WithSecret(Secret),
    Open,
}

pub struct Settings {
    pub recordings: PathBuf,
    /// The flag or key that names `recordings`, for advice in errors.
    pub directory_key: &'static str,
    pub driver_directory: PathBuf,
    pub driver: Driver,
    pub access: Access,
    pub syncs: bool,
    /// `HOST:PORT`, and then any parameters of the channel.
    pub udp: Option<String>,
    pub removal: Removal,
    pub jar: Option<PathBuf>,
    /// The user's properties, as `NAME=VALUE`. They win over the defaults.
    pub properties: Vec<String>,
    /// The socket on which systemd awaits the start, as `NOTIFY_SOCKET` names it.
    pub systemd_socket: Option<OsString>,
}

impl Settings {
    /// All of the JVM's properties but those of the directories. Of two with one name, Java takes the later.
    pub fn all_properties(&self) -> Result<Vec<String>> {
        // Level 1 is fdatasync. Aeron refuses a catalogue that is synced less than the recordings.
        let level = self.property(FILE_SYNC_LEVEL).unwrap_or(if self.syncs { "1" } else { "0" });
        let syncing = [format!("{FILE_SYNC_LEVEL}={level}"), format!("aeron.archive.catalog.file.sync.level={level}")];
        let ours = DEFAULTS.map(str::to_owned).into_iter().chain(syncing).chain(self.channels()?);
        Ok(ours.chain(self.properties.iter().cloned()).collect())
    }

    /// The properties that say how this Archive is reached, and how another answers it when it copies from that one.
    fn channels(&self) -> Result<[String; 3]> {
        let (control, host) = match &self.udp {
            None => ("channel.enabled=false".to_owned(), "127.0.0.1"),
            Some(address) => match address.split('|').next().and_then(|endpoint| endpoint.rsplit_once(':')) {
                Some((host, port)) if port.parse::<u16>().is_ok() => {
                    (format!("channel=aeron:udp?endpoint={address}"), host)
                }
                _ => return Err(Cause::Usage.because(format_args!("--udp {address:?} is not HOST:PORT"))),
            },
        };
        Ok([
            format!("aeron.archive.control.{control}"),
            format!("aeron.archive.replication.channel=aeron:udp?endpoint={host}:0"),
            format!("aeron.archive.control.response.channel=aeron:udp?endpoint={host}:0"),
        ])
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().rev().find_map(|property| property.strip_prefix(name)?.strip_prefix('='))
    }

    fn number<T: std::str::FromStr>(&self, name: &str, default: T) -> Result<T> {
        let wrong = |text| Cause::Usage.because(format_args!("-D{name} takes a whole number, not {text:?}"));
        self.property(name).map_or(Ok(default), |text| text.parse().map_err(|_| wrong(text)))
    }

    pub fn mark_directory(&self) -> PathBuf {
        let named = self.property("aeron.archive.mark.file.dir").filter(|name| !name.is_empty());
        named.map_or_else(|| self.recordings.clone(), PathBuf::from)
    }

    pub fn control_stream_id(&self) -> Result<StreamId> {
        self.number(CONTROL_STREAM_ID, StreamId(aconn_shm::java_constants::CONTROL_STREAM_ID_DEFAULT))
    }

    pub fn driver_timeout(&self) -> Result<Duration> {
        self.number("aeron.driver.timeout", 10_000).map(Duration::from_millis)
    }

    /// False if the user has chosen no checksum, or one that is not Aeron's.
    pub fn has_known_checksum(&self) -> bool {
        let is_aerons = |name: &str| {
            let class =
                ["io.aeron.archive.checksum.", "org.agrona.checksum."].iter().find_map(|it| name.strip_prefix(it));
            matches!(class, Some("Crc32" | "Crc32c")) || matches!(name, "CRC-32" | "CRC-32C")
        };
        self.property(RECORD_CHECKSUM).is_none_or(is_aerons)
    }
}
