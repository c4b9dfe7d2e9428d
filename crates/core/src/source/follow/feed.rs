//! ARCHIVE and CATCH_UP modes on the host's thread: reads, for each lane, whichever image the conductor names.

mod merging;

use super::notice::{LaneNotice, Notice};
use super::progress::{Attachment, Progress, Value, Via};
use crate::runtime::Waker;
use crate::runtime::mailbox::Inbox;
use crate::source::batch::{Batch, Tally};
use crate::source::session::{Reading, Rules, Selector, Session};
use crate::source::token::{Change, Journal, Slot};
use crate::source::{Backlog, Feed};
use aconn_archives::token::Bookmark;
use aconn_archives::watched::Positions;
use aconn_base::config::{Order, Publishers, SourceConfig};
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::{Position, RecordingId, SessionId, StreamId};
use aconn_base::memory;
use aconn_base::metrics::SourceMeters;
use aconn_base::report::Report;
use aconn_shm::RecordedPosition;
use merging::Merger;
use std::sync::Arc;

/// The most changes to the journal that one notice makes.
const CHANGES_PER_NOTICE: usize = 4;

/// The host's half of a lane.
struct Lane {
    /// What its events have in common.
    template: Event,
    progress: Arc<Progress>,
    bookmark: Bookmark,
    /// A position that may be in the middle of a message, which is then no loss.
    unchecked_start: Option<Position>,
    has_joined: bool,
    selector: Option<Selector>,
}

impl Lane {
    /// Notes the last value among a producer's `events`. A live message may never be recorded, and so does not count yet.
    #[inline]
    fn note_value(&mut self, events: &[Event], session: &Session, is_recorded: bool) {
        let last = events.iter().rfind(|event| event.kind != ACONN_EVENT_GAP).map(|last| {
            (if last.kind == ACONN_EVENT_MESSAGE { last.value } else { session.skipped_value }, Position(last.position))
        });
        let Some((number, end)) = self.selector.as_ref().map_or(last, |selector| selector.last_message) else { return };
        self.progress.read_value.set(Value { number, end });
        self.bookmark.live_value = (!is_recorded).then_some(number);
        if is_recorded {
            self.bookmark.value = self.bookmark.value.max(Some(number));
        }
    }

    /// Gives `bookmark` the last live value that has since been seen to be recorded, if it has got that far.
    fn add_recorded_value(&self, bookmark: &mut Bookmark) {
        let is_passed =
            |value: &Value| bookmark.publication == self.bookmark.publication && value.end <= bookmark.position;
        let recorded = self.progress.recorded_value.get().filter(is_passed);
        bookmark.value = bookmark.value.max(recorded.map(|value| value.number));
    }
}

/// A lane that has an image to read.
struct Attached {
    slot: usize,
    session: Session,
    attachment: Arc<Attachment>,
    /// The last limit that the conductor was woken to raise.
    reported_limit: Position,
}

impl Attached {
    /// Brings the lane's bookmark up to what has been read, which gave `events`, and shows the conductor that.
    #[inline(always)]
    fn show_progress(&self, lane: &mut Lane, events: &[Event]) {
        let Self { session, attachment, .. } = self;
        if lane.bookmark.producer.is_some() {
            lane.note_value(events, session, attachment.via == Via::Replay || session.limit < Position::MAX);
        }
        lane.progress.set(Positions { reached: session.reached(), boundary: session.boundary });
        if lane.bookmark.position != session.boundary {
            (lane.bookmark.position, lane.bookmark.session_id) =
                (session.boundary, SessionId(lane.template.session_id));
        }
        if let Some(last_frame) = session.last_frame {
            lane.bookmark.last_frame = Some(last_frame);
            lane.progress.set_last_frame(last_frame.start);
        }
        if session.reading != Reading::Going {
            lane.selector.and_then(|selector| selector.flaw).into_iter().for_each(|flaw| _ = attachment.flaw.set(flaw));
            attachment.set_reading(session.reading);
        }
    }
}

