//! The account of a consumer in the Archive modes: what has become of each message, and whether it came in its turn.

use super::evidence::{Evidence, MessageId};
use super::rules::Rule;
use super::run::Checkpoint;
use crate::framework::{FaultKind, Inflicted, Millis, fail, require};
use crate::site::archive::Stored;
use crate::site::truth::{Frame, Removal, Stay, Stretch};
use crate::site::{MAIN, SiteFault};
use crate::sources::faults::HostFault;
use aconn_base::event::*;
use aconn_base::ids::{Position, SessionId};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Owed,
    /// The manual lets the source begin after it. Once an earlier message of its publication has come, it is owed.
    Optional,
    /// The source must begin after it.
    Barred,
    /// It must not come, and a GAP must say so.
    PassedOver,
    Delivered,
    Reported,
    Excused(Rule),
}

/// What the host has had of one publication.
#[derive(Clone, Default)]
pub struct Progress {
    /// By the indexes of its messages.
    fates: Vec<Fate>,
    /// That of the messages after those.
    pub later_fate: Fate,
    pub last_delivered: Option<MessageId>,
    /// The index of the frame after the last message that was delivered, and of that after the last sized GAP.
    pub delivered_to: usize,
    pub reported_to: usize,
    /// As `reported_to`, in this run. A restart may repeat a GAP that no message has followed.
    pub reported_in_run_to: usize,
    /// This run has delivered some of it.
    pub is_read_in_run: bool,
    /// A SESSION_LEFT has followed its last message.
    pub has_left: bool,
    /// A token was within it when all its recordings went as if they had yet to be copied, and its session has left as UNCLEAN.
    is_taken_as_uncopied: bool,
    /// How many GAPs of -1 it has had in this run.
    pub unsized_gaps: usize,
    /// The source began with a later publication, which was opened at that time, while this one was being recorded.
    pub beside_since: Option<Millis>,
    /// A recording and position have passed it in this run, and a GAP has said so.
    pub is_overlap_reported: bool,
    /// A position whose id has been given to a recording of it. It passes even what is published before there later.
    pub passed_to: Position,
    /// When its session left with all that the Archives will ever hold of it, as far as they showed.
    pub finished_at: Option<Millis>,
}

/// What the host has had of one sequence of a producer's values.
#[derive(Default)]
pub struct Sequence {
    /// The highest value that the source is sure to have seen recorded, and the highest of all.
    pub recorded: Option<i64>,
    pub delivered: Option<i64>,
    /// The last publication that a recording and position have come to, and the highest value of the lives up to there.
    pub passed: Option<(usize, i64)>,
    /// What this run has delivered live since `recorded`, and when.
    pub live: VecDeque<(MessageId, Millis)>,
    /// A GAP has followed the last.
    pub has_gap: bool,
}

pub struct Account {
    pub first_started_at: Millis,
    publications: BTreeMap<usize, Progress>,
    /// The stretches that the host has been seen to be done with, so that removing them is harmless.
    pub finished: BTreeSet<usize>,
    /// Those that only this run knows to be so.
    pub finished_in_run: BTreeSet<usize>,
    pub last_delivered: Option<MessageId>,
    /// The sequences of the producer's values, by their first lives.
    pub sequences: BTreeMap<usize, Sequence>,
}

impl Account {
    pub fn new(now: Millis) -> Self {
        Self {
            first_started_at: now,
            publications: BTreeMap::new(),
            finished: BTreeSet::new(),
            finished_in_run: BTreeSet::new(),
            last_delivered: None,
            sequences: BTreeMap::new(),
        }
    }

    pub fn resume(&mut self) {
        self.finished_in_run.clear();
        self.sequences.values_mut().for_each(|sequence| sequence.live.clear());
        for it in self.publications.values_mut() {
            (it.reported_in_run_to, it.unsized_gaps, it.is_overlap_reported, it.is_read_in_run) = (0, 0, false, false);
        }
    }

    pub fn progress(&self, publication: usize) -> &Progress {
        static UNREAD: Progress = Progress {
            fates: Vec::new(),
            later_fate: Fate::Owed,
            last_delivered: None,
            delivered_to: 0,
            reported_to: 0,
            reported_in_run_to: 0,
            is_read_in_run: false,
            has_left: false,
            is_taken_as_uncopied: false,
            unsized_gaps: 0,
            beside_since: None,
            is_overlap_reported: false,
            passed_to: Position::ZERO,
            finished_at: None,
        };
        self.publications.get(&publication).unwrap_or(&UNREAD)
    }

