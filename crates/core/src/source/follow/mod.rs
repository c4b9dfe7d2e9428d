//! ARCHIVE and CATCH_UP modes.
//!
//! On the conductor, `follower` decides what is read from where, and `io` does it. They speak in the terms of `exchange`.
//! On the host's thread, `feed` reads the images that a `notice` names, and keeps the journal of `source::token`.

mod exchange;
mod feed;
mod follower;
mod io;
mod notice;
mod progress;

pub(super) use feed::FollowFeed;
pub(super) use io::FollowRole;
