//! A subscription that carries one session: a replay, or a recording's live stream.

use super::Progress;
use super::plan::Supply;
use crate::aeron::{Archive, Client, Image, ImageChange, Recording, Subscription, private_stream_id};
use crate::config::Channel;
use crate::deadline::Deadline;
use crate::error::{Result, Status};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

pub(super) struct Pipe {
    subscription: Subscription,
    session_id: i32,
    /// With `session-id=`, a restarted publisher differs from the recorded one only in this.
    initial_term_id: i32,
    /// The most bytes that it will carry.
    length: i64,
    pub image: Option<Arc<Image>>,
    pub is_closed: bool,
}

impl Pipe {
    pub fn new(subscription: Subscription, (session_id, initial_term_id): (i32, i32), length: Option<i64>) -> Self {
        Self {
            subscription,
            session_id,
            initial_term_id,
            length: length.unwrap_or(i64::MAX),
            image: None,
            is_closed: false,
        }
    }

    /// Takes the session's first image, and notes when it goes. True if either happened.
    pub fn watch(&mut self) -> Result<bool> {
        let before = (self.image.is_some(), self.is_closed);
        while let Some(change) = self.subscription.next_change() {
            match (change, &self.image) {
                (ImageChange::Arrived(arrival), None) if arrival.session_id == self.session_id => {
                    let image = self.subscription.open(arrival, self.length)?;
                    self.image = image.filter(|image| image.initial_term_id() == self.initial_term_id);
                }
                (ImageChange::Left(id), Some(image)) if id == image.id => self.is_closed = true,
                _ => {}
            }
        }
        Ok(before != (self.image.is_some(), self.is_closed))
    }

    pub fn supply(&self, progress: &Progress, reached: i64) -> Option<Supply> {
        let image = self.image.as_ref()?;
        Some(Supply {
            join_position: image.join_position,
            released: image.released().unwrap_or(reached),
            is_closed: self.is_closed || progress.stuck_on.load(Acquire) == image.id,
            is_dry: image.is_boundary(reached).is_none(),
            is_finished: image.end_of_stream().is_some_and(|end| reached >= end) && !image.is_revoked(),
        })
    }
}

pub(super) struct Replay {
    pub pipe: Pipe,
    id: i64,
}

/// What to replay, and where to.
pub(super) struct Request<'a> {
    pub recording: &'a Recording,
    pub position: i64,
    /// None follows an active recording.
    pub length: Option<i64>,
    pub channel: &'a Channel,
    pub timeout: Duration,
}

impl Replay {
    /// Returns once the first frame has arrived.
    pub fn start(client: &Client, archive: &Archive, request: Request) -> Result<Self> {
        let Request { recording, position, length, channel, timeout } = request;
        let recording_id = recording.id;
        let mut channel = channel.without(&["session-id", "tether", "reliable", "rejoin"]);
        // No sink, live source or recording has such a stream, and each replay gets another.
        let stream_id = private_stream_id();
        let subscription =
            Subscription::add(client, &channel.with("reliable", true).with("rejoin", false), stream_id, &[])?;
        if let Some(endpoint) = subscription.endpoint()? {
            channel = channel.with("endpoint", endpoint);
        }
        let id = archive.start_replay(recording_id, position, length, &channel, stream_id)?;
        let mut replay = Self { pipe: Pipe::new(subscription, (id as i32, recording.initial_term_id), length), id };
        let outcome = client.wait_for(Deadline::after(timeout), || {
            replay.pipe.watch()?;
            if replay.pipe.image.as_ref().is_some_and(|image| image.is_boundary(position).is_some()) {
                return Ok(Some(Ok(())));
            }
            // An error about an earlier replay may still be on its way.
            let complaint =
                archive.poll()?.filter(|text| !text.contains("replaySessionId=") || text.contains(&id.to_string()));
            Ok(complaint.or(replay.pipe.is_closed.then(|| "it was stopped".to_owned())).map(Err))
        })?;
        let cause = match (outcome, &replay.pipe.image) {
            (Some(Ok(())), Some(image)) if image.join_position == position => return Ok(replay),
            (Some(Ok(())), _) => "it began at another position".to_owned(),
            (Some(Err(complaint)), _) => complaint,
            (None, _) => "nothing came within archive.timeoutMillis".to_owned(),
        };
        replay.stop(archive)?;
        Err(Status::ArchiveFailed.because(format!(
            "cannot replay recording {recording_id} from position {position} to {channel}: {cause}. replayChannel must \
             be one on which the Archive can reach this host"
        )))
    }

    /// The Archive runs only so many replays at once.
    pub fn stop(self, archive: &Archive) -> Result<()> {
        let has_ended =
            self.pipe.is_closed || self.pipe.image.as_ref().is_some_and(|image| image.end_of_stream().is_some());
        if has_ended { Ok(()) } else { archive.stop_replay(self.id) }
    }
}
