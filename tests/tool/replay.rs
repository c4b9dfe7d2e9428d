//! `sub` from the Archive, its checkpoint file, and `recordings`.

use support::run::*;

pub const REPLAY: &str = "sub --stream-id 1001 --mode archive --checkpoint at.json";

pub fn site_with_recording(count: u32) -> (Site, Process) {
    let site = Site::new();
    let archive = site.archive(&[]);
    record(&site, 0..count);
    (site, archive)
}

pub fn record(site: &Site, numbers: std::ops::Range<u32>) {
    publish(site, "--record", lines(numbers)).ok();
    wait_until("the recording to stop", || !run(site, "recordings").ok().contains("active"));
}

pub fn checkpoint(site: &Site) -> Value {
    fs::read(site.file("at.json")).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
}

/// A file of the first release, after `count` messages of recording 0.
fn version_1(site: &Site, count: u32) -> Value {
    let session = &run(site, "recordings --json").json()[0]["sessionId"];
    let position = json!({"recordingId": 0, "startPosition": count * 64, "sessionId": session});
    with(&json!({"version": 1, "channel": "aeron:ipc", "streamId": 1001}), position)
}

#[test]
fn runs_with_a_checkpoint_neither_miss_nor_repeat() {
    let (site, _archive) = site_with_recording(1000);
    assert_eq!(run(&site, &format!("{REPLAY} --count 0")).ok(), "");
    assert_eq!(run(&site, &format!("{REPLAY} --count 7")).ok(), lines(0..7));
    let expected = json!({"version": 2, "channel": "aeron:ipc", "streamId": 1001});
    assert_eq!(checkpoint(&site), with(&checkpoint(&site), expected));
    run(&site, &format!("{REPLAY} > /dev/full")).fails(1, &["cannot write"]);
    assert_eq!(run(&site, &format!("{REPLAY} --count 493")).ok(), lines(7..500));
    record(&site, 1000..1100);
    assert_eq!(run(&site, REPLAY).ok(), lines(500..1100));
    assert_eq!(run(&site, REPLAY).ok(), "");

    let follow = format!("{REPLAY} --mode catch_up --show-events");
    let follower = start(&site, &follow);
    follower.await_stderr("caught up");
    run(&site, REPLAY).fails(5, &["another aconn sub"]);
    record(&site, 1100..1200);
    follower.await_stdout("message 1199\n");
    assert_eq!(follower.interrupt().ok(), lines(1100..1200));

    record(&site, 1200..1300);
    let killed = start(&site, &follow);
    wait_until("a save", || run(&site, "checkpoint at.json --json").json()["behindBytes"] == 0);
    assert_eq!(killed.stdout(), lines(1200..1300));
    drop(killed);
    assert_eq!(run(&site, REPLAY).ok(), "");
}

#[test]
fn an_unusable_checkpoint_is_refused_and_left_as_it_is() {
    let (site, _archive) = site_with_recording(10);
    run(&site, &format!("{REPLAY} --count 2")).ok();
    let good = checkpoint(&site);
    let token = good["token"].as_str().unwrap();
    let changed = |changes| with(&good, changes).to_string();
    let old = |changes| with(&version_1(&site, 2), changes).to_string();
    for (contents, cause) in [
        (String::new(), "damaged"),
        (good.to_string()[..40].to_owned(), "damaged"),
        (token[..40].to_owned(), "cut short"),
        (changed(json!({"token": token[..40]})), "cut short"),
        (changed(json!({"token": null})), "damaged"),
        (json!({"version": 3, "cursor": []}).to_string(), "version 3"),
        (changed(json!({"streamId": 5})), "stream 5"),
        (changed(json!({"channel": "aeron:udp?endpoint=127.0.0.1:9"})), "127.0.0.1:9"),
        (old(json!({"startPosition": null})), "damaged"),
        (old(json!({"streamId": 5})), "stream 5"),
        (old(json!({"recordingId": 99})), "no recording 99"),
        (old(json!({"startPosition": 64_000})), "64000"),
        (old(json!({"startPosition": 96})), "96"),
        (old(json!({"sessionId": 1})), "Archive was replaced"),
    ] {
        fs::write(site.file("at.json"), &contents).unwrap();
        assert_eq!(run(&site, REPLAY).fails(5, &[cause]).stdout, "");
        assert_eq!(fs::read_to_string(site.file("at.json")).unwrap(), contents);
    }
    run(&site, &format!("{REPLAY} --checkpoint missing/at.json")).fails(5, &["cannot write in its directory"]);
    run(&site, &format!("{REPLAY} --mode live")).fails(2, &["--mode archive"]);
    for text in [format!("{good:#}"), token.to_owned(), format!("{:#}", version_1(&site, 2))] {
        fs::write(site.file("at.json"), format!("\u{feff}{text}\n").replace('\n', "\r\n")).unwrap();
        assert_eq!(run(&site, REPLAY).ok(), lines(2..10));
    }
}

