//! What a checkpoint file covers, and `aconn checkpoint`.

use crate::replay::{REPLAY, checkpoint, record, site_with_recording};
use support::run::*;

/// Each lane's recording id, state, position and lag.
fn lanes(shown: &Ended) -> Value {
    let brief = |lane: &Value| json!([lane["recordingId"], lane["state"], lane["position"], lane["behindBytes"]]);
    shown.json()["lanes"].as_array().unwrap().iter().map(brief).collect()
}

fn show(site: &Site) -> Ended {
    run(site, "checkpoint at.json --json")
}

#[test]
fn a_file_that_the_first_release_wrote_opens_and_becomes_version_2() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    // The sample was left by `sub --count 2` of the first release, on a recording made like this one.
    publish(&site, "--record --channel 'aeron:ipc?session-id=77'", lines(0..10)).ok();
    let restore = || fs::copy(root().join("tests/tool/version-1.checkpoint"), site.file("at.json")).unwrap();
    restore();
    assert_eq!(lanes(&show(&site).exits(0)), json!([[0, "reading", 128, 512]]));
    assert_eq!(run(&site, &format!("{REPLAY} --count 3")).ok(), lines(2..5));
    assert_eq!(checkpoint(&site)["version"], 2);
    assert_eq!(run(&site, REPLAY).ok(), lines(5..10));

    restore();
    run(&site, &format!("{REPLAY} --publishers many")).fails(5, &["--publishers one --count 0"]);
    run(&site, &format!("{REPLAY} --publishers one --count 0")).ok();
    assert_eq!(run(&site, &format!("{REPLAY} --publishers many")).ok(), lines(2..10));

    restore();
    record(&site, 10..20);
    Operator::of(&site.external()).purge(0);
    assert_eq!(run(&site, &format!("{REPLAY} --skip-missing")).fails(3, &["gaps: 1"]).stdout, lines(10..20));
    assert_eq!(run(&site, REPLAY).ok(), "");
}

#[test]
fn runs_over_many_publishers_neither_miss_nor_repeat() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let follow = format!("{REPLAY} --mode catch_up --publishers many --await-recording");
    // The start is kept, so the next run does not begin with the latest.
    run(&site, &format!("{follow} --count 0")).ok();
    record(&site, 0..100);
    let mut sinks = [(); 3].map(|()| sink(&with(&site.external(), json!({"record": true}))));
    let mut output = String::new();
    for round in 0..4 {
        for (index, sink) in sinks.iter_mut().enumerate() {
            (0..50).for_each(|n| _ = sink.offer(format!("{index}: {}", round * 50 + n).as_bytes()).unwrap());
            sink.flush(PATIENCE).unwrap();
        }
        output += &run(&site, &format!("{follow} --count 137")).ok();
    }
    output += &run(&site, &format!("{REPLAY} --publishers many")).ok();
    assert!(output.starts_with(&lines(0..100)));
    for prefix in ["0: ", "1: ", "2: "] {
        let numbers = output.lines().filter_map(|line| line.strip_prefix(prefix)?.parse::<u32>().ok());
        assert_eq!(Vec::from_iter(numbers), Vec::from_iter(0..200));
    }
    assert_eq!((output.lines().count(), &show(&site).json()["behindBytes"]), (700, &json!(0)));
}

#[test]
fn the_file_covers_only_the_messages_that_were_written_whole() {
    let (site, _archive) = site_with_recording(200);
    // The output has room for 1024 bytes, which end within message 94.
    fs::write(site.file("out"), vec![b'-'; (64 << 20) - 1024]).unwrap();
    let script = format!("trap '' XFSZ; ulimit -f 65536; exec aconn {REPLAY} >> out");
    start_script(&site, &script).end().fails(1, &["cannot write"]);
    assert_eq!(run(&site, REPLAY).ok(), lines(94..200));

    let long = "long".repeat(20) + "\n";
    publish(&site, "--record", format!("short\n{long}")).ok();
    assert_eq!(run(&site, &format!("{REPLAY} --max-message-bytes 20")).fails(3, &["skipped: 1"]).stdout, "short\n");
    assert_eq!(run(&site, REPLAY).ok(), long);
}

#[test]
fn a_token_in_the_configuration_is_the_start_until_the_file_exists() {
    let (site, _archive) = site_with_recording(10);
    run(&site, &format!("{REPLAY} --count 4")).ok();
    let token = checkpoint(&site)["token"].as_str().unwrap().to_owned();
    assert_eq!(run(&site, &format!("{SUB} --mode archive --checkpoint-token {token}")).ok(), lines(4..10));
    let configure = |text: &str| fs::write(site.file("in.yaml"), format!("streamId: 1001\nmode: catch_up\n{text}"));
    configure(&format!("checkpoint: {token}")).unwrap();
    for expected in [4..7, 7..10] {
        assert_eq!(run(&site, "sub --config in.yaml --checkpoint new.json --count 3").ok(), lines(expected));
    }
    assert_mentions(&run(&site, "check in.yaml").ok(), &["checkpoint fits"]);
    configure(&format!("checkpoint: {}", &token[..40])).unwrap();
    assert_mentions(&run(&site, "check in.yaml").exits(1).stdout, &["cut short"]);
    configure(&format!("awaitRecording: true\nchannel: {}", udp())).unwrap();
    assert_mentions(&run(&site, "check in.yaml").ok(), &["will wait"]);
}

#[test]
fn checkpoint_shows_each_lane_and_its_lag_or_without_an_archive_what_the_file_holds() {
    let (site, archive) = site_with_recording(10);
    show(&site).fails(5, &["no such file"]);
    run(&site, &format!("{REPLAY} --count 4")).ok();
    record(&site, 10..30);
    let shown = show(&site).exits(0);
    assert_eq!(lanes(&shown), json!([[0, "reading", 256, 384], [1, "unread", 0, 1280]]));
    assert_mentions(&run(&site, "checkpoint at.json").ok(), &["stream 1001, 1664 bytes behind", "BEHIND", "unread"]);
    fs::write(site.file("token"), checkpoint(&site)["token"].as_str().unwrap()).unwrap();
    let bare = run(&site, "checkpoint /dev/stdin --json < token").exits(0);
    assert_eq!(bare.json(), with(&shown.json(), json!({"version": null})));

    Operator::of(&site.external()).purge(0);
    let shown = show(&site).fails(5, &["recording 0", "removed"]);
    assert_eq!(lanes(&shown), json!([[0, "missing", 256, null], [1, "unread", 0, 1280]]));

    archive.terminate();
    assert_eq!(lanes(&show(&site).fails(4, &["no media driver"])), json!([[0, "reading", 256, null]]));
    let _driver = site.c_driver(json!({}));
    assert_mentions(
        &run(&site, "checkpoint at.json --archive-timeout-millis 200").exits(4).stdout,
        &["reading", "256"],
    );
}
