//! Tokens are in users' stores, so these samples must stay as they are, and pass, in every release.

use aconn_archives::token::Bookmark;
use support::publishers::*;

const V1_EMPTY: &str = "aconn1.CgAAAAAAAAAAAACAAAAAAAAAAIAAAAAAAAAAgLHL6C3buuOe";
const V1_FULL: &str = "aconn1.6QMAAABo5c-LAQAAKQAAAAAAAAAoAAAAAAAAAC79abYAAAEA-f___0AAAADoa-XPiwEAACoAAAAAAAAAABk\
    AAAAAAADQb-XPiwEAABAyVHaYutz-sWjeOgAAAAEIAAAAAAAAALhz5c-LAQAALAAAAAAAAAAAAAAAAAEAAAAAAAAAA\
    ACAAAAAAAAAAAApH65UIKRy3g";

#[test]
fn version_1_parses() {
    let [empty, full] = [V1_EMPTY, V1_FULL].map(|text| text.parse::<Token>().unwrap());
    assert_eq!((empty.stream_id.0, empty.bookmarks(), empty.read_through()), (10, vec![], None));
    assert_eq!((full.version(), full.stream_id.0, full.read_through().unwrap().0), (1, 1001, 1_700_000_000_000));
    let fields = |it: &Bookmark| {
        let last_frame = it.last_frame.map(|frame| (frame.start.0, frame.hash));
        (it.recording_id.0, it.session_id.0, it.position.0, last_frame, it.is_finished)
    };
    let expected = [(42, -7, 6400, Some((6336, 0xfedc_ba98_7654_3210)), true), (44, 8, 1 << 40, None, false)];
    assert_eq!(Vec::from_iter(full.bookmarks().iter().map(fields)), expected);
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
        assert_eq!(token.bookmarks()[0].last_frame.unwrap().hash, hash);
    }
}
