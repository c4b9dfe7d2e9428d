//! Tokens and keys that cannot be used.

use support::publishers::*;

#[test]
fn a_damaged_token_is_refused_and_space_around_one_is_harmless() {
    let stream = SHARED.stream(SHORT_IPC);
    record(&stream, 0, 10);
    let config = many(&stream, "ARCHIVE");
    let (_, token) = read_some(&config, 4);
    let refused = |text: &str, reason| assert_refused(&resuming(&config, text), Status::BadCheckpoint, &[reason]);
    refused("", "empty");
    refused(" \n", "empty");
    refused("7:1024", "does not begin with");
    refused(&token.replace("aconn2.", "aconn3."), "version 3");
    refused(&token.repeat(200), "longer than any token");
    for damaged in [token.clone() + "A", token.repeat(2), token.replacen('A', "A ", 1), token.replacen('A', "é", 1)] {
        refused(&damaged, "cut short or altered");
    }
    for at in 1..token.len() {
        let (before, rest) = token.split_at(at);
        let reason = if at < "aconn2.".len() { "does not begin with" } else { "cut short or altered" };
        refused(before, reason);
        refused(&format!("{before}{}{}", if rest.starts_with('A') { 'B' } else { 'A' }, &rest[1..]), reason);
    }
    for text in [format!("{token}\n"), format!(" \t{token} \r\n"), format!("\u{feff}{token}")] {
        assert_numbers(&replay(&resuming(&config, &text)), 4..10);
    }
}

#[test]
fn a_token_of_another_stream_or_channel_is_refused() {
    let [stream, other_stream] = [(); 2].map(|()| SHARED.stream(SHORT_IPC));
    let other_channel = with(&stream, json!({"channel": udp() + "|term-length=64k"}));
    record(&stream, 0, 10);
    record(&other_stream, 0, 10);
    record(&other_channel, 0, 10);
    let (_, token) = read_some(&many(&stream, "ARCHIVE"), 4);
    for mode in MODES {
        let ids = [&stream, &other_stream].map(|stream| stream["streamId"].to_string());
        assert_refused(&resuming(&many(&other_stream, mode), &token), Status::BadCheckpoint, &[&ids[0], &ids[1]]);
        let elsewhere = resuming(&many(&other_channel, mode), &token);
        for config in [skipping(&elsewhere), elsewhere] {
            assert_refused(&config, Status::BadCheckpoint, &["channel"]);
        }
    }
}

#[test]
fn each_refused_pair_of_keys_is_named() {
    for (config, names) in [
        (json!({"mode": "ARCHIVE", "recordingId": 1, "checkpoint": "x"}), ["recordingId", "checkpoint"]),
        (json!({"mode": "CATCH_UP", "recordingId": 1, "publishers": "MANY"}), ["recordingId", "MANY"]),
        (json!({"mode": "LIVE", "publishers": "MANY"}), ["LIVE", "publishers"]),
        (json!({"mode": "LIVE", "checkpoint": "x"}), ["LIVE", "checkpoint"]),
        (json!({"mode": "LIVE", "awaitRecording": true}), ["LIVE", "awaitRecording"]),
        (json!({"mode": "LIVE", "deliver": "RECORDED"}), ["LIVE", "deliver"]),
        (json!({"mode": "LIVE", "skipMissing": true}), ["LIVE", "skipMissing"]),
    ] {
        assert_refused(&with(&Site::new().external(), config), Status::InvalidConfig, &names);
    }
}
