//! A Cluster's log on the host's thread: decides which entries are events, and keeps the place that a token holds.

use super::entries::{Entries, Step, Whole};
use super::fault;
use super::marks::Marks;
use super::notice::{End, Notice, Progress, Snapshot, Start};
use crate::runtime::mailbox::Inbox;
use crate::source::{Backlog, Batch, Feed, text_flag};
use aconn_archives::log_token::{LogToken, Place};
use aconn_base::config::{ClusterLogConfig, SourceConfig};
use aconn_base::error::{Error, Result, Status};
use aconn_base::event::*;
use aconn_base::ids::{ClusterSessionId, EpochNanos, LeadershipTermId, Position, SessionId, StreamId};
use aconn_base::metrics::{ACONN_STATE_ENDED, ACONN_STATE_LIVE, SourceMeters};
use aconn_base::report::Report;
use aconn_protocol::cluster_log::EntryKind;
use aconn_protocol::sequencer::{Envelope, Records, check_app_version};
use aconn_shm::Image;
use std::sync::Arc;

/// How many frames and records one poll passes over that give no event.
const SKIP_LIMIT: usize = 4096;
/// Aeron's longest message.
const LONGEST_ENTRY: usize = 16 << 20;
/// What an entry may have beyond `maxMessageBytes`: a message's header, or all of an entry that opens a session.
const HEADROOM: usize = 128 * 1024;
/// How many events of one poll there are marks for from the start.
const FIRST_MARKS: usize = 1024;
/// The session of the messages that a cluster's services put into the log themselves.
const SERVICE_SESSION: SessionId = SessionId(-1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Replaying,
    /// The source has read all that was committed when it was created, or all before `until`, and has yet to say so.
    AtEnd,
    Live,
    /// After REPLAY_ENDED, or a failure.
    Over,
}

/// The messages of a sequencer's entry that are still to be delivered.
#[derive(Clone, Copy)]
struct Remainder {
    /// Their records are the entry's last bytes, this many.
    length: usize,
    stream_id: StreamId,
    session_id: SessionId,
}

pub(in crate::source) struct LogFeed {
    entries: Entries,
    /// All before this has been delivered or passed over. It is ahead of the entries while they bring a sequencer's
    /// table up to a token, and behind them within a batch.
    place: Place,
    marks: Marks,
    /// Its table has had all the entries from its position on.
    snapshot: Box<Snapshot>,
    remainder: Option<Remainder>,
    /// A GAP is due, which ends here.
    gap_end: Option<Position>,
    end: End,
    phase: Phase,
    config: ClusterLogConfig,
    /// The stream of the events that are not a sequencer's messages.
    stream_id: StreamId,
    max_message: usize,
    is_text: bool,
    inbox: Inbox<Notice>,
    progress: Arc<Progress>,
    report: Arc<Report<SourceMeters>>,
}

fn session_of(id: ClusterSessionId) -> SessionId {
    if id.0 < 0 { SERVICE_SESSION } else { SessionId(id.0 as i32) }
}

impl LogFeed {
    pub(super) fn new(
        inbox: Inbox<Notice>,
        source: &SourceConfig,
        config: ClusterLogConfig,
        place: Place,
        progress: Arc<Progress>,
        report: Arc<Report<SourceMeters>>,
    ) -> Result<Self> {
        let (max_message, mut marks) = (source.max_message_bytes.size(), Marks::new(place));
        let entries = Entries::new(if config.is_sequencer() { LONGEST_ENTRY } else { max_message + HEADROOM });
        let mut entries = entries
            .filter(|_| marks.has_room_for(source.fragment_limit.size().min(FIRST_MARKS) + 1))
            .ok_or_else(|| Status::DriverRefused.because("there is no memory for another source"))?;
        entries.read.unit = place.unit;
        Ok(Self {
            entries,
            place,
            marks,
            snapshot: Box::default(),
            remainder: None,
            gap_end: None,
            end: End { position: Position::MAX, term: LeadershipTermId::MAX },
            phase: Phase::Replaying,
            stream_id: config.stream_ids.first().copied().unwrap_or(source.stream_id.id()),
            config,
            max_message,
            is_text: !source.binary_mode,
            inbox,
            progress,
            report,
        })
    }

