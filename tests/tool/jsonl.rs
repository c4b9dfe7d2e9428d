//! `sub --format jsonl | pub --format jsonl`.

use support::run::*;

fn copy(site: &Site, from: i32, to: i32, flags: &str) -> Ended {
    let reader = format!("aconn sub --stream-id {from} --mode archive --format jsonl");
    start_script(site, &format!("{reader} | aconn pub --stream-id {to} --record --format jsonl {flags}")).end()
}

fn recorded(site: &Site, stream_id: i32) -> Vec<(Value, Value, Value)> {
    let text = run(site, &format!("sub --stream-id {stream_id} --mode archive --recordings all --format jsonl")).ok();
    let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let messages = events.filter(|event| event["kind"] == "MESSAGE");
    messages.map(|it| (it["data"].clone(), it["base64"].clone(), it["value"].clone())).collect()
}

#[test]
fn a_copy_has_the_same_bytes_and_values() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let messages: [(&[u8], i64); 6] = [
        (b"", i64::MIN),
        (b"\xEF\xBB\xBF\"two\"\r\n\0", i64::MAX),
        (&Vec::from_iter(0..=u8::MAX), 1_772_460_120_250_000_001),
        (&[1; 300_000], -1),
        (br#"{"kind":"GAP"}"#, 0),
        (b"last", (1 << 53) + 1),
    ];
    let mut writer = connected_sink(&with(&site.external(), json!({"record": true, "initialBufferCapacity": 300_000})));
    messages.iter().for_each(|(payload, value)| _ = writer.offer_value(payload, *value).unwrap());
    writer.close().unwrap();

    copy(&site, 1001, 1002, "").ok();
    let original = recorded(&site, 1001);
    assert_eq!(Vec::from_iter(original.iter().map(|it| it.2.as_i64().unwrap())), messages.map(|it| it.1));
    assert!(recorded(&site, 1002) == original);

    // A producer would drop the values that do not rise, as repeats.
    for _ in 0..2 {
        copy(&site, 1001, 1003, "--producer-id copy").fails(3, &["line 4", "values must rise"]);
    }
    assert!(recorded(&site, 1003) == original[..2]);
}

#[test]
fn a_saved_file_is_published_up_to_its_first_bad_line() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let saved = "\u{feff}{\"data\":\"one\"}\r\n\r\n{\"kind\":\"GAP\",\"value\":64}\r\n{\"data\":\"two\",\"value\":7}";
    publish(&site, "--record --format jsonl", saved.as_bytes()).fails(0, &["may be missing"]);
    let bad = b"{\"data\":\"three\"}\nfour\n{\"data\":\"five\"}\n";
    publish(&site, "--record --format jsonl", bad).fails(3, &["line 2", "not a JSON object"]);
    assert_eq!(run(&site, &format!("{SUB} --mode archive --recordings all")).ok(), "one\ntwo\nthree\n");
}
