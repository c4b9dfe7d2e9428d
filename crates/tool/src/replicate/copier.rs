//! Decides, from the two catalogues alone, what the standby is to copy next. So it can start again at any time.

use super::claim::{Claim, LONGEST_START};
use crate::archives::{Archives, Held};
use crate::attach::Attachment;
use crate::console::say;
use crate::failure::Result;
use crate::signals::Stop;
use crate::standby::{Fork, Index, find_fork};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId};
use aconn_protocol::BlockingArchive;
use aconn_protocol::archive::{Call, Request};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Each takes one of the primary's replays, of which it has 20 by default.
const STOPPED_AT_ONCE: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Without --watch, a recording is given up after so many failures.
const ATTEMPTS: u32 = 3;
/// Copies are asked for one at a time, so that new ones keep their order. Progress is shown this often meanwhile.
const LONGEST_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum CopyState {
    Waiting,
    Copying,
    /// Both are active.
    Following,
    Level,
    /// Trying again would not help.
    Refused(String),
    Failed(String),
}

impl CopyState {
    pub fn describe(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Waiting => ("waiting", None),
            Self::Copying => ("copying", None),
            Self::Following => ("following", None),
            Self::Level => ("level", None),
            Self::Refused(cause) => ("refused", Some(cause)),
            Self::Failed(cause) => ("failed", Some(cause)),
        }
    }
}

pub struct Row {
    pub recording_id: RecordingId,
    pub copy_id: Option<RecordingId>,
    pub stream_id: StreamId,
    pub behind_bytes: i64,
    pub state: CopyState,
}

/// A replication that has been asked for, and has not been seen to end.
struct Replication {
    call: Call,
    start: Instant,
    /// Where the copy ended then.
    from: Position,
    session_id: SessionId,
    is_bounded: bool,
}

/// What would change if either side were rewritten.
type Versions = (SessionId, Option<EpochMillis>, Option<Position>, RecordingId, Position);

#[derive(Default)]
struct Attempts {
    running: Option<Replication>,
    failures: u32,
    last_failure: Option<(Instant, String)>,
    compared: Option<(Versions, Option<Fork>)>,
    /// The last cause that was shown.
    said: Option<String>,
}

pub struct Copier<'a> {
    archives: &'a Archives,
    primary: BlockingArchive,
    standby: BlockingArchive,
    is_watching: bool,
    /// Without --watch, how far each recording went when this began.
    goals: Option<HashMap<RecordingId, Position>>,
    attempts: HashMap<RecordingId, Attempts>,
}

impl<'a> Copier<'a> {
    pub fn connect(archives: &'a Archives, attachment: &Attachment, is_watching: bool) -> Result<Self> {
        let (primary, standby) = (archives.connect(attachment, 0)?, archives.connect(attachment, 1)?);
        Ok(Self { archives, primary, standby, is_watching, goals: None, attempts: HashMap::new() })
    }

    pub fn poll(&mut self, stop: &Stop) -> Result<Vec<Row>> {
        // The copies come first, so that none seems to be ahead of a recording that is growing.
        let (copies, all) = (self.archives.list(&self.standby)?, self.archives.list(&self.primary)?);
        let (copies, originals, start) = (Index::new(&copies), Index::new(&all), Instant::now());
        let chosen = Vec::from_iter(all.iter().filter(|held| self.archives.is_chosen(held)));
        if !self.is_watching {
            self.goals.get_or_insert_with(|| chosen.iter().map(|held| (held.recording.id, held.end)).collect());
        }
        self.attempts.retain(|id, _| chosen.binary_search_by_key(id, |held| held.recording.id).is_ok());
        let (mut rows, mut is_earlier_waiting) = (Vec::new(), false);
        for original in chosen {
            let id = original.recording.id;
            let Some(goal) = self.goals.as_ref().map_or(Some(original.end), |goals| goals.get(&id).copied()) else {
                continue;
            };
            let (copy, mut attempts) =
                (copies.copy_of(original, &originals), self.attempts.remove(&id).unwrap_or_default());
            let mut state = self.judge(original, copy, goal.min(original.end), &mut attempts)?;
            let may_start =
                start.elapsed() < LONGEST_POLL && !stop.is_asked() && !(copy.is_none() && is_earlier_waiting);
            if state == CopyState::Waiting && may_start && self.has_room_for(original) {
                state = self.start(original, copy, goal, &originals, &mut attempts)?;
            }
            is_earlier_waiting |= copy.is_none() && state == CopyState::Waiting && attempts.failures == 0;
            let cause = state.describe().1.or(attempts.last_failure.as_ref().map(|(_, cause)| cause.as_str()));
            if let Some(cause) = cause.filter(|&cause| self.is_watching && attempts.said.as_deref() != Some(cause)) {
                say(format_args!("recording {id} is not copied: {cause}"));
            }
            attempts.said = cause.map(str::to_owned);
            self.attempts.insert(id, attempts);
            let behind_bytes = (goal - copy.map_or(original.recording.start_position, |copy| copy.end)).max(0);
            let (copy_id, stream_id) = (copy.map(|copy| copy.recording.id), original.recording.stream_id);
            rows.push(Row { recording_id: id, copy_id, stream_id, behind_bytes, state });
        }
        Ok(rows)
    }

