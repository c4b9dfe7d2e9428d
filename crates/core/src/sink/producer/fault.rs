//! Why a producer cannot go on.

use aconn_base::error::{Error, Status};
use aconn_base::ids::RecordingId;
use aconn_protocol::archive::ReplayFault;
use aconn_protocol::{ArchiveFault, Fault, Recording};

#[derive(Debug, thiserror::Error)]
pub(in crate::sink) enum ProducerFault {
    #[error(
        "a newer sink has taken over this producerId, in recording {0}. Only one may run at a time: close this one"
    )]
    Fenced(RecordingId),
    #[error("another sink has published under this producerId, up to value {0}. Close this one")]
    Overtaken(i64),
    #[error(
        "the last message of this producerId has been removed from {0}, so what it has sent is unknown. Restore that \
         recording, or choose a new producerId"
    )]
    Removed(Box<Recording>),
    #[error("{0} has this producerId, in a form that this version cannot read")]
    UnknownMark(Box<Recording>),
    #[error("accepted messages may not have been recorded: {0}. {RESUME}")]
    Unconfirmed(Error),
    #[error(
        "this sink accepted values up to {accepted}, but the Archive holds {}. {RESUME}",
        recorded.map_or("none".to_owned(), |value| format!("only those up to {value}"))
    )]
    Unrecorded { accepted: i64, recorded: Option<i64> },
    #[error("cannot read this producerId's last value from recording {recording_id}: {}", replay_cause(cause))]
    Unreadable { recording_id: RecordingId, cause: ReplayFault },
    #[error("recording {0}, an earlier one of this producerId, did not stop within archive.timeoutMillis")]
    NotStopped(RecordingId),
    #[error(
        "recording {0} is an earlier one of this producerId. The Archive lists it as active, but is not recording it, \
         and replays none of it. Restart the Archive, which then finds what it holds"
    )]
    Abandoned(RecordingId),
}

const RESUME: &str = "Create a new sink, and offer again what is above its resume value";

fn replay_cause(fault: &ReplayFault) -> String {
    match fault {
        ReplayFault::NoTurn => format!("{fault}, and had none for archive.timeoutMillis"),
        ReplayFault::Unreachable(words) => format!("{words}. A sink's replays come by archive.controlResponseChannel"),
        _ => fault.to_string(),
    }
}

impl From<ProducerFault> for Error {
    fn from(fault: ProducerFault) -> Self {
        let status = match fault {
            ProducerFault::Fenced(_) | ProducerFault::Overtaken(_) => Status::Fenced,
            ProducerFault::Unreadable { .. } | ProducerFault::NotStopped(_) | ProducerFault::Abandoned(_) => {
                Status::ArchiveFailed
            }
            _ => Status::SequenceLost,
        };
        status.because(fault.to_string())
    }
}

impl From<ProducerFault> for Fault {
    fn from(fault: ProducerFault) -> Self {
        match Error::from(fault) {
            // Another session with the Archive may do better.
            Error { status: Status::ArchiveFailed, message } => {
                ArchiveFault::Refused { doing: "cannot resume".to_owned(), words: message }.into()
            }
            error => error.into(),
        }
    }
}
