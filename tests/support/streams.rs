//! Steps and checks that the fault tests share.

use crate::*;
use std::ops::Range;

/// A message of 32 bytes takes this much of the stream.
pub const FRAME: u64 = 64;

pub fn send_short(sink: &mut Sink, numbers: Range<u64>) {
    numbers.for_each(|number| _ = sink.offer(&numbered(number, 32)).unwrap());
}

/// A source that has been told of its sink's session.
pub fn pair(config: &Value) -> (Source, Sink) {
    let mut source = source(config);
    let sink = connected_sink(config);
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    (source, sink)
}

/// Returns what the source gave, up to the last of `numbers`.
#[track_caller]
pub fn assert_carries(sink: &mut Sink, source: &mut Source, numbers: Range<u64>) -> Vec<Seen> {
    sink.await_connected(PATIENCE).unwrap();
    send(sink, numbers.clone());
    let seen = read_messages(source, numbers.clone().count());
    assert_numbers(&seen, numbers);
    poll(source, 0).unwrap();
    seen
}

pub fn await_outage(sink: &mut Sink) -> Status {
    wait_for("the sink to notice", || sink.await_connected(Duration::ZERO).err().filter(|&s| s != Status::NotConnected))
}

/// Returns once every thread has stopped.
pub fn freeze(process: &Process) {
    process.signal(libc::SIGSTOP);
    wait_until("a process to stop", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", process.0.id())).unwrap().flatten();
        let mut states = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
        states.all(|state| state.contains("T (stopped)"))
    });
}

/// Kills a driver, and clears its directory so that the next need not wait to be sure that it is dead.
pub fn crash(site: &Site, driver: Process) {
    drop(driver);
    std::fs::remove_dir_all(site.directory()).unwrap();
}

/// Offers numbered messages without waiting, and remembers how far it has got.
#[derive(Default)]
pub struct Feeder {
    pub next: u64,
}

impl Feeder {
    pub fn feed(&mut self, sink: &mut Sink, most: usize) {
        for _ in 0..most {
            if sink.try_offer(&numbered(self.next, mixed_length(self.next))).is_err() {
                break;
            }
            self.next += 1;
        }
    }
}

pub fn take(source: &mut Source, seen: &mut Vec<Seen>) {
    for _ in 0..20 {
        seen.extend(poll(source, 64).unwrap());
    }
}

pub fn has_message_after_gap(seen: &[Seen]) -> bool {
    seen.iter().skip_while(|seen| seen.kind != ACONN_EVENT_GAP).any(Seen::is_message)
}

/// Checks one session's events: intact, in order, and with a GAP in every hole. Returns the number of holes.
#[track_caller]
pub fn count_reported_holes(seen: &[Seen]) -> usize {
    let (mut last, mut is_reported, mut holes) = (None, false, 0);
    for event in seen {
        is_reported |= event.kind == ACONN_EVENT_GAP;
        if !event.is_message() {
            continue;
        }
        let number = event.number();
        if let Some(last) = last.replace(number).filter(|last| last + 1 != number) {
            assert!(number > last && is_reported, "{number} follows {last}; notices {:?}", notices(seen));
            holes += 1;
        }
        is_reported = false;
    }
    holes
}

/// Checks that the first GAP spans from where its session broke off to where it joined again.
#[track_caller]
pub fn assert_rejoin_is_measured(seen: &[Seen]) {
    let at = seen.iter().position(|seen| seen.kind == ACONN_EVENT_GAP).expect("a gap");
    let before = |kind| seen[..at].iter().rfind(|seen| seen.kind == kind).unwrap();
    let (left, joined, gap) = (before(ACONN_EVENT_SESSION_LEFT), before(ACONN_EVENT_SESSION_JOINED), &seen[at]);
    assert_eq!((left.flags, left.session_id), (ACONN_FLAG_UNCLEAN, gap.session_id));
    assert_eq!((gap.position - gap.value, gap.position), (left.position, joined.position));
    assert!(count_reported_holes(seen) > 0);
}