    /// Takes the first notice, which says where the source starts.
    pub fn start(&mut self) {
        if let Some(notice) = self.inbox.lock_and_take() {
            self.act_on(notice, &mut Backlog::default());
        }
    }

    /// The replay that is being read, and its own stream.
    pub fn image(&self) -> Option<(&Image, StreamId)> {
        self.entries.image()
    }

    #[inline(always)]
    pub fn marks(&mut self) -> &mut Marks {
        &mut self.marks
    }

    pub fn write_token(&self, done: usize, text: &mut [u8]) -> Option<usize> {
        LogToken::write(&self.marks.after(done), &self.config.stream_ids, text)
    }

    /// Whether something that has been read must be delivered before anything else is.
    #[inline(always)]
    fn has_due_event(&self) -> bool {
        self.remainder.is_some() || self.gap_end.is_some()
    }

    #[inline(always)]
    fn time(&self) -> EpochNanos {
        self.entries.read.anchor.map_or(EpochNanos(0), |anchor| anchor.time)
    }

    /// Moves the place on to `position`, in or after the last entry. False if it was there already.
    #[inline(always)]
    fn pass(&mut self, position: Position) -> bool {
        let is_new = position > self.place.position;
        if is_new {
            self.place = Place { position, ..self.entries.read };
        }
        is_new
    }

    #[inline(always)]
    fn event(&self, kind: u32, session_id: SessionId, value: i64) -> Event {
        let (position, stream_id) = (self.place.position.0, self.stream_id.0);
        Event { kind, position, value, session_id: session_id.0, stream_id, ..Event::default() }
    }

    #[inline(always)]
    fn deliver(&mut self, batch: &mut Batch, event: Event) {
        batch.push(event);
        batch.fragments -= 1;
        self.marks.push(self.place);
    }

    /// The event of a message that has `length` bytes. `payload` is None if they were not kept.
    #[inline(always)]
    fn message(&self, batch: &mut Batch, session_id: SessionId, length: usize, payload: Option<&[u8]>) -> Event {
        let Some(payload) = payload.filter(|_| length <= self.max_message) else {
            return self.event(ACONN_EVENT_MESSAGE_SKIPPED, session_id, length as i64);
        };
        let is_replayed = self.phase != Phase::Live;
        self.report.meters.replayed_count.add(is_replayed.into());
        let payload = batch.copies.keep_if_caching(payload);
        Event {
            data: payload.as_ptr(),
            length: length as u32,
            flags: text_flag(self.is_text, payload) | if is_replayed { ACONN_FLAG_REPLAYED } else { 0 },
            ..self.event(ACONN_EVENT_MESSAGE, session_id, self.time().0)
        }
    }

    /// Stops reading, and has the conductor finish the source.
    #[cold]
    fn fail(&mut self, error: Error) {
        self.stop();
        _ = self.progress.failure.set(error);
    }

    fn stop(&mut self) {
        self.entries.detach();
        self.phase = Phase::Over;
    }

    fn act_on(&mut self, notice: Notice, backlog: &mut Backlog) {
        match notice {
            Notice::Failed(error) => {
                self.stop();
                backlog.failure = Some(error);
            }
            _ if self.phase == Phase::Over => {}
            Notice::Begin(start, end) => self.begin(start, end),
            Notice::Read(image, stream_id) => self.entries.attach(image, stream_id),
            Notice::Plain(kind, value) => {
                backlog.push(self.event(kind, SessionId(0), value));
                self.marks.push(self.place);
            }
        }
    }

    fn begin(&mut self, Start { position, snapshot, is_after_gap }: Start, end: End) {
        self.end = end;
        // The last replay may have brought more after the conductor looked.
        if position >= self.entries.read.position {
            self.entries.begin_at(position);
            self.snapshot = snapshot;
            if is_after_gap {
                self.gap_end = Some(position).filter(|&position| position > self.place.position);
            } else {
                self.pass(position);
                self.marks.extend_last(self.place);
            }
        }
        self.note_reached();
    }

