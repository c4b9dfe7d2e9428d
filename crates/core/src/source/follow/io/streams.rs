//! What one lane has open, and what it shares with the host's thread.

use super::notifier::Notifier;
use crate::runtime::mailbox::NoticeId;
use crate::source::follow::exchange::{FirstFrame, LaneAction, ReplaySample, Sample};
use crate::source::follow::notice::LaneNotice;
use crate::source::follow::progress::{Attachment, Progress, Via};
use crate::source::session::Reading;
use crate::source::token::Slot;
use aconn_archives::token::Fingerprint;
use aconn_base::config::{Channel, Connection};
use aconn_protocol::archive::{LiveSample, LiveStream, Replay, ReplayRequest, Seek, Supplier};
use aconn_protocol::{Archive, Client, Outcome};
use aconn_shm::{Image, Reader};
use std::sync::{Arc, Weak};
use std::time::Instant;

/// What a lane has asked an Archive for.
#[derive(Default)]
enum Request {
    #[default]
    None,
    Replay {
        replay: Box<Replay>,
        is_attached: bool,
        checks_contention: bool,
    },
    Seek {
        seek: Box<Seek>,
        /// It has failed or ended, and the follower has been told.
        is_paused: bool,
    },
}

/// What an action that opens something needs.
pub(super) struct Tools<'a> {
    pub client: &'a Client,
    pub connection: &'a Connection,
    pub replay_channel: &'a Channel,
    pub archive_of: &'a dyn Fn(Supplier) -> Archive,
}

#[derive(Default)]
pub(super) struct Streams {
    progress: Arc<Progress>,
    request: Request,
    live: Option<LiveStream>,
    attachment: Weak<Attachment>,
    /// Since when the limit has held a message back without moving.
    held_since: Option<Instant>,
    /// The last notice that stops the host reading.
    pub detach_notice: NoticeId,
}

impl Streams {
    pub fn close(&mut self) {
        (self.request, self.live) = (Request::None, None);
    }

    /// Without `tools` the source has been interrupted, and opens nothing.
    pub fn act(&mut self, slot: Slot, action: LaneAction, notifier: &mut Notifier, tools: Option<&Tools>) {
        match (action, tools) {
            (LaneAction::Begin { bookmark, may_start_mid_message }, _) => {
                *self = Self { progress: Progress::at(bookmark.position), ..Self::default() };
                bookmark.last_frame.inspect(|frame| self.progress.set_last_frame(frame.start));
                notifier
                    .tell(slot, LaneNotice::Begin { bookmark, progress: self.progress.clone(), may_start_mid_message });
            }
            (LaneAction::Skip { position, session_id, is_among_repeats }, _) => {
                self.progress = Progress::at(position);
                notifier.tell(slot, LaneNotice::Skip { progress: self.progress.clone(), session_id, is_among_repeats });
            }
            (LaneAction::Detach, _) => self.detach_notice = notifier.tell(slot, LaneNotice::Detach),
            (LaneAction::Confirm(value), _) => self.progress.recorded_value.set(value),
            (LaneAction::Stop, _) => self.request = Request::None,
            (LaneAction::Unsubscribe, _) => self.live = None,
            (_, None) => {}
            (LaneAction::Replay { from, position, end }, Some(tools)) => {
                let archive = (tools.archive_of)(from);
                let (length, channel) = (end.map(|end| end - position), archive.replay_channel(tools.replay_channel));
                let request = ReplayRequest { recording_id: from.recording_id, position, length, channel };
                let replay = Box::new(Replay::start(tools.client, &archive, request));
                self.request = Request::Replay { replay, is_attached: false, checks_contention: false };
            }
            (LaneAction::CheckContention, _) => {
                if let Request::Replay { checks_contention, .. } = &mut self.request {
                    *checks_contention = true;
                }
            }
            (LaneAction::Seek(search), Some(tools)) => {
                let archives = search.spans.iter().map(|&(supplier, _)| (tools.archive_of)(supplier)).collect();
                self.request = Request::Seek { seek: Box::new(Seek::new(search, archives)), is_paused: false };
            }
            (LaneAction::RetrySeek, _) => {
                if let Request::Seek { is_paused, .. } = &mut self.request {
                    *is_paused = false;
                }
            }
            (LaneAction::Subscribe(session_id, term_id), Some(tools)) => {
                self.live = Some(LiveStream::subscribe(tools.client, tools.connection, session_id, term_id));
            }
            (LaneAction::Attach { via, limit, is_caught_up }, _) => {
                let attachment =
                    Attachment::new(self.take_image(via).expect("a sample has shown the image"), via, limit);
                self.attachment = Arc::downgrade(&attachment);
                notifier.tell(slot, LaneNotice::Read { attachment, is_caught_up });
            }
            (LaneAction::SetLimit(limit), Some(tools)) => {
                self.held_since = None;
                if let Some(attachment) = self.attachment.upgrade() {
                    attachment.set_limit(limit);
                    if attachment.counter().is_none() {
                        tools.client.cnc().end_alarms(tools.connection.stream_id);
                    }
                }
            }
            (LaneAction::FollowCounter(from), Some(tools)) => {
                let archive = (tools.archive_of)(from);
                let find = |session_id| archive.recorded_position(from.recording_id, session_id);
                self.attachment.upgrade().iter().for_each(|it| it.follow_counter(find));
            }
        }
    }

