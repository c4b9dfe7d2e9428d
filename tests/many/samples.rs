//! Tokens are in users' stores, so these samples must stay as they are, and pass, in every release.

use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId, TermId};
use aconn_core::source::token::{Bookmark, Fingerprint, Watermark};
use support::publishers::*;

const V1_EMPTY: &str = "aconn1.CgAAAAAAAAAAAACAAAAAAAAAAIAAAAAAAAAAgLHL6C3buuOe";
const V1_FULL: &str = "aconn1.6QMAAABo5c-LAQAAKQAAAAAAAAAoAAAAAAAAAC79abYAAAEA-f___0AAAADoa-XPiwEAACoAAAAAAAAAABk\
    AAAAAAADQb-XPiwEAABAyVHaYutz-sWjeOgAAAAEIAAAAAAAAALhz5c-LAQAALAAAAAAAAAAAAAAAAAEAAAAAAAAAA\
    ACAAAAAAAAAAAApH65UIKRy3g";

fn full() -> Token {
    let finished = Bookmark {
        initial_term_id: TermId(-1_234_567_890),
        term_length: 65536,
        start_time: EpochMillis(1_700_000_001_000),
        recording_id: RecordingId(42),
        session_id: SessionId(-7),
        position: Position(6400),
        last_frame: Some(Fingerprint { start: Position(6336), hash: 0xfedc_ba98_7654_3210 }),
        finished: Some(EpochMillis(1_700_000_002_000)),
    };
    let active = Bookmark {
        initial_term_id: TermId(987_654_321),
        term_length: 1 << 24,
        start_time: EpochMillis(1_700_000_003_000),
        recording_id: RecordingId(44),
        session_id: SessionId(8),
        position: Position(1 << 40),
        last_frame: None,
        finished: None,
    };
    let watermark = Watermark {
        start_time: EpochMillis(1_700_000_000_000),
        highest_id: RecordingId(41),
        list_from: RecordingId(40),
    };
    Token { stream_id: StreamId(1001), watermark: Some(watermark), bookmarks: vec![finished, active] }
}

#[test]
fn version_1_parses() {
    assert_eq!(V1_EMPTY.parse(), Ok(Token { stream_id: StreamId(10), ..Token::default() }));
    assert_eq!(V1_FULL.parse(), Ok(full()));
}

#[test]
fn version_1_is_what_is_written() {
    assert_eq!(full().to_string(), V1_FULL);
}

#[test]
fn a_frames_hash_never_changes() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut sink = sink(&with(&stream, json!({"record": true, "producerId": "engine"})));
    // A short message, a long one, and one whose last fragment is hashed.
    let samples = [(32, 0x19790a6d3ae780a2), (1000, 0xab8371d2c49d2031), (2000, 0x2d68446b026834a8_u64)];
    (1..).zip(samples).for_each(|(value, (length, _))| _ = sink.offer_value(&numbered(7, length), value).unwrap());
    sink.flush(PATIENCE).unwrap();
    let mut source = source(&many(&stream, "ARCHIVE"));
    for (_, hash) in samples {
        read_messages(&mut source, 1);
        let token: Token = token(&mut source, ALL).parse().unwrap();
        assert_eq!(token.bookmarks[0].last_frame.unwrap().hash, hash);
    }
}

#[test]
fn thirty_two_publishers_at_once_fit_in_4_kib() {
    // With the 16 finished recordings that a token also keeps.
    let token = Token { bookmarks: vec![full().bookmarks[0]; 32 + 16], ..full() };
    assert!(token.to_string().len() < 4096);
}
