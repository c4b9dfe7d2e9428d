//! Every wait of a handle that uses an Archive ends, or says what it is for.

#![cfg(feature = "archive")]

#[allow(dead_code, unused_imports)]
#[path = "../many/fixture.rs"]
mod fixture;
#[allow(dead_code)]
#[path = "../faults/isolation.rs"]
mod isolation;
#[path = "../support/mod.rs"]
mod support;

mod abandoned;
mod absent;
mod creates;
mod limits;
mod replays;
mod rivals;
