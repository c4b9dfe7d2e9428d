//! Kills and pauses the driver, the Archive, a publisher and two consumers, and removes recorded data, in a seeded order
//! while numbered messages flow. `scripts/soak.sh` sets `ACONN_SOAK_SEED` and `ACONN_SOAK_ROUNDS`.

#![cfg(feature = "archive")]

mod accounts;
mod actors;
mod faults;
mod journal;
mod system;

use crate::isolation::role;
use crate::support::*;
use std::collections::HashMap;
use system::{Part, System};

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().expect(name))
}

#[test]
fn random_faults_lose_nothing_in_silence() {
    if let Some(role) = role() {
        return actors::act(&role);
    }
    let seed = setting("ACONN_SOAK_SEED");
    let (mut random, mut history) = (fastrand::Rng::with_seed(seed), faults::History::default());
    let mut system = System::new(&if seed % 2 == 1 { "aeron:ipc".to_owned() } else { udp() });
    for _ in 0..setting("ACONN_SOAK_ROUNDS") {
        for fault in faults::round(&mut random) {
            eprintln!("seed {seed}: {fault:?}");
            history.inflict(fault, &mut system, &mut random);
            // Some faults land while the last is still being recovered from.
            if random.bool() {
                system.settle();
            }
        }
    }
    system.settle();
    system.kill(Part::Publisher);
    Operator::of(&system.config).await_stopped();

    let replayed = system.replay(json!({"recordings": "ALL"}));
    assert!(numbers(&replayed).is_sorted_by(|earlier, later| earlier < later));
    let recorded: HashMap<_, _> = replayed.iter().map(|seen| (seen.number(), seen.session_id)).collect();
    let last = replayed.last().unwrap().number();
    system.await_that("CatchUp to read the last message", |system| system.newest(Part::CatchUp) >= last);

    let verdicts = accounts::verdicts(&system.journal(Part::Publisher));
    accounts::check_catch_up(&system.journal(Part::CatchUp), &verdicts, &recorded, &history);
    accounts::check_live(&system.journal(Part::Live), &recorded);
    system.assert_running();
    eprintln!("seed {seed}: {} accepted messages are accounted for", verdicts.len());
}
