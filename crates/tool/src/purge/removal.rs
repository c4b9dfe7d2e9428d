//! Carries out the steps of a purge. Every trace is written before anything is removed, so it can be killed anywhere.

use super::spacer;
use crate::archives::find;
use crate::failure::{Exit, Result};
use crate::signals::{Stop, TICK};
use aconn_archives::Listed;
use aconn_archives::purge::{Cut, Plan, Segments, Step};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::{Answer, Request};
use aconn_protocol::{BlockingArchive, Recording};
use std::collections::BTreeMap;

/// A replay of this tool's own, or a removal, takes the Archive a moment to end.
const REFUSALS: u32 = 10;
const CHANGED: &str = "it is being replayed, or has just changed";

/// A recording that is over a limit.
pub struct Removal<'a> {
    pub listed: &'a Listed,
    /// What the limits would remove of it.
    pub wanted: Option<Cut>,
    /// What may go of it, and after `carry_out` what has gone.
    pub cut: Option<Cut>,
    /// Why the rest stays.
    pub kept_for: Option<String>,
}

fn steps_for(plan: &Plan, removals: &[Removal]) -> Vec<Step> {
    plan.steps(&removals.iter().filter_map(|removal| Some((removal.listed.recording.id, removal.cut?))).collect())
}

/// The highest id that a trace is written to.
fn last_holder(steps: &[Step]) -> Option<RecordingId> {
    steps
        .iter()
        .filter_map(|step| if let Step::WriteTrace { recording_id, .. } = step { Some(*recording_id) } else { None })
        .max()
}

/// Has those that `is_meant` keep their last segments, so that their removal needs no trace.
fn keep_last_segments(removals: &mut [Removal], is_meant: impl Fn(&Recording) -> bool, reason: &str) {
    for removal in removals.iter_mut().filter(|it| it.cut == Some(Cut::Whole) && is_meant(&it.listed.recording)) {
        removal.cut = Segments::of(removal.listed).cut_before(removal.listed.end);
        removal.kept_for = Some(reason.to_owned());
    }
}

/// `removals` and `listing` are in the order of their ids. After a failure or a signal, only those removals are left that
/// were reached.
pub fn carry_out(
    archive: &BlockingArchive,
    plan: &Plan,
    listing: &[Listed],
    removals: &mut Vec<Removal>,
    stop: &Stop,
) -> Result<()> {
    let mut done = BTreeMap::new();
    let outcome = write_traces(archive, plan, listing, removals).and_then(|steps| {
        let mut remover = Remover { archive, listing, channels: BTreeMap::new(), done: &mut done };
        steps.into_iter().take_while(|_| !stop.is_asked()).try_for_each(|step| remover.take(step))
    });
    removals.retain_mut(|removal| {
        let Some(&cut) = done.get(&removal.listed.recording.id) else { return removal.cut.is_none() };
        if std::mem::replace(&mut removal.cut, cut) != cut {
            removal.kept_for = Some(CHANGED.to_owned());
        }
        true
    });
    outcome
}

/// Gives the steps, whose traces have all been written. Where one cannot be, `removals` is cut down to need none.
fn write_traces(
    archive: &BlockingArchive,
    plan: &Plan,
    listing: &[Listed],
    removals: &mut [Removal],
) -> Result<Vec<Step>> {
    let mut steps = steps_for(plan, removals);
    let writes_traces = last_holder(&steps).is_some();
    if let Some(last) = last_holder(&steps).and_then(|id| find(listing, id))
        && spacer::is_last(archive, last.recording.id)?
        && let Err(cause) = spacer::add(archive, last.recording.id, listing)?
    {
        let (reason, Recording { id, stream_id, .. }) =
            (format!("its trace cannot be written yet: {cause}"), &last.recording);
        keep_last_segments(removals, |recording| recording.id == *id, &reason);
        if last_holder(&steps_for(plan, removals)) == Some(*id) {
            keep_last_segments(removals, |recording| recording.stream_id == *stream_id, &reason);
        }
        steps = steps_for(plan, removals);
    }
    let mut are_written = Ok(true);
    for step in &steps {
        if let (Step::WriteTrace { recording_id, channel }, Ok(true)) = (step, &are_written) {
            are_written =
                find(listing, *recording_id).map_or(Ok(false), |it| write_trace(archive, &it.recording, channel));
        }
    }
    let cleared = if writes_traces { spacer::remove_all(archive) } else { Ok(()) };
    if !are_written? {
        keep_last_segments(removals, |_| true, CHANGED);
        steps = steps_for(plan, removals);
    }
    cleared.map(|()| steps)
}