pub(in crate::source) struct FollowFeed {
    attached: Vec<Attached>,
    /// The index in `attached` of the lane that was read last.
    turn: usize,
    /// By slot.
    lanes: Vec<Lane>,
    inbox: Inbox<Notice>,
    /// None until the source has been created.
    waker: Option<Waker>,
    journal: Journal,
    publishers: Publishers,
    has_plain_checkpoints: bool,
    /// For the events that are of no lane.
    template: Event,
    /// With one publisher and one Archive: the last message's recording and position, or where the source started.
    checkpoint: Option<(RecordingId, Position)>,
    rules: Rules,
    /// What each lane's begins as.
    selector: Option<Selector>,
    merger: Option<Merger>,
    report: Arc<Report<SourceMeters>>,
}

impl FollowFeed {
    pub fn new(inbox: Inbox<Notice>, config: &SourceConfig, rules: Rules, report: Arc<Report<SourceMeters>>) -> Self {
        Self {
            attached: Vec::new(),
            turn: 0,
            lanes: Vec::new(),
            inbox,
            waker: None,
            journal: Journal::new(config.fragment_limit.size()),
            publishers: config.publishers(),
            has_plain_checkpoints: config.has_plain_checkpoints(),
            template: Event { stream_id: config.stream_id.id().0, ..Event::default() },
            checkpoint: None,
            rules: Rules { takes_fingerprints: true, ..rules },
            selector: Selector::new(config),
            merger: (config.order == Order::Value).then(Merger::default),
            report,
        }
    }

    /// Takes the notices that say where the source starts. None of them makes an event.
    pub fn start(&mut self, waker: Waker) {
        self.waker = Some(waker);
        let mut backlog = Backlog::default();
        while let Some(notice) = self.inbox.lock_and_take().filter(|notice| !matches!(notice, Notice::Started)) {
            self.act_on(notice, &mut backlog);
        }
        let current = self.lanes.iter().find(|lane| !lane.bookmark.is_finished).or(self.lanes.last());
        if let (Some(Lane { template, bookmark, .. }), true) = (current, self.has_plain_checkpoints) {
            (self.template, self.checkpoint) = (*template, Some((bookmark.recording_id, bookmark.position)));
        }
        self.journal.lend(0);
        self.journal.settle();
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.attached.iter().map(|lane| &lane.session)
    }

    /// Each session, with the counter that it is held back by, if any.
    pub fn counters(&self) -> impl Iterator<Item = (&Session, Option<&RecordedPosition>)> {
        self.attached.iter().map(|lane| (&lane.session, lane.attachment.counter()))
    }

    #[inline(always)]
    pub fn journal(&mut self) -> &mut Journal {
        &mut self.journal
    }

    /// Whether the driver still protects all that is lent.
    fn is_intact(&self) -> bool {
        self.attached.iter().all(|lane| lane.session.image().is_counted())
    }

    pub fn write_token(&mut self, done: usize, text: &mut [u8]) -> Option<usize> {
        let bookmarks = self.journal.draft(done, self.is_intact());
        for (bookmark, lane) in bookmarks.iter_mut().zip(&self.lanes) {
            if let Some(bookmark) = bookmark.as_mut().filter(|bookmark| bookmark.producer.is_some()) {
                lane.add_recorded_value(bookmark);
            }
        }
        self.journal.write_token(StreamId(self.template.stream_id), text)
    }

    fn tell(&mut self, backlog: &mut Backlog, slot: Option<usize>, kind: u32, flags: u32, value: i64) {
        let lane = slot.map(|slot| &self.lanes[slot]);
        let (recording_id, position) =
            self.checkpoint.unwrap_or((RecordingId::NONE, lane.map_or(Position::ZERO, |lane| lane.bookmark.position)));
        let template = lane.map_or(self.template, |lane| lane.template);
        backlog.push(Event { kind, flags, value, recording_id: recording_id.0, position: position.0, ..template });
        self.journal.push(Change::Notice);
    }

