//! When a lane gives its replay up, so that an Archive which runs only so many can serve others.
//!
//! A host that polls rarely would find each replay gone. So a lane that has given one up next asks for a ration: a
//! replay so short that the Archive finishes it at once. What the host has yet to read of it is then in nobody's way.

use aconn_base::ids::Position;
use aconn_protocol::archive::Replay;
use std::time::Duration;

/// While the Archive has no replay to spare, one is given up after this long, even if it is being read.
pub(super) const TURN: Duration = Duration::from_secs(5);
/// The same for one of which the host has read nothing for this long.
const PATIENCE: Duration = Duration::from_millis(500);
const MAX_PATIENCE: Duration = Duration::from_secs(64);

pub(super) enum Turns {
    Whole,
    /// Holds how long a ration may lie unread. Over UDP, nothing shows that the Archive has finished it.
    Rationed(Duration),
}

impl Turns {
    /// Where a ration that begins at `position` ends, if one is to be asked for. It gets well beyond `reached`,
    /// which may be in the middle of a long message.
    pub fn ration_end(&self, position: Position, reached: Position, term_length: i32) -> Option<Position> {
        let length = Replay::unattended_length(term_length).max(2 * (reached - position));
        matches!(self, Self::Rationed(_)).then_some(position + length)
    }

    /// Whether a replay of this `age` should be given up if others are waiting. The host has read nothing `still_for`.
    pub fn is_over(&self, age: Duration, still_for: Duration) -> bool {
        match *self {
            Self::Whole => still_for >= PATIENCE || age >= TURN,
            Self::Rationed(patience) => still_for >= patience || age >= TURN.max(patience),
        }
    }

    /// A replay has been given up. `has_read` if the host got a message from it.
    pub fn give_up(&mut self, has_read: bool) {
        *self = Self::Rationed(match *self {
            Self::Whole => TURN,
            Self::Rationed(patience) if has_read => patience,
            Self::Rationed(patience) => MAX_PATIENCE.min(patience * 2),
        });
    }
}
