//! The truth as it bears on one run of a source: what its Archives hold and held, and what it has had the chance to see.

use super::run::Run;
use crate::framework::{FaultKind, Inflicted, Millis, require};
use crate::site::truth::{Frame, FrameId, Message, Publication, Stay, Stretch, Truth};
use crate::site::{MAIN, Site, SiteFault};
use crate::sources::faults::HostFault;
use crate::sources::options::Options;
use aconn_base::config::Mode;
use aconn_base::event::Event;
use aconn_base::ids::SessionId;
use std::ops::Range;

/// A source that has asked for this many listings in a row knows what was listed before the first, and how far it went. One
/// round lists, the next measures, and the third describes what has stopped.
const LOOKS_TO_KNOW: usize = 4;
/// After this many it has also described again the recordings that had stopped, of which an idle source takes one a round.
const LOOKS_TO_REVISIT: usize = 64;
/// `failoverMillis`.
const FAILOVER: Millis = 1000;
/// A process that was killed holds its streams back until its driver has timed it out.
const AFTERMATH: Millis = 12_000;

/// Names a message by indexes in `Truth::publications` and `Publication::messages`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MessageId {
    pub publication: usize,
    pub index: usize,
}

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub site: &'a Site,
    pub truth: &'a Truth,
    pub run: &'a Run,
    pub options: &'a Options,
    pub now: Millis,
}

impl<'a> Evidence<'a> {
    pub fn new(site: &'a Site, run: &'a Run) -> Self {
        Self { site, truth: &site.truth, run, options: &run.options, now: site.world.now() }
    }

    pub fn follows(&self) -> bool {
        self.options.mode == Mode::CatchUp
    }

    pub fn has_one_archive(&self) -> bool {
        self.options.archives.len() == 1
    }

