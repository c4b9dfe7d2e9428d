//! `awaitRecording` and `deliver: RECORDED`.

use support::publishers::*;

#[test]
fn a_source_that_awaits_a_recording_misses_none() {
    for publishers in ["ONE", "MANY"] {
        let stream = SHARED.stream(SHORT_IPC);
        let config = with(&stream, json!({"mode": "CATCH_UP", "publishers": publishers}));
        assert_refused(&config, Status::NoRecording, &["holds: none"]);
        let config = with(&config, json!({"awaitRecording": true}));
        let mut source = source(&config);
        let start = token(&mut source, ALL);
        // Its token is as good while there is still no recording.
        let start = token(&mut abi::source(&resuming(&config, &start)), ALL);
        // With `recordings: LATEST`, and no poll until all three are over.
        (0..3).for_each(|index| _ = record(&stream, index, 10));
        assert_whole(&read_messages(&mut source, 30), &[10; 3]);
        assert_whole(&read_some(&resuming(&config, &start), 30).0, &[10; 3]);
    }
}

#[test]
fn recorded_holds_messages_back_while_the_archive_is_frozen() {
    let (site, far_site, address) = (Site::new(), Site::new(), endpoint());
    let _drivers = [&site, &far_site].map(|site| site.c_driver(json!({})));
    let archive = site.archive(&["--attach", "--udp", &address]);
    let far =
        json!({"aeronDirectoryName": far_site.directory(), "archive": control_at(&address), "replayChannel": ANY_PORT});
    for (stream_id, config, channel, place) in [
        (1, one as fn(&Value, &str) -> Value, SHORT_IPC, json!({})),
        (2, many, SHORT_IPC, json!({})),
        (3, one, &udp(), far),
    ] {
        let stream = with(&site.external(), json!({"channel": channel, "streamId": stream_id}));
        let mut publisher = Publisher::new(&stream, 0);
        let stream = with(&stream, place);
        let [mut received, mut recorded] = ["RECEIVED", "RECORDED"].map(|deliver| {
            let mut source = source(&with(&config(&stream, "CATCH_UP"), json!({"deliver": deliver})));
            read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
            source
        });
        archive.signal(libc::SIGSTOP);
        // A signal is not delivered at once.
        let threads = format!("/proc/{}/task", archive.0.id());
        let is_stopped = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).map_or(true, |status| status.contains("(stopped)"))
        };
        wait_until("the Archive to stop", || std::fs::read_dir(&threads).unwrap().flatten().all(is_stopped));
        for _ in 0..100 {
            publisher.offer([32]);
            read_messages(&mut received, 1);
            assert_eq!(numbers(&poll(&mut recorded, 10).unwrap()), [0; 0]);
        }
        archive.signal(libc::SIGCONT);
        let mut seen = read_messages(&mut recorded, 100);
        for _ in 0..100 {
            publisher.offer([32]);
            seen.extend(read_messages(&mut recorded, 1));
        }
        assert_whole(&seen, &[200]);
    }
}

#[test]
fn a_descriptor_serves_a_replay_the_join_and_live_messages() {
    for deliver in ["RECEIVED", "RECORDED"] {
        let stream = SHARED.stream(SHORT_IPC);
        let mut sink = recorder(&stream);
        sink.send_and_flush(0..3000);
        let mut source = source(&with(&one(&stream, "CATCH_UP"), json!({"deliver": deliver})));
        let mut seen = read_asleep_until(&mut source, |seen| seen.kind == ACONN_EVENT_CAUGHT_UP);
        for number in 3000..3100 {
            wait_until("the descriptor to go quiet", || {
                seen.extend(poll(&mut source, 100).unwrap());
                !source.is_readable_within(Duration::ZERO)
            });
            sink.send(number..number + 1);
            seen.extend(read_asleep_until(&mut source, |seen| seen.is_message() && seen.number() == number));
        }
        assert_numbers(&seen, 0..3100);
    }
}