    pub fn progress_mut(&mut self, publication: usize) -> &mut Progress {
        self.publications.entry(publication).or_default()
    }

    pub fn fate(&self, evidence: &Evidence, id: MessageId) -> Fate {
        let (progress, options, value) = (self.progress(id.publication), evidence.options, evidence.message(id).value);
        match progress.fates.get(id.index).copied().unwrap_or(progress.later_fate) {
            Fate::Delivered => Fate::Delivered,
            _ if !evidence.is_picked(id.publication) || !options.range().contains(&value) => Fate::Barred,
            _ if self.has_had_value(evidence, id) => Fate::Barred,
            Fate::Owed if self.may_have_value_again(evidence, id) => Fate::Optional,
            Fate::Owed if evidence.frames(id)[0].start < progress.passed_to => Fate::Excused(Rule::BarePosition),
            fate => fate,
        }
    }

    pub fn set_fate(&mut self, id: MessageId, fate: Fate) {
        let Progress { fates, later_fate, .. } = self.progress_mut(id.publication);
        fates.resize(fates.len().max(id.index + 1), *later_fate);
        fates[id.index] = fate;
    }

    /// The source may read a publication again from that message on.
    pub fn rewind(&mut self, evidence: &Evidence, first: MessageId) {
        let progress = self.progress_mut(first.publication);
        progress
            .fates
            .iter_mut()
            .skip(first.index)
            .filter(|it| **it == Fate::Delivered)
            .for_each(|it| *it = Fate::Optional);
        let last = progress.fates.iter().rposition(|&fate| fate == Fate::Delivered);
        progress.last_delivered = last.map(|index| MessageId { index, ..first });
        progress.delivered_to = progress.last_delivered.map_or(0, |id| evidence.message(id).frames.end);
    }

    /// The messages of a publication after the last that was delivered.
    pub fn undelivered(&self, evidence: &Evidence, publication: usize) -> impl Iterator<Item = MessageId> + use<> {
        evidence.messages_of(publication).skip(self.progress(publication).last_delivered.map_or(0, |id| id.index + 1))
    }

    /// Whether the host must be given it, or told of its loss.
    pub fn is_due(&self, evidence: &Evidence, id: MessageId) -> bool {
        matches!(self.fate(evidence, id), Fate::Owed | Fate::PassedOver)
            && self.excuse(evidence, id).is_none()
            && !evidence.is_sent_again(id)
    }

    /// A restart may repeat a GAP that no message has followed.
    pub fn may_owe_a_gap(&self) -> bool {
        self.last_delivered.is_none()
    }

    /// Why the source cannot know of a message, unless it finds a hole between two that it delivers.
    pub fn excuse(&self, evidence: &Evidence, id: MessageId) -> Option<Rule> {
        let frames = evidence.frames(id);
        if evidence.is_whole(id) {
            return None;
        }
        let is_cut_short = evidence.is_held(&frames[0]) && !evidence.is_of_producer(id.publication);
        if is_cut_short && evidence.publication(id.publication).overwritten_at(&frames[0], usize::MAX).is_none() {
            return None;
        } else if !evidence.was_recorded(id) {
            return Some(Rule::NeverRecorded);
        } else if self.progress(id.publication).is_taken_as_uncopied {
            return Some(Rule::NotYetCopied);
        }
        let lacking = frames.iter().rfind(|frame| !evidence.is_held(frame))?;
        let excuses = evidence.stays(lacking).map(|stay| self.excuse_removal(evidence, id, lacking, stay));
        excuses.reduce(|one, other| one.and(other))?
    }

