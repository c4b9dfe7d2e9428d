//! A source's lanes, one for each recording: when each begins, what its end means, and when it is forgotten.

use super::catalogue::Catalogue;
use super::context::Context;
use super::entry::{Entry, Freshness};
use super::fault::FollowFault;
use super::lane::{Lane, Origin};
use super::notifier::{LaneNotice, Notice, SourceState};
use super::progress::Positions;
use super::published::Published;
use super::start::Start;
use crate::runtime::mailbox::NoticeId;
use crate::source::token::{MAX_BOOKMARKS, Watermark};
use aconn_base::config::Publishers;
use aconn_base::event::{ACONN_EVENT_CAUGHT_UP, ACONN_EVENT_REPLAY_ENDED};
use aconn_base::ids::{EpochMillis, Position, RecordingId};
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use std::collections::BTreeSet;
use std::time::Duration;

/// So many finished lanes are kept: they show a token's Archive, and one of them may be extended or continued.
pub(super) const FINISHED_KEPT: usize = 16;
/// How many later recordings are searched for one that carries on a publication.
const CONTINUATION_SEARCH: usize = 256;

/// In what order recordings are begun.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// A `(recording_id, position)` checkpoint rests on this.
    Id,
    /// This also holds on an Archive that has copied them.
    StartTime,
}

impl Order {
    fn key(self, entry: &Entry) -> (EpochMillis, RecordingId) {
        (if self == Self::Id { EpochMillis(0) } else { entry.recording.start_time }, entry.recording.id)
    }
}

pub(super) struct Lanes {
    /// In `order`.
    lanes: Vec<Lane>,
    order: Order,
    /// The recordings that have not been begun, by their keys, and by their ids alone.
    queue: BTreeSet<(EpochMillis, RecordingId)>,
    queued_ids: BTreeSet<RecordingId>,
    /// The highest id that has been begun, queued or passed over.
    last_id: RecordingId,
    watermark: Option<Watermark>,
    /// The lowest key, and the lowest id, of those that lie wholly beyond `until`. The watermark stays below them.
    beyond_range: ((EpochMillis, RecordingId), RecordingId),
    /// The stream bytes of the lanes that have been forgotten.
    forgotten_bytes: i64,
}

impl Lanes {
    pub fn new(cx: &mut Context, mut start: Start) -> Self {
        let Start { order, watermark, .. } = start;
        let last_id = cx.catalogue.entries.keys().next_back().copied().unwrap_or(RecordingId::NONE);
        let (queue, queued_ids) = (BTreeSet::new(), BTreeSet::new());
        let beyond_range = ((EpochMillis::MAX, RecordingId::MAX), RecordingId::MAX);
        let mut lanes =
            Self { lanes: Vec::new(), order, queue, queued_ids, last_id, watermark, beyond_range, forgotten_bytes: 0 };
        start.passed.iter().for_each(|&id| lanes.cover(cx, id, Position::MAX));
        if let (Some(set), Some(watermark)) = (cx.archives.set(), lanes.watermark) {
            set.publications.done_until = watermark.start_time;
        }
        start.lanes.sort_by_key(|(id, _)| order.key(&cx.catalogue.entries[id]));
        start.lanes.iter().for_each(|&(id, origin)| lanes.begin(cx, id, origin));
        let begun = BTreeSet::from_iter(start.lanes.iter().map(|&(id, _)| id));
        let unread =
            cx.catalogue.entries.values().filter(|entry| !entry.is_passed && !begun.contains(&entry.recording.id));
        unread.for_each(|entry| lanes.enqueue(entry));
        lanes.send_watermark(cx);
        start.missed.iter().for_each(|&bookmark| _ = cx.notifier.send(Notice::Missing(bookmark)));
        cx.notifier.send(Notice::Started);
        start.missed.iter().for_each(|_| _ = cx.notifier.send(Notice::Gap));
        lanes
    }

    fn enqueue(&mut self, entry: &Entry) {
        self.queue.insert(self.order.key(entry));
        self.queued_ids.insert(entry.recording.id);
    }

    fn begin(&mut self, cx: &mut Context, entry_id: RecordingId, origin: Origin) {
        let slot = (0..).find(|&slot| self.lanes.iter().all(|lane| lane.slot != slot)).unwrap_or_default();
        self.lanes.push(Lane::begin(cx, slot, entry_id, origin));
    }

