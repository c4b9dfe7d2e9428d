//! Flags, and JSON, YAML and Mongoose files.

use support::run::*;

const MONGOOSE: &str = r#"
shared: &shared { channel: "aeron:ipc", archive: { credentials: "a!!b" } }
eventFeeds:
  - name: prices   # the Java connector's class
    instance: !!com.telamin.mongoose.plugin.connector.aeron.AeronArchiveEventSource
      <<: *shared
      streamId: 1001
      mode: LIVE
      cacheEventLog: yes
      wrapEvents: true
    broadcast: true
    idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
  - { name: file, instance: !!com.example.FileEventSource { filename: in.txt } }
  - name: trades
    instance: !!org.example.AeronArchiveEventSource { streamId: "1002", launchEmbeddedDriver: on, driver: { profile: latency } }
eventSinks:
  - name: orders
    instance: !!com.telamin.mongoose.plugin.connector.aeron.AeronMessageSink
      streamId: 1001
      offerTimeoutNanos: 60_000_000_000
  - name: plain
    instance: !!org.example.AeronMessageSink
notForJson: { ~: .nan, [a, b]: !!binary /w== }
eventHandlers:
  - agentName: processor
    eventHandlers: { forward: { customHandler: !!com.example.Forward {} } }
"#;

fn validate(site: &Site, name: &str, contents: impl AsRef<[u8]>) -> Ended {
    fs::write(site.file(name), contents).unwrap();
    run(site, &format!("check --offline {name}"))
}

