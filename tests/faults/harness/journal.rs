//! What an actor notes in its journal.

use serde::{Deserialize, Serialize};
pub use support::journal::*;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Entry {
    Started,
    /// It has resumed from a token, which covers this many of the journal's entries. The later ones come again.
    Rewound(usize),
    Accepted(u64),
    /// An offer was refused with NOT_RECORDING, after this message.
    NotRecording(u64),
    /// A flush after this message succeeded.
    Flushed(u64),
    /// A flush after this message gave DATA_LOST.
    Lost(u64),
    Message {
        number: u64,
        session: i32,
        checkpoint: (i64, i64),
    },
    Corrupt,
    Notice {
        kind: u32,
        flags: u32,
        session: i32,
    },
}

impl Entry {
    /// The message that its actor is done with.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Flushed(number) | Self::Message { number, .. } => Some(number),
            _ => None,
        }
    }
}
