//! What is done to the system, and what the harness then knows that the accounts must allow for.

use super::journal::Entry;
use super::system::{CROWD, PAIR, PARTS, Part, SEGMENT, System};
use std::collections::HashSet;
use std::ops::Range;
use support::*;

/// Aeron's default, after which a driver drops a silent client.
const LIVENESS_MILLIS: u64 = 10_000;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(Part),
    /// Well within the liveness timeout.
    Pause(Part),
    /// Beyond it.
    LongPause(Part),
    /// The Archive is killed with nothing else amiss, and stays down until the sink has noticed.
    Outage,
    /// While the CATCH_UP consumer does not poll, or is down.
    RemoveSegments {
        are_kept: bool,
        is_consumer_down: bool,
    },
    /// The operator stops the recording, and then cuts it short or purges it, while the consumer does not poll.
    RemoveEnd {
        is_whole: bool,
    },
}

pub fn round(random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut faults = PARTS.map(|part| [Fault::Kill(part), Fault::Pause(part)]).concat();
    faults.extend([Fault::LongPause(PARTS[random.usize(..PARTS.len())]), Fault::Outage]);
    for either in [false, true] {
        faults.push(Fault::RemoveSegments { are_kept: either, is_consumer_down: random.bool() });
        faults.push(Fault::RemoveEnd { is_whole: either });
    }
    random.shuffle(&mut faults);
    faults
}

/// Removals are left out, since the relay's recipe does not survive them.
pub fn crowd_round(random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut faults = Vec::from_iter(CROWD.iter().map(|&part| Fault::Kill(part)));
    faults.extend([Part::CatchUp, Part::Relay].map(Fault::Kill));
    faults.extend(random.choose_multiple(CROWD, 3).into_iter().map(Fault::Pause));
    faults.push(Fault::LongPause(CROWD[random.usize(..CROWD.len())]));
    random.shuffle(&mut faults);
    faults
}

/// For two Archives.
pub fn pair_round(random: &mut fastrand::Rng) -> Vec<Fault> {
    let mut faults = PAIR[1..].iter().flat_map(|&part| [Fault::Kill(part), Fault::Pause(part)]).collect::<Vec<_>>();
    random.shuffle(&mut faults);
    faults
}

#[derive(Default)]
pub struct History {
    /// Messages that were recorded, and that the operator removed.
    pub removed: HashSet<u64>,
    /// The messages around each `Outage`, whose loss the CATCH_UP consumer was in a position to see.
    pub outages: Vec<Range<u64>>,
}

impl History {
    pub fn inflict(&mut self, fault: Fault, system: &mut System, random: &mut fastrand::Rng) {
        match fault {
            // Aeron's Archive does not reconnect to its driver.
            Fault::Kill(Part::Driver) => {
                [Part::Driver, Part::Archive].into_iter().for_each(|part| system.kill(part));
                [Part::Driver, Part::Archive].into_iter().for_each(|part| system.start(part));
            }
            Fault::Kill(part) => {
                system.kill(part);
                system.start(part);
            }
            Fault::Pause(part) => {
                pause(system, part, random.u64(..LIVENESS_MILLIS / 4));
                system.signal(part, libc::SIGCONT);
            }
            Fault::LongPause(part) => {
                pause(system, part, LIVENESS_MILLIS + random.u64(1000..3000));
                // An Archive that its driver has dropped exits, so it is killed before it can.
                let ends_archive = matches!(part, Part::Driver | Part::Archive);
                if ends_archive {
                    system.kill(Part::Archive);
                }
                if part != Part::Archive {
                    system.signal(part, libc::SIGCONT);
                }
                if ends_archive {
                    system.start(Part::Archive);
                }
            }
            Fault::Outage => self.outage(system),
            Fault::RemoveSegments { are_kept, is_consumer_down } => {
                self.remove_segments(system, are_kept, is_consumer_down);
            }
            Fault::RemoveEnd { is_whole } => self.remove_end(system, is_whole),
        }
    }

    fn outage(&mut self, system: &mut System) {
        let id = await_one_recording(system);
        let first = system.newest(Part::Publisher);
        // A consumer that kept up would get live what is never recorded.
        system.set_stalled(true);
        record_two_segments(system, id);
        system.kill(Part::Archive);
        let refused = |entry| if let Entry::NotRecording(number) = entry { Some(number) } else { None };
        system.await_that("NOT_RECORDING", |system| system.last(Part::Publisher, refused) >= Some(first));
        system.start(Part::Archive);
        system.set_stalled(false);
        system.settle();
        self.outages.push(first..system.newest(Part::CatchUp));
    }

    fn remove_segments(&mut self, system: &mut System, are_kept: bool, is_consumer_down: bool) {
        let (operator, id) = (Operator::of(&system.config), await_one_recording(system));
        if is_consumer_down {
            system.kill(Part::CatchUp)
        } else {
            system.set_stalled(true)
        }
        let new_start = record_two_segments(system, id) / SEGMENT * SEGMENT;
        self.note_removal(system, id, 0..new_start);
        if are_kept {
            operator.detach_segments(id, new_start)
        } else {
            operator.purge_segments(id, new_start)
        }
        if is_consumer_down {
            system.start(Part::CatchUp)
        } else {
            system.set_stalled(false)
        }
        system.settle();
    }

    fn remove_end(&mut self, system: &mut System, is_whole: bool) {
        let (operator, id) = (Operator::of(&system.config), await_one_recording(system));
        system.set_stalled(true);
        let new_stop = record_two_segments(system, id) / SEGMENT * SEGMENT;
        operator.stop_recording(id);
        operator.await_recordings(|all| all.iter().any(|recording| recording.id > id));
        system.await_flow(Part::Publisher, &[Part::Publisher]);
        self.note_removal(system, id, if is_whole { 0 } else { new_stop }..i64::MAX);
        if is_whole {
            operator.purge(id)
        } else {
            operator.truncate(id, new_stop)
        }
        system.set_stalled(false);
        system.settle();
    }

    fn note_removal(&mut self, system: &System, id: i64, positions: Range<i64>) {
        // No message spans two terms, so none spans two segments.
        let is_within = |seen: &&Seen| seen.recording_id == id && positions.contains(&(seen.position - 1));
        self.removed.extend(system.replay(json!({"recordingId": id})).iter().filter(is_within).map(Seen::number));
    }
}

fn pause(system: &mut System, part: Part, millis: u64) {
    system.signal(part, libc::SIGSTOP);
    std::thread::sleep(Duration::from_millis(millis));
}

/// Waits until earlier faults are over, and gives the recording that the consumer has reached.
fn await_one_recording(system: &mut System) -> i64 {
    let recording_of = |entry| if let Entry::Message { checkpoint, .. } = entry { Some(checkpoint.0) } else { None };
    wait_for("the consumer to read the only active recording", || {
        system.settle();
        let all = Operator::of(&system.config).recordings();
        let active: Vec<_> = all.iter().filter(|one| one.stop_position.is_none()).map(|one| one.id).collect();
        system.last(Part::CatchUp, recording_of).filter(|&id| active == [id])
    })
}

/// Gives the position reached, which is further than a replay or the live stream holds for a stalled consumer.
fn record_two_segments(system: &mut System, id: i64) -> i64 {
    let operator = Operator::of(&system.config);
    let target = operator.recorded(id) + 2 * SEGMENT;
    system.await_that("two more segments", |_| operator.recorded(id) >= target);
    target
}