    /// Puts a recording that has been read to `position` under the watermark.
    fn cover(&mut self, cx: &mut Context, id: RecordingId, position: Position) {
        let entry = &cx.catalogue.entries[&id];
        let mut watermark = Watermark::covering(self.watermark, &entry.recording);
        // A copy that began later may be the only one left when the token is used. Nothing unread may be covered.
        if entry.merged.is_some() && position < Position::MAX {
            let unread =
                self.queue.first().map_or(EpochMillis::MAX, |&(start_time, _)| start_time).min(self.beyond_range.0.0);
            watermark.start_time = watermark.start_time.max(entry.latest_start().min(unread - 1));
        }
        self.watermark = Some(watermark);
        cx.pass(id, position);
    }

    fn send_watermark(&mut self, cx: &mut Context) {
        if let Some(watermark) = &mut self.watermark {
            watermark.list_from = self.queued_ids.first().copied().unwrap_or(RecordingId::MAX).min(self.beyond_range.1);
            watermark.list_from = watermark.list_from.min(watermark.highest_id.next());
            cx.notifier.send(Notice::Watermark(*watermark));
        }
    }

    /// With one publisher, the recording that is being read, or else the last that was.
    pub fn current_id(&self) -> Option<RecordingId> {
        self.lanes.iter().find(|lane| !lane.is_finished()).or(self.lanes.last()).map(|lane| lane.entry_id)
    }

    /// The recording that is the likeliest to be extended next.
    pub fn watched_id(&self) -> Option<RecordingId> {
        self.lanes.last().filter(|lane| lane.is_finished()).map(|lane| lane.entry_id)
    }

    /// Those that are being read, and the likeliest to go on.
    pub fn open_ids(&self) -> impl Iterator<Item = RecordingId> {
        self.lanes.iter().filter(|lane| !lane.is_finished()).map(|lane| lane.entry_id).chain(self.watched_id())
    }

    pub fn read_bytes(&self) -> i64 {
        self.forgotten_bytes + self.lanes.iter().map(|lane| lane.positions().reached - lane.began_at).sum::<i64>()
    }

    pub fn ids(&self) -> impl Iterator<Item = RecordingId> {
        self.lanes.iter().map(|lane| lane.entry_id)
    }

    /// How many recordings have a lane, or wait for one.
    pub fn count(&self) -> usize {
        self.lanes.len() + self.queue.len()
    }

    pub fn is_queued(&self, id: RecordingId) -> bool {
        self.queued_ids.contains(&id)
    }

    pub fn is_yet_to_read(&self, id: RecordingId) -> bool {
        self.is_queued(id) || self.lanes.iter().any(|lane| lane.entry_id == id && !lane.is_finished())
    }

    /// The next recording, if there is no lane for it, and no reading will free one until a publisher stops.
    pub fn shut_out(&self, catalogue: &Catalogue) -> Option<RecordingId> {
        let &(_, id) = self.queue.first().filter(|_| self.lanes.len() >= MAX_BOOKMARKS)?;
        let will_finish =
            |lane: &Lane| !lane.is_finished() && !lane.is_waiting() && !catalogue.entries[&lane.entry_id].is_active();
        (!self.lanes.iter().any(will_finish)).then_some(id)
    }

    pub fn is_trying(&self) -> bool {
        self.lanes.iter().any(Lane::is_trying)
    }

    pub fn are_finished(&self) -> bool {
        self.lanes.iter().all(Lane::is_finished)
    }

    pub fn interrupt(&mut self, notice_id: NoticeId) {
        self.lanes.iter_mut().for_each(|lane| lane.interrupt(notice_id));
    }

    pub fn lag(&self, catalogue: &Catalogue) -> i64 {
        let end = |lane: &Lane| lane.range_end().unwrap_or(catalogue.entries[&lane.entry_id].due.end);
        let unread = |lane: &Lane| (end(lane) - lane.positions().reached).max(0);
        let queued = self.queued_ids.iter().map(|id| &catalogue.entries[id].due).map(|due| due.end - due.start);
        self.lanes.iter().filter(|lane| !lane.is_finished()).map(unread).chain(queued).sum()
    }