    fn excuse_removal(&self, evidence: &Evidence, id: MessageId, frame: &Frame, stay: &Stay) -> Option<Rule> {
        let ((removed_at, removal), stretch) = (stay.removed?, evidence.stretch(stay));
        let overwritten_at = evidence.publication(id.publication).overwritten_at(frame, usize::MAX);
        if overwritten_at.is_some_and(|time| {
            !evidence.has_seen_change(stretch.archive, removed_at.max(evidence.run.started_at), time)
        }) {
            return Some(Rule::OverwrittenUnseen);
        }
        let leaves_sign = match (removal, stretch.gone_at) {
            (Removal::Truncation, _) => false,
            (Removal::Segments, None) if !evidence.was_restored(stretch, removed_at..evidence.now + 1) => true,
            // A trace that is written after a restore tells only of what the backup had.
            _ if evidence
                .traced_since(stretch)
                .is_some_and(|time| !evidence.was_restored(stretch, removed_at..time)) =>
            {
                true
            }
            (_, gone_at) => {
                self.has_checkpoint_within(evidence, stay)
                    || gone_at.is_some_and(|time| {
                        // A restore takes the sign of purged segments away.
                        !evidence.was_restored(stretch, removed_at..evidence.run.started_at)
                            && evidence.has_seen(stretch.archive, removed_at, time)
                    })
            }
        };
        (!leaves_sign && !evidence.has_seen_stay(frame, stay)).then_some(Rule::RemovedUnseen)
    }

    /// Whether the host stopped reading within that stay's recording, and nothing is left to go on from.
    fn has_checkpoint_within(&self, evidence: &Evidence, stay: &Stay) -> bool {
        let &Stretch { publication, archive, recording_id, .. } = evidence.stretch(stay);
        // A recording that a wipe has taken and a backup has brought back is as if it had been truncated.
        let restored = evidence.site.archives[archive].catalogue.recordings.get(&recording_id);
        let is_own = |stored: &Stored| stored.publication == publication;
        let was_wiped = evidence.went_with_its_disk(evidence.stretch(stay));
        let has_returned = evidence.stretches(publication).any(|(_, it)| {
            (it.archive, it.recording_id) == (archive, recording_id)
                && stay.removed.is_some_and(|(time, _)| it.began_at >= time)
        });
        // The host can only have had its messages from a copy.
        let was_never_there = stay.removed.is_some_and(|(time, _)| time < self.first_started_at);
        // A token that has read on live beyond an earlier recording may never have heard of this one.
        let own = evidence.stretch(stay);
        let has_earlier =
            evidence.stretches(publication).any(|(_, it)| it.gone_at.is_none() && it.began_at < own.began_at);
        let is_unheard_of = evidence.options.has_token
            && has_earlier
            && !evidence.has_any_run_seen(archive, own.began_at..evidence.run.checkpoint_at.unwrap_or(evidence.now));
        if has_returned
            || was_never_there
            || is_unheard_of
            || restored.is_some_and(|stored| is_own(stored) && (was_wiped || !stored.is_tombstone()))
        {
            return false;
        }
        let progress = self.progress(publication);
        let last = if evidence.options.has_token { progress.last_delivered } else { self.last_delivered };
        let is_within =
            |frame: &Frame| frame.stays.iter().any(|it| it.stretch == stay.stretch) && !evidence.is_held(frame);
        // With several Archives, a token is within the publication, which one recording can show to have ended.
        let may_have_ended = last.is_some_and(|last| {
            let next = evidence.publication(publication).frames.get(evidence.message(last).frames.end);
            let ends_there =
                |it: &Stay| next.is_some_and(|next| next.stays.iter().all(|own| own.stretch != it.stretch));
            let removed_at = |it: &Stay| it.removed.map(|(time, _)| time);
            evidence.stays(evidence.last_frame(last)).any(|it| ends_there(it) && removed_at(it) > removed_at(stay))
        });
        let is_all_gone = !progress.has_left
            && !may_have_ended
            && evidence.stretches(publication).all(|(_, it)| it.gone_at.is_some());
        // Before a failover it has read a copy to its end.
        let has_finished_copy = progress.has_left
            && last.is_some_and(|last| {
                let next = evidence.publication(publication).frames.get(evidence.message(last).frames.end);
                let ends_there =
                    |it: &Stay| next.is_some_and(|next| next.stays.iter().all(|own| own.stretch != it.stretch));
                let is_elsewhere = |it: &&Stay| !evidence.options.archives.contains(&evidence.stretch(it).archive);
                evidence.site.world.has_suffered(&[HostFault::FailOver], None, 0)
                    && evidence.last_frame(last).stays.iter().filter(is_elsewhere).any(ends_there)
            });
        let names_another = matches!(evidence.run.checkpoint, Some(Checkpoint::Plain(id, _)) if id != evidence.stretch(stay).recording_id);
        // Of several copies that have had its last message, it may know only one.
        let has_twin =
            |last: MessageId| evidence.stretch(stay).is_copy && evidence.stays(evidence.last_frame(last)).count() > 1;
        !names_another
            && !has_finished_copy
            && !last.is_some_and(has_twin)
            && last.is_some_and(|last| is_within(evidence.last_frame(last)))
            && (evidence.has_one_archive() || is_all_gone)
    }

