//! A source waits for a recording, and the Archive has only others.

use support::publishers::*;

fn awaiting(stream: &Value, name: &str, channel: &str) -> Value {
    with(stream, json!({"name": name, "channel": channel, "mode": "CATCH_UP", "awaitRecording": true}))
}

fn channel(host: &str, port: &str) -> String {
    format!("aeron:udp?endpoint={host}:{port}|term-length=64k")
}

fn free_port() -> String {
    endpoint().rsplit_once(':').unwrap().1.to_owned()
}

/// Waits until the source called `name` has logged all of `parts` in one line.
#[track_caller]
pub fn await_warning(name: &str, parts: &[&str]) {
    wait_until("a warning", || logged(name).iter().any(|line| parts.iter().all(|part| line.contains(part))));
}

#[test]
fn an_address_matches_however_it_is_written() {
    for (recorded, read) in [("127.0.0.1", "localhost"), ("LocalHost", "127.0.0.1"), ("[::1]", "[0:0:0:0:0:0:0:1]")] {
        let port = free_port();
        let stream = SHARED.stream(&channel(recorded, &port));
        let mut source = source(&awaiting(&stream, "spelling", &channel(read, &port)));
        let mut publisher = Publisher::new(&stream, 0);
        publisher.send(10);
        assert_whole(&read_messages(&mut source, 10), &[10]);
    }
}

#[test]
fn the_recordings_of_other_channels_are_named() {
    let port = free_port();
    let stream = SHARED.stream(&channel("127.0.0.1", &port));
    let (listed, elsewhere) = (with(&stream, json!({"archives": [{}]})), channel("127.0.0.2", &port));
    let _early = source(&awaiting(&stream, "came-early", &elsewhere));
    record(&stream, 0, 10);
    let _late = source(&awaiting(&stream, "came-late", &elsewhere));
    let _listing = source(&awaiting(&listed, "lists-archives", &elsewhere));
    let _picky = source(&awaiting(&stream, "picks-a-session", &(channel("127.0.0.1", &port) + "|session-id=7")));
    let held = format!("(aeron:udp?endpoint=127.0.0.1:{port}");
    for name in ["came-early", "came-late", "lists-archives", "picks-a-session"] {
        await_warning(name, &["waiting for a recording", &held]);
    }
    assert_refused(&with(&listed, json!({"channel": elsewhere, "mode": "ARCHIVE"})), Status::NoRecording, &[&held]);
}

#[test]
fn so_is_that_of_a_publisher_that_comes_back_on_another_channel() {
    let (stream, moved) = (SHARED.stream(SHORT_IPC), channel("127.0.0.1", &free_port()));
    record(&stream, 0, 10);
    let mut source = source(&with(&stream, json!({"name": "left-behind", "mode": "CATCH_UP"})));
    read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    let _publisher = Publisher::new(&with(&stream, json!({"channel": moved})), 0);
    await_warning("left-behind", &["waiting for a recording", "(aeron:udp?endpoint=127.0.0.1"]);
}

#[test]
fn a_stream_with_no_recording_at_all_is_named_after_the_timeout() {
    let stream = with(&SHARED.stream(SHORT_IPC), json!({"archive": {"timeoutMillis": 3000}}));
    let _source = source(&awaiting(&stream, "all-alone", SHORT_IPC));
    await_warning("all-alone", &["waiting for a recording", &format!("stream {}", stream["streamId"]), "holds: none"]);
}
