//! Why a sequencer's sink cannot go on.

use aconn_base::error::{Error, Status};
use aconn_protocol::Fault;

const RESUME: &str = "Create a new sink, and offer again what is above its resume value";

#[derive(Debug, thiserror::Error)]
pub(super) enum SequencerFault {
    #[error("a newer sink has taken over this producerId and replica. Only one may run at a time: close this one")]
    Fenced,
    #[error(
        "the sequencer no longer holds what it had acknowledged to this producerId: it has been rebuilt, or restored \
         from a backup. {RESUME}"
    )]
    Forgotten,
    #[error("accepted messages may not have been committed: {0}. {RESUME}")]
    Unconfirmed(Error),
    #[error("the sequencer has as many producerIds as it can hold, and never forgets one. Use one that it has")]
    Full,
    #[error("the sequencer has been replaced by one that takes only messages of up to {0} bytes. Create a new sink")]
    Shrunk(usize),
}

impl From<SequencerFault> for Error {
    fn from(fault: SequencerFault) -> Self {
        let status = match fault {
            SequencerFault::Fenced => Status::Fenced,
            SequencerFault::Forgotten | SequencerFault::Unconfirmed(_) => Status::SequenceLost,
            SequencerFault::Full | SequencerFault::Shrunk(_) => Status::ClusterFailed,
        };
        status.because(fault.to_string())
    }
}

impl From<SequencerFault> for Fault {
    fn from(fault: SequencerFault) -> Self {
        Error::from(fault).into()
    }
}
