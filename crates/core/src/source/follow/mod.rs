//! ARCHIVE and CATCH_UP modes. `Follower` runs on the conductor, and `FollowFeed` on the host's thread.

mod archive_set;
mod archives;
mod bounds;
mod catalogue;
mod context;
mod entry;
mod fault;
mod feed;
mod follower;
#[allow(unsafe_code)]
mod journal;
mod lane;
mod lanes;
mod live_stream;
mod notifier;
mod progress;
mod published;
mod resume;
mod seek;
mod start;
mod waits;

pub(super) use feed::FollowFeed;
pub(super) use follower::Follower;
