//! A session with one member's Archive, and the constant question that shows whether the member is still there.

use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::{Call, Request};
use aconn_protocol::{Archive, Client, Fault, Outcome};
use std::time::{Duration, Instant};

/// How often the Archive is asked how far it has recorded. It is less than the conductor's tick, so no tick is missed.
const ASKING_PERIOD: Duration = Duration::from_millis(80);

pub(super) struct Contact {
    pub archive: Archive,
    recording_id: RecordingId,
    call: Option<Call>,
    next_call: Instant,
    /// The last answer: how far the log is recorded, committed or not. The inner None says that it is not being
    /// recorded, as during an election.
    pub recorded: Option<Option<Position>>,
}

impl Contact {
    pub fn new(archive: Archive, recording_id: RecordingId, now: Instant) -> Self {
        Self { archive, recording_id, call: None, next_call: now, recorded: None }
    }

    /// True once the session is open.
    pub fn poll(&mut self, client: &Client) -> Outcome<bool> {
        if !self.archive.poll()? {
            return Ok(false);
        }
        if let Some(answer) = self.call.take_if(|call| call.is_answered()).and_then(|call| call.take()) {
            let answer = answer.map_err(|refusal| refusal.into_fault("cannot ask for the log's position"))?;
            self.recorded = Some(answer.position());
        }
        if self.call.is_none() && client.now() >= self.next_call {
            self.call = Some(self.archive.call(Request::Position { recording_id: self.recording_id }));
            self.next_call = client.now() + ASKING_PERIOD;
        }
        self.call.iter().filter(|_| self.recorded.is_none()).for_each(|call| call.hurry(client));
        Ok(true)
    }
}

/// Separates the faults that are one member's, and leave the others to be tried, from those of the whole source.
pub(super) fn confine<T>(outcome: Outcome<T>) -> Outcome<Result<T, String>> {
    match outcome {
        Err(fault @ (Fault::Archive(_) | Fault::Cluster(_) | Fault::DriverRefused(_))) => Ok(Err(fault.to_string())),
        outcome => outcome.map(Ok),
    }
}
