//! No reader's channel, stall or death costs another its messages, and no handle shares a stream with an Archive's requests.

mod deaths;
mod fixture;
mod peer;
mod reserved;
mod stalls;
mod unreliable;
