//! Each rule of the simulator's model, shown on the real media drivers and the real Archive.

#![cfg(feature = "archive")]

#[path = "../support/mod.rs"]
mod support;

mod archive;
mod driver;
mod fixture;
mod refusals;