    #[inline(always)]
    fn note_reached(&mut self) {
        if self.phase == Phase::Replaying && self.entries.reached >= self.end.position {
            self.phase = Phase::AtEnd;
        }
    }

    #[cold]
    fn deliver_gap(&mut self, batch: &mut Batch, gap_end: Position) {
        // With `from`, it is not known how much of what was purged lay in the range.
        let bytes = if self.config.from.is_some() { -1 } else { gap_end - self.place.position };
        self.place = Place { position: gap_end, anchor: None, ..self.place };
        self.deliver(batch, self.event(ACONN_EVENT_GAP, SessionId(0), bytes));
    }

    #[cold]
    fn deliver_end(&mut self, batch: &mut Batch) {
        let (kind, state) = if self.config.follows {
            self.phase = Phase::Live;
            (ACONN_EVENT_CAUGHT_UP, ACONN_STATE_LIVE)
        } else {
            self.stop();
            self.report.meters.lag_bytes.set(0);
            (ACONN_EVENT_REPLAY_ENDED, ACONN_STATE_ENDED)
        };
        // A host that has been given an event finds the metrics up to date with it.
        self.report.meters.state.set(state);
        self.progress.note_end();
        self.deliver(batch, self.event(kind, SessionId(0), 0));
    }

    /// Delivers the next message of a batch. Its position is as far before the entry's end as the batch has bytes left.
    #[inline(always)]
    fn deliver_record(&mut self, batch: &mut Batch, remainder: Remainder) {
        let mut records = Records(self.entries.tail(remainder.length));
        let Some(record) = records.next() else { return self.remainder = None };
        let (length, position) = (records.0.len(), self.entries.read.position - records.0.len() as i64);
        self.remainder = (length > 0).then_some(Remainder { length, ..remainder });
        if position > self.place.position {
            let event = self.message(batch, remainder.session_id, record.payload.len(), Some(record.payload));
            self.pass(position);
            self.deliver(batch, Event { position: position.0, stream_id: remainder.stream_id.0, ..event });
        }
    }

    /// Takes an entry that follows one with the time `before`.
    #[inline(always)]
    fn take_entry(&mut self, batch: &mut Batch, whole: Whole, before: EpochNanos) {
        let time = self.time();
        if self.config.is_rise_promised() && time < before {
            return self.fail(fault::time_fell(whole.start, before, time));
        }
        let is_too_late = self.config.until.is_some_and(|until| time >= until);
        if is_too_late && self.config.time_rises {
            return self.phase = Phase::AtEnd;
        }
        let is_wanted = !is_too_late && self.config.from.is_none_or(|from| time >= from);
        let (kind, session_id) = match whole.entry.kind {
            EntryKind::NewTerm { term, app_version, .. } => return self.take_new_term(term, app_version),
            EntryKind::Message { payload_offset, .. } if self.config.is_sequencer() => {
                return self.take_envelope(whole, whole.length - payload_offset, is_wanted);
            }
            EntryKind::Message { session_id, payload_offset } if is_wanted && self.pass(whole.end) => {
                let length = whole.length - payload_offset;
                let payload = whole.is_kept.then(|| self.entries.tail(length));
                let event = self.message(batch, session_of(session_id), length, payload);
                return self.deliver(batch, event);
            }
            EntryKind::SessionOpen(session_id) => (ACONN_EVENT_SESSION_JOINED, session_id),
            EntryKind::SessionClose(session_id) => (ACONN_EVENT_SESSION_LEFT, session_id),
            EntryKind::Message { .. } | EntryKind::Other => return,
        };
        if is_wanted && !self.config.is_sequencer() && self.pass(whole.end) {
            self.deliver(batch, self.event(kind, session_of(session_id), time.0));
        }
    }

    #[cold]
    fn take_new_term(&mut self, term: LeadershipTermId, app_version: i32) {
        if let (true, Err(cause)) = (self.config.is_sequencer(), check_app_version(app_version)) {
            self.fail(fault::of_log(cause));
        } else if self.phase == Phase::Replaying && term > self.end.term {
            self.phase = Phase::AtEnd;
        }
    }

