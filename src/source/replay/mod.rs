//! ARCHIVE and CATCH_UP modes on the host's thread: one recorded session at a time, read from whichever image the
//! supervisor names.
//!
//! A replay and the live stream hold the same frames at the same positions. So a switch between them, at any moment,
//! needs only to go on from the last message boundary.

mod catalogue;
mod pipe;
mod plan;
mod replayer;

pub(super) use replayer::Replayer;

use super::batch::{Batch, Tally};
use super::mailbox::Inbox;
use super::session::{Rules, Session};
use super::{Backlog, Feed};
use crate::aeron::Image;
use crate::error::Error;
use crate::event::*;
use crate::metrics::SourceMeters;
use crate::report::Report;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// How far the host has got in one session. Only the host's thread writes it.
#[repr(align(128))]
pub(super) struct Progress {
    /// Just past the last frame read.
    reached: AtomicI64,
    /// Just past the last whole message.
    boundary: AtomicI64,
    /// The `Image::id` of an image that could not be read any further.
    stuck_on: AtomicI64,
}

impl Progress {
    fn at(position: i64) -> Arc<Self> {
        Arc::new(Self { reached: position.into(), boundary: position.into(), stuck_on: i64::MIN.into() })
    }

    #[inline(always)]
    fn set(&self, reached: i64, boundary: i64) {
        self.boundary.store(boundary, Release);
        self.reached.store(reached, Release);
    }
}

pub(super) enum Notice {
    /// What follows is of this recording. `progress` is the previous one's if it is of the same session.
    Begin {
        template: Event,
        start: i64,
        progress: Arc<Progress>,
    },
    Read {
        image: Arc<Image>,
        is_replay: bool,
    },
    /// The recording has been read to its end, or for an active one as far as it is going to be.
    End {
        is_stopped: bool,
        is_unclean: bool,
    },
    /// An event that has only a kind.
    Say(u32),
    Failed(Error),
}

pub(super) struct ReplayFeed {
    session: Option<Session>,
    progress: Arc<Progress>,
    inbox: Inbox<Notice>,
    /// The recording, session and stream being read.
    template: Event,
    recording_start: i64,
    has_joined: bool,
    /// The last message's, or where the source started.
    checkpoint: Option<(i64, i64)>,
    rules: Rules,
    report: Arc<Report<SourceMeters>>,
}

impl ReplayFeed {
    pub fn new(inbox: Inbox<Notice>, rules: Rules, report: Arc<Report<SourceMeters>>) -> Self {
        let (progress, template) = (Progress::at(0), Event::default());
        Self {
            session: None,
            progress,
            inbox,
            template,
            recording_start: 0,
            has_joined: false,
            checkpoint: None,
            rules,
            report,
        }
    }

    pub fn progress(&self) -> i64 {
        self.progress.reached.load(Acquire)
    }

    fn say(&self, backlog: &mut Backlog, kind: u32, flags: u32, value: i64) {
        let (recording_id, position) = self.checkpoint.unwrap_or((NO_RECORDING_ID, 0));
        backlog.push(Event { kind, flags, value, recording_id, position, ..self.template });
    }

    fn boundary(&self) -> i64 {
        self.progress.boundary.load(Acquire)
    }

    fn act_on(&mut self, notice: Notice, backlog: &mut Backlog) {
        match notice {
            Notice::Begin { template, start, progress } => {
                (self.template, self.recording_start, self.progress) = (template, start, progress);
                self.checkpoint.get_or_insert((template.recording_id, self.progress.boundary.load(Acquire)));
                // The session went on while nothing recorded it.
                if start > self.boundary() {
                    self.say(backlog, ACONN_EVENT_GAP, 0, start - self.boundary());
                    self.progress.set(start, start);
                }
            }
            Notice::Read { image, is_replay } => {
                if !std::mem::replace(&mut self.has_joined, true) {
                    self.say(backlog, ACONN_EVENT_SESSION_JOINED, 0, 0);
                }
                let template = Event { flags: if is_replay { ACONN_FLAG_REPLAYED } else { 0 }, ..self.template };
                // The live stream is left without waiting for the host, and its other readers then let it be zeroed.
                let rules = Rules { copies: self.rules.copies || !is_replay, ..self.rules };
                let start = self.boundary();
                self.progress.set(start, start);
                self.session = Some(Session::new(image, template, rules, start, start == self.recording_start));
            }
            Notice::End { is_stopped, is_unclean } => {
                self.session = None;
                let (reached, boundary) = (self.progress(), self.boundary());
                let is_cut = is_stopped && reached > boundary;
                if is_cut {
                    self.say(backlog, ACONN_EVENT_GAP, 0, reached - boundary);
                }
                if std::mem::take(&mut self.has_joined) {
                    let flags = if is_unclean || is_cut { ACONN_FLAG_UNCLEAN } else { 0 };
                    self.say(backlog, ACONN_EVENT_SESSION_LEFT, flags, 0);
                }
            }
            Notice::Say(kind) => {
                if matches!(kind, ACONN_EVENT_FELL_BEHIND | ACONN_EVENT_DISCONNECTED) {
                    self.session = None;
                }
                self.say(backlog, kind, 0, 0);
            }
            Notice::Failed(error) => {
                self.session = None;
                let reached =
                    self.checkpoint.map(|(id, position)| format!(". Reached recording {id} position {position}"));
                backlog.failure = Some(Error { message: error.message + &reached.unwrap_or_default(), ..error });
            }
        }
    }

    /// Notes the last checkpoint among the events after `before`, and gives it to those that have none of their own.
    #[inline(always)]
    fn follow_checkpoint(&mut self, batch: &mut Batch, before: Tally) -> usize {
        let events = &mut batch.events[before.events..batch.tally.events];
        if batch.tally.unusual == before.unusual {
            self.checkpoint = events.last().map(|last| (last.recording_id, last.position)).or(self.checkpoint);
            return events.len();
        }
        for event in events.iter_mut() {
            match (event.kind, self.checkpoint) {
                (ACONN_EVENT_GAP, Some(checkpoint)) => (event.recording_id, event.position) = checkpoint,
                _ => self.checkpoint = Some((event.recording_id, event.position)),
            }
        }
        events.iter().filter(|event| event.kind == ACONN_EVENT_MESSAGE).count()
    }
}

impl Feed for ReplayFeed {
    #[inline(always)]
    fn release(&mut self) {
        if let Some(session) = self.session.as_mut().filter(|session| session.is_dirty) {
            session.release();
        }
    }

    #[inline(always)]
    fn has_notice(&self) -> bool {
        self.inbox.has_notice()
    }

    #[inline(always)]
    fn find_frame(&mut self) -> bool {
        self.session.as_ref().is_some_and(Session::has_frame)
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        while let Some(notice) = self.inbox.take() {
            self.act_on(notice, backlog);
        }
    }

    #[inline]
    fn read(&mut self, batch: &mut Batch) {
        let Some(session) = self.session.as_mut().filter(|session| session.has_frame()) else { return };
        let (before, is_replay) = (batch.tally, session.template.flags & ACONN_FLAG_REPLAYED != 0);
        session.read(batch);
        self.progress.set(session.reached(), session.boundary);
        if session.is_stuck {
            self.progress.stuck_on.store(session.image().id, Release);
        }
        let messages = self.follow_checkpoint(batch, before);
        self.report.meters.replayed_count.add(if is_replay { messages as u64 } else { 0 });
    }
}
