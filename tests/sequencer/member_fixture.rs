//! What the tests of members share.

pub use support::run::*;
pub use support::sequencer::*;

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

/// So many of `fill_segment`'s messages are a little more than one of `SHORT_SEGMENTS`.
pub const PER_SHORT_SEGMENT: u64 = 66;

/// One life of a producer, whose values are the messages' numbers.
pub fn producer(sequencer: &Sequencer) -> abi::Sink {
    let config = with(&sequencer.config(), json!({"producerId": "gateway"}));
    await_some("the members to take a sink", || match abi::try_sink(&config) {
        Err(refusal) if refusal.status == Status::ClusterFailed => None,
        created => Some(created.unwrap()),
    })
}

/// A sink refuses offers once it has been without a leader for some seconds, as it can be on a busy machine.
#[track_caller]
pub fn offer(sink: &mut abi::Sink, numbers: Range<u64>, length: usize) {
    for number in numbers {
        await_that("an offer to be taken", || match sink.offer_value(&numbered(number, length), number as i64) {
            Err(Status::Reconnecting) => false,
            answer => answer.map(|_| true).unwrap(),
        });
    }
}

#[track_caller]
fn commit_of_length(sink: &mut abi::Sink, numbers: Range<u64>, length: usize) {
    offer(sink, numbers, length);
    assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.last_error());
}

#[track_caller]
pub fn commit(sink: &mut abi::Sink, numbers: Range<u64>) {
    commit_of_length(sink, numbers, 32);
}

/// Fills that one of `SHORT_SEGMENTS`, and waits for the snapshot in the next.
#[track_caller]
pub fn fill_segment(sequencer: &Sequencer, sink: &mut abi::Sink, index: u64) {
    commit_of_length(sink, index * PER_SHORT_SEGMENT..(index + 1) * PER_SHORT_SEGMENT, 128 << 10);
    let (leader, end) = (sequencer.leader(), (index as i64 + 1) * SHORT_SEGMENT);
    await_that("a snapshot", || sequencer.figure(leader, "snapshot_position") > Some(end));
}

/// The numbers of the messages that one member has, once that has committed all that the leader has.
#[track_caller]
pub fn kept_by(sequencer: &Sequencer, id: usize) -> Vec<u64> {
    let committed = |id| {
        let cnc = sequencer.cnc(id).unwrap();
        cnc.counters_of(COMMIT_POSITION).next().unwrap().value()
    };
    let end = committed(sequencer.leader());
    await_that("the member to be level", || committed(id) >= end);
    let only = json!({"sequencer": format!("{id}={}", sequencer.members[id].address)});
    numbers(&read_to(&mut abi::source(&archived(&sequencer.config(), only)), ACONN_EVENT_REPLAY_ENDED))
}

/// The type of Aeron's counter.
const COMMIT_POSITION: i32 = 203;

/// Checks for some seconds that something does not happen. A slow machine can only make that more true.
#[track_caller]
pub fn assert_stays(what: &str, seconds: u64, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        assert!(holds(), "{what} did not last");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn await_said(sequencer: &Sequencer, id: usize, part: &str) {
    await_that(part, || sequencer.stderr(id).contains(part));
}

/// Replaces `to`.
pub fn copy_directory(from: &Path, to: &Path) {
    _ = fs::remove_dir_all(to);
    assert!(std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}
