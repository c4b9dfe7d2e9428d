//! No reader's channel, stall or death costs another its messages, and no handle shares a stream with an Archive's requests.

#![cfg(feature = "archive")]

#[allow(dead_code)]
#[path = "../faults/isolation.rs"]
mod isolation;
#[allow(dead_code)]
#[path = "../faults/relay.rs"]
mod relay;
#[allow(dead_code)]
#[path = "../faults/streams.rs"]
mod streams;
#[path = "../support/mod.rs"]
mod support;

mod deaths;
mod fixture;
mod peer;
mod reserved;
mod stalls;
mod unreliable;