    pub fn publication(&self, index: usize) -> &'a Publication {
        &self.truth.publications[index]
    }

    pub fn message(&self, id: MessageId) -> &'a Message {
        &self.publication(id.publication).messages[id.index]
    }

    pub fn frames(&self, id: MessageId) -> &'a [Frame] {
        self.publication(id.publication).frames_of(id.index)
    }

    pub fn last_frame(&self, id: MessageId) -> &'a Frame {
        self.frames(id).last().expect("a message has a frame")
    }

    pub fn messages_of(&self, publication: usize) -> impl DoubleEndedIterator<Item = MessageId> + Clone + use<> {
        (0..self.publication(publication).messages.len()).map(move |index| MessageId { publication, index })
    }

    pub fn find(&self, number: u64) -> Option<MessageId> {
        self.truth.publications.iter().enumerate().find_map(|(publication, it)| {
            let index = it.messages.binary_search_by_key(&number, |message| message.number).ok()?;
            Some(MessageId { publication, index })
        })
    }

    pub fn describe(&self, id: MessageId) -> String {
        let (number, start, last) = (self.message(id).number, self.frames(id)[0].start, self.last_frame(id));
        format!("message {number} (publication {}, {start} to {}, {:?})", id.publication, last.end, last.stays)
    }

    pub fn check_labels(&self, id: MessageId, event: &Event) {
        let is_right = (event.position, event.value) == (self.last_frame(id).end.0, self.message(id).value)
            && self.publication(id.publication).has_session(SessionId(event.session_id))
            && event.stream_id == self.publication(id.publication).stream_id.0;
        require!(is_right, "wrong-label", "{} got {} as {event:?}", self.options.name, self.describe(id));
    }

    /// The stretches of one publication on the source's Archives, with their indexes.
    pub fn stretches(&self, publication: usize) -> impl Iterator<Item = (usize, &'a Stretch)> + Clone + use<'a> {
        let (all, archives) = (self.truth.stretches.iter().enumerate(), &self.options.archives);
        all.filter(move |(_, stretch)| stretch.publication == publication && archives.contains(&stretch.archive))
    }

    /// Those on any Archive that were recorded from the stream itself.
    pub fn originals(&self, publication: usize) -> impl Iterator<Item = &'a Stretch> + Clone + use<'a> {
        self.truth.stretches.iter().filter(move |stretch| stretch.publication == publication && !stretch.is_copy)
    }

    /// When it was first recorded.
    pub fn began_at(&self, publication: usize) -> Option<Millis> {
        self.originals(publication).next().map(|stretch| stretch.began_at)
    }

    /// Whether the sink of `later` could not see `earlier` on its Archives, and its clock had been set back since that began.
    pub fn is_ordered_by_slow_clock(&self, earlier: usize, later: usize) -> bool {
        let (from, to) = (self.publication(earlier).branches[0].began_at, self.publication(later).branches[0].began_at);
        let is_step_back =
            |it: &Inflicted| it.kind == SiteFault::StepClock.name() && it.amount < 0 && it.victim == MAIN;
        let is_seen = |it: &Stretch| {
            // An Archive that began to record `later` only afterwards had not answered its sink.
            let has_answered =
                |own: &Stretch| own.archive == it.archive && Some(own.began_at - FAILOVER) <= self.began_at(later);
            it.publication == earlier
                && it.began_at < to
                && it.gone_at.is_none_or(|time| time >= to)
                && self.originals(later).any(has_answered)
        };
        self.faults(is_step_back).any(|(time, _)| (from..=to).contains(&time))
            && !self.truth.stretches.iter().any(is_seen)
    }

    /// When the newest publication was first recorded.
    pub fn last_began_at(&self) -> Option<Millis> {
        (0..self.truth.publications.len()).filter_map(|publication| self.began_at(publication)).max()
    }

    /// Since when one of the source's Archives has held a trace of its recording.
    pub fn traced_since(&self, stretch: &Stretch) -> Option<Millis> {
        self.options.archives.iter().filter_map(|archive| stretch.traces.get(archive).copied()).min()
    }

    /// Whether this run has never been without a trace of it, which says how far it went.
    pub fn is_traced_all_along(&self, stretch: &Stretch) -> bool {
        stretch.traces.contains_key(&stretch.archive) && stretch.gone_at < Some(self.run.started_at)
    }

    pub fn stretch(&self, stay: &Stay) -> &'a Stretch {
        &self.truth.stretches[stay.stretch]
    }

    /// A frame's stays on the source's Archives.
    pub fn stays(&self, frame: &'a Frame) -> impl Iterator<Item = &'a Stay> + Clone + use<'a> {
        let this = *self;
        frame.stays.iter().filter(move |stay| this.options.archives.contains(&this.stretch(stay).archive))
    }

    pub fn is_held(&self, frame: &'a Frame) -> bool {
        self.stays(frame).any(|stay| stay.removed.is_none())
    }

    pub fn is_whole(&self, id: MessageId) -> bool {
        self.frames(id).iter().all(|frame| self.is_held(frame))
    }

    pub fn was_recorded(&self, id: MessageId) -> bool {
        self.frames(id).iter().all(|frame| self.stays(frame).next().is_some())
    }

    /// Whether the source's channel asks for its session.
    pub fn is_picked(&self, publication: usize) -> bool {
        self.options.session_id.is_none_or(|id| self.publication(publication).has_session(id))
    }

    /// Whether its Archive had no recording with a higher id as this run began.
    pub fn had_last_id(&self, stretch: &Stretch) -> bool {
        let is_higher = |it: &&Stretch| it.archive == stretch.archive && it.recording_id > stretch.recording_id;
        self.truth
            .stretches
            .iter()
            .filter(is_higher)
            .all(|it| it.gone_at.is_some() || it.began_at >= self.run.started_at)
    }

    /// Whether its recording went with a wipe or a restore.
    pub fn went_with_its_disk(&self, stretch: &Stretch) -> bool {
        let kinds = [SiteFault::Wipe, SiteFault::Restore, SiteFault::RollBack].map(FaultKind::name);
        self.faults(|fault| kinds.contains(&fault.kind.as_str())).any(|(time, _)| Some(time) == stretch.gone_at)
    }

    /// Whether its Archive was put back, at one of these times, to a backup that is no later than the first of them.
    pub fn was_restored(&self, stretch: &Stretch, times: Range<Millis>) -> bool {
        let kinds = [SiteFault::Restore, SiteFault::RollBack].map(FaultKind::name);
        let is_its = |fault: &Inflicted| self.site.archive_index(&fault.victim) == Some(stretch.archive);
        let backups = Vec::from_iter(self.faults(|fault| fault.kind == SiteFault::Backup.name() && is_its(fault)));
        let is_of_before =
            |time: Millis| !backups.iter().any(|&(taken_at, _)| times.start < taken_at && taken_at < time);
        self.faults(|fault| kinds.contains(&fault.kind.as_str()) && is_its(fault))
            .any(|(time, _)| times.contains(&time) && is_of_before(time))
    }

    pub fn is_of_producer(&self, publication: usize) -> bool {
        self.publication(publication).is_of_producer
    }

    /// For a life of a producer, the first life of its sequence of values.
    pub fn sequence_of(&self, publication: usize) -> Option<usize> {
        if let Some(earlier) = self.publication(publication).resumes_from {
            return self.sequence_of(earlier);
        }
        let is_first = |it: &Publication| it.is_of_producer && it.resumes_after.is_none();
        self.truth.publications[..=publication].iter().rposition(is_first).filter(|_| self.is_of_producer(publication))
    }

    /// Whether no Archive of the source held the frame at `time`, or was on its way to record it.
    fn was_lacking_at(&self, id: FrameId, time: Millis) -> bool {
        let frame = self.truth.frame(id);
        let is_held = |stay: &Stay| stay.since <= time && stay.removed.is_none_or(|(removed_at, _)| time < removed_at);
        let is_coming = |(index, stretch): (usize, &Stretch)| {
            (stretch.began_at..stretch.stopped_at.unwrap_or(Millis::MAX)).contains(&time)
                && stretch.first_frame <= id.index
                && !frame.stays.iter().any(|stay| stay.stretch == index && stay.since <= time)
        };
        frame.written_at <= time && !self.stays(frame).any(is_held) && !self.stretches(id.publication).any(is_coming)
    }

    /// Whether the frame is lacking, or was in this run until a copy, a restore or a late recording brought it.
    pub fn was_missing(&self, id: FrameId) -> bool {
        let (frame, ended_at) = (self.truth.frame(id), self.publication(id.publication).ended_at());
        let was_final = |time: Millis| {
            ended_at.is_some_and(|ended_at| ended_at <= time)
                || self.stays(frame).any(|stay| stay.since <= time)
                || self.truth.stretches.iter().any(|it| (frame.written_at..=time).contains(&it.began_at))
        };
        let mut before_stretches = self.stretches(id.publication).map(|(_, stretch)| stretch.began_at - 1);
        self.was_lacking_at(id, self.now)
            || before_stretches
                .any(|time| time >= self.run.started_at && self.was_lacking_at(id, time) && was_final(time))
    }

    pub fn was_message_missing(&self, id: MessageId) -> bool {
        self.message(id).frames.clone().any(|index| self.was_missing(FrameId { publication: id.publication, index }))
    }

    /// Whether this run has had the time since `time` to learn that the frame is recorded.
    pub fn has_seen_recorded(&self, frame: &'a Frame, time: Millis) -> bool {
        self.stays(frame).any(|stay| {
            let (archive, to) = (self.stretch(stay).archive, stay.removed.map_or(self.now, |(time, _)| time));
            self.has_looked(archive, stay.since.max(time), to, LOOKS_TO_REVISIT)
        })
    }

    fn has_looked(&self, archive: usize, from: Millis, to: Millis, count: usize) -> bool {
        let looks = self.site.archives[archive].looks.get(&self.options.name).map_or(&[][..], Vec::as_slice);
        let looks = &looks[looks.partition_point(|look| look.time <= from.max(self.run.started_at))..];
        let looks = &looks[..looks.partition_point(|look| look.time < to)];
        looks.windows(count).any(|looks| looks[0].session_start == looks[count - 1].session_start)
    }

    /// Whether this run or an earlier one has had the time to learn what an Archive listed throughout `times`.
    pub fn has_any_run_seen(&self, archive: usize, times: Range<Millis>) -> bool {
        let looks = self.site.archives[archive].looks.get(&self.options.name).into_iter().flatten();
        looks.filter(|look| times.contains(&look.time)).count() >= 2 * LOOKS_TO_KNOW
    }

    /// Whether this run knows of what an Archive showed from `from` to `to`.
    pub fn has_seen(&self, archive: usize, from: Millis, to: Millis) -> bool {
        let Some(created_at) = self.run.created_at.filter(|&time| time < to) else { return false };
        let was_asked_at_create =
            self.has_one_archive() || !self.was_out(archive, self.run.started_at - AFTERMATH, created_at);
        (from < self.run.started_at && was_asked_at_create)
            || (self.follows() && self.has_looked(archive, from, to, LOOKS_TO_KNOW))
    }

    /// As `has_seen`, of a change to a recording that had stopped.
    pub fn has_seen_change(&self, archive: usize, from: Millis, to: Millis) -> bool {
        match from < self.run.started_at {
            true => self.has_seen(archive, from, to),
            false => self.follows() && self.has_looked(archive, from, to, LOOKS_TO_REVISIT),
        }
    }

    /// Whether this run knew that the Archive had the frame, while it had.
    pub fn has_seen_stay(&self, frame: &Frame, stay: &Stay) -> bool {
        let (stretch, to) = (self.stretch(stay), stay.removed.map_or(self.now + 1, |(time, _)| time));
        match frame.branch > 0 || stretch.is_copy {
            true => self.has_seen_change(stretch.archive, stay.since, to),
            false => self.has_seen(stretch.archive, stay.since, to),
        }
    }

    /// Whether an Archive has answered this run all the time from `since` on.
    pub fn is_heard(&self, archive: usize, since: Millis) -> bool {
        let since = since.max(self.run.started_at);
        let last_outage = self.faults(|fault| self.disturbs(fault, Some(archive))).map(|span| span.1).max();
        self.has_one_archive()
            || last_outage.is_none_or(|end| {
                end < since - AFTERMATH
                    || (self.has_looked(archive, end, since, LOOKS_TO_KNOW) && !self.is_jammed(archive, end))
            })
    }

    /// An Archive that was killed holds its stream of requests back until it is timed out, also from its successor.
    fn is_jammed(&self, archive: usize, killed_at: Millis) -> bool {
        let looks = self.site.archives[archive].looks.get(&self.options.name).map_or(&[][..], Vec::as_slice);
        let times = looks.iter().map(|look| look.time).chain([self.now]).filter(|&time| time > killed_at);
        let mut pauses = times.clone().zip(times.skip(1)).filter(|&(last, _)| last < killed_at + AFTERMATH);
        pauses.any(|(last, next)| next - last >= FAILOVER)
    }

    pub fn was_out(&self, archive: usize, from: Millis, to: Millis) -> bool {
        self.faults(|fault| self.disturbs(fault, Some(archive))).any(|(start, end)| start <= to && end >= from)
    }

    /// The start and the end of each fault that fits.
    pub fn faults<F: Fn(&Inflicted) -> bool>(&self, fits: F) -> impl Iterator<Item = (Millis, Millis)> + use<F> {
        let inflicted = self.site.world.inflicted();
        Vec::from_iter(inflicted.iter().filter(|it| fits(it)).map(|it| (*it.span.start(), *it.span.end()))).into_iter()
    }

    /// Whether a fault can come between the source and its driver, or that Archive.
    pub fn disturbs(&self, fault: &Inflicted, archive: Option<usize>) -> bool {
        use SiteFault::*;
        let (victim, client) = fault.victim.split_once(':').unwrap_or((&fault.victim, &self.options.name));
        let is_among = |kinds: &[SiteFault]| kinds.iter().any(|kind| kind.name() == fault.kind);
        if victim == MAIN || victim == self.options.host {
            is_among(&[KillDriver, PauseDriver, NoCounters, NoSpace, StepClock])
        } else if victim == self.options.name {
            fault.kind == HostFault::Pause.name()
        } else {
            archive.is_some_and(|archive| self.site.archive_index(victim) == Some(archive))
                && client == self.options.name
                && is_among(&[
                    KillArchive,
                    PauseArchive,
                    Partition,
                    LateAnswers,
                    LostAnswer,
                    PowerCut,
                    Wipe,
                    Restore,
                    RollBack,
                ])
        }
    }

    /// Whether anything has come between this run and its driver or one of its Archives.
    pub fn was_disturbed(&self) -> bool {
        let archives = || self.options.archives.iter().copied().map(Some).chain([None]);
        let mut faults = self.faults(|fault| archives().any(|archive| self.disturbs(fault, archive)));
        // A driver whose clock has been set back takes that much longer to time a dead client out.
        let aftermath = AFTERMATH - self.site.world.host(MAIN).skew.get().min(0);
        faults.any(|(_, end)| end >= self.run.started_at - aftermath)
    }
}
