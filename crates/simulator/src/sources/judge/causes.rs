//! What in a run's history allows a source to be refused, or to fail, with each status.

use super::evidence::Evidence;
use super::recorded::Account;
use super::rules::Rule;
use super::run::Checkpoint;
use crate::framework::{FaultKind, Inflicted, Millis};
use crate::site::SiteFault::*;
use crate::site::archive::SEGMENT_LENGTH;
use crate::site::truth::{FrameId, Stretch};
use crate::sources::faults::{HostFault, ToolFault};
use aconn_base::config::Mode;
use aconn_base::error::Status;

/// A driver and its clients give up on each other after 10 s, and their heartbeats can be a second old.
const SILENCE_OF_DEATH: Millis = 8500;
/// `archive.timeoutMillis`.
const ARCHIVE_TIMEOUT: Millis = 15_000;

pub fn has_cause(evidence: &Evidence, account: &Account, status: Status) -> bool {
    let (options, run, world) = (evidence.options, evidence.run, &evidence.site.world);
    let gives_up = run.created_at.is_none() || !options.reconnects;
    let has_suffered = |kinds: &[_]| world.has_suffered(kinds, Some(options.host), run.started_at);
    match status {
        Status::DriverLost => gives_up && (has_suffered(&[KillDriver, StepClock]) || has_stood_still(evidence)),
        Status::DriverRefused => gives_up && has_suffered(&[NoCounters, NoSpace]),
        _ if options.mode == Mode::Live => false,
        Status::ArchiveFailed => {
            let stops_replays = [StopReplays, PurgeSegments, Truncate, CutMessage, Purge];
            let was_removed = world.has_suffered(&stops_replays, None, run.started_at)
                || world.has_suffered(&[ToolFault::Retention, ToolFault::RetentionBySize], None, run.started_at);
            (gives_up && (evidence.was_disturbed() || was_removed)) || had_no_room_for_replays(evidence)
        }
        Status::AmbiguousRecording => {
            evidence.follows() && !options.is_many && (had_rivals(evidence) || had_no_latest(evidence))
        }
        Status::NoRecording | Status::BadCheckpoint if nothing_left(evidence, account).is_some() => true,
        Status::NoRecording => {
            had_nothing_to_start_with(evidence)
                || has_other_catalogue(evidence, account)
                || (!options.skips_missing && lacks_data(evidence, account))
        }
        Status::BadCheckpoint => {
            names_another_session(evidence)
                || account.has_reissued_id(evidence)
                || has_other_catalogue(evidence, account)
                || is_misplaced(evidence, account)
                || (run.created_at.is_none() && !options.skips_missing && evidence.later_in_doubt().next().is_some())
        }
        _ => false,
    }
}

/// Whether an Archive lacks a recording or a trace of a publication that the checkpoint can name.
pub fn is_strange_to(evidence: &Evidence, account: &Account, archive: usize) -> bool {
    let is_shown = |it: &Stretch| (it.archive == archive && it.gone_at.is_none()) || it.traces.contains_key(&archive);
    let is_unknown = |publication: usize| !evidence.stretches(publication).any(|(_, it)| is_shown(it));
    let is_lost = |it: &Stretch| !evidence.options.has_token && !is_shown(it);
    has_other_catalogue(evidence, account)
        || evidence.truth.stretches.iter().any(|stretch| is_unknown(stretch.publication) || is_lost(stretch))
}

/// A replay that gets nowhere for the timeout fails a source, even one that reconnects.
fn had_no_room_for_replays(evidence: &Evidence) -> bool {
    let is_shortage = |fault: &Inflicted| [NoCounters.name(), NoSpace.name()].contains(&fault.kind.as_str());
    let mut shortages = evidence.faults(|fault| is_shortage(fault) && evidence.disturbs(fault, None));
    shortages.any(|(start, end)| end.min(evidence.now) - start.max(evidence.run.started_at) >= ARCHIVE_TIMEOUT)
}

