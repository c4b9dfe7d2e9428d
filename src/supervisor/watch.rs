//! Lets one thread watch a driver for all of a process's handles, so that the others can sleep longer.
//!
//! Every wake-up takes a core from the host for some microseconds, and those of a hundred handles add up.

use crate::aeron::Cnc;
use crate::os;
use crate::report::lock;
use once_cell::sync::Lazy;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

/// Each thread with its longest nap as lookout, shortest first. The first is the lookout.
type Members = Arc<Mutex<Vec<(Thread, Duration)>>>;
/// The fork generation, and the driver's directory and identity.
type Key = (u32, PathBuf, (i64, i64));

static WATCHES: Lazy<Mutex<HashMap<Key, Members>>> = Lazy::new(Mutex::default);

/// The calling thread's place in a watch, for as long as its connection lasts.
pub(super) struct Watch {
    members: Members,
    /// The driver's `response_position` when this thread last woke the others.
    passed_on: Option<i64>,
}

impl Watch {
    pub fn join(cnc: &Cnc, longest_nap: Duration) -> Self {
        let mut watches = lock(&WATCHES);
        watches.retain(|_, members| Arc::strong_count(members) > 1);
        let key = (os::fork_generation(), cnc.directory().to_owned(), cnc.identity());
        let members = watches.entry(key).or_default().clone();
        drop(watches);
        let mut list = lock(&members);
        let place = list.partition_point(|&(_, nap)| nap <= longest_nap);
        list.insert(place, (thread::current(), longest_nap));
        drop(list);
        Self { members, passed_on: None }
    }

    /// True if this thread is the lookout. It then wakes the others if the driver has said anything.
    pub fn keep(&mut self, response_position: i64) -> bool {
        let members = lock(&self.members);
        let is_lookout = members[0].0.id() == thread::current().id();
        if is_lookout && self.passed_on.replace(response_position) != Some(response_position) {
            members[1..].iter().for_each(|(member, _)| member.unpark());
        }
        is_lookout
    }
}

impl Drop for Watch {
    /// The lookout may be leaving because the driver is lost, and in any case another must take over.
    fn drop(&mut self) {
        let mut members = lock(&self.members);
        let was_lookout = members[0].0.id() == thread::current().id();
        members.retain(|(member, _)| member.id() != thread::current().id());
        if was_lookout {
            members.iter().for_each(|(member, _)| member.unpark());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deadline::Deadline;
    use std::sync::mpsc;

    #[test]
    fn the_keenest_thread_keeps_watch_and_wakes_the_others_for_news_and_when_it_leaves() {
        let cnc = Cnc::anonymous(1);
        let (report, reports) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut watch, report) = (Watch::join(&cnc, Duration::from_millis(40)), report);
                report.send(watch.keep(0)).unwrap();
                for _ in 0..3 {
                    let deadline = Deadline::after(Duration::from_secs(30));
                    thread::park_timeout(deadline.remaining());
                    assert!(!deadline.has_passed(), "nobody woke it");
                    report.send(watch.keep(0)).unwrap();
                }
            });
            assert_eq!(reports.recv(), Ok(true));
            let mut keener = Watch::join(&cnc, Duration::from_millis(16));
            for position in [0, 64] {
                assert!(keener.keep(position));
                assert_eq!(reports.recv(), Ok(false));
            }
            drop(keener);
            assert_eq!(reports.recv(), Ok(true));
        });
    }
}
