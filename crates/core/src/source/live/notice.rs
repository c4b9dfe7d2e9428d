//! What the conductor tells a LIVE source's host, in order.

use aconn_base::error::Error;
use aconn_base::ids::{Position, RegistrationId, SessionId};
use aconn_shm::Image;
use std::sync::Arc;
use std::time::Instant;

pub(in crate::source) enum Notice {
    /// A session has joined, at this time.
    Joined(Arc<Image>, Instant),
    /// The `Image::id` of a session that is gone.
    Left(RegistrationId),
    /// A whole session cannot be read. Its id is 0 if that is unknown, and `bytes` -1.
    Missed {
        session_id: SessionId,
        position: Position,
        bytes: i64,
    },
    Disconnected,
    Reconnected {
        is_new_driver: bool,
    },
    Failed(Error),
}

impl Notice {
    pub fn unknown(session_id: SessionId) -> Self {
        Self::Missed { session_id, position: Position::ZERO, bytes: -1 }
    }
}
