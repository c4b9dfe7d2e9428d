//! Lets one thread watch a driver for all of a process's like handles, so that the others can sleep longer.
//!
//! Every wake-up takes a core from the host for some microseconds, and those of a hundred handles add up.

use crate::aeron::{Cnc, os};
use crate::report::lock;
use once_cell::sync::Lazy;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

/// The first is the lookout.
type Members = Arc<Mutex<Vec<Thread>>>;
/// The fork generation, the driver's identity and the kind of handle.
type Key = (u32, (i64, i64), &'static str);

static WATCHES: Lazy<Mutex<HashMap<Key, Members>>> = Lazy::new(Mutex::default);

/// The calling thread's place in a watch, for as long as its connection lasts.
pub(super) struct Watch {
    members: Members,
    cnc: Arc<Cnc>,
    responses_seen: i64,
}

impl Watch {
    pub fn join(cnc: &Arc<Cnc>, kind: &'static str) -> Self {
        let mut watches = lock(&WATCHES);
        watches.retain(|_, members| Arc::strong_count(members) > 1);
        let members = watches.entry((os::fork_generation(), cnc.identity(), kind)).or_default().clone();
        drop(watches);
        lock(&members).push(thread::current());
        Self { members, cnc: cnc.clone(), responses_seen: cnc.response_position() }
    }

    /// True if this thread is the lookout. It then wakes the others if the driver has said anything.
    pub fn keep(&mut self) -> bool {
        let members = lock(&self.members);
        let is_lookout = members[0].id() == thread::current().id();
        let responses = self.cnc.response_position();
        if is_lookout && std::mem::replace(&mut self.responses_seen, responses) != responses {
            members[1..].iter().for_each(Thread::unpark);
        }
        is_lookout
    }
}

impl Drop for Watch {
    /// The lookout may be leaving because the driver is lost, and in any case another must take over.
    fn drop(&mut self) {
        let mut members = lock(&self.members);
        let was_lookout = members[0].id() == thread::current().id();
        members.retain(|member| member.id() != thread::current().id());
        if was_lookout {
            members.iter().for_each(Thread::unpark);
        }
    }
}