/// False if `holder` has changed since it was listed, as when another purge has written its own trace there.
fn write_trace(archive: &BlockingArchive, holder: &Recording, channel: &str) -> Result<bool> {
    if archive.describe(holder.id)?.as_ref() != Some(holder) || spacer::is_last(archive, holder.id)? {
        return Ok(false);
    }
    let request = Request::UpdateChannel { recording_id: holder.id, channel: channel.to_owned() };
    Ok(matches!(archive.call(request, &format!("cannot purge recording {}", holder.id))?, Answer::Value(_)))
}

struct Remover<'a> {
    archive: &'a BlockingArchive,
    listing: &'a [Listed],
    /// The channels that this purge has given to recordings.
    channels: BTreeMap<RecordingId, String>,
    /// What has gone of each recording that has been reached.
    done: &'a mut BTreeMap<RecordingId, Option<Cut>>,
}

impl Remover<'_> {
    fn take(&mut self, step: Step) -> Result<()> {
        let (recording_id, cut) = match step {
            Step::WriteTrace { recording_id, channel } => {
                self.channels.insert(recording_id, channel);
                return Ok(());
            }
            Step::Empty { recording_id, .. } | Step::Purge { recording_id } | Step::PurgeTombstone { recording_id } => {
                (recording_id, Cut::Whole)
            }
            Step::PurgeSegments { recording_id, new_start } => (recording_id, Cut::Before(new_start)),
        };
        let whole = match step {
            Step::Empty { start, .. } => Request::Truncate { recording_id, position: start },
            _ => Request::PurgeRecording { recording_id },
        };
        if let Some(listed) = find(self.listing, recording_id) {
            let gone = self.remove(listed, cut, &whole)?;
            self.done.insert(recording_id, gone);
        }
        Ok(())
    }

    /// Gives what was removed, which is less if a replay has yet to pass it. `whole` is the request that removes it all.
    fn remove(&self, listed: &Listed, mut cut: Cut, whole: &Request) -> Result<Option<Cut>> {
        let (archive, before, mut refusals) = (self.archive, &listed.recording, 0);
        let (recording_id, channel) = (before.id, self.channels.get(&before.id).unwrap_or(&before.channel));
        loop {
            // It may have been extended, or another run may have got there first or have put its trace there.
            let Some(now) = archive.describe(recording_id)? else { return Ok(Some(Cut::Whole)) };
            let request = match cut {
                _ if now.session_id != before.session_id => return Ok(None),
                _ if aconn_archives::is_tombstone(&now) && !aconn_archives::is_tombstone(before) => {
                    return Ok(Some(Cut::Whole));
                }
                Cut::Whole if now.stop_position != before.stop_position || now.channel != *channel => return Ok(None),
                Cut::Whole => whole.clone(),
                Cut::Before(new_start) if now.start_position >= new_start => return Ok(Some(cut)),
                Cut::Before(new_start) => Request::PurgeSegments { recording_id, new_start },
            };
            let Err(refusal) = archive.ask(request)?.0 else { return Ok(Some(cut)) };
            refusals += 1;
            if !refusal.is_for_now() && archive.describe(recording_id)? == Some(now) {
                let cause = format!("cannot purge recording {recording_id}: {}", refusal.words);
                return Err(Exit::Unreachable.because(cause));
            } else if refusals < REFUSALS {
                std::thread::sleep(TICK);
            } else {
                let halfway =
                    cut.new_start().map_or(listed.end, |start| Position(start.0.midpoint(before.start_position.0)));
                let Some(less) = Segments::of(listed).cut_before(halfway) else { return Ok(None) };
                cut = less;
            }
        }
    }
}
