//! Recording, replaying and catching up, against Aeron's Java Archive.

#![cfg(feature = "archive")]

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod catch_up;
mod checkpoints;
mod connecting;
mod fixture;
mod interruptions;
mod manual;
mod recording;
mod replaying;
