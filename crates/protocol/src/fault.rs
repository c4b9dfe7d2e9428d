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
    #[error("no media driver answered in {directory} within {} ms: {absence}. {}", waited.as_millis(), absence.advice())]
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
    #[error(
        "the session has reached its maximum position, so the sink needs a new one. A longer term-length lasts longer"
    )]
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
    #[error("this user may not open its files")]
    Forbidden,
    #[error("this process has no memory in which to map its files")]
    NoMemory,
    #[error("the one that was there, process {0}, has stopped")]
    Stopped(ProcessId),
    /// It is paused, or has died where this process cannot see that.
    #[error("the one that is there, process {0}, is silent")]
    Silent(ProcessId),
    #[error("process {0} is an Aeron driver older than 1.42.0, which is the oldest that is supported: upgrade it")]
    TooOld(ProcessId),
}

impl DriverAbsence {
    fn advice(&self) -> &'static str {
        match self {
            Self::Forbidden => "Run as the driver's user, or in the group that its driver.group names",
            Self::NoMemory => "Give this process more address space, with ulimit -v",
            Self::Silent(_) => "If it is paused, resume it. If it has ended, start another with `aconn driver`",
            Self::Unreadable(_) | Self::Stopped(_) | Self::TooOld(_) => {
                "Start one there with `aconn driver`, correct aeronDirectoryName, or set launchEmbeddedDriver"
            }
        }
    }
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
    NoRoute,
    BadPort,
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
            (RefusalKind::NoRoute, &["network is unreachable"]),
            // A driver also calls an address with a bad port unresolved, so this comes before the unknown host.
            (RefusalKind::BadPort, &["port invalid", "port out of range", "port is required", "invalid format"]),
            (RefusalKind::UnknownHost, &["unknown host", "unable to resolve", "unresolved"]),
            (RefusalKind::Conflict, &["conflicts with existing subscription"]),
        ];
        let lower = words.to_lowercase();
        let found = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)));
        Self {
            kind: found.map_or(RefusalKind::Other, |(kind, _)| *kind),
            doing: doing.to_string(),
            cause: without_padding(&readable(words)),
        }
    }
}

/// Leaves out the parts of a driver's refusal that name no cause, or repeat the channel.
fn without_padding(words: &str) -> String {
    const PADDING: [&str; 8] = [
        "Invalid argument",
        "failed to parse",
        "Unresolved - ",
        "URI: ",
        "uri = ",
        "uri=",
        "unicast bind",
        "correlation_id=",
    ];
    let kept = Vec::from_iter(words.split("; ").filter(|part| !PADDING.iter().any(|start| part.starts_with(start))));
    if kept.is_empty() { words.to_owned() } else { kept.join("; ") }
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
            RefusalKind::NoInterface => "Set interface= to an address or subnet of this machine",
            RefusalKind::ForeignAddress => "A source's endpoint must be an address of this machine",
            RefusalKind::NoRoute => "Check the address in the channel, and this machine's routes",
            RefusalKind::BadPort => "Write each address as HOST:PORT, with further parameters joined by |",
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
        "no Archive answered on {address} within {} ms. Start `aconn archive` on the same driver, which \
         aeronDirectoryName chooses, or set launchEmbeddedArchive. For one on another driver, set \
         archive.controlRequestChannel",
        waited.as_millis()
    )]
    NotFoundOverIpc { address: String, waited: Duration },
    #[error(
        "no Archive answered on {address} within {} ms. Check that one takes requests there, as with `aconn archive \
         --udp`, and that it can reach this machine on archive.controlResponseChannel",
        waited.as_millis()
    )]
    NotFoundOverUdp { address: String, waited: Duration },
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
        let words = after_brackets(after_brackets(line, '[', ']'), '(', ')');
        let says_nothing = words.is_empty() || words.starts_with("generic error") || words.starts_with("Unknown error");
        if !says_nothing && !parts.contains(&words) {
            parts.push(words);
        }
    }
    parts.join("; ")
}

fn after_brackets(line: &str, open: char, close: char) -> &str {
    line.strip_prefix(open).and_then(|rest| rest.split_once(close)).map_or(line, |(_, words)| words).trim()
}

#[test]
fn a_refusal_keeps_the_cause_and_adds_advice() {
    let trace =
        "(101) Network is unreachable\n[connect, socket.c:1] failed to connect\n[add, driver.c:1] uri=aeron:udp";
    assert_eq!(
        Refusal::new("cannot publish", trace).to_string(),
        "cannot publish: Network is unreachable; failed to connect. Check the address in the channel, and this machine's routes"
    );
    assert_eq!(Refusal::new("cannot publish", "(22) Invalid argument").to_string(), "cannot publish: Invalid argument");
}

#[test]
fn aerons_traces_are_cut_down_to_their_words() {
    let trace = "(98) Address already in use\n[aeron_bind, aeron_socket.c:60] failed to bind\n[add, driver.c:1] \n";
    assert_eq!(readable(trace), "Address already in use; failed to bind");
}