    pub fn message(&mut self, evidence: &Evidence, id: MessageId, event: &Event) {
        let name = &evidence.options.name;
        let described = || evidence.describe(id);
        // Its recording may have been made since the create.
        if self.fate(evidence, id) == Fate::Delivered
            && evidence.last_frame(id).stays.iter().any(|it| it.since >= evidence.run.started_at)
        {
            self.allow_repeats(evidence);
            self.allow_copied_back(evidence, id);
        }
        self.owe_values_between(evidence, id);
        self.allow_one_that_turns_up(evidence, id);
        match self.fate(evidence, id) {
            Fate::Delivered => fail!("repeat", "{name} got {} again", described()),
            Fate::Barred if self.has_had_value(evidence, id) => {
                fail!("repeat", "{name} has had the value of {}", described())
            }
            Fate::Barred | Fate::PassedOver => fail!("not-asked-for", "{name} got {}", described()),
            _ => {}
        }
        let previous = self.progress(id.publication).last_delivered;
        require!(previous.is_none_or(|it| it.index < id.index), "out-of-order", "{name} got {} late", described());
        let is_recorded = evidence.was_recorded(id);
        require!(is_recorded || !evidence.options.delivers_recorded, "unrecorded", "{name} got {}", described());
        if !evidence.options.has_token {
            let is_named = evidence.stretches(id.publication).any(|(_, it)| it.recording_id.0 == event.recording_id);
            require!(is_named, "wrong-label", "{name} got {} as of recording {}", described(), event.recording_id);
        }
        self.pass_those_before(evidence, id);
        let is_switch = self.last_delivered.is_none_or(|last| last.publication != id.publication);
        if previous.is_none() || (is_switch && !evidence.options.is_many) {
            self.check_turn(evidence, id);
        }
        let progress = self.progress_mut(id.publication);
        if previous.is_none() {
            let later = progress.fates.iter_mut().skip(id.index).chain([&mut progress.later_fate]);
            later.filter(|fate| **fate == Fate::Optional).for_each(|fate| *fate = Fate::Owed);
        }
        (progress.last_delivered, progress.delivered_to) = (Some(id), evidence.message(id).frames.end);
        (progress.has_left, progress.is_taken_as_uncopied, progress.is_read_in_run) = (false, false, true);
        self.set_fate(id, Fate::Delivered);
        self.last_delivered = Some(id);
        self.take_value(evidence, id, event.flags & ACONN_FLAG_REPLAYED != 0);
    }

    /// Settles each message that lies between the last of its publication and `next`.
    fn pass_those_before(&mut self, evidence: &Evidence, next: MessageId) {
        let (publication, branch) = (evidence.publication(next.publication), evidence.last_frame(next).branch);
        let has_begun = self.progress(next.publication).last_delivered.is_some();
        for id in self.undelivered(evidence, next.publication).take_while(|&id| id != next) {
            if self.fate(evidence, id) != Fate::Owed {
                continue;
            }
            // The start of a publication that was copied in behind this run, which had begun it with a later recording.
            let listed_at = evidence.stays(evidence.last_frame(next)).map(|stay| evidence.stretch(stay).began_at).min();
            let is_behind = |stay: &Stay| {
                evidence.stretch(stay).is_copy && Some(stay.since) > listed_at && stay.since > evidence.run.started_at
            };
            if !has_begun && evidence.was_recorded(id) && evidence.stays(evidence.last_frame(id)).all(is_behind) {
                self.set_fate(id, Fate::Optional);
                continue;
            }
            let leaves_hole = has_begun && publication.overwritten_at(evidence.last_frame(id), branch).is_none();
            match self.excuse(evidence, id).filter(|_| !leaves_hole) {
                Some(rule) => self.set_fate(id, Fate::Excused(rule)),
                None => fail!("silent-loss", "{} passed {} in silence", evidence.options.name, evidence.describe(id)),
            }
        }
    }

