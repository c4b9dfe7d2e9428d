//! The manual's recipe, as `examples/relay` follows it.

use crate::fixture::*;
use std::process::Stdio;
use std::time::Instant;

const INPUTS: u64 = 30_000;
const KILLS: u64 = 12;

fn streams() -> (Value, Value) {
    (SHARED.stream("aeron:ipc?term-length=1m"), SHARED.stream("aeron:ipc?term-length=1m"))
}

fn relayed(output: &Value) -> Vec<Seen> {
    read_to(&mut source(&archived(output, json!({"recordings": "ALL"}))), ACONN_EVENT_REPLAY_ENDED)
}

#[test]
fn a_relay_that_is_killed_twelve_times_passes_each_input_on_once() {
    const SHARE: u64 = INPUTS / (KILLS + 1);
    let (site, (input, output), mut random) = (Site::new(), streams(), fastrand::Rng::with_seed(13));
    let (example, mut feeder) = (RelayExample::build(&site), sink(&with(&input, json!({"record": true}))));
    let (mut watcher, mut restarts) = (source(&output), Vec::new());
    let mut await_output =
        |value: u64| read_until(&mut watcher, |seen| seen.is_message() && seen.value as u64 >= value);
    for life in 0..=KILLS {
        let (start, mut relay) = (Instant::now(), Process::spawn(&mut example.command(&input, &output)));
        // No earlier life has seen this share of the input, so its first output shows that this life has taken over.
        let share = life * SHARE..if life < KILLS { (life + 1) * SHARE } else { INPUTS };
        send(&mut feeder, share.start..share.start + 1);
        await_output(share.start + 1);
        restarts.push(start.elapsed());
        let moment = if life < KILLS { random.u64(share.start + 2..share.end) } else { INPUTS };
        std::thread::scope(|scope| {
            scope.spawn(|| send(&mut feeder, share.start + 1..share.end));
            await_output(moment);
            if life == KILLS {
                wait_until("the last input to be stored", || example.stored() == INPUTS);
            }
            assert!(!relay.has_ended());
            relay.signal(libc::SIGKILL);
        });
    }
    eprintln!("from each start to its first new output: {restarts:.0?}");

    let seen = relayed(&output);
    assert_numbers(&seen, 0..INPUTS);
    assert!(messages(&seen).all(|seen| seen.value as u64 == seen.number() + 1));
}

#[test]
fn a_relay_stops_if_its_output_ends_before_its_stored_state() {
    let (site, (input, output)) = (Site::new(), streams());
    let (example, mut feeder) = (RelayExample::build(&site), sink(&with(&input, json!({"record": true}))));
    send(&mut feeder, 0..10);
    let first = Process::spawn(&mut example.command(&input, &output));
    wait_until("the input to be stored", || example.stored() == 10);
    drop(first);

    let mut second = Process::spawn(example.command(&input, &SHARED.stream("aeron:ipc")).stderr(Stdio::piped()));
    assert_eq!(second.wait().code(), Some(1));
    assert_mentions(&std::io::read_to_string(second.0.stderr.take().unwrap()).unwrap(), &["ends at 0, before 10"]);
}

#[test]
fn a_relay_whose_output_goes_unrecorded_begins_again_from_its_stored_state() {
    let (site, input) = (Site::new(), SHARED.stream("aeron:ipc"));
    let (_driver, archive, output) = (site.c_driver(json!({})), site.archive(&["--attach"]), site.external());
    let (example, mut feeder) = (RelayExample::build(&site), sink(&with(&input, json!({"record": true}))));
    let (log, mut watcher) = (site.file("log"), source(&output));
    let _relay = Process::spawn(example.command(&input, &output).stderr(std::fs::File::create(&log).unwrap()));
    send(&mut feeder, 0..100);
    wait_until("the input to be stored", || example.stored() == 100);

    pause(&archive);
    send(&mut feeder, 100..200);
    read_messages(&mut watcher, 200);
    drop((archive, watcher));
    let _archive = site.archive(&["--attach"]);
    wait_until("the rest to be stored", || example.stored() == 200);
    assert_mentions(&std::fs::read_to_string(&log).unwrap(), &["SEQUENCE_LOST"]);
    assert_numbers(&relayed(&output), 0..200);
}