    pub fn poll(&mut self, cx: &mut Context) -> Outcome {
        for entry in cx.catalogue.after(self.last_id) {
            self.enqueue(entry);
            self.last_id = entry.recording.id;
        }
        self.release(cx);
        let is_one = cx.config.publishers == Publishers::One;
        let (count, mut behind) = (self.lanes.len(), self.behind(cx));
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            // With one publisher, going back to an earlier recording would spoil its checkpoints.
            if lane.is_finished() && cx.config.has_plain_checkpoints() && index + 1 < count {
                continue;
            }
            let was_finished = lane.is_finished();
            behind -= usize::from(lane.is_behind(cx));
            cx.is_last_behind = is_one || (behind == 0 && cx.notifier.source_state() != SourceState::CaughtUp);
            lane.poll(cx)?;
            behind += usize::from(lane.is_behind(cx));
            match (was_finished, lane.is_finished()) {
                (false, true) => end_session(lane, cx),
                (true, true) if lane.is_cut_in_doubt && !may_be_whole_elsewhere(lane, cx) => end_session(lane, cx),
                (true, true) => report_unrecorded_end(lane, cx),
                _ => {}
            }
        }
        self.forget_finished(cx);
        while self.begin_next(cx) {
            cx.client.poll_within(Duration::ZERO);
        }
        if self.lanes.len() >= MAX_BOOKMARKS && !self.queue.is_empty() && self.are_finished() && !cx.config.follows() {
            return Err(FollowFault::TooMany(self.count()).into());
        }
        self.release(cx);
        if self.behind(cx) == 0 && matches!(cx.notifier.source_state(), SourceState::Behind | SourceState::Resuming) {
            let (source_state, event) = match cx.config.follows() {
                true => (SourceState::CaughtUp, ACONN_EVENT_CAUGHT_UP),
                false => (SourceState::Ended, ACONN_EVENT_REPLAY_ENDED),
            };
            if self.are_finished() {
                cx.notifier.report.meters.lag_bytes.set(0);
            }
            cx.notifier.enter(source_state);
            cx.notifier.send(Notice::Plain(event));
        }
        Ok(())
    }

    /// How many lanes are not live or finished. All that have not been begun count as one.
    fn behind(&self, cx: &Context) -> usize {
        self.lanes.iter().filter(|lane| lane.is_behind(cx)).count() + usize::from(!self.queue.is_empty())
    }

    /// False if the next recording must wait, or there is none.
    fn begin_next(&mut self, cx: &mut Context) -> bool {
        let Some(&(_, id)) = self.queue.first() else { return false };
        let (next, is_one) = (&cx.catalogue.entries[&id], cx.config.publishers == Publishers::One);
        let holds_it_back = |lane: &Lane| {
            let entry = &cx.catalogue.entries[&lane.entry_id];
            let is_earlier = (is_one && comes_before(entry, next))
                || entry.recording.stop_time.is_some_and(|stop| stop <= next.recording.start_time);
            // A purged one has stopped, though nothing says when.
            entry.is_in_doubt() || ((is_earlier || entry.is_purged()) && !lane.is_finished())
        };
        // The round that measures a new recording also shows which others stopped just before it.
        if next.freshness != Freshness::Fresh
            || self.lanes.len() >= MAX_BOOKMARKS
            || self.lanes.iter().any(holds_it_back)
        {
            return false;
        }
        self.queue.pop_first();
        self.queued_ids.remove(&id);
        // The last is begun even if it is empty, since it may be extended.
        let is_empty = next.due.is_empty() && !next.is_active() && next.obstacle(next.due.end, next.due.end).is_none();
        // A token names no empty recording, so after a resume one can come up behind later lanes.
        let is_later = |lane: &Lane| self.order.key(&cx.catalogue.entries[&lane.entry_id]) > self.order.key(next);
        if is_empty && (!self.queue.is_empty() || self.lanes.last().is_some_and(is_later)) {
            cx.pass(id, next.due.end);
            return true;
        }
        if let Some(last) = self.lanes.last().filter(|_| is_one) {
            report_unrecorded(last, cx, Published::position);
        }
        self.begin(cx, id, Origin::Start);
        true
    }

    /// Lets each lane that is waiting read, once those that must be read before it have been.
    fn release(&mut self, cx: &mut Context) {
        for index in 0..self.lanes.len() {
            let (earlier, [lane, ..]) = self.lanes.split_at_mut(index) else { break };
            if !lane.is_waiting() {
                continue;
            }
            let recording = &cx.catalogue.entries[&lane.entry_id].recording;
            let recording_of = |lane: &Lane| &cx.catalogue.entries[&lane.entry_id].recording;
            let precedes = |other: &Lane| {
                let is_same_producer =
                    || recording.producer().is_some_and(|id| recording_of(other).producer() == Some(id));
                let [one, next] = [other, lane].map(|lane| &cx.catalogue.entries[&lane.entry_id]);
                (cx.config.publishers == Publishers::One && comes_before(one, next))
                    || recording_of(other).session() == recording.session()
                    || is_same_producer()
            };
            if earlier.iter().any(|other| !other.is_finished() && precedes(other)) {
                continue;
            }
            let continued = earlier
                .iter()
                .rev()
                .filter(|other| other.range_end().is_none())
                .map(|other| (recording_of(other), other.positions().boundary));
            let mut continued =
                continued.filter(|&(other, boundary)| recording.continues(other, boundary, &cx.connection.channel));
            let (start, boundary) = (lane.positions().boundary, continued.next().map(|(_, boundary)| boundary));
            match boundary.filter(|_| lane.is_at_start(cx)) {
                Some(boundary) if start < boundary => {
                    let overlap = format!("{recording} records its session again: positions {start} to {boundary}");
                    cx.notifier.report.warn(Topic::Replay, format_args!("{overlap} are read once"));
                    lane.skip_to(cx, boundary);
                }
                // The session went on while nothing recorded it.
                Some(boundary) if start > boundary => lane.report_gap_before(cx, start - boundary),
                _ => {}
            }
            lane.release();
            cx.client.poll_within(Duration::ZERO);
        }
    }

    fn forget_finished(&mut self, cx: &mut Context) {
        let is_beyond_range =
            |lane: &mut Lane| lane.is_finished() && lane.range_end().is_some() && lane.is_at_start(cx);
        for lane in Vec::from_iter(self.lanes.extract_if(.., is_beyond_range)) {
            let key = self.order.key(&cx.catalogue.entries[&lane.entry_id]);
            self.beyond_range = (self.beyond_range.0.min(key), self.beyond_range.1.min(lane.entry_id));
            cx.notifier.tell(lane.slot, LaneNotice::Forget);
        }
        let (order, ceiling) = (self.order, self.beyond_range.0);
        let is_over = |lane: &Lane, cx: &Context| {
            lane.is_finished() && has_read_all(lane, cx) && order.key(&cx.catalogue.entries[&lane.entry_id]) < ceiling
        };
        for _ in FINISHED_KEPT..self.lanes.iter().filter(|lane| is_over(lane, cx)).count() {
            let Some(index) = self.lanes.iter().position(|lane| is_over(lane, cx)) else { break };
            let lane = self.lanes.remove(index);
            report_unrecorded(&lane, cx, Published::position);
            self.forgotten_bytes += lane.positions().reached - lane.began_at;
            self.cover(cx, lane.entry_id, lane.positions().reached);
            self.send_watermark(cx);
            cx.notifier.tell(lane.slot, LaneNotice::Forget);
        }
    }
}