#[test]
fn a_slow_replay_shows_a_bar_and_a_closed_pipe_loses_nothing() {
    let (site, _archive) = site_with_recording(100_000);
    let slowly = "while [ ! -e enough ]; do head -c 4096 > /dev/null; sleep 0.05; done";
    fs::write(site.file("slow.sh"), format!("stty cols 100; aconn {SUB} --mode archive | {slowly}")).unwrap();
    let slow = start_script(&site, "exec script -qefc 'bash slow.sh' /dev/null");
    slow.await_stdout("replaying");
    fs::write(site.file("enough"), "").unwrap();
    assert_mentions(&slow.end().ok(), &["MiB", "left"]);

    // The reader is gone before anything is written.
    start_script(&site, &format!("exec > >(true); wait $!; exec aconn {REPLAY}")).end().ok();
    assert_eq!(run(&site, &format!("{REPLAY} --count 3")).ok(), lines(0..3));
}

#[test]
fn a_gap_between_recordings_fails_the_replay() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let (operator, mut reader) = (Operator::of(&site.external()), source(&site.external()));
    let mut writer = connected_sink(&site.external());
    for text in ["before", "after"] {
        operator.start_recording("aeron:ipc");
        let id = operator.await_recordings(|all| all.iter().any(|recording| recording.is_active())).id;
        let position = writer.offer(text.as_bytes()).unwrap();
        wait_until("it to be recorded", || operator.recorded(id) == position.0);
        operator.stop_recording(id);
        operator.await_stopped();
        let position = writer.offer(b"unrecorded").unwrap();
        read_messages(&mut reader, 2);
        await_joining_at(position.0, &mut reader, &site.external());
    }
    let replayed = run(&site, &format!("{SUB} --mode archive --recordings all")).fails(3, &["gaps: 1"]);
    assert_eq!(replayed.stdout, "before\nafter\n");
}

#[test]
fn recordings_lists_the_catalogue_and_check_consults_it() {
    let (site, _archive) = site_with_recording(10);
    let channel = udp();
    let mut writer = sink(&with(&site.external(), json!({"channel": channel, "streamId": 2002, "record": true})));
    writer.offer(b"one").unwrap();
    writer.flush(PATIENCE).unwrap();
    let listed = run(&site, "recordings --json").json();
    for (row, expected) in [
        (&listed[0], json!({"recordingId": 0, "state": "stopped", "streamId": 1001, "bytes": 640})),
        (&listed[1], json!({"recordingId": 1, "state": "active", "streamId": 2002, "bytes": 64, "stopTime": null})),
    ] {
        assert_eq!(*row, with(row, expected));
    }
    assert!(listed[0]["startTime"].as_str().unwrap() <= listed[0]["stopTime"].as_str().unwrap());
    assert_mentions(&run(&site, "recordings").ok(), &["SESSION", &listed[1]["sessionId"].to_string(), &channel[10..]]);
    assert_eq!(run(&site, "recordings --json --stream-id 1001").json(), json!([listed[0]]));
    assert_eq!(run(&site, &format!("recordings --json --channel '{channel}'")).json(), json!([listed[1]]));

    for (config, code, detail) in [
        ("streamId: 1001", 0, "the latest is recording 0"),
        ("streamId: 1001\nrecordingId: 0\nstartPosition: 6400", 1, "startPosition 6400"),
        ("streamId: 1001\nrecordingId: 1", 1, "no recording 1"),
        ("streamId: 3003", 1, "record: true"),
    ] {
        fs::write(site.file("source.yaml"), format!("mode: archive\n{config}")).unwrap();
        assert_mentions(&run(&site, "check source.yaml").exits(code).stdout, &["answers on aeron:ipc", detail]);
    }
}

#[test]
fn a_checkpoint_of_another_archive_is_refused_though_no_message_follows_it() {
    let pinned = "aeron:ipc?session-id=77|init-term-id=5|term-id=5|term-offset=0|term-length=1m";
    for channel in ["aeron:ipc", "aeron:ipc?session-id=77", pinned] {
        let sites = [Site::new(), Site::new()];
        let _archives = sites.each_ref().map(|site| site.archive(&[]));
        for site in &sites {
            publish(site, &format!("--record --channel '{channel}'"), lines(0..1000)).ok();
            wait_until("the recording to stop", || !run(site, "recordings").ok().contains("active"));
        }
        let [first, second] = &sites;
        assert_eq!(run(first, REPLAY).ok(), lines(0..1000));
        let mut files = vec![(checkpoint(first), "none of the publications")];
        let released = version_1(first, 1000);
        fs::write(first.file("at.json"), released.to_string()).unwrap();
        assert_eq!(run(first, REPLAY).ok(), "");
        files.extend((channel == "aeron:ipc").then_some((released, "recording 0 is of session")));

        let assert_refused = || {
            for ((file, cause), mode) in files.iter().flat_map(|file| [(file, "archive"), (file, "catch_up")]) {
                fs::write(second.file("at.json"), file.to_string()).unwrap();
                let ended = run(second, &format!("{REPLAY} --mode {mode}"));
                assert_eq!(ended.fails(5, &[cause, "at.json", "Archive was replaced"]).stdout, "");
                assert_eq!(checkpoint(second), *file);
                run(second, "checkpoint at.json").fails(5, &[cause]);
            }
        };
        assert_refused();
        record(second, 1000..1500);
        assert_refused();
    }
}