    /// `Waiting` if it is to be started.
    fn judge(
        &self,
        original: &Held,
        copy: Option<&Held>,
        goal: Position,
        attempts: &mut Attempts,
    ) -> Result<CopyState> {
        let is_followed = self.is_watching && original.recording.is_active();
        let (is_active, end) =
            copy.map_or((false, original.recording.start_position), |it| (it.recording.is_active(), it.end));
        if let Some(Replication { call, start, from, .. }) = &attempts.running {
            let has_ended = !is_active && copy.is_some() && (end > *from || (end >= goal && !is_followed));
            match call.take() {
                Some(Err(refusal)) => attempts.fail(refusal.words),
                _ if has_ended => (attempts.running, attempts.last_failure) = (None, None),
                _ if is_active => attempts.last_failure = None,
                _ if start.elapsed() > LONGEST_START => {
                    attempts.fail("nothing arrived. See the standby's error log".to_owned())
                }
                _ => return Ok(CopyState::Copying),
            }
        }
        if is_active && (is_followed || end < goal || attempts.running.is_some()) {
            return Ok(if is_followed { CopyState::Following } else { CopyState::Copying });
        }
        if let Some(cause) = copy.map(|copy| self.refusal(original, copy, attempts)).transpose()?.flatten() {
            return Ok(CopyState::Refused(cause));
        }
        Ok(match &attempts.last_failure {
            _ if end >= goal && !is_followed && (copy.is_some() || original.recording.is_active()) => CopyState::Level,
            Some((_, cause)) if attempts.failures >= ATTEMPTS && !self.is_watching => CopyState::Failed(cause.clone()),
            Some((time, _)) if time.elapsed() < RETRY_PAUSE => CopyState::Copying,
            _ => CopyState::Waiting,
        })
    }

    fn refusal(&self, original: &Held, copy: &Held, attempts: &mut Attempts) -> Result<Option<String>> {
        let (ours, theirs) = (&original.recording, &copy.recording);
        if copy.end < ours.start_position && copy.bytes() > 0 {
            let missing = format!("positions {} to {}", copy.end, ours.start_position);
            return Ok(Some(format!("{missing} were purged before its copy, recording {}, had them", theirs.id)));
        }
        // An extension changes the session and the stop time, so this one has had none since it was copied.
        let is_unchanged = copy.end == original.end
            && ours.session_id == theirs.session_id
            && ours.stop_time.zip(theirs.stop_time).is_some_and(|(stopped, copied)| stopped <= copied);
        let versions = (ours.session_id, ours.stop_time, ours.stop_position, theirs.id, copy.end);
        if attempts.compared.as_ref().is_none_or(|(compared, _)| *compared != versions) {
            let fork = if is_unchanged { None } else { find_fork([&self.primary, &self.standby], original, copy)? };
            attempts.compared = Some((versions, fork));
        }
        Ok(attempts.compared.as_ref().and_then(|(_, fork)| fork.as_ref()).map(Fork::to_string))
    }

    fn has_room_for(&self, original: &Held) -> bool {
        let bounded = self.attempts.values().filter_map(|it| it.running.as_ref()).filter(|it| it.is_bounded);
        // Two of one session would arrive on the same channel.
        bounded.clone().count() < STOPPED_AT_ONCE
            && bounded.clone().all(|it| it.session_id != original.recording.session_id)
    }

    fn start(
        &self,
        original: &Held,
        copy: Option<&Held>,
        goal: Position,
        originals: &Index,
        attempts: &mut Attempts,
    ) -> Result<CopyState> {
        let look = || -> Result<Option<(bool, Position)>> {
            let listed = self.standby.list(RecordingId::FIRST, Some(original.recording.stream_id))?;
            let same_terms = listed.into_iter().filter(|it| it.has_terms_of(&original.recording));
            let same_terms = same_terms.map(|it| Held::measure(&self.standby, it)).collect::<Result<Vec<_>>>()?;
            Ok(Index::new(&same_terms).copy_of(original, originals).map(|it| (it.recording.is_active(), it.end)))
        };
        let claim = match Claim::take(&self.archives.configs[1])? {
            Some(claim) if look()? == copy.map(|copy| (false, copy.end)) => claim,
            _ => return Ok(CopyState::Waiting),
        };
        claim.mark(true)?;
        let is_active = original.recording.is_active();
        let from = copy.map_or(original.recording.start_position, |copy| copy.end);
        let has_begun = |(is_copying, end): (bool, Position)| is_copying || end > from || (end >= goal && !is_active);
        let (answer, call) = self.standby.ask(Request::Replicate {
            from: Box::new(self.archives.configs[0].clone()),
            source_recording_id: original.recording.id,
            destination_recording_id: copy.map(|copy| copy.recording.id),
            stop_position: (is_active && !self.is_watching).then_some(goal),
        })?;
        let start = Instant::now();
        while answer.is_ok()
            && !call.is_answered()
            && start.elapsed() < LONGEST_START
            && !look()?.is_some_and(has_begun)
        {
            self.primary.keep_alive()?;
            std::thread::sleep(crate::signals::TICK);
        }
        claim.mark(false)?;
        let (session_id, is_bounded) = (original.recording.session_id, !(is_active && self.is_watching));
        match answer {
            Ok(_) => attempts.running = Some(Replication { call, start, from, session_id, is_bounded }),
            Err(refusal) => attempts.fail(refusal.words),
        }
        Ok(CopyState::Copying)
    }
}

impl Attempts {
    fn fail(&mut self, cause: String) {
        (self.running, self.last_failure) = (None, Some((Instant::now(), cause)));
        self.failures += 1;
    }
}