    fn join(&mut self, backlog: &mut Backlog, slot: usize) {
        if !std::mem::replace(&mut self.lanes[slot].has_joined, true) {
            self.tell(backlog, Some(slot), ACONN_EVENT_SESSION_JOINED, 0, 0);
        }
    }

    fn detach(&mut self, slot: usize) {
        self.attached.retain(|lane| lane.slot != slot);
    }

    fn change_bookmark(&mut self, slot: usize, change: impl FnOnce(Bookmark) -> Bookmark) {
        let bookmark = change(self.lanes[slot].bookmark);
        self.lanes[slot].bookmark = bookmark;
        self.journal.push(Change::Put { slot, bookmark, events: 0 });
    }

    /// As `change_bookmark`, and the lane's events then name `session_id`.
    fn change_session(&mut self, slot: usize, session_id: SessionId, change: impl FnOnce(Bookmark) -> Bookmark) {
        self.change_bookmark(slot, change);
        self.lanes[slot].template = self.name(&Bookmark { session_id, ..self.lanes[slot].bookmark });
    }

    fn name(&mut self, bookmark: &Bookmark) -> Event {
        let template = Event { session_id: bookmark.session_id.0, ..self.template };
        if self.publishers == Publishers::Many {
            return template;
        } else if !self.has_plain_checkpoints {
            self.template = template;
            return template;
        }
        self.template = Event { recording_id: bookmark.recording_id.0, ..template };
        self.checkpoint.get_or_insert((bookmark.recording_id, bookmark.position));
        self.template
    }

    fn act_on(&mut self, notice: Notice, backlog: &mut Backlog) {
        match notice {
            Notice::Lane(Slot(slot), notice) => self.act_on_lane(slot, notice, backlog),
            Notice::Revise(revision) => self.journal.push_revision(revision),
            Notice::Started => {}
            Notice::Gap { session_id, bytes } => {
                let own = std::mem::replace(&mut self.template.session_id, session_id.unwrap_or_default().0);
                self.tell(backlog, None, ACONN_EVENT_GAP, 0, bytes);
                self.template.session_id = own;
            }
            Notice::Gate(gate) => self.merger.iter_mut().for_each(|merger| merger.gate = Some(gate.clone())),
            Notice::DetachAll => self.attached.clear(),
            Notice::Plain(kind) => self.tell(backlog, None, kind, 0, 0),
            Notice::Failed(error) => {
                self.attached.clear();
                let reached =
                    self.checkpoint.map(|(id, position)| format!(". Reached recording {id} position {position}"));
                backlog.failure = Some(Error { message: error.message + &reached.unwrap_or_default(), ..error });
            }
        }
    }

