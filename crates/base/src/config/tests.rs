use super::*;

fn source_error(json: &str) -> String {
    let error = SourceConfig::from_json(json).unwrap_err();
    assert_eq!(error.status, Status::InvalidConfig);
    error.message
}

#[test]
fn defaults_are_the_documented_ones() {
    let source = SourceConfig::from_json("{}").unwrap();
    assert_eq!((source.channel.to_string().as_str(), source.stream_id.0), ("aeron:ipc", 10));
    assert_eq!((source.mode(), source.fragment_limit.0, source.binary_mode), (Mode::Live, 50, false));
    assert_eq!((source.cache_limit_bytes.0, source.max_message_bytes.0), (16 << 20, 16 << 20));
    assert_eq!(source.connection().name, "aeron:ipc stream 10");
    let sink = SinkConfig::from_json("{}").unwrap();
    assert_eq!((sink.initial_buffer_capacity.0, sink.offer_timeout_nanos.0), (4096, 2_000_000_000));
    assert_eq!((sink.exclusive_publication, sink.record, sink.close_timeout_millis.0), (true, false, 5000));
}

#[test]
fn text_as_people_save_it_reads_the_same() {
    let json =
        "\u{feff}\r\n{\"mode\": \"catch_Up\",\r\n\"streamId\": 1e3, \"channel\": \" aeron:ipc?mtu=4k | alias=a \"}\r\n";
    let config = SourceConfig::from_json(json).unwrap();
    assert_eq!((config.mode(), config.stream_id.0), (Mode::CatchUp, 1000));
    assert_eq!(config.channel.to_string(), "aeron:ipc?mtu=4k|alias=a");
}

