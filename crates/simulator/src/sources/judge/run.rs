//! One life of a source, and what it was started from.

use crate::framework::Millis;
use crate::sources::options::Options;
use aconn_base::ids::{Position, RecordingId};
use std::fmt;

#[derive(Clone)]
pub enum Checkpoint {
    Plain(RecordingId, Position),
    Token(String),
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(id, position) => write!(out, "recording {id} at {position}"),
            Self::Token(_) => write!(out, "a token"),
        }
    }
}

/// One life of a source.
pub struct Run {
    pub options: Options,
    pub checkpoint: Option<Checkpoint>,
    /// When the host last took an event or a token, before this run.
    pub checkpoint_at: Option<Millis>,
    pub started_at: Millis,
    pub created_at: Option<Millis>,
}
