//! A replay that the library reads for itself, to learn something of a recording.

use super::{Archive, Replay, ReplayFault, ReplayRequest};
use crate::{Client, Outcome};
use aconn_base::config::Channel;
use aconn_base::ids::{CounterId, Position, RecordingId};
use aconn_shm::{Frame, Reader};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

/// How many frames one poll takes, since other handles share the thread.
const MAX_FRAMES: usize = 8192;

pub struct Scan {
    reader: Option<Reader>,
    replay: Replay,
    end: Position,
    has_broken_off: bool,
    last_progress: Instant,
    timeout: Duration,
}

impl Scan {
    /// `positions` must begin with a frame. `channel` is as for `Archive::replay_channel`.
    pub fn start(
        client: &Client,
        archive: &Archive,
        channel: &Channel,
        recording_id: RecordingId,
        positions: Range<Position>,
    ) -> Self {
        let (length, channel) = (Some(positions.end - positions.start), archive.replay_channel(channel));
        let request = ReplayRequest { recording_id, position: positions.start, length, channel };
        Self {
            reader: None,
            replay: Replay::start(client, archive, request),
            end: positions.end,
            has_broken_off: false,
            last_progress: client.now(),
            timeout: archive.timeout(),
        }
    }

    /// See `Replay::bounded_by`.
    pub fn bounded_by(self, limit: CounterId) -> Self {
        Self { replay: self.replay.bounded_by(limit), ..self }
    }

    pub fn archive(&self) -> &Archive {
        self.replay.archive()
    }

    /// Gives `take` each frame that is not padding, until it breaks off. None while it is under way.
    pub fn poll(
        &mut self,
        client: &Client,
        take: impl FnMut(&Frame) -> ControlFlow<()>,
    ) -> Outcome<Option<Result<(), ReplayFault>>> {
        Ok(self.replay.poll()?.and_then(|()| self.read(client, take)).transpose())
    }

    fn read(
        &mut self,
        client: &Client,
        mut take: impl FnMut(&Frame) -> ControlFlow<()>,
    ) -> Result<Option<()>, ReplayFault> {
        if let Some(image) = self.replay.image().filter(|_| !self.has_broken_off) {
            let reader = self.reader.get_or_insert_with(|| Reader::new(image.clone()));
            let (before, mut has_enough) = (reader.position(), false);
            let is_well_formed = reader.read(MAX_FRAMES, |frame| {
                has_enough = frame.start() >= self.end || (!frame.is_padding() && take(&frame).is_break());
                !has_enough
            });
            if !(is_well_formed && reader.commit()) {
                self.has_broken_off = true;
            } else if has_enough || reader.position() >= self.end {
                return Ok(Some(()));
            } else if reader.position() > before {
                self.last_progress = client.now();
                client.poll_within(Duration::ZERO);
            } else {
                self.has_broken_off = self.replay.is_closed() || image.end_of_stream().is_some_and(|end| end <= before);
            }
        }
        if self.has_broken_off && !self.replay.awaits_reason() {
            return Err(ReplayFault::Stopped);
        }
        client.poll_soon(self.last_progress);
        if client.now() > self.last_progress + self.timeout { Err(ReplayFault::Stalled) } else { Ok(None) }
    }
}
