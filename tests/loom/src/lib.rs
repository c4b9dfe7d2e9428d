//! The hand-off between the conductor and a host's thread, and that between sleepers and wakers, in every order that loom can find.
//!
//! The library's own files are compiled here unchanged. This crate is their `std`, with loom's locks and atomics in it.

#![cfg(test)]

extern crate self as std;
extern crate std as real_std;

use real_std::*;

// It is their other crates too, with stand-ins for what needs a driver or has locks of its own.
extern crate self as aconn_base;
extern crate self as aconn_shm;
use real_base::error;

/// The files' own property tests run with the library. Here they would use loom's atomics outside a model.
macro_rules! proptest {
    ($($test:tt)*) => {};
}
extern crate self as proptest;

mod surroundings;
mod sync;
use surroundings::shm::{Backlog, Prefix, PublicationLog, RecordedPosition};
use surroundings::{Descriptor, bell, ids, metrics, report};

#[allow(dead_code)]
#[path = "../../../crates/core/src/runtime/control.rs"]
mod control;
#[allow(unused)]
#[path = "../../../crates/core/src/sink/ledger.rs"]
mod ledger;
#[allow(unused)]
#[path = "../../../crates/core/src/sink/losses.rs"]
mod losses;
#[allow(dead_code)]
#[path = "../../../crates/core/src/runtime/mailbox.rs"]
mod mailbox;

#[allow(dead_code)]
#[path = "../../../crates/shm/src/handshake.rs"]
mod handshake;

mod accounts;
mod lives;
mod notices;
mod wake_ups;
