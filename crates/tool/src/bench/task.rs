//! What there is to measure, and what a worker is told to do.

use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::time::Duration;

/// A way from the near worker to the far one, and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Route {
    /// Two blocking UDP sockets, with no Aeron.
    Sockets,
    Ipc,
    /// Between two `aconn driver`s.
    Udp,
    /// Between drivers that are embedded in the workers.
    EmbeddedUdp,
}

/// What one set of processes measures: a row of latency, and any rows of throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Echo(Route),
    /// Writes and `fdatasync`, with no Aeron.
    Disk,
    Recording,
    UnsyncedRecording,
}

/// The length of a message whose latency is measured.
pub const SHORT: usize = 32;
pub const LONG: usize = 1024;
/// The most that an Archive writes between two syncs, by default.
pub const DISK_BLOCK: usize = 1 << 20;

impl Stage {
    /// Its `id` in JSON.
    pub fn id(self) -> &'static str {
        match self {
            Self::Echo(Route::Sockets) => "sockets",
            Self::Echo(Route::Ipc) => "ipc",
            Self::Echo(Route::Udp) => "udp",
            Self::Echo(Route::EmbeddedUdp) => "udpEmbedded",
            Self::Disk => "fdatasync",
            Self::Recording => "recording",
            Self::UnsyncedRecording => "recordingNoSync",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Echo(Route::Sockets) => "blocking sockets",
            Self::Echo(Route::Ipc) => "IPC",
            Self::Echo(Route::Udp) => "UDP",
            Self::Echo(Route::EmbeddedUdp) => "UDP, embedded drivers",
            Self::Disk => "write and fdatasync",
            Self::Recording => "recording",
            Self::UnsyncedRecording => "recording, --no-sync",
        }
    }

    /// The message length of each of its rows of throughput.
    pub fn throughput_lengths(self) -> &'static [usize] {
        match self {
            Self::Echo(Route::Sockets | Route::Ipc | Route::Udp) | Self::Recording => &[SHORT, LONG],
            Self::Disk => &[DISK_BLOCK],
            Self::Echo(Route::EmbeddedUdp) | Self::UnsyncedRecording => &[],
        }
    }
}

/// One end of a route. A worker binds only to `own`, and sends only to `other`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub route: Route,
    pub own: IpAddr,
    pub other: IpAddr,
    pub driver_directory: String,
}

/// `Near` and `Far` have their control connection as standard input. The others work in the directory of `--dir`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Near {
        end: End,
        row_length: Duration,
    },
    Far {
        end: End,
    },
    Disk {
        row_length: Duration,
    },
    Record {
        stage: Stage,
        driver_directory: String,
        row_length: Duration,
    },
    /// Removes a scratch directory once nobody uses it.
    Sweep,
}
