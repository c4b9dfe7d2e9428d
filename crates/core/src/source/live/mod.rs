//! LIVE mode. `Subscriber` runs on the conductor, and `LiveFeed` on the host's thread.

mod archive_traffic;
mod departures;
mod feed;
mod notice;
mod subscriber;
mod watched;

pub(super) use feed::LiveFeed;
pub(super) use subscriber::Subscriber;
