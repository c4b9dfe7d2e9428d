//! Replays one span of a recording, to find the value of its last whole message.

use super::history::{Content, Span};
use crate::aeron::archive::{Replay, ReplayFault, ReplayRequest};
use crate::aeron::{Archive, Client, Outcome};
use crate::config::{ArchiveConfig, Channel};
use crate::shm::Reader;
use std::time::{Duration, Instant};

/// How many frames one poll takes, since other handles share the thread.
const MAX_FRAMES: usize = 8192;

pub(super) struct Scan {
    pub span: Span,
    reader: Option<Reader>,
    replay: Replay,
    content: Content,
    last_progress: Instant,
    timeout: Duration,
}

impl Scan {
    pub fn start(client: &Client, archive: &Archive, config: &ArchiveConfig, span: Span) -> Self {
        // A sink has no replayChannel, but an Archive elsewhere is known to reach the channel on which it answers.
        let answers_on = config.control_response_channel.as_ref().filter(|_| !archive.is_local());
        let channel = answers_on.map_or_else(Channel::default, |channel| channel.without(&["term-length", "mtu"]));
        let Span { recording_id, start, end } = span;
        let request = ReplayRequest { recording_id, position: start, length: Some(end - start), channel };
        Self {
            span,
            reader: None,
            replay: Replay::start(client, archive, request),
            content: Content::NoMessage,
            last_progress: client.now(),
            timeout: config.timeout_millis.millis(),
        }
    }

    /// None while it is under way.
    pub fn poll(&mut self, client: &Client) -> Outcome<Option<Result<Content, ReplayFault>>> {
        Ok(match self.replay.poll()?.and_then(|()| self.read(client)) {
            // A term begins with a frame, unless its file has been wiped.
            Err(ReplayFault::MissingSegment(_) | ReplayFault::MidFrame) => Some(Ok(Content::Removed)),
            outcome => outcome.transpose(),
        })
    }

    fn read(&mut self, client: &Client) -> Result<Option<Content>, ReplayFault> {
        if let Some(image) = self.replay.image() {
            let reader = self.reader.get_or_insert_with(|| Reader::new(image.clone()));
            let (before, content) = (reader.position(), &mut self.content);
            let is_well_formed = reader.read(MAX_FRAMES, |frame| {
                if !frame.is_padding() && frame.ends() {
                    *content = Content::Value(frame.reserved_value());
                }
                true
            });
            if !(is_well_formed && reader.commit()) {
                return Err(ReplayFault::Stopped);
            } else if reader.position() >= self.span.end {
                return Ok(Some(self.content));
            } else if reader.position() > before {
                self.last_progress = client.now();
                client.poll_within(Duration::ZERO);
            } else if self.replay.is_closed() || image.end_of_stream().is_some_and(|end| end <= before) {
                return Err(ReplayFault::Stopped);
            }
        }
        client.poll_soon(self.last_progress);
        if client.now() > self.last_progress + self.timeout { Err(ReplayFault::Stalled) } else { Ok(None) }
    }
}
