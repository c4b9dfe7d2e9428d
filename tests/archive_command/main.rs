//! What `aconn archive` promises with its default settings. Some tests need `unshare --map-root-user`.

#![cfg(feature = "archive")]

#[allow(dead_code)]
#[path = "../faults/isolation.rs"]
mod isolation;
#[allow(dead_code)]
#[path = "../tool/run.rs"]
mod run;
#[path = "../support/mod.rs"]
mod support;

mod durability;
mod fixture;
mod health;
mod launcher;
mod lost_files;
mod occupancy;
mod privacy;
mod refusal;
mod removal;
