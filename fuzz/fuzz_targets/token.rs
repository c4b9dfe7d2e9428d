//! Any text is a token or a clear refusal, and any token is placed on any catalogue, or refused, without contradiction.

#![no_main]

use aconn_base::config::Channel;
use aconn_base::ids::{EpochMillis, RecordingId};
use aconn_core::source::token::Token;
use aconn_protocol::Recording;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

/// Random bytes would never pass the checksum.
fn sealed(body: &[u8]) -> String {
    format!("aconn1.{}", BASE64.encode([body, &xxhash_rust::xxh3::xxh3_64(body).to_le_bytes()].concat()))
}

/// Recordings that are like the token's own, since random ones would never match.
fn catalogue(token: &Token, choices: &[u8]) -> Vec<Recording> {
    let mut id = -1;
    let recording = |&[like, step, start, stop]: &[u8; 4]| {
        let mut recording = Recording::default();
        if let Some(bookmark) = token.bookmarks.get(usize::from(like)) {
            (recording.initial_term_id, recording.term_length) = (bookmark.initial_term_id, bookmark.term_length);
            (recording.start_time, recording.start_position) = (bookmark.start_time, bookmark.position);
            id = if step == 0 { id.max(bookmark.recording_id.0 - 1) } else { id };
        }
        id += 1 + i64::from(step / 2);
        (recording.id, recording.start_time) =
            (RecordingId(id), (recording.start_time + i64::from(start as i8) * 16).max(EpochMillis(0)));
        recording.stop_time = (stop > 0).then_some(recording.start_time + i64::from(stop) * 16);
        recording.stop_position = (stop > 0).then_some(recording.start_position + i64::from(stop % 3) * 32);
        recording
    };
    choices.as_chunks().0.iter().map(recording).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = String::from_utf8_lossy(input).parse::<Token>().map_err(|flaw| assert!(!flaw.to_string().is_empty()));

    let Some((&count, rest)) = input.split_first() else { return };
    let (choices, body) = rest.split_at(rest.len().min(usize::from(count % 32) * 4));
    let Ok(token) = sealed(body).parse::<Token>() else { return };
    assert_eq!(token.to_string().parse().as_ref(), Ok(&token));

    let recordings = catalogue(&token, choices);
    let next_id = recordings.last().map_or(RecordingId::FIRST, |last| last.id.next());
    let Ok(placement) = token.place(&Vec::from_iter(&recordings), &Channel::default(), next_id) else { return };
    let is_listed = |id: &RecordingId| recordings.iter().any(|recording| recording.id == *id);
    assert!(placement.found.keys().chain(&placement.read).all(is_listed));
    assert!(placement.read.iter().all(|id| !placement.found.contains_key(id)));
    assert!(placement.found.len() + placement.missing.len() <= token.bookmarks.len());
    assert!(placement.missing.iter().all(|bookmark| bookmark.finished.is_none()));
    // What a source writes next must be a token too.
    let next = Token { watermark: placement.watermark, bookmarks: placement.found.into_values().collect(), ..token };
    assert_eq!(next.to_string().parse(), Ok(next));
});