    /// Since when a live message has been waiting for an Archive to say that it is recorded.
    pub fn held_since(&mut self, now: Instant) -> Option<Instant> {
        let is_held = |it: Arc<Attachment>| it.via == Via::Live && it.counter().is_none() && it.has_more_than_limit();
        self.held_since = self.attachment.upgrade().is_some_and(is_held).then(|| self.held_since.unwrap_or(now));
        self.held_since
    }

    fn take_image(&mut self, via: Via) -> Option<Arc<Image>> {
        match (via, &mut self.request) {
            (Via::Live, _) => self.live.as_ref()?.image.clone(),
            (Via::Replay, Request::Replay { replay, is_attached, .. }) => {
                *is_attached = true;
                replay.image().cloned()
            }
            (Via::Replay, _) => None,
        }
    }

    /// An error is of a wider scope than this lane.
    pub fn sample(&mut self, client: &Client, replay_channel: &Channel, notifier: &Notifier) -> Outcome<Sample> {
        let (is_detached, positions) = (notifier.was_taken(self.detach_notice), self.progress.get());
        let mut sample = Sample {
            is_detached,
            positions,
            last_frame: self.progress.last_frame(),
            value: self.progress.read_value.get(),
            live: self.live.as_mut().map_or(Ok(LiveSample::Awaited), LiveStream::sample)?,
            ..Sample::at(positions.reached)
        };
        match &mut self.request {
            Request::Replay { replay, is_attached, checks_contention } => {
                let fault = replay.poll()?.err();
                let is_wanted = std::mem::take(checks_contention) && !replay.has_ended();
                sample.replay = ReplaySample {
                    fault,
                    first_frame: replay.image().filter(|_| !*is_attached).map(first_frame),
                    end_of_stream: replay.image().filter(|it| !it.is_revoked()).and_then(|it| it.end_of_stream()),
                    is_closed: replay.is_closed(),
                    is_in_the_way: is_wanted && replay.archive().poll_contended(),
                };
            }
            Request::Seek { seek, is_paused: is_paused @ false } => {
                let found = seek.poll(client, replay_channel)?;
                *is_paused = found.is_some();
                sample.found = found.map(|found| found.map_err(|fault| (seek.supplier(), fault)));
            }
            Request::None | Request::Seek { .. } => {}
        }
        if let Some(attachment) = self.attachment.upgrade() {
            sample.has_frame = attachment.has_frame(positions.reached);
            sample.follows_counter = attachment.counter().is_some();
            sample.reading =
                [Reading::Stuck, Reading::Diverged].into_iter().find(|&it| attachment.is(it)).unwrap_or(Reading::Going);
            sample.flaw = attachment.flaw.get().copied();
        }
        // The host can find a replay unreadable before the Archive's reason for ending it has come.
        if let Request::Replay { replay, is_attached: true, .. } = &self.request
            && sample.reading == Reading::Stuck
            && replay.awaits_reason()
        {
            sample.reading = Reading::Going;
        }
        Ok(sample)
    }
}

fn first_frame(image: &Arc<Image>) -> FirstFrame {
    let (mut fingerprint, mut value) = (None, 0);
    Reader::new(image.clone()).read(1, |frame| {
        fingerprint = (!frame.is_padding()).then(|| Fingerprint::of(&frame));
        value = frame.reserved_value();
        false
    });
    FirstFrame { is_mid_message: image.is_boundary(image.join_position) == Some(false), fingerprint, value }
}
