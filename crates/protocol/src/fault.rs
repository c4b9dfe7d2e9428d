//! What can go wrong with a driver or an Archive. Each becomes a status and a text only when a host is told.

use aconn_base::error::{Error, Status};
use aconn_base::ids::{CounterId, Position, ProcessId, RecordingId};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub type Outcome<T = ()> = Result<T, Fault>;

/// The variant is the fault's scope: only that much is rebuilt.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// The handle needs a new client.
    #[error("lost the media driver in {0}: {1}")]
    DriverLost(PathBuf, DriverLoss),
    #[error(
        "no media driver in {directory} after {} ms ({absence}). Start one there with `aconn driver`, correct \
         aeronDirectoryName, or set launchEmbeddedDriver",
        waited.as_millis()
    )]
    NoDriver { directory: PathBuf, waited: Duration, absence: DriverAbsence },
    /// The client goes on, and the handle asks again for its publication or subscription.
    #[error(transparent)]
    DriverRefused(#[from] Refusal),
    /// The client goes on, and the handle opens a new session with the Archive.
    #[error(transparent)]
    Archive(#[from] ArchiveFault),
    /// The client goes on, and the handles open a new session with the cluster.
    #[error("{0}")]
    Cluster(String),
    /// The client goes on, and the sink gets a new publication.
    #[error("the publication has reached its maximum position; a longer term-length raises it")]
    MaxPosition,
    /// Nothing that could be rebuilt would help, so the handle is finished.
    #[error(transparent)]
    Handle(#[from] Error),
}

impl Fault {
    /// Whether it is the end of a handle's client, and not only of what it had asked for.
    pub fn is_of_driver(&self) -> bool {
        matches!(self, Self::DriverLost(..) | Self::NoDriver { .. })
    }

    /// From the last fault of each of `archives` that has one.
    pub fn too_few<'a>(faults: impl Iterator<Item = Option<&'a Self>>) -> Self {
        let named = faults.enumerate().filter_map(|(index, fault)| Some(format!("archives[{index}]: {}", fault?)));
        ArchiveFault::TooFew(Vec::from_iter(named).join("; ")).into()
    }

    /// What a client that has `waited` for a driver is told. None while it should wait on.
    pub fn of_absence(directory: &Path, absence: &DriverAbsence, waited: Duration, timeout: Duration) -> Option<Self> {
        match absence {
            DriverAbsence::TooOld(_) => {
                let doing = format_args!("cannot use the media driver in {}", directory.display());
                Some(Refusal::new(doing, &absence.to_string()).into())
            }
            _ if waited < timeout => None,
            _ => Some(Self::NoDriver { directory: directory.to_owned(), waited: timeout, absence: absence.clone() }),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let status = match &fault {
            Fault::DriverLost(..) | Fault::NoDriver { .. } => Status::DriverLost,
            Fault::DriverRefused(_) => Status::DriverRefused,
            Fault::Archive(_) => Status::ArchiveFailed,
            Fault::Cluster(_) => Status::ClusterFailed,
            Fault::MaxPosition => Status::MaxPosition,
            Fault::Handle(error) => error.status,
        };
        status.because(fault.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DriverLoss {
    #[error("it has shut down")]
    ShutDown,
    #[error("its process has ended")]
    Exited,
    #[error("its files were deleted or replaced")]
    Replaced,
    #[error("it has been silent for longer than driverTimeoutMillis")]
    Silent,
    #[error("{0}: no answer within driverTimeoutMillis")]
    NoAnswer(String),
    #[error("it has timed this client out")]
    ClientTimedOut,
    #[error("this process was paused for longer than the driver's client liveness timeout")]
    Paused,
    #[error("it sent responses faster than this process read them")]
    Lapped,
    #[error("it gave the unknown counter {0}")]
    UnknownCounter(CounterId),
}

/// Why there is no driver to connect to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DriverAbsence {
    #[error("cnc.dat: {0}")]
    Unreadable(String),
    #[error("the one that was there, process {0}, has stopped")]
    Stopped(ProcessId),
    #[error("process {0} is an Aeron driver older than 1.42.0, which is the oldest that is supported: upgrade it")]
    TooOld(ProcessId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The driver is still closing the socket's last user.
    TryAgain,
    PortInUse,
    NoSpace,
    NoCounters,
    NoInterface,
    ForeignAddress,
    UnknownHost,
    /// Another subscription to the same stream has other options.
    Conflict,
    Other,
}

/// A request that the driver would not carry out.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Refusal {
    pub kind: RefusalKind,
    doing: String,
    cause: String,
}

impl Refusal {
    /// The one place that reads a driver's words: it gives most causes the same code.
    pub fn new(doing: impl fmt::Display, words: &str) -> Self {
        const SIGNS: &[(RefusalKind, &[&str])] = &[
            (RefusalKind::TryAgain, &["please retry"]),
            (RefusalKind::PortInUse, &["already in use"]),
            (RefusalKind::NoSpace, &["insufficient usable storage", "insufficient storage", "no space"]),
            (RefusalKind::NoCounters, &["unable to allocate counter", "no more counter"]),
            (RefusalKind::NoInterface, &["matching interface", "interface matching"]),
            (RefusalKind::ForeignAddress, &["cannot assign requested address"]),
            (RefusalKind::UnknownHost, &["unknown host", "unable to resolve", "unresolved"]),
            (RefusalKind::Conflict, &["conflicts with existing subscription"]),
        ];
        let lower = words.to_lowercase();
        let found = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)));
        Self {
            kind: found.map_or(RefusalKind::Other, |(kind, _)| *kind),
            doing: doing.to_string(),
            cause: readable(words),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.doing, self.cause)?;
        let advice = match self.kind {
            RefusalKind::PortInUse => "Stop the program that holds the port, or choose another",
            RefusalKind::NoSpace => {
                "Free or enlarge the file system (Docker: --shm-size), or lower term-length: a stream takes three terms"
            }
            RefusalKind::NoCounters => {
                "Raise the driver's counters: driver.maxCounters, or aeron.counters.buffer.length"
            }
            RefusalKind::NoInterface => "Set interface= to an address or subnet of this host",
            RefusalKind::ForeignAddress => "A source's endpoint must be an address of this host",
            RefusalKind::UnknownHost => "Check the host name in the channel",
            RefusalKind::Conflict => "Give every subscription to this stream on this driver the same options",
            RefusalKind::TryAgain | RefusalKind::Other => return Ok(()),
        };
        write!(formatter, ". {advice}")
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ArchiveFault {
    #[error(
        "no Archive answered on {address} within {} ms. Start one, or correct archive.controlRequestChannel and \
         archive.controlResponseChannel",
        waited.as_millis()
    )]
    NotFound { address: String, waited: Duration },
    #[error("lost the Archive: it has stopped, or has ended this session")]
    SessionEnded,
    #[error("lost the Archive: it has not answered within archive.timeoutMillis")]
    Silent,
    #[error("it has not answered within failoverMillis")]
    Overdue,
    /// Holds why, for each that is missing.
    #[error("too few of archives are left: {0}")]
    TooFew(String),
    #[error("{doing}: {words}")]
    Refused { doing: String, words: String },
    #[error("the Archive did not begin to record {channel} within {} ms: {cause}", waited.as_millis())]
    NotRecording { channel: String, waited: Duration, cause: String },
    #[error("the Archive stopped recording {recording_id} at position {position}")]
    RecordingStopped { recording_id: RecordingId, position: Position },
}

/// Aeron's errors are traces: in C with a `[function, file:line]` on each line, and in Java with a line for each
/// frame of the stack. This keeps the words.
pub fn readable(trace: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for line in trace.lines().filter(|line| !line.starts_with('\t')).map(str::trim) {
        let located = line.starts_with('[').then(|| line.split_once(']')).flatten();
        let coded = || line.starts_with('(').then(|| line.split_once(')')).flatten();
        let words = located.or_else(coded).map_or(line, |(_, words)| words).trim();
        let says_nothing = words.is_empty() || words.starts_with("generic error") || words.starts_with("Unknown error");
        if !says_nothing && !parts.contains(&words) {
            parts.push(words);
        }
    }
    parts.join("; ")
}

#[test]
fn aerons_traces_are_cut_down_to_their_words() {
    let trace = "(98) Address already in use\n[aeron_bind, aeron_socket.c:60] failed to bind\n[add, driver.c:1] \n";
    assert_eq!(readable(trace), "Address already in use; failed to bind");
}
