//! Lists both Archives, and starts the replications that the model's plan asks for. It keeps nothing that the catalogues do
//! not show, so it can be killed and started again at any time.

use super::claim::{Claim, LONGEST_START};
use super::replication::{Progress, Replication};
use crate::archives::{Archives, find, list};
use crate::attach::Attachment;
use crate::console::say;
use crate::failure::{Exit, Result};
use crate::signals::Stop;
use crate::standby::{Fork, find_fork};
use aconn_archives::Listed;
use aconn_archives::replicate::{self, Options, Task};
use aconn_base::ids::{Position, RecordingId, StreamId, TermId};
use aconn_protocol::{BlockingArchive, Recording};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Each takes one of the primary's replays, of which it has 20 by default.
const STOPPED_AT_ONCE: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Without --watch, a recording is given up after so many failures.
const ATTEMPTS: u32 = 3;
/// Replications are started from one plan for this long, or for so many times as long as the plan took, if that is longer.
/// So the time spent on listing stays a small share, however long the catalogues are.
const SHORTEST_ROUND: Duration = Duration::from_secs(1);
const ROUND_PER_PLAN: u32 = 8;
const PAUSE: Duration = Duration::from_millis(2);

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
    /// What the standby has purged, and gets only with --again.
    pub withheld_bytes: i64,
    /// What the primary purged before the standby had it, if this run has had to copy around that.
    pub lost: Option<Range<Position>>,
    pub state: CopyState,
}

/// What has been tried for one recording of the primary.
#[derive(Default)]
struct Attempts {
    failures: u32,
    last_failure: Option<(Instant, String)>,
    /// The last task that ended well. If the plan still asks for it, it has not helped.
    last_done: Option<Task>,
    /// Since when the plan has asked to extend an empty copy.
    empty_since: Option<Instant>,
    lost: Option<Range<Position>>,
    /// The last cause that was shown.
    said: Option<String>,
}

impl Attempts {
    fn fail(&mut self, cause: String) {
        self.last_failure = Some((Instant::now(), cause));
        self.failures += 1;
    }
}

/// A recording and its copy as they were when their bytes were compared, and the result.
type Comparison = ([Recording; 2], Option<Fork>);

/// One plan, and what the standby has gained since it was made.
struct Round {
    copies: Vec<Listed>,
    next_id: RecordingId,
    /// The initial term ids of the new recordings that this run did not ask for. The plan is out of date for those.
    new_terms: BTreeSet<TermId>,
    own_ids: BTreeSet<RecordingId>,
    end: Instant,
}

pub struct Copier<'a> {
    archives: &'a Archives,
    primary: BlockingArchive,
    standby: BlockingArchive,
    options: Options,
    /// Without --watch, how far each recording went when this began.
    goals: Option<BTreeMap<RecordingId, Position>>,
    /// These two are by the id of the primary's recording.
    attempts: BTreeMap<RecordingId, Attempts>,
    running: BTreeMap<RecordingId, (Task, Replication)>,
    compared: BTreeMap<(RecordingId, RecordingId), Comparison>,
    has_work: bool,
}

impl<'a> Copier<'a> {
    pub fn connect(archives: &'a Archives, attachment: &Attachment, options: Options) -> Result<Self> {
        let (primary, standby) = (archives.connect(attachment, 0)?, archives.connect(attachment, 1)?);
        if BlockingArchive::find_alias(&[&primary, &standby])?.is_some() {
            let address = archives.configs[1].address();
            return Err(Exit::Usage.because(format_args!("the standby on {address} is the primary itself")));
        }
        let (attempts, running, compared) = Default::default();
        Ok(Self { archives, primary, standby, options, goals: None, attempts, running, compared, has_work: true })
    }

