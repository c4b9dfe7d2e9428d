//! ARCHIVE and CATCH_UP modes on the host's thread: reads whichever image the conductor names.

use super::host::Notice;
use super::progress::{Attachment, Positions, Progress, Via};
use crate::error::Error;
use crate::event::*;
use crate::metrics::SourceMeters;
use crate::report::Report;
use crate::runtime::mailbox::Inbox;
use crate::source::batch::{Batch, Tally};
use crate::source::session::{Fingerprint, Reading, Rules, Session};
use crate::source::{Backlog, Feed};
use std::sync::Arc;

pub(in crate::source) struct FollowFeed {
    reading: Option<(Session, Arc<Attachment>)>,
    progress: Arc<Progress>,
    inbox: Inbox<Notice>,
    /// The recording, session and stream being read.
    template: Event,
    /// A position that may be in the middle of a message, which is then no loss.
    loose_start: Option<i64>,
    last_frame: Option<Fingerprint>,
    has_joined: bool,
    /// The last message's, or where the source started.
    checkpoint: Option<(i64, i64)>,
    rules: Rules,
    report: Arc<Report<SourceMeters>>,
}

impl FollowFeed {
    pub fn new(inbox: Inbox<Notice>, rules: Rules, report: Arc<Report<SourceMeters>>) -> Self {
        Self {
            reading: None,
            progress: Progress::at(0),
            inbox,
            template: Event::default(),
            loose_start: None,
            last_frame: None,
            has_joined: false,
            checkpoint: None,
            rules: Rules { takes_fingerprints: true, ..rules },
            report,
        }
    }

    pub fn progress(&self) -> i64 {
        self.progress.get().reached
    }

    fn tell(&self, backlog: &mut Backlog, kind: u32, flags: u32, value: i64) {
        let (recording_id, position) = self.checkpoint.unwrap_or((NO_RECORDING_ID, 0));
        backlog.push(Event { kind, flags, value, recording_id, position, ..self.template });
    }

    fn join(&mut self, backlog: &mut Backlog) {
        if !std::mem::replace(&mut self.has_joined, true) {
            self.tell(backlog, ACONN_EVENT_SESSION_JOINED, 0, 0);
        }
    }

    /// Returns the position.
    fn move_to(&mut self, progress: Arc<Progress>, is_loose: bool) -> i64 {
        let position = progress.get().boundary;
        (self.reading, self.progress, self.last_frame) = (None, progress, None);
        self.loose_start = is_loose.then_some(position);
        position
    }

    fn act_on(&mut self, notice: Notice, backlog: &mut Backlog) {
        match notice {
            Notice::Begin { template, progress, is_at_start } => {
                self.template = template;
                let position = self.move_to(progress, is_at_start);
                self.checkpoint.get_or_insert((template.recording_id, position));
            }
            Notice::Rename(template) => self.template = template,
            Notice::Read(attachment) => self.attach(attachment, backlog),
            Notice::Detach => self.reading = None,
            Notice::Gap(bytes) => self.tell(backlog, ACONN_EVENT_GAP, 0, bytes),
            Notice::Skip(progress) => {
                self.checkpoint = Some((self.template.recording_id, self.move_to(progress, true)))
            }
            Notice::End { is_stopped, is_unclean } => {
                self.reading = None;
                let Positions { reached, boundary } = self.progress.get();
                let is_cut = is_stopped && reached > boundary;
                if is_unclean {
                    self.join(backlog);
                }
                if is_cut {
                    self.tell(backlog, ACONN_EVENT_GAP, 0, reached - boundary);
                }
                if std::mem::take(&mut self.has_joined) {
                    let flags = if is_unclean || is_cut { ACONN_FLAG_UNCLEAN } else { 0 };
                    self.tell(backlog, ACONN_EVENT_SESSION_LEFT, flags, 0);
                }
            }
            Notice::Plain(kind) => {
                if kind == ACONN_EVENT_DISCONNECTED {
                    self.reading = None;
                }
                self.tell(backlog, kind, 0, 0);
            }
            Notice::Failed(error) => {
                self.reading = None;
                let reached =
                    self.checkpoint.map(|(id, position)| format!(". Reached recording {id} position {position}"));
                backlog.failure = Some(Error { message: error.message + &reached.unwrap_or_default(), ..error });
            }
        }
    }

    fn attach(&mut self, attachment: Arc<Attachment>, backlog: &mut Backlog) {
        self.join(backlog);
        let is_replay = attachment.via == Via::Replay;
        if !is_replay {
            self.tell(backlog, ACONN_EVENT_CAUGHT_UP, 0, 0);
        }
        let template = Event { flags: if is_replay { ACONN_FLAG_REPLAYED } else { 0 }, ..self.template };
        // The live stream is left without waiting for the host, and its other readers then let it be zeroed.
        let rules = Rules { copies: self.rules.copies || !is_replay, ..self.rules };
        let start = self.progress.get().boundary;
        self.progress.set(Positions { reached: start, boundary: start });
        let mut session =
            Session::new(attachment.image.clone(), template, rules, start, self.loose_start == Some(start));
        session.last_frame = self.last_frame;
        attachment.set_reading(session.reading);
        self.reading = Some((session, attachment));
    }

    /// Notes the last checkpoint among the events after `before`, and gives it to those that have none of their own.
    /// Returns how many are messages.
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

impl Feed for FollowFeed {
    #[inline(always)]
    fn release(&mut self) {
        if let Some((session, _)) = self.reading.as_mut().filter(|(session, _)| session.is_dirty) {
            session.release();
        }
    }

    #[inline(always)]
    fn has_notice(&self) -> bool {
        self.inbox.has_notice()
    }

    #[inline(always)]
    fn find_frame(&mut self) -> bool {
        self.reading.as_ref().is_some_and(|(session, _)| session.has_frame())
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        while let Some(notice) = backlog.has_room().then(|| self.inbox.take()).flatten() {
            self.act_on(notice, backlog);
        }
    }

    #[inline]
    fn read(&mut self, batch: &mut Batch) {
        let Some((session, attachment)) = self.reading.as_mut().filter(|(session, _)| session.has_frame()) else {
            return;
        };
        let (before, is_replay) = (batch.tally, attachment.via == Via::Replay);
        session.read(batch);
        self.progress.set(Positions { reached: session.reached(), boundary: session.boundary });
        if let Some(last_frame) = session.last_frame {
            self.last_frame = Some(last_frame);
            self.progress.set_last_frame(last_frame.start);
        }
        if session.reading != Reading::Going {
            attachment.set_reading(session.reading);
        }
        let messages = self.follow_checkpoint(batch, before);
        self.report.meters.replayed_count.add(if is_replay { messages as u64 } else { 0 });
    }
}
