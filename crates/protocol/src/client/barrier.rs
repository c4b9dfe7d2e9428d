//! Tells when a driver has finished all that it had begun, and its responses have been read.
//!
//! A driver takes one command at a time. So `Driver::has_passed` sends it one that does nothing, and waits for that.

use aconn_base::ids::RingPosition;

#[derive(Clone, Copy, Default)]
pub(super) enum Barrier {
    #[default]
    Unsent,
    /// Holds the position past its command.
    Sent(RingPosition),
}