    /// All that had to be read before the publication of `next` must be settled.
    fn check_turn(&mut self, evidence: &Evidence, next: MessageId) {
        let Some(began_at) = evidence.began_at(next.publication) else { return };
        let listed_at = evidence.stretches(next.publication).map(|(_, it)| it.began_at).min().unwrap_or(began_at);
        let has_order =
            |&it: &usize| it != next.publication && !evidence.is_ordered_by_slow_clock(it, next.publication);
        for earlier in (0..evidence.truth.publications.len()).filter(has_order) {
            let originals = evidence.originals(earlier);
            let has_stopped_before = originals.clone().all(|it| it.stopped_at.is_some_and(|time| time < began_at));
            // With ONE and one Archive, recordings that overlap are read in the order in which they began.
            let is_ahead = |stay: &Stay| {
                let is_in_line =
                    !evidence.options.is_many && evidence.has_one_archive() && originals.clone().count() == 1;
                has_stopped_before || (is_in_line && evidence.stretch(stay).began_at < began_at)
            };
            let was_on_offer =
                |stay: &Stay| is_ahead(stay) && (evidence.follows() || stay.since < evidence.run.started_at);
            // With ONE, what an Archive that answers holds of an earlier publication comes first, whatever a silent one has.
            let is_stop_known = !evidence.options.is_many
                || evidence.stretches(earlier).all(|(_, it)| evidence.is_heard(it.archive, listed_at));
            let skipped = self.next_on_offer(evidence, earlier, listed_at, was_on_offer).filter(|_| is_stop_known);
            if let Some(id) = skipped {
                let (name, kind) =
                    (&evidence.options.name, if evidence.is_whole(id) { "skipped" } else { "silent-loss" });
                fail!(
                    kind,
                    "{name} got {}, with no word of the earlier {}",
                    evidence.describe(next),
                    evidence.describe(id)
                );
            }
            let has_more = self
                .undelivered(evidence, earlier)
                .any(|id| self.fate(evidence, id) == Fate::Owed && evidence.was_recorded(id));
            if has_stopped_before && !has_more && evidence.has_one_archive() && !evidence.options.has_range() {
                self.finished.extend(evidence.stretches(earlier).filter(|(_, it)| !it.is_copy).map(|(index, _)| index));
            }
        }
    }

    /// The next message of a publication that is due, if the source could have settled it by `time`.
    fn next_on_offer(
        &self,
        evidence: &Evidence,
        publication: usize,
        time: Millis,
        fits: impl Fn(&Stay) -> bool,
    ) -> Option<MessageId> {
        let id = self.undelivered(evidence, publication).find(|&id| self.is_due(evidence, id))?;
        let is_whole = evidence.is_whole(id);
        let is_on_offer = |stay: &Stay| {
            let stretch = evidence.stretch(stay);
            let is_late_copy = stretch.is_copy && stay.since >= time.max(evidence.run.started_at);
            let is_readable = stay.removed.is_none() && silence(evidence, stretch.archive, time).is_none();
            fits(stay) && !is_late_copy && (is_readable || !is_whole)
        };
        // Nothing is missing until every Archive has answered without it.
        let is_sure = is_whole || evidence.options.archives.iter().all(|&it| silence(evidence, it, time).is_none());
        (is_sure && evidence.frames(id).iter().all(|frame| evidence.stays(frame).any(is_on_offer))).then_some(id)
    }

    pub fn notice(&mut self, evidence: &Evidence, event: &Event) {
        match event.kind {
            ACONN_EVENT_GAP => self.gap(evidence, event),
            ACONN_EVENT_SESSION_JOINED => self.session_joined(evidence, SessionId(event.session_id)),
            ACONN_EVENT_SESSION_LEFT => self.session_left(evidence, event),
            ACONN_EVENT_REPLAY_ENDED => self.check_nothing_left(evidence),
            _ => {}
        }
    }

    /// A publication that had been finished is open again, and its token says so until the session leaves.
    fn session_joined(&mut self, evidence: &Evidence, session_id: SessionId) {
        let joined = self.publications.iter_mut().filter(|(it, _)| evidence.publication(**it).has_session(session_id));
        joined.for_each(|(_, progress)| progress.finished_at = None);
    }