#[test]
fn errors_name_the_key_the_value_and_what_is_allowed() {
    let cases: &[(&str, &[&str])] = &[
        (r#"{"streamId": 0}"#, &["streamId", "`0`", "from 1 to 2147483647"]),
        (r#"{"streamId": "7"}"#, &["streamId", "\"7\"", "whole number"]),
        (r#"{"streamId": 1.5}"#, &["streamId", "1.5"]),
        (r#"{"streamID": 7}"#, &["unknown key", "streamID", "streamId"]),
        (r#"{"streamId": 1, "streamId": 2}"#, &["duplicate", "streamId"]),
        (r#"{"mode": "REPLAY"}"#, &["mode", "REPLAY", "LIVE, ARCHIVE, CATCH_UP"]),
        (r#"{"channel": "udp://host"}"#, &["channel", "udp://host", "aeron:udp?endpoint=HOST:PORT"]),
        (r#"{"channel": "aeron:udp"}"#, &["endpoint="]),
        (r#"{"archive": {"timeout": 1}}"#, &["archive.timeout", "timeoutMillis"]),
        (r#"{"driver": {}}"#, &["launchEmbeddedDriver"]),
        (r#"{"launchEmbeddedDriver": true, "driver": {"termBufferLength": 70000}}"#, &["70000", "power of two"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "startPosition": 64}"#, &["startPosition", "recordingId"]),
        (r#"{"recordingId": 3}"#, &["recordingId", "LIVE"]),
        (r#"{"mode": "ARCHIVE"}"#, &["another streamId", "aeron.archive.local.control.stream.id"]),
        (r#"{"archives": [{}]}"#, &["archives", "LIVE"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "archives": []}"#, &["archives", "from 1 to 8"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "archives": [{}, {}]}"#, &["aeron:ipc stream 10", "twice"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "archives": [{}], "archive": {}}"#, &["only one", "keys of archive"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "archives": [{}], "recordingId": 0}"#, &["recordingId", "token"]),
        (r#"{"mode": "ARCHIVE", "streamId": 11, "archives": [{}, {"controlRequestStreamId": 11}]}"#, &["jam"]),
        (r#"{"from": 5}"#, &["from", "LIVE"]),
        (r#"{"mode": "CATCH_UP", "streamId": 1, "until": 5}"#, &["until", "ARCHIVE"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "from": 6, "until": "5"}"#, &["until (5) is before from (6)"]),
        (r#"{"mode": "ARCHIVE", "streamId": 1, "from": "2026-03-02 14:02"}"#, &["from", "no time zone"]),
        (r#"{"streamId": 1,}"#, &["malformed JSON", "line 1"]),
        ("{} {}", &["malformed JSON"]),
        ("[]", &["JSON object"]),
        ("", &["JSON object"]),
    ];
    for (json, expected) in cases {
        let message = source_error(json);
        assert!(expected.iter().all(|part| message.contains(part)), "{json}: {message}");
    }
}

#[test]
fn a_sinks_keys_must_fit_together() {
    for (keys, expected) in [
        (r#""archives": [{}]"#, "record: true"),
        (r#""record": true, "minArchives": 2"#, "minArchives is 2, but archives lists 1"),
        (r#""record": true, "archives": [{}], "producerId": "a""#, "cannot have archives"),
        (r#""record": true, "stampTime": true, "producerId": "a""#, "give only one"),
        (r#""stampTime": true, "exclusivePublication": false"#, "stampTime needs a session of its own"),
        (r#""stampTime": true, "channel": "aeron:udp?endpoint=h:1|channel-snd-ts-offset=reserved""#, "overwrites"),
    ] {
        let error = SinkConfig::from_json(format!(r#"{{"streamId": 1, {keys}}}"#)).unwrap_err();
        assert!(error.status == Status::InvalidConfig && error.message.contains(expected), "{keys}: {error}");
    }
}

#[test]
fn the_size_limit_is_exact() {
    let padded = |length: usize| format!("{{{}}}", " ".repeat(length - 2));
    assert!(SourceConfig::from_json(padded(MAX_CONFIG_BYTES)).is_ok());
    assert!(source_error(&padded(MAX_CONFIG_BYTES + 1)).contains("64 KiB"));
}

#[test]
fn credentials_are_never_echoed() {
    for credentials in ["987654", r#"{"password": "987654"}"#, &format!("\"{}\"", "987654".repeat(400))] {
        let message = source_error(&format!(r#"{{"archive": {{"credentials": {credentials}}}}}"#));
        assert!(message.contains("archive.credentials") && !message.contains("987654"), "{message}");
    }
    for json in [r#"{"archive": "a:987654"}"#, r#"{"archives": "a:987654"}"#, r#"{"archives": ["a:987654"]}"#] {
        assert!(!source_error(json).contains("987654"));
    }
    let config = SourceConfig::from_json(r#"{"archive": {"credentials": "a:987654"}}"#).unwrap();
    assert!(!format!("{config:?}").contains("987654"));
}

#[test]
fn routes_match_on_parsed_addresses() {
    let same = |a: &str, b: &str| a.parse::<Channel>().unwrap().same_route(&b.parse().unwrap());
    assert!(same("aeron:ipc", "aeron:ipc?term-length=64k|session-id=4"));
    assert!(same("aeron:udp?endpoint=h:40456|mtu=1k", "aeron-spy:aeron:udp?ssc=true|endpoint=H:40456"));
    assert!(same("aeron:udp?control=h:1|control-mode=dynamic", "aeron:udp?endpoint=me:0|control=h:1"));
    assert!(!same("aeron:udp?endpoint=h:4045", "aeron:udp?endpoint=h:40456"));
    assert!(!same("aeron:udp?control=h:1|endpoint=me:0", "aeron:udp?control=h:2|endpoint=me:0"));
    assert!(!same("aeron:ipc", "aeron:udp?endpoint=h:1"));
}

#[test]
fn driver_settings_conflict_only_where_given() {
    let settings = |json: &str| serde_json::from_str::<DriverConfig>(json).unwrap();
    let running = settings(r#"{"profile": "throughput", "mtuLength": 4096}"#).resolved();
    assert_eq!((running.mtu_length, running.messages_per_send), (Some(Bounded(4096)), Some(Bounded(16))));
    assert!(settings("{}").check_against(&running).is_ok());
    assert!(settings(r#"{"messagesPerSend": 16}"#).check_against(&running).is_ok());
    let error = settings(r#"{"mtuLength": 1408}"#).check_against(&running).unwrap_err();
    assert!(error.message.contains("driver.mtuLength is 1408") && error.message.contains("4096"), "{error}");
}