    /// The rows are in the order of their ids.
    pub fn poll(&mut self, stop: &Stop) -> Result<Vec<Row>> {
        self.reap()?;
        // The copies come first, so that none seems to be ahead of a recording that is growing.
        let (start, stream_id) = (Instant::now(), self.archives.stream_id());
        let (mut copies, originals) = (list(&self.standby, stream_id)?, list(&self.primary, stream_id)?);
        let wanted = self.within_goals(&originals);
        let mut plan = replicate::plan(&wanted, &copies, self.options);
        // What seems to be lacking may have been purged during the listing.
        if !self.options.again && plan.iter().any(|row| row.task.is_some()) {
            replicate::add_later_traces(&mut copies, list(&self.standby, stream_id)?);
            plan = replicate::plan(&wanted, &copies, self.options);
        }
        let forks = self.find_forks(&originals, &copies)?;
        self.attempts.retain(|&id, _| find(&originals, id).is_some());
        let next_id = copies.last().map_or(RecordingId::FIRST, |last| last.recording.id.next());
        let end = Instant::now() + SHORTEST_ROUND.max(start.elapsed() * ROUND_PER_PLAN);
        let mut round = Round { copies, next_id, new_terms: BTreeSet::new(), own_ids: BTreeSet::new(), end };
        // Those that end during the round may have done only a part, which the next plan shows.
        let were_running = BTreeSet::from_iter(self.running.keys().copied());
        let (mut rows, mut may_start) = (Vec::new(), true);
        self.has_work = false;
        for planned in plan {
            let id = planned.recording_id;
            let Some(original) = find(&originals, id).filter(|it| self.archives.is_chosen(it)) else { continue };
            let mut state = match forks.get(&id) {
                Some(fork) => CopyState::Refused(fork.to_string()),
                None => self.judge(&planned, original, were_running.contains(&id), &round),
            };
            if let (CopyState::Waiting, Some(task), true) = (&state, planned.task, may_start) {
                // Once one has had to wait, so do the rest, which keeps new copies in order.
                may_start = self.start(&original.recording, task, &mut round, stop)?;
                state = if may_start { CopyState::Copying } else { CopyState::Waiting };
            }
            self.has_work |= state == CopyState::Copying || (state == CopyState::Waiting && planned.task.is_some());
            let attempts = self.attempts.entry(id).or_default();
            attempts.lost = attempts.lost.take().or(planned.task.and(planned.lost));
            let lost = attempts.lost.as_ref().map(describe_loss);
            let cause = state.describe().1.or(attempts.last_failure.as_ref().map(|(_, cause)| cause.as_str()));
            let cause = cause.or(lost.as_deref());
            if let Some(cause) = cause.filter(|&cause| self.options.follows && attempts.said.as_deref() != Some(cause))
            {
                say(format_args!("recording {id} is not copied: {cause}"));
            }
            attempts.said = cause.map(str::to_owned);
            if !planned.is_tombstone || state != CopyState::Level {
                rows.push(Row {
                    recording_id: id,
                    copy_id: planned.copy_id,
                    stream_id: planned.stream_id,
                    behind_bytes: planned.lacking_bytes,
                    withheld_bytes: planned.withheld_bytes,
                    lost: attempts.lost.clone(),
                    state,
                });
            }
        }
        rows.sort_by_key(|row| row.recording_id);
        Ok(rows)
    }

    /// Without --watch, only what the primary held at the first poll is to be copied.
    fn within_goals(&mut self, originals: &[Listed]) -> Vec<Listed> {
        if self.options.follows {
            return originals.to_vec();
        }
        let goals = self.goals.get_or_insert_with(|| originals.iter().map(|it| (it.recording.id, it.end)).collect());
        let cut_short = |it: &Listed| Some(Listed { end: it.end.min(*goals.get(&it.recording.id)?), ..it.clone() });
        originals.iter().filter_map(cut_short).collect()
    }

    /// By the id of the primary's recording. Two are compared again only when one of them has changed.
    fn find_forks(&mut self, originals: &[Listed], copies: &[Listed]) -> Result<BTreeMap<RecordingId, Fork>> {
        let (mut earlier, mut forks) = (std::mem::take(&mut self.compared), BTreeMap::new());
        for ids in replicate::doubtful_copies(originals, copies) {
            let (Some(original), Some(copy)) = (find(originals, ids.0), find(copies, ids.1)) else { continue };
            if copy.recording.is_active() || !self.archives.is_chosen(original) {
                continue;
            }
            let versions = [original.recording.clone(), copy.recording.clone()];
            let fork = match earlier.remove(&ids).filter(|(compared, _)| *compared == versions) {
                Some((_, fork)) => fork,
                None => {
                    if copy.end > original.end && !original.recording.is_active() {
                        say(format_args!(
                            "the standby's recording {} goes further than recording {}. After a failover, replicate the \
                             other way too. If the primary's was truncated, the standby still holds what was cut off",
                            ids.1, ids.0
                        ));
                    }
                    find_fork([&self.primary, &self.standby], original, copy)?
                }
            };
            forks.extend(fork.clone().map(|fork| (ids.0, fork)));
            self.compared.insert(ids, (versions, fork));
        }
        Ok(forks)
    }