    fn session_left(&mut self, evidence: &Evidence, event: &Event) {
        let is_its = |&index: &usize| evidence.publication(index).has_session(SessionId(event.session_id));
        let publications = Vec::from_iter((0..evidence.truth.publications.len()).filter(is_its));
        publications.iter().for_each(|&publication| self.progress_mut(publication).has_left = true);
        if event.flags & ACONN_FLAG_UNCLEAN != 0 {
            for &publication in
                publications.iter().filter(|_| matches!(evidence.run.checkpoint, Some(Checkpoint::Token(_))))
            {
                let stretches = || evidence.stretches(publication).map(|(_, stretch)| stretch);
                // The trace of an earlier recording shows nothing of the one that the token was in.
                let last = self.progress(publication).last_delivered.map(|id| evidence.last_frame(id));
                let is_elsewhere = |index: usize| last.is_some_and(|it| it.stays.iter().all(|it| it.stretch != index));
                let is_absent = evidence.stretches(publication).all(|(index, it)| {
                    let is_earlier = is_elsewhere(index) && it.first_frame < self.progress(publication).delivered_to;
                    match it.gone_at {
                        Some(_) => evidence.traced_since(it).is_none() || is_earlier,
                        // A copy that ends before the token is what a standby that lags has.
                        None => it.is_copy && is_earlier,
                    }
                });
                // The event may be of another publication that has the same session id.
                let stays_so = publications.len() > 1 && self.progress(publication).is_taken_as_uncopied;
                self.progress_mut(publication).is_taken_as_uncopied = stays_so
                    || (is_absent && stretches().any(|it| evidence.went_with_its_disk(it) || evidence.had_last_id(it)));
            }
            let has_cause = publications
                .iter()
                .any(|&it| may_have_lost(evidence, it) || self.progress(it).passed_to > Position::ZERO);
            return require!(
                has_cause,
                "false-alarm",
                "{} was told UNCLEAN of a session that is whole",
                evidence.options.name
            );
        }
        publications.iter().for_each(|&publication| self.note_finished(evidence, publication));
        let (&[publication], true) = (&publications[..], evidence.has_one_archive() && !evidence.options.has_range())
        else {
            return;
        };
        let Some(last) = self.progress(publication).last_delivered else { return };
        let known_by = if evidence.follows() { evidence.now } else { evidence.run.started_at };
        for stay in evidence.stays(evidence.last_frame(last)) {
            let stretch = evidence.stretch(stay);
            let holds_more = |id: MessageId| evidence.frames(id)[0].stays.iter().any(|it| it.stretch == stay.stretch);
            let has_stopped = stretch.stopped_at.is_some_and(|time| time < known_by) && stretch.gone_at.is_none();
            if has_stopped && !self.undelivered(evidence, publication).any(holds_more) {
                self.finished_in_run.insert(stay.stretch);
            }
        }
    }

    /// All that was recorded when this run began must be settled.
    fn check_nothing_left(&self, evidence: &Evidence) {
        let started_at = evidence.run.started_at;
        // After `Rule::UnknownCut` it cannot tell which messages those are, and leaves the rest for the next run.
        let is_rewritten = |it: usize| self.progress(it).unsized_gaps > 0 && self.unknown_cuts(evidence, it) > 0;
        for publication in (0..evidence.truth.publications.len()).filter(|&it| !is_rewritten(it)) {
            // The rest of a message that is cut short may yet come while a recording is active.
            let was_active =
                evidence.stretches(publication).any(|(_, it)| it.stopped_at.is_none_or(|time| time >= started_at));
            let is_final =
                |&id: &MessageId| !was_active || evidence.is_whole(id) || !evidence.is_held(&evidence.frames(id)[0]);
            if let Some(id) =
                self.next_on_offer(evidence, publication, started_at, |stay| stay.since < started_at).filter(is_final)
            {
                fail!(
                    "early-end",
                    "{} got REPLAY_ENDED with no word of {}",
                    evidence.options.name,
                    evidence.describe(id)
                );
            }
        }
    }