    fn act_on_lane(&mut self, slot: usize, notice: LaneNotice, backlog: &mut Backlog) {
        match notice {
            LaneNotice::Begin { bookmark, progress, may_start_mid_message } => {
                let (template, unchecked_start) =
                    (self.name(&bookmark), may_start_mid_message.then_some(bookmark.position));
                let lane =
                    Lane { template, progress, bookmark, unchecked_start, has_joined: false, selector: self.selector };
                // The conductor gives the lowest slot that is free.
                if slot < self.lanes.len() {
                    self.lanes[slot] = lane
                } else {
                    self.lanes.push(lane)
                }
                self.change_bookmark(slot, |_| bookmark);
            }
            LaneNotice::Extended(session_id) => {
                // The bookmark keeps its session until more is read: after a truncation, only that shows a rewrite.
                self.change_session(slot, session_id, |bookmark| Bookmark { is_finished: false, ..bookmark });
            }
            LaneNotice::Recording(recording_id) => {
                let session_id = SessionId(self.lanes[slot].template.session_id);
                self.change_session(slot, session_id, |bookmark| Bookmark { recording_id, ..bookmark });
                for lane in self.attached.iter_mut().filter(|lane| lane.slot == slot) {
                    lane.session.template.recording_id = self.lanes[slot].template.recording_id;
                }
            }
            LaneNotice::Read { attachment, is_caught_up } => {
                self.join(backlog, slot);
                if is_caught_up {
                    self.tell(backlog, Some(slot), ACONN_EVENT_CAUGHT_UP, 0, 0);
                }
                self.attach(slot, attachment);
            }
            LaneNotice::ArchiveChanged(index) => {
                self.tell(backlog, Some(slot), ACONN_EVENT_ARCHIVE_CHANGED, 0, index as i64)
            }
            LaneNotice::Detach => self.detach(slot),
            LaneNotice::Gap(bytes) => self.tell(backlog, Some(slot), ACONN_EVENT_GAP, 0, bytes),
            LaneNotice::Skip { progress, session_id, is_among_repeats } => {
                let (lane, position) = (&mut self.lanes[slot], progress.get().boundary);
                (lane.progress, lane.unchecked_start) = (progress, Some(position));
                lane.selector = self.selector;
                // A recording and position there would not show that what follows has been delivered too.
                if !is_among_repeats {
                    self.checkpoint = self.checkpoint.and(Some((lane.bookmark.recording_id, position)));
                }
                self.change_session(slot, session_id, |bookmark| Bookmark {
                    position,
                    session_id,
                    last_frame: None,
                    ..bookmark
                });
            }
            LaneNotice::End { is_finished, is_unclean, value } => {
                self.end(slot, is_finished, is_unclean, value, backlog)
            }
        }
    }

    fn end(&mut self, slot: usize, is_finished: bool, is_unclean: bool, value: Option<i64>, backlog: &mut Backlog) {
        self.detach(slot);
        let Positions { reached, boundary } = self.lanes[slot].progress.get();
        let is_cut = is_finished && reached > boundary;
        // A producer sends again what was not recorded whole.
        let is_resent = self.lanes[slot].bookmark.producer.is_some();
        if is_unclean {
            self.join(backlog, slot);
        }
        if is_cut && !is_resent {
            self.tell(backlog, Some(slot), ACONN_EVENT_GAP, 0, reached - boundary);
        }
        if std::mem::take(&mut self.lanes[slot].has_joined) {
            let flags = if is_unclean || (is_cut && !is_resent) { ACONN_FLAG_UNCLEAN } else { 0 };
            self.tell(backlog, Some(slot), ACONN_EVENT_SESSION_LEFT, flags, 0);
        }

        self.change_bookmark(slot, |bookmark| Bookmark {
            position: if is_cut { reached } else { boundary },
            value,
            live_value: bookmark.live_value.max(bookmark.value),
            is_finished,
            ..bookmark
        });
    }

    fn attach(&mut self, slot: usize, attachment: Arc<Attachment>) {
        let earlier =
            self.attached.iter().position(|lane| lane.slot == slot).map(|index| self.attached.remove(index).session);
        let (lane, is_replay) = (&self.lanes[slot], attachment.via == Via::Replay);
        let template = Event { flags: if is_replay { ACONN_FLAG_REPLAYED } else { 0 }, ..lane.template };
        // The live stream is left without waiting for the host, and its other readers then let it be zeroed.
        let rules = Rules { copies: self.rules.copies || !is_replay, ..self.rules };
        let start = lane.progress.get().boundary;
        let mut session =
            Session::new(attachment.image.clone(), template, rules, start, lane.unchecked_start == Some(start));
        session.last_frame = lane.bookmark.last_frame;
        session.is_recorded = !is_replay;
        earlier.into_iter().for_each(|earlier| session.carry_on(earlier));
        lane.progress.set(Positions { reached: session.reached(), boundary: start });
        attachment.set_reading(session.reading);
        self.attached.push(Attached { slot, session, attachment, reported_limit: Position::MIN });
    }