    /// `Waiting` if its task is to be started, or it waits for that of another recording of its publication.
    fn judge(&mut self, planned: &replicate::Row, original: &Listed, is_running: bool, round: &Round) -> CopyState {
        let attempts = self.attempts.entry(planned.recording_id).or_default();
        let is_followed = self.options.follows && original.recording.is_active();
        let Some(task) = planned.task.filter(|_| !is_running) else {
            attempts.empty_since = None;
            return match planned.is_copying {
                true if is_followed && planned.task.is_none() => CopyState::Following,
                _ if is_running => CopyState::Copying,
                _ if planned.lacking_bytes == 0 => {
                    (attempts.failures, attempts.last_failure) = (0, None);
                    CopyState::Level
                }
                true => CopyState::Copying,
                false => CopyState::Waiting,
            };
        };
        if attempts.last_done.take() == Some(task) && !planned.is_tombstone {
            attempts.fail("the standby has made a copy, and still lacks the same bytes".to_owned());
        }
        // An empty copy may be one that another host has just asked for, and a second replication would reset it.
        let is_empty = task.extends.and_then(|id| find(&round.copies, id)).is_some_and(|copy| copy.bytes() == 0);
        attempts.empty_since = is_empty.then(|| attempts.empty_since.unwrap_or_else(Instant::now));
        match &attempts.last_failure {
            Some((_, cause)) if attempts.failures >= ATTEMPTS && !self.options.follows => {
                CopyState::Failed(cause.clone())
            }
            Some((time, _)) if time.elapsed() < RETRY_PAUSE => CopyState::Copying,
            None if attempts.empty_since.is_some_and(|since| since.elapsed() < LONGEST_START) => CopyState::Copying,
            _ => CopyState::Waiting,
        }
    }

    /// Whether the last plan had anything that is being copied, or is still to be tried.
    pub fn has_work(&self) -> bool {
        self.has_work
    }

    /// Forgets the replications that have ended.
    fn reap(&mut self) -> Result<()> {
        for (id, (task, mut replication)) in std::mem::take(&mut self.running) {
            let progress = replication.poll(&self.standby)?;
            self.note(id, task, replication, progress);
        }
        Ok(())
    }

    fn note(&mut self, id: RecordingId, task: Task, replication: Replication, progress: Progress) {
        let attempts = self.attempts.entry(id).or_default();
        match progress {
            Progress::Failed(cause) => attempts.fail(cause),
            Progress::Ended => (attempts.last_done, attempts.last_failure) = (Some(task), None),
            Progress::Starting | Progress::Running => {
                attempts.last_failure = None;
                self.running.insert(id, (task, replication));
            }
        }
    }

    fn has_room_for(&self, original: &Recording) -> bool {
        let bounded = self.running.values().map(|(_, replication)| replication).filter(|it| it.is_bounded());
        // Two of one session would arrive on the same channel.
        bounded.clone().count() < STOPPED_AT_ONCE && bounded.clone().all(|it| it.session_id() != original.session_id)
    }

    /// Whether nobody else has begun the same since the plan was made.
    fn is_still_due(&self, original: &Recording, task: Task, round: &mut Round) -> Result<bool> {
        for new in self.standby.list(round.next_id, self.archives.stream_id())? {
            round.next_id = new.id.next();
            round.new_terms.extend((!round.own_ids.contains(&new.id)).then_some(new.initial_term_id));
        }
        let is_unchanged = match task.extends {
            Some(id) => self.standby.describe(id)?.as_ref() == find(&round.copies, id).map(|copy| &copy.recording),
            None => true,
        };
        Ok(is_unchanged && !round.new_terms.contains(&original.initial_term_id))
    }

    /// Returns once the standby's catalogue shows the replication, or it has failed. False if it must wait for a new plan.
    fn start(&mut self, original: &Recording, task: Task, round: &mut Round, stop: &Stop) -> Result<bool> {
        let is_over = |round: &Round| stop.is_asked() || Instant::now() > round.end;
        while !self.has_room_for(original) && !is_over(round) {
            self.pause()?;
            self.reap()?;
        }
        let claim = match Claim::take(&self.archives.configs[1])? {
            Some(claim) if !is_over(round) && self.is_still_due(original, task, round)? => claim,
            _ => return Ok(false),
        };
        claim.mark(true)?;
        match Replication::ask(&self.standby, &self.archives.configs[0], original, task, round.next_id)? {
            Err(cause) => self.attempts.entry(original.id).or_default().fail(cause),
            Ok(mut replication) => {
                let progress = loop {
                    match replication.poll(&self.standby)? {
                        Progress::Starting => self.pause()?,
                        progress => break progress,
                    }
                };
                round.own_ids.extend(replication.copy_id);
                self.note(original.id, task, replication, progress);
            }
        }
        claim.mark(false).map(|()| true)
    }

    fn pause(&self) -> Result<()> {
        std::thread::sleep(PAUSE);
        Ok(self.primary.keep_alive()?)
    }
}

pub fn describe_loss(Range { start, end }: &Range<Position>) -> String {
    format!("positions {start} to {end} were purged before the standby had them")
}