    /// Applies the producers' rule to the last `length` bytes of the entry, as the sequencer's service did.
    #[inline(always)]
    fn take_envelope(&mut self, whole: Whole, length: usize, is_wanted: bool) {
        if !whole.is_kept {
            return self.fail(fault::of_log(format_args!("there is no memory for an entry of {length} bytes")));
        }
        let is_wanted = is_wanted && whole.end > self.place.position;
        if whole.start < self.snapshot.position {
            return self.take_envelope_without_table(length, is_wanted);
        }
        let Some(applied) = self.snapshot.table.apply(self.entries.tail(length)) else {
            return self.report.meters.malformed_count.add(is_wanted.into());
        };
        let (length, stream_id, session_id) = (applied.messages.0.len(), applied.stream_id, applied.session_id);
        if is_wanted && length > 0 && self.config.stream_ids.binary_search(&stream_id).is_ok() {
            self.remainder = Some(Remainder { length, stream_id, session_id });
        }
    }

    /// Before the oldest snapshot, nothing tells which messages counted. A stretch that has none is still no loss.
    #[cold]
    fn take_envelope_without_table(&mut self, length: usize, is_wanted: bool) {
        let envelope = Envelope::decode(self.entries.tail(length));
        if !is_wanted || !matches!(envelope, Some(Envelope::Data(data)) if !data.records.0.is_empty()) {
            return;
        }
        match self.config.skips_missing {
            true => self.gap_end = Some(self.snapshot.position),
            false => self.fail(fault::purged(self.place.position, self.snapshot.position)),
        }
    }

    /// False if there is nothing to read for now.
    #[inline(always)]
    fn take_frame(&mut self, batch: &mut Batch) -> bool {
        let before = self.time();
        match self.entries.step() {
            Step::Entry(whole) => self.take_entry(batch, whole, before),
            Step::Passed => {}
            Step::Waiting => return false,
            Step::Diverged(position) => self.fail(fault::other_entry(position)),
            Step::Malformed(position) => {
                self.fail(fault::of_log(format_args!("the frame at position {position} is damaged")))
            }
        }
        // The entry that `until` or a failure stops at is left for a later source.
        let is_held_back = self.phase == Phase::Over || (self.phase == Phase::AtEnd && !self.config.follows);
        if !is_held_back && !self.has_due_event() && self.pass(self.entries.read.position) {
            self.marks.extend_last(self.place);
        }
        self.note_reached();
        true
    }
}

impl Feed for LogFeed {
    fn expect_binary(&mut self) {
        self.is_text = false;
    }

    #[inline(always)]
    fn release(&mut self) {
        if self.remainder.is_none() {
            self.entries.release();
        }
    }

    #[inline(always)]
    fn has_notice(&self) -> bool {
        self.inbox.has_notice()
    }

    #[inline(always)]
    fn find_frame(&mut self) -> bool {
        self.entries.has_frame() || self.has_due_event() || self.phase == Phase::AtEnd
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        while !self.has_due_event()
            && backlog.has_room()
            && self.marks.has_room_for(1)
            && let Some(notice) = self.inbox.take()
        {
            self.act_on(notice, backlog);
        }
    }

    fn read(&mut self, batch: &mut Batch) {
        let room = batch.fragments.min(batch.events.len());
        if !self.marks.has_room_for(room) {
            return;
        }
        for _ in 0..room + SKIP_LIMIT {
            if !batch.wants_more() {
                break;
            } else if let Some(remainder) = self.remainder {
                self.deliver_record(batch, remainder);
            } else if let Some(gap_end) = self.gap_end.take() {
                self.deliver_gap(batch, gap_end);
            } else if self.phase == Phase::AtEnd {
                self.deliver_end(batch);
            } else if !self.take_frame(batch) {
                break;
            }
        }
        self.entries.commit();
        self.progress.set(&self.entries.read);
    }

    fn progress(&self) -> i64 {
        self.entries.cursor().0.wrapping_sub(self.remainder.map_or(0, |remainder| remainder.length as i64))
    }
}
