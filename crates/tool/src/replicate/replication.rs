//! One replication: asks the standby for it, finds the copy that it writes to, and sees it end.

use super::claim::LONGEST_START;
use crate::archives::measure;
use crate::console::say;
use crate::failure::Result;
use aconn_archives::Listed;
use aconn_archives::purge::{Cut, Segments};
use aconn_archives::replicate::Task;
use aconn_base::config::ArchiveConfig;
use aconn_base::ids::{RecordingId, SessionId};
use aconn_protocol::archive::{Call, Request};
use aconn_protocol::{BlockingArchive, Recording};
use std::time::Instant;

pub enum Progress {
    /// The standby has yet to receive anything.
    Starting,
    Running,
    Ended,
    Failed(String),
}

pub struct Replication {
    original: Recording,
    task: Task,
    /// A new copy's is known once the standby lists it, which is with `first_new_id` or a higher one.
    pub copy_id: Option<RecordingId>,
    first_new_id: RecordingId,
    call: Call,
    start: Instant,
}

impl Replication {
    /// Gives the standby's words if it refuses. It has no recording yet from `first_new_id` on that could be the copy.
    pub fn ask(
        standby: &BlockingArchive,
        primary: &ArchiveConfig,
        original: &Recording,
        task: Task,
        first_new_id: RecordingId,
    ) -> Result<Result<Self, String>> {
        let (answer, call) = standby.ask(Request::Replicate {
            from: Box::new(primary.clone()),
            source_recording_id: original.id,
            destination_recording_id: task.extends,
            stop_position: task.stop_position,
        })?;
        let (original, start) = (original.clone(), Instant::now());
        Ok(answer
            .map(|_| Self { original, task, copy_id: task.extends, first_new_id, call, start })
            .map_err(|it| it.words))
    }

    pub fn session_id(&self) -> SessionId {
        self.original.session_id
    }

    /// False if it follows an active recording.
    pub fn is_bounded(&self) -> bool {
        self.task.stop_position.is_some() || !self.original.is_active()
    }

    pub fn poll(&mut self, standby: &BlockingArchive) -> Result<Progress> {
        let copy = match self.copy_id {
            Some(id) => standby.describe(id)?,
            None => {
                let facts = |recording: &Recording| (recording.initial_term_id, recording.start_time);
                let new = standby.list(self.first_new_id, Some(self.original.stream_id))?;
                new.into_iter().find(|copy| facts(copy) == facts(&self.original))
            }
        };
        self.copy_id = self.copy_id.or(copy.as_ref().map(|copy| copy.id));
        let is_empty = self.original.stop_position == Some(self.original.start_position);
        let has_ended = |copy: &Recording| copy.stop_position.is_some_and(|stop| stop > self.task.from || is_empty);
        let progress = match (self.call.take(), &copy) {
            (Some(Err(refusal)), _) => return Ok(Progress::Failed(refusal.words)),
            (_, Some(copy)) if copy.is_active() => Progress::Running,
            (_, Some(copy)) if has_ended(copy) => Progress::Ended,
            _ if self.start.elapsed() < LONGEST_START => return Ok(Progress::Starting),
            _ => return Ok(Progress::Failed("nothing arrived. See the standby's error log".to_owned())),
        };
        if let Some(copy) = copy.filter(|_| self.task.trim_to.is_some()) {
            self.trim(standby, &measure(standby, copy)?)?;
        }
        Ok(progress)
    }

    /// A new copy begins where its original does. This takes off again the segments that the standby did not lack.
    fn trim(&mut self, standby: &BlockingArchive, copy: &Listed) -> Result<()> {
        let position = self.task.trim_to.take_if(|position| copy.end > *position);
        let Some(Cut::Before(new_start)) = position.and_then(|it| Segments::of(copy).cut_before(it)) else {
            return Ok(());
        };
        let recording_id = copy.recording.id;
        if let Err(refusal) = standby.ask(Request::PurgeSegments { recording_id, new_start })?.0 {
            say(format_args!(
                "the standby's recording {recording_id} keeps segments that it did not lack: {}",
                refusal.words
            ));
        }
        Ok(())
    }
}
