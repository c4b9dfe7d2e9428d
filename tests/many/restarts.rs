//! Consumers and publishers that stop and start again.

use std::io::Write;
use std::process::{Command, Stdio};
use support::publishers::*;

const TOKEN_LIMIT: usize = 4096;

#[test]
fn thirty_restarts_within_batches_behind_three_hundred_publishers() {
    const STEADY: u64 = 3;
    const TRANSIENT: u64 = 300;
    const TOTAL: usize = TRANSIENT as usize * 20;
    let site = Site::new();
    let _archive = site.archive(&[SHORT_SEGMENTS]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let config = with(&many(&stream, "CATCH_UP"), json!({"awaitRecording": true}));
    let publish = |index: u64| {
        let mut random = fastrand::Rng::with_seed(index);
        let mut lengths = |count| Vec::from_iter((0..count).map(|_| random.usize(8..=4096)));
        let mut steady = Publisher::new(&stream, index);
        for index in (STEADY + index..STEADY + TRANSIENT).step_by(STEADY as usize) {
            let mut transient = Publisher::new(&stream, index);
            transient.offer([8, 4096].into_iter().chain(lengths(8)));
            steady.offer(lengths(10));
            transient.sink.close().unwrap();
        }
        steady.sink.close().unwrap();
    };
    let (mut source, mut seen, mut count, mut restarts) = (source(&config), Vec::new(), 0, 0);
    let last = std::thread::scope(|scope| {
        (0..STEADY).for_each(|index| _ = scope.spawn(move || publish(index)));
        while count < TOTAL {
            let mut batch = next_batch(&mut source, 50);
            let is_due = restarts < 30 && count > (restarts + 1) * TOTAL / 33 && batch.len() > 1;
            batch.truncate(if is_due { 1 + restarts % (batch.len() - 1) } else { batch.len() });
            let token = token(&mut source, batch.len() as u32);
            assert!(token.len() < TOKEN_LIMIT, "{} bytes", token.len());
            if is_due {
                drop(source);
                (source, restarts) = (abi::source(&resuming(&config, &token)), restarts + 1);
            }
            count += messages(&batch).count();
            seen.extend(batch);
        }
        token(&mut source, ALL)
    });
    assert_eq!(restarts, 30);
    seen.extend(replay(&resuming(&many(&stream, "ARCHIVE"), &last)));
    assert_whole(&seen, &[&[1000; STEADY as usize][..], &[10; TRANSIENT as usize]].concat());
}

#[test]
fn a_killed_publishers_next_life_is_read_before_the_driver_times_it_out() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut source = source(&with(&many(&stream, "CATCH_UP"), json!({"awaitRecording": true})));
    for life in 0..4 {
        let mut command = Command::new(aconn_path());
        command.args(["pub", "--record", "--channel", SHORT_IPC, "--stream-id", &stream["streamId"].to_string()]);
        command.args(["--aeron-directory-name", stream["aeronDirectoryName"].as_str().unwrap()]);
        let mut publisher = Process::spawn(command.stdin(Stdio::piped()));
        let lines = Vec::from_iter((0..100).map(|line| format!("{life} {line}")));
        writeln!(publisher.0.stdin.as_mut().unwrap(), "{}", lines.join("\n")).unwrap();
        let seen = read_messages(&mut source, lines.len());
        assert!(messages(&seen).map(|seen| &seen.payload[..]).eq(lines.iter().map(String::as_bytes)));
        let recordings = Operator::of(&stream).recordings();
        assert_eq!(recordings.len(), life + 1);
        assert!(recordings[life.saturating_sub(1)].is_active(), "the source waited for the last life to time out");
    }
}

#[test]
fn with_one_publisher_a_token_and_a_pair_resume_alike() {
    let stream = SHARED.stream(SHORT_IPC);
    (0..3).for_each(|index| _ = record(&stream, index, 100));
    for (mode, count) in [("ARCHIVE", 1), ("CATCH_UP", 100), ("ARCHIVE", 150), ("CATCH_UP", 299)] {
        let config = one(&stream, mode);
        let (before, token) = read_some(&config, count);
        let pair = with(&config, before.last().unwrap().checkpoint());
        for config in [pair, resuming(&config, &token), resuming(&many(&stream, mode), &token)] {
            assert_whole(&[before.clone(), read_some(&config, 300 - count).0].concat(), &[100; 3]);
        }
    }
}