    #[inline(always)]
    fn read_lane(&mut self, batch: &mut Batch) {
        let Attached { slot, session, attachment, reported_limit } = &mut self.attached[self.turn];
        let (before, is_replay, lane) = (batch.tally, attachment.via == Via::Replay, &mut self.lanes[*slot]);
        session.limit = attachment.limit();
        match &mut lane.selector {
            None => session.read(batch),
            Some(selector) => session.read_filtered(batch, selector),
        }
        if session.reached() >= session.limit && session.limit > *reported_limit && session.has_frame() {
            *reported_limit = session.limit;
            // With no counter to read, only the conductor can learn that the next message has been recorded.
            self.waker.iter().filter(|_| !is_replay && attachment.counter().is_none()).for_each(Waker::wake);
        }
        let events = &batch.events[before.events..batch.tally.events];
        let attached = &self.attached[self.turn];
        attached.show_progress(lane, events);
        self.journal.push_run(attached.slot, lane.bookmark, events, attached.session.image().max_payload());
        let messages = self.follow_checkpoint(batch, before);
        self.report.meters.replayed_count.add(if is_replay { messages as u64 } else { 0 });
    }

    /// Notes the last checkpoint among the events after `before`, and gives it to those that have none of their own.
    /// Returns how many are messages.
    #[inline(always)]
    fn follow_checkpoint(&mut self, batch: &mut Batch, before: Tally) -> usize {
        let events = &mut batch.events[before.events..batch.tally.events];
        let is_usual = batch.tally.unusual == before.unusual;
        if let Some(checkpoint) = &mut self.checkpoint {
            let first = if is_usual { events.len().saturating_sub(1) } else { 0 };
            for event in &mut events[first..] {
                match event.kind {
                    ACONN_EVENT_GAP => {
                        (event.recording_id, event.position) = (checkpoint.0.into(), checkpoint.1.into())
                    }
                    _ => *checkpoint = (RecordingId(event.recording_id), Position(event.position)),
                }
            }
        }
        if is_usual { events.len() } else { events.iter().filter(|event| event.kind == ACONN_EVENT_MESSAGE).count() }
    }
}

impl Feed for FollowFeed {
    fn expect_binary(&mut self) {
        self.rules.is_text = false;
        self.attached.iter_mut().for_each(|lane| lane.session.expect_binary());
    }

    #[inline(always)]
    fn release(&mut self) {
        if self.journal.has_event_ends() {
            self.journal.seal(self.is_intact());
        }
        self.attached.iter_mut().filter(|lane| lane.session.is_dirty).for_each(|lane| lane.session.release());
    }

    #[inline(always)]
    fn has_notice(&self) -> bool {
        self.inbox.has_notice()
    }

    #[inline(always)]
    fn find_frame(&mut self) -> bool {
        self.attached.iter().any(|lane| lane.session.has_frame())
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        while backlog.has_room()
            && self.journal.has_room_for(CHANGES_PER_NOTICE, 0)
            && self.journal.has_room_for_revision()
            && memory::reserve(&mut self.lanes, 1)
            && memory::reserve(&mut self.attached, 1)
            && let Some(notice) = self.inbox.take()
        {
            self.act_on(notice, backlog);
        }
    }

    /// Each poll begins with the lane after the last that was read, so that a busy one starves no other.
    #[inline]
    fn read(&mut self, batch: &mut Batch) {
        if self.merger.is_some() {
            return self.read_merged(batch);
        }
        let (count, room) = (self.attached.len(), batch.fragments.min(batch.events.len()));
        if !self.journal.has_room_for(count, room) {
            return;
        }
        for _ in 0..count {
            self.turn = if self.turn + 1 < count { self.turn + 1 } else { 0 };
            if self.attached[self.turn].session.has_frame() {
                self.read_lane(batch);
                if !batch.wants_more() {
                    break;
                }
            }
        }
    }
}
