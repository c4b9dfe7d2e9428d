//! Replays what a recording holds of one term, to find the value of its last whole message.

use super::history::{Content, TermRange};
use aconn_base::config::Channel;
use aconn_protocol::archive::{self, ReplayFault};
use aconn_protocol::{Archive, Client, Outcome};
use std::ops::ControlFlow;

pub(super) struct Scan {
    pub range: TermRange,
    frames: archive::Scan,
    content: Content,
}

impl Scan {
    pub fn start(client: &Client, archive: &Archive, range: TermRange) -> Self {
        let frames =
            archive::Scan::start(client, archive, &Channel::default(), range.recording_id, range.start..range.end);
        Self { range, frames, content: Content::NoMessage }
    }

    /// None while it is under way.
    pub fn poll(&mut self, client: &Client) -> Outcome<Option<Result<Content, ReplayFault>>> {
        let outcome = self.frames.poll(client, |frame| {
            if frame.ends() {
                self.content = Content::Value(frame.reserved_value());
            }
            ControlFlow::Continue(())
        })?;
        Ok(outcome.map(|outcome| match outcome {
            // A term begins with a frame, unless its file has been wiped.
            Err(ReplayFault::MissingSegment(_) | ReplayFault::MidFrame) => Ok(Content::Removed),
            outcome => outcome.map(|()| self.content),
        }))
    }
}
