//! Taking a token on the host's thread. `aconn_archives::token` has its format.

#[allow(unsafe_code)]
mod journal;

pub(super) use journal::{Change, Journal};

use aconn_archives::token::Summary;

/// Names a lane. It is given to another once that lane has been forgotten, the lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(pub usize);

/// All of a token but its bookmarks, and the lanes whose bookmarks it makes needless. No token has one without the other.
#[derive(Default)]
pub(super) struct Revision {
    pub summary: Summary,
    pub forgotten: Vec<Slot>,
}