    pub fn awaited(&self, evidence: &Evidence, have_closed: bool) -> Option<String> {
        let open = evidence.truth.stretches.iter().filter(|stretch| stretch.stopped_at.is_none());
        let open = BTreeSet::from_iter(open.map(|stretch| stretch.publication));
        // With ONE, all else waits while a publisher that overlaps another is open.
        let is_held_up = |&publication: &usize| {
            let began_at = evidence.began_at(publication);
            let comes_later = |it: &Stretch| {
                Some(it.began_at) >= began_at || evidence.is_ordered_by_slow_clock(it.publication, publication)
            };
            evidence.truth.stretches.iter().any(|it| it.publication != publication && comes_later(it))
        };
        if !have_closed && !evidence.options.is_many && open.iter().any(is_held_up) {
            return None;
        }
        (0..evidence.truth.publications.len()).find_map(|publication| {
            // A source that has yet to start will begin with what is left.
            let has_started = evidence.run.checkpoint.is_some() || evidence.run.created_at.is_some();
            let is_awaited = |&id: &MessageId| match have_closed && has_started {
                true => {
                    self.is_due(evidence, id) || (self.fate(evidence, id) == Fate::Owed && was_watched(evidence, id))
                }
                false => evidence.is_whole(id) && self.is_due(evidence, id) && !self.is_left_to_open_life(evidence, id),
            };
            self.undelivered(evidence, publication).find(is_awaited).map(|id| evidence.describe(id))
        })
    }
}

fn silence(evidence: &Evidence, archive: usize, since: Millis) -> Option<Rule> {
    (!evidence.is_heard(archive, since)).then_some(Rule::SilentArchive)
}

/// Whether a message was never recorded, while this run watched its publisher on its own driver.
fn was_watched(evidence: &Evidence, id: MessageId) -> bool {
    let publication = evidence.publication(id.publication);
    let is_plain = publication.branches.len() == 1 && !publication.is_of_producer && !evidence.options.has_range();
    // A sink can write on to the log of a dead driver, which the source has let go of.
    let had_driver = publication.ended_at().is_none_or(|end| evidence.last_frame(id).written_at < end)
        || !evidence.site.world.has_suffered(&[SiteFault::KillDriver], Some(MAIN), publication.branches[0].began_at);
    let is_near = had_driver && evidence.follows() && evidence.options.host == MAIN;
    let mut stretches = evidence.stretches(id.publication).map(|(_, stretch)| stretch);
    let last = stretches.clone().last().filter(|_| is_plain && is_near && !evidence.was_recorded(id));
    let has_watched = last.is_some_and(|last| {
        let end = last.stopped_at.unwrap_or(evidence.now).min(publication.ended_at().unwrap_or(evidence.now));
        !last.is_copy
            && last.first_frame <= evidence.message(id).frames.start
            && evidence.has_seen(last.archive, last.began_at, end)
    });
    has_watched && stretches.all(|stretch| stretch.gone_at.is_none())
}

/// Whether a recording of it stopped before it did, or has lost its end, or the source could not see how it ended.
fn may_have_lost(evidence: &Evidence, index: usize) -> bool {
    let publication = evidence.publication(index);
    let has_stopped_early = evidence.stretches(index).any(|(_, stretch)| {
        stretch.stopped_at.is_some_and(|stop| stretch.is_copy || publication.ended_at().is_none_or(|end| stop < end))
    });
    let had_ended = publication.ended_at().is_some_and(|end| Some(end) <= evidence.run.created_at);
    let is_on_silent = evidence.stretches(index).any(|(_, it)| !evidence.is_heard(it.archive, 0));
    let is_out_of_sight = (had_ended || is_on_silent || evidence.options.host != MAIN) && evidence.was_disturbed();
    // A publication whose driver died has no end of stream.
    let may_be_cut_off =
        evidence.site.world.has_suffered(&[SiteFault::KillDriver], Some(MAIN), publication.branches[0].began_at);
    // A neighbour that has stopped reading keeps the end of stream from reaching the driver that they share.
    let stops = [HostFault::Kill, HostFault::Pause, HostFault::Stall].map(FaultKind::name);
    let is_stop = |fault: &Inflicted| fault.victim.starts_with("consumer") && stops.contains(&fault.kind.as_str());
    let is_held_back = evidence.options.host != MAIN && evidence.faults(is_stop).next().is_some();
    // From another driver, only its recording shows where it ended, even if that is at its start.
    let is_end_hidden = evidence.options.host != MAIN && evidence.stretches(index).all(|(_, it)| it.gone_at.is_some());
    has_stopped_early
        || is_end_hidden
        || is_held_back
        || is_out_of_sight
        || may_be_cut_off
        || publication.frames.iter().any(|frame| !evidence.is_held(frame))
}