fn has_stood_still(evidence: &Evidence) -> bool {
    let is_pause = |fault: &Inflicted| {
        (fault.kind == PauseDriver.name() && fault.victim == evidence.options.host)
            || (fault.kind == HostFault::Pause.name() && fault.victim == evidence.options.name)
    };
    let pauses = evidence.faults(is_pause).filter(|&(_, end)| end >= evidence.run.started_at - SILENCE_OF_DEATH);
    // A clock that steps forward just after the last heartbeat makes that seem older.
    let inflicted = evidence.site.world.inflicted();
    let is_step = |it: &&Inflicted| it.kind == StepClock.name() && it.victim == evidence.options.host;
    let steps =
        inflicted.iter().filter(is_step).filter(|it| *it.span.start() >= evidence.now - SILENCE_OF_DEATH - 2000);
    let (paused, stepped) = (
        pauses.map(|(start, end)| end.min(evidence.now) - start).sum::<Millis>(),
        steps.map(|it| it.amount.max(0)).sum::<Millis>(),
    );
    paused > 0 && paused + stepped >= SILENCE_OF_DEATH
}

fn stretches<'a>(evidence: &Evidence<'a>) -> impl Iterator<Item = &'a Stretch> + use<'a> {
    let evidence = *evidence;
    let is_own =
        move |it: &&Stretch| evidence.options.archives.contains(&it.archive) && evidence.is_picked(it.publication);
    evidence.truth.stretches.iter().filter(is_own)
}

/// Whether one publisher was recorded for the whole timeout of this run, and another beside it.
fn had_rivals(evidence: &Evidence) -> bool {
    let end = |stretch: &Stretch| stretch.stopped_at.unwrap_or(evidence.now);
    let span = |publication: usize| {
        let own = || stretches(evidence).filter(|it| it.publication == publication);
        Some((own().map(|it| it.began_at).min()?, own().map(end).max()?))
    };
    (0..evidence.truth.publications.len()).any(|publication| {
        let Some((start, stop)) = span(publication) else { return false };
        let overlaps =
            |other: &Stretch| other.publication != publication && other.began_at <= stop && start <= end(other);
        stop - start.max(evidence.run.started_at) >= ARCHIVE_TIMEOUT - 1000 && stretches(evidence).any(overlaps)
    })
}

/// Whether an earlier publication than the newest was being recorded all through a create that is to start with the latest.
fn had_no_latest(evidence: &Evidence) -> bool {
    let has_rival_at = |time: Millis| {
        let listed = || stretches(evidence).filter(|it| it.began_at <= time);
        let is_active = |it: &&Stretch| it.stopped_at.is_none_or(|stop| stop >= time);
        listed().filter(is_active).any(|rival| listed().any(|it| it.publication > rival.publication))
    };
    let is_choosing =
        evidence.options.is_latest && evidence.run.checkpoint.is_none() && evidence.run.created_at.is_none();
    let times = evidence.now - ARCHIVE_TIMEOUT + 1000..evidence.now - 1000;
    // It cannot see that there is none while it is cut off, nor until its next look.
    let was_cut_off_at =
        |time: Millis| evidence.options.archives.iter().any(|&it| evidence.was_out(it, time - 100, time + 100));
    is_choosing
        && evidence.run.started_at <= times.start
        && has_rival_at(times.end)
        && times.step_by(100).all(|time| has_rival_at(time) || was_cut_off_at(time))
}

fn names_another_session(evidence: &Evidence) -> bool {
    let is_first = |it: &&Stretch| it.recording_id.0 == 0 && evidence.options.archives.contains(&it.archive);
    let is_named = evidence.options.names_first_recording && evidence.run.checkpoint.is_none();
    is_named && evidence.truth.stretches.iter().filter(is_first).any(|it| !evidence.is_picked(it.publication))
}

fn had_nothing_to_start_with(evidence: &Evidence) -> bool {
    let (options, run) = (evidence.options, evidence.run);
    let is_wanted = |it: &&Stretch| !options.names_first_recording || it.recording_id.0 == 0;
    let was_listed =
        stretches(evidence).filter(is_wanted).any(|it| it.began_at < run.started_at && it.gone_at.is_none());
    let may_wait = options.awaits_recording && !options.names_first_recording;
    run.checkpoint.is_none() && run.created_at.is_none() && !may_wait && !was_listed
}

/// Whether a wipe or a restore has taken a recording that the host knew of, so that its id may be another's now.
fn has_other_catalogue(evidence: &Evidence, account: &Account) -> bool {
    stretches(evidence).any(|it| it.gone_at >= Some(account.first_started_at) && evidence.went_with_its_disk(it))
}