/// With one publisher, whether `next` waits for `entry`, which was begun first. One of several Archives that returns
/// can show an earlier publication, and that must not wait for one which may never end.
fn comes_before(entry: &Entry, next: &Entry) -> bool {
    entry.merged.is_none() || entry.recording.start_time <= next.recording.start_time
}

/// In ARCHIVE mode a lane can finish before its recording does, and a later source must then read the rest.
fn has_read_all(lane: &Lane, cx: &Context) -> bool {
    let (entry, Positions { reached, boundary }) = (&cx.catalogue.entries[&lane.entry_id], lane.positions());
    // A replay overruns the end only if the recording has been rewritten, and then it holds the rest of that message.
    let has_overrun = !cx.config.follows() && reached > entry.recorded.max(boundary);
    // An ARCHIVE source does not report what a recording gained after its create, so the token must leave that open.
    let was_active = entry.recording.is_active() && entry.recording.stop_time.is_none();
    let may_have_grown = !cx.config.follows() && (was_active || entry.recorded > reached);
    (entry.is_purged() && !may_have_grown)
        || (!entry.is_purged()
            && !entry.is_active()
            && reached >= entry.recorded
            && !has_overrun
            && !lane.is_cut_in_doubt)
}

/// Whether a silent Archive may hold the rest of a message that the others cut short. Later lanes do not wait for it,
/// since it may have died with the publisher.
fn may_be_whole_elsewhere(lane: &Lane, cx: &Context) -> bool {
    let (entry, Positions { reached, boundary }) = (&cx.catalogue.entries[&lane.entry_id], lane.positions());
    let may_have_written_more = entry.published.end().is_none_or(|end| end > reached);
    reached > boundary && may_have_written_more && !entry.is_active() && cx.archives.has_silent()
}

