//! What a `producerId` may be, and what it is scoped to.

use crate::fixture::*;

#[test]
fn any_text_is_an_id_of_its_own_and_leaves_the_channel_alone() {
    let (stream, longest) = (SHARED.stream(SHORT_IPC), "é".repeat(128));
    let hostile = ["a|session-id=7", "a|aconn-after=99", "aeron:udp?endpoint=x", "\0\n\t\"\\", "注文 🚀", &longest];
    let ids = Vec::from_iter(["a", "A", "aa", "a ", " ", "a|", "a%7C"].into_iter().chain(hostile).zip(1..));
    for expects_value in [false, true] {
        for &(id, value) in &ids {
            assert_eq!(live(&named(&stream, id), value..=value), expects_value.then_some(value), "{id:?}");
        }
    }
    for recording in Operator::of(&stream).recordings() {
        let keys = recording.channel.split(['?', '|']).map(|parameter| parameter.split('=').next().unwrap());
        let keys = Vec::from_iter(keys.filter(|key| !["aconn-after", "aconn-first", "aconn-active"].contains(key)));
        let marks = ["aconn-values", "aconn-producer", "aconn-life", "aconn-publication"];
        assert_eq!(keys, [&["aeron:ipc", "tether", "session-id"], &marks[..]].concat());
    }
    assert_output(&stream, 1..=ids.len() as i64);
}

#[test]
fn an_id_is_scoped_to_its_channel_and_stream() {
    let stream = SHARED.stream(SHORT_IPC);
    let on = |channel: String| with(&stream, json!({"channel": channel + "|term-length=64k"}));
    let scopes = [stream.clone(), on(udp()), on(udp()), SHARED.stream(SHORT_IPC)];
    let mut sinks = scopes.each_ref().map(producer);
    for (sink, value) in sinks.iter_mut().zip(1..) {
        offer(sink, value..=value);
        flush(sink);
    }
    assert_eq!(scopes.each_ref().map(resume_value), [1, 2, 3, 4].map(Some));
    let tuned = "aeron:ipc?term-length=128k|alias=aconn-producer=other|session-id=77";
    let tuned = with(&stream, json!({"channel": tuned}));
    assert_eq!(live(&producing(&tuned), 5..=5), Some(1));
    assert_eq!((resume_value(&stream), sink(&named(&stream, "other")).resume_value()), (Some(5), None));
}

#[test]
fn each_refused_pair_names_both_keys() {
    let config = producing(&SHARED.stream(SHORT_IPC));
    let stamped = |stamp: &str| json!({"channel": format!("{}|{stamp}", udp())});
    for (changes, other) in [
        (json!({"record": false}), "record"),
        (json!({"exclusivePublication": false}), "exclusivePublication"),
        (stamped("channel-snd-ts-offset=reserved"), "channel-snd-ts-offset"),
        (stamped("channel-rcv-ts-offset=-8"), "channel-rcv-ts-offset"),
        (stamped("media-rcv-ts-offset=reserved"), "media-rcv-ts-offset"),
        (json!({"producerId": ""}), "from 1 to 256"),
        (json!({"producerId": "x".repeat(257)}), "257 bytes"),
        (json!({"channel": format!("aeron:ipc?alias={}", "x".repeat(3000))}), "channel is too long"),
    ] {
        assert_refused(&with(&config, changes), Status::InvalidConfig, &["producerId", other]);
    }
}
