//! Finding the right recording.

use crate::fixture::*;

#[test]
fn channels_match_as_parsed_uris() {
    let address = endpoint();
    let stream = stream(&format!("aeron:udp?alias=prices|endpoint={address}|term-length=65536"));
    let recording = record(&stream, 0..10);
    let reordered = format!("aeron:udp?mtu=1408|endpoint={address}|alias=other");
    assert_numbers(&replay(&stream, json!({"channel": reordered})), 0..10);

    let shorter_port = format!("aeron:udp?endpoint={}", &address[..address.len() - 1]);
    for channel in [shorter_port.as_str(), "aeron:ipc"] {
        let error = refusal(&archived(&stream, json!({"channel": channel})), Status::NoRecording);
        assert_mentions(&error, &[channel, &recording.to_string()]);
    }
}

#[test]
fn a_stream_with_no_recording_is_refused() {
    let stream = stream("aeron:ipc");
    for config in [archived(&stream, json!({})), catching_up(&stream, json!({}))] {
        assert_mentions(&refusal(&config, Status::NoRecording), &["holds: none", "record: true"]);
    }
}

#[test]
fn a_catalogue_of_thousands_is_read_to_its_end() {
    let site = Site::new();
    let mut fill = java();
    fill.arg(root().join("tests/archive/FillCatalogue.java")).arg(site.file("archive"));
    assert!(
        Process::spawn(fill.args(["3000", "1001", "aeron:udp?endpoint=127.0.0.1:40456", "aeron:ipc"])).wait().success()
    );
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SMALL_IPC}));
    let id = record(&stream, 0..10).id;
    assert!(id >= 3000, "the id {id} was given out again");

    let mut latest = source(&archived(&stream, json!({})));
    assert_numbers(&read_to(&mut latest, ACONN_EVENT_REPLAY_ENDED), 0..10);
    assert_eq!(latest.metrics().passed_over_count, 1500);
    assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..10);
    assert_numbers(
        &read_to(&mut source(&catching_up(&stream, json!({"recordingId": 1}))), ACONN_EVENT_CAUGHT_UP),
        0..10,
    );

    let error =
        refusal(&archived(&stream, json!({"channel": "aeron:udp?endpoint=127.0.0.1:4045"})), Status::NoRecording);
    assert_mentions(&error, &[&format!("recording {id}"), "127.0.0.1:40456", "2993 earlier"]);
}

#[test]
fn a_purged_recording_is_never_passed_over_in_silence() {
    let stream = stream(SMALL_IPC);
    let [first, second, _] = [0..10, 10..20, 20..30].map(|numbers| record(&stream, numbers));
    let mut source = source(&archived(&stream, json!({"recordings": "ALL"})));
    Operator::of(&stream).purge(second.id);
    let (seen, status) = read_to_failure(&mut source);
    assert_numbers(&seen, 0..10);
    assert_eq!((status, source.metrics().state), (Status::NoRecording, ACONN_STATE_FAILED));
    let reached = format!("Reached recording {} position {}", first.id, first.stop_position.unwrap());
    assert_mentions(&source.report().last_error(), &[&format!("no longer has recording {}", second.id), &reached]);
    refusal(&archived(&stream, json!({"recordingId": second.id})), Status::NoRecording);
}
