//! The rows that `recordings` and `stat` have for each stream.

use support::run::*;

#[test]
fn every_stream_is_listed_with_the_times_that_are_known() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    // The first recording has several terms.
    let small_terms = "--record --stamp-time --channel 'aeron:ipc?term-length=64k'";
    publish(&site, small_terms, lines(0..5000).as_bytes()).ok();
    publish(&site, "--record --stamp-time", b"last\n").ok();
    start_script(&site, "echo one | aconn pub --stream-id 1002 --producer-id numbers").end().ok();
    let _unrecorded = sink(&with(&site.external(), json!({"streamId": 1003})));
    let text = run(&site, &format!("{SUB} --mode archive --recordings all --format jsonl")).ok();
    let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let times = Vec::from_iter(events.filter_map(|event| Some(event["time"].as_str()?.to_owned())));
    let (first, last) = (times[0].as_str(), times[5000].as_str());

    let listed = run(&site, "recordings --json").json();
    assert_eq!([&listed[0]["firstMessageTime"], &listed[0]["lastMessageTime"]], [first, &times[4999]]);
    for command in ["recordings", "stat --interval-millis 100"] {
        let streams = run(&site, &format!("{command} --streams --json")).json();
        let timed = json!({"streamId": 1001, "recordings": 2, "firstMessageTime": first, "lastMessageTime": last});
        assert_eq!(streams[0], with(&streams[0], timed));
        assert_eq!((&streams[1]["streamId"], &streams[1]["firstMessageTime"]), (&json!(1002), &Value::Null));
        assert_mentions(&run(&site, command).ok(), &["FIRST MESSAGE", first, last, "1002"]);
    }
    let streams = run(&site, "stat --streams --json").json();
    assert_eq!(streams[2], with(&streams[2], json!({"streamId": 1003, "liveSessions": 1, "recordings": 0})));
    assert_eq!(streams.as_array().unwrap().len(), 3, "{streams}");
}