fn nothing_left(evidence: &Evidence, account: &Account) -> Option<Rule> {
    let is_purged = |stretch: &Stretch| stretch.gone_at.is_some() && evidence.traced_since(stretch).is_none();
    let is_named = |stretch: &&Stretch| match evidence.run.checkpoint {
        Some(Checkpoint::Plain(id, _)) => stretch.recording_id >= id && stretch.began_at < evidence.run.started_at,
        _ => account.progress(stretch.publication).last_delivered.is_some(),
    };
    let is_resuming = evidence.run.created_at.is_none() && evidence.run.checkpoint.is_some();
    (is_resuming && stretches(evidence).any(is_purged) && stretches(evidence).filter(is_named).all(is_purged))
        .then_some(Rule::NothingLeft)
}

/// Whether something that the host has not had was recorded and is gone, or may have been.
fn lacks_data(evidence: &Evidence, account: &Account) -> bool {
    let is_checkpoint_gone = |stretch: &Stretch| match evidence.run.checkpoint {
        Some(Checkpoint::Plain(id, _)) => {
            stretch.recording_id == id
                && stretch.gone_at.is_some_and(|time| evidence.run.created_at.is_none_or(|it| time <= it))
        }
        _ => false,
    };
    let lacks_frame = |publication: usize| {
        let frames = evidence.publication(publication).frames.iter().enumerate();
        frames.skip(account.progress(publication).delivered_to).any(|(index, frame)| {
            evidence.stays(frame).any(|stay| stay.removed.is_some() && !account.finished.contains(&stay.stretch))
                && evidence.was_missing(FrameId { publication, index })
        })
    };
    let lacks = |it: usize| lacks_frame(it) || account.unknown_ends(evidence, it).next().is_some();
    // A standby's copy of a trace tells of recordings that it never had.
    let is_told_of =
        |it: &Stretch| evidence.traced_since(it).is_some() && !evidence.options.archives.contains(&it.archive);
    let never_had = |stretch: &Stretch| {
        let frames = evidence.publication(stretch.publication).frames.iter().enumerate();
        frames.skip(account.progress(stretch.publication).delivered_to).any(|(index, frame)| {
            frame.stays.iter().any(|stay| is_told_of(evidence.stretch(stay)))
                && evidence.was_missing(FrameId { publication: stretch.publication, index })
        })
    };
    (0..evidence.truth.publications.len()).any(lacks)
        || evidence.truth.stretches.iter().filter(|it| is_told_of(it)).any(never_had)
        || !account.lives_after_missing_values(evidence).is_empty()
        || stretches(evidence).any(|stretch| is_checkpoint_gone(stretch) || late_start(evidence, stretch).is_some())
}

fn late_start(evidence: &Evidence, stretch: &Stretch) -> Option<Rule> {
    let before = &evidence.publication(stretch.publication).frames[stretch.first_frame.checked_sub(1)?];
    let is_hole = evidence.was_missing(FrameId { publication: stretch.publication, index: stretch.first_frame - 1 });
    (before.end.offset_in(SEGMENT_LENGTH) == 0 && is_hole).then_some(Rule::LateStart)
}

/// Whether the checkpoint, or the place that the source has reached, is no longer a place in its recording.
fn is_misplaced(evidence: &Evidence, account: &Account) -> bool {
    let publications = || 0..evidence.truth.publications.len();
    let is_rewritten = publications().any(|publication| account.unknown_cuts(evidence, publication) > 0);
    let Some(Checkpoint::Plain(id, position)) = evidence.run.checkpoint else {
        return is_rewritten && !evidence.options.skips_missing;
    };
    let stored = evidence.site.archives[evidence.options.archives[0]].catalogue.recordings.get(&id);
    let is_outside = stored.is_none_or(|stored| !(stored.recording.start_position..=stored.end).contains(&position));
    let is_creating = evidence.run.created_at.is_none();
    let was_extended = stored.is_some_and(|stored| evidence.publication(stored.publication).branches.len() > 1);
    (is_rewritten && (was_extended || !evidence.options.skips_missing))
        || (is_outside && is_creating && !evidence.options.skips_missing)
}