#[test]
fn a_mongoose_file_gives_its_aeron_feeds_and_sinks() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let table = validate(&site, "server.yml", MONGOOSE).ok();
    let summary = |row: &str| [row.split(' ').next().unwrap(), row.rsplit(' ').next().unwrap()].join(" ");
    let handles: Vec<_> = table.lines().skip(1).map(summary).collect();
    assert_eq!(handles, ["prices 1001", "trades 1002", "orders 1001", "plain 10"]);

    let joining = "--feed trades --launch-embedded-driver=false --stream-id 1001";
    for (reading, writing) in
        [("--feed prices", "--sink orders"), ("--sink orders", "--feed prices"), (joining, "--sink plain")]
    {
        let reader = start(&site, &format!("sub --config server.yml {reading} --count 1"));
        publish(&site, &format!("--config server.yml {writing}"), "hello\n").ok();
        assert_eq!(reader.end().ok(), "hello\n");
    }
    run(&site, "sub --config server.yml").fails(2, &[r#"--feed "prices" or --feed "trades""#]);
    run(&site, "sub --config server.yml --feed file").fails(2, &[r#"no Aeron feed named "file""#]);
    run(&site, "stat --config server.yml --prometheus").ok();
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let site = Site::new();
    let json = "{\n  \"streamId\": 7,\n  \"record\": true\n}\n";
    let yaml = "---\n# orders\nstreamId: 7  # ours\nrecord: true\n";
    for (name, clean) in
        [("a.json", json), ("json.conf", json), ("a.YAML", yaml), ("yaml.conf", yaml), ("a.yml", MONGOOSE)]
    {
        let expected = validate(&site, name, clean).ok();
        assert_mentions(&expected, &["a valid sink on aeron:ipc stream"]);
        assert_eq!(validate(&site, name, format!("\u{feff}{}", clean.replace('\n', "\r\n"))).ok(), expected);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let site = Site::new();
    let long = " ".repeat(70_000) + "{}";
    for (name, contents, causes) in [
        ("a.json", &br#"{"streamID": 7}"#[..], &["unknown key", "streamID", "streamId"][..]),
        ("a.json", br#"{"streamId": 7, "streamId": 8}"#, &["duplicate", "streamId"]),
        ("a.json", br#"{"streamId": "7"}"#, &["streamId", "whole number"]),
        ("a.json", b"{\n\"streamId\": 7,\n}", &["malformed JSON", "line 3"]),
        ("a.json", long.as_bytes(), &["64 KiB"]),
        ("a.json", b"\xFF\xFE{\0}\0", &["save it as UTF-8"]),
        ("a.yaml", b"streamId: 010", &["streamId", "010"]),
        ("a.yaml", b"streamId: 7\nstreamId: 8", &["duplicate"]),
        ("a.yaml", b"mode: live\nrecord: true", &["unknown key", "record"]),
        ("a.yaml", b"archive:\n\ttimeoutMillis: 5", &["Line 2", "tab"]),
        ("a.yaml", "name:\u{a0}a\nstreamId: 7".as_bytes(), &["Line 1", "no-break space"]),
        ("a.yaml", &[b'['; 200_000], &["nested"]),
        ("a.yaml", b"# nothing\n", &["keys and their values"]),
        ("a.yaml", b"eventFeeds: []", &["AeronArchiveEventSource"]),
    ] {
        validate(&site, name, contents).fails(2, &[&[name], causes].concat());
    }
    run(&site, "sub --config /dev/zero").fails(2, &["256 KiB"]);
    run(&site, "sub --config absent.json").fails(2, &["absent.json", "No such file"]);
    fs::write(site.file("typo.yaml"), "aeronDirectory: elsewhere").unwrap();
    run(&site, "stat --config typo.yaml").fails(2, &["unknown key", "aeronDirectory"]);
}

#[test]
fn a_bad_flag_names_its_key_and_what_is_allowed() {
    let site = Site::new();
    let zero = run(&site, "sub --stream-id 0").fails(2, &["streamId", "from 1 to"]);
    assert!(!zero.stderr.contains("column"), "{}", zero.stderr);
    run(&site, "sub --stream-id many").fails(2, &["--stream-id", "whole number"]);
    run(&site, "sub --mode later").fails(2, &["later"]);
    run(&site, "sub --skip-missing").fails(2, &["skipMissing", "LIVE"]);
    run(&site, "pub --mode live").fails(2, &["--mode"]);
    run(&site, &format!("pub --destinations '{}' --destinations udp", udp())).fails(2, &["destinations[1]"]);
}

#[test]
fn every_command_has_examples_and_completions() {
    let site = Site::new();
    for command in ["", "pub", "sub", "driver", "recordings", "stat", "check", "schema", "completions"] {
        assert_mentions(&run(&site, &format!("{command} --help")).ok(), &["Examples:", &format!("aconn {command}")]);
    }
    let complete = "source <(aconn completions bash); COMP_WORDS=(aconn sub --stream); COMP_CWORD=2
        _aconn aconn --stream sub; echo ${COMPREPLY[@]}";
    assert_eq!(start_script(&site, complete).end().ok(), "--stream-id --stream-ids\n");
    for shell in ["zsh", "fish"] {
        assert_mentions(&run(&site, &format!("completions {shell}")).ok(), &["archive-timeout-millis"]);
    }
}

#[test]
fn yaml_that_would_take_all_memory_or_time_is_refused() {
    let site = Site::new();
    let aliased = |anchored: String, times| format!("a: &a {anchored}\nb: [{}]\n", "*a,".repeat(times));
    let doubling = (1..40).map(|level| format!("k{level}: &k{level} [*k{0}, *k{0}]\n", level - 1));
    let merging = (1..40).map(|level| format!("k{level}: &k{level} {{<<: [*k{0}, *k{0}]}}\n", level - 1));
    for (contents, cause) in [
        (aliased(format!("[{}]", "1,".repeat(4000)), 4000), "aliases"),
        (aliased("x".repeat(60_000), 20_000), "aliases"),
        ("k0: &k0 [x]\n".to_owned() + &doubling.collect::<String>(), "aliases"),
        ("k0: &k0 {x: 1}\n".to_owned() + &merging.collect::<String>(), "aliases"),
        ("a: ".to_owned() + &"[ ']', ".repeat(36_000), "nested"),
        ("- ".repeat(100_000), "nested"),
    ] {
        fs::write(site.file("a.yaml"), contents).unwrap();
        start_script(&site, "ulimit -v 400000; exec aconn check a.yaml").end().fails(2, &["a.yaml", cause]);
    }
    // Brackets in a text nest nothing.
    validate(&site, "a.yaml", format!("name: '{}'", "[".repeat(200))).ok();
}