/// The recording that carries on the publication of a lane that has finished.
fn continuation<'a>(lane: &Lane, cx: &'a Context) -> Option<&'a Entry> {
    let (finished, boundary) = (&cx.catalogue.entries[&lane.entry_id].recording, lane.positions().boundary);
    let later = cx.catalogue.after(lane.entry_id).take(CONTINUATION_SEARCH);
    let mut same = later.filter(|next| next.recording.session() == finished.session());
    same.next().filter(|next| next.recording.continues(finished, boundary, &cx.connection.channel))
}

/// With several Archives it waits until each has answered since the publisher ended, since any may hold the rest.
fn report_unrecorded_end(lane: &Lane, cx: &mut Context) {
    let entry = &cx.catalogue.entries[&lane.entry_id];
    if entry.is_purged() || entry.merged.as_ref().is_none_or(|merged| merged.is_final) {
        report_unrecorded(lane, cx, Published::end);
    }
}

/// Reports what the lane's publisher wrote, up to `position`, that no recording holds.
fn report_unrecorded(lane: &Lane, cx: &mut Context, position: impl Fn(&Published) -> Option<Position>) {
    let entry = &cx.catalogue.entries[&lane.entry_id];
    let Some(bytes @ 1..) = position(&entry.published).map(|end| end - lane.positions().reached) else { return };
    // A producer sends again what was not recorded.
    let is_lost = continuation(lane, cx).is_none() && entry.recording.producer().is_none();
    if is_lost && cx.config.follows() && has_read_all(lane, cx) {
        cx.notifier.tell(lane.slot, LaneNotice::Gap(bytes));
        cx.catalogue.entries.entry(lane.entry_id).and_modify(|entry| entry.published = Published::Unknown);
    }
}

fn end_session(lane: &mut Lane, cx: &mut Context) {
    lane.is_cut_in_doubt = may_be_whole_elsewhere(lane, cx);
    let (entry, reached) = (&cx.catalogue.entries[&lane.entry_id], lane.positions().reached);
    let is_resent = entry.recording.producer().is_some();
    let may_have_more = match &entry.published {
        _ if !cx.config.follows() || is_resent => false,
        Published::Unknown | Published::Elsewhere => false,
        published => published.end().is_none_or(|end| end > reached),
    };
    // Only a checkpoint can lie beyond a recording whose end the source has not seen.
    let is_beyond = reached > entry.recorded && entry.published.end().is_none() && !entry.is_purged();
    let is_covered = continuation(lane, cx).is_some_and(|next| next.due.start <= lane.positions().boundary);
    let stop_time = has_read_all(lane, cx).then(|| entry.recording.stop_time.unwrap_or_default());
    let is_unclean = (may_have_more || is_beyond || (lane.is_cut_in_doubt && !is_resent)) && !is_covered;
    let notice = LaneNotice::End { stop_time, is_unclean, is_resent };
    // The GAP for the first part of a message that was cut short comes with the notice, and that for the rest follows it.
    if reached == lane.positions().boundary {
        report_unrecorded_end(lane, cx);
    }
    cx.notifier.tell(lane.slot, notice);
    report_unrecorded_end(lane, cx);
}
