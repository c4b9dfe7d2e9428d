//! Kills and pauses the driver, the Archive, a publisher and two consumers, and removes recorded data, in a seeded order
//! while numbered messages flow. A second system has two publishers behind a token, and the manual's relay.
//! A third has two Archives.
//! `scripts/soak.sh` sets `ACONN_SOAK_SEED` and `ACONN_SOAK_ROUNDS`.

mod accounts;
mod actors;
mod faults;
mod journal;
mod system;

use std::collections::{HashMap, HashSet};
use support::isolation::role;
use support::*;
use system::{CROWD, PAIR, PARTS, Part, RELAY_INPUT, RELAY_OUTPUT, SECOND_CONTROL_STREAM, System};

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().expect(name))
}

/// Gives a system that has recovered from them.
fn inflict_rounds(parts: &[Part], round: fn(&mut fastrand::Rng) -> Vec<faults::Fault>) -> (System, faults::History) {
    let seed = setting("ACONN_SOAK_SEED");
    let (mut random, mut history) = (fastrand::Rng::with_seed(seed), faults::History::default());
    let mut system = System::new(&if seed % 2 == 1 { "aeron:ipc".to_owned() } else { udp() }, parts);
    for _ in 0..setting("ACONN_SOAK_ROUNDS") {
        for fault in round(&mut random) {
            eprintln!("seed {seed}, {} parts: {fault:?}", parts.len());
            history.inflict(fault, &mut system, &mut random);
            // Some faults land while the last is still being recovered from.
            if random.bool() {
                system.settle();
            }
        }
    }
    system.settle();
    (system, history)
}

#[test]
fn random_faults_lose_nothing_in_silence() {
    if let Some(role) = role() {
        return actors::act(&role);
    }
    // All mostly wait, so side by side they take as long as one. An actor is started by its thread's name.
    let beside = || std::thread::Builder::new().name(std::thread::current().name().unwrap().to_owned());
    std::thread::scope(|scope| {
        beside().spawn_scoped(scope, with_many_publishers_and_a_relay).unwrap();
        beside().spawn_scoped(scope, with_two_archives).unwrap();
        with_one_publisher();
    });
}

fn with_one_publisher() {
    let (mut system, history) = inflict_rounds(&PARTS, faults::round);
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
    eprintln!("{} accepted messages are accounted for", verdicts.len());
}

fn with_many_publishers_and_a_relay() {
    let (mut system, _) = inflict_rounds(&CROWD, faults::crowd_round);
    [Part::Publisher, Part::Rival, Part::Feeder].into_iter().for_each(|part| system.kill(part));
    for stream_id in [system.config["streamId"].clone(), RELAY_INPUT.into()] {
        Operator::of(&with(&system.config, json!({"streamId": stream_id}))).await_stopped();
    }

    let accepted = check_lives(&mut system, &[Part::Publisher, Part::Rival]);

    let inputs = numbers(&system.replay(json!({"recordings": "ALL", "streamId": RELAY_INPUT})));
    let is_done = |system: &System| system.relay.as_ref().unwrap().stored() >= inputs.len() as u64;
    system.await_that("the relay to store its last input", is_done);
    let outputs = numbers(&system.replay(json!({"recordings": "ALL", "streamId": RELAY_OUTPUT})));
    let first_wrong = outputs.iter().zip(&inputs).find(|(output, input)| output != input);
    assert_eq!((first_wrong, outputs.len()), (None, inputs.len()), "the relay's output is not its input");
    system.assert_running();
    eprintln!("{accepted} accepted and {} relayed messages are accounted for", inputs.len());
}

fn with_two_archives() {
    let (mut system, _) = inflict_rounds(&PAIR, faults::pair_round);
    system.kill(Part::Publisher);
    for archive in [json!({}), json!({"controlRequestStreamId": SECOND_CONTROL_STREAM})] {
        Operator::of(&with(&system.config, json!({"archive": archive}))).await_stopped();
    }
    let accepted = check_lives(&mut system, &[Part::Publisher]);
    system.assert_running();
    eprintln!("{accepted} messages to two Archives are accounted for");
}

/// Holds a consumer that keeps a token against each life of `publishers`. Gives how many messages they accepted.
fn check_lives(system: &mut System, publishers: &[Part]) -> usize {
    let replayed = system.replay(json!({"recordings": "ALL", "publishers": "MANY"}));
    let recorded: HashMap<_, _> = replayed.iter().map(|seen| (seen.number(), seen.session_id)).collect();
    let lasts: HashMap<_, _> = replayed.iter().map(|seen| (actors::life_of(seen.number()), seen.number())).collect();
    system.await_that("CatchUp to read the last message of each life", |system| {
        let read = HashSet::<u64>::from_iter(system.journal(Part::CatchUp).iter().filter_map(journal::Entry::number));
        lasts.values().all(|last| read.contains(last))
    });
    let verdicts = accounts::verdicts(&Vec::from_iter(publishers.iter().flat_map(|&part| system.journal(part))));
    accounts::check_many(&system.journal(Part::CatchUp), &verdicts, &recorded);
    verdicts.len()
}
