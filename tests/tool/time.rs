//! `pub --stamp-time`, and `sub --from --until --format jsonl`.

use support::run::*;

#[test]
fn the_times_that_jsonl_gives_select_the_same_messages() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    publish(&site, "--record --stamp-time", b"one\ntwo \"2\"\n\xFF\nfour\n").ok();
    let events = |arguments: &str| -> Vec<Value> {
        let text = run(&site, &format!("{SUB} --mode archive --format jsonl {arguments}")).ok();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let all = events("");
    let kinds = Vec::from_iter(all.iter().map(|event| event["kind"].as_str().unwrap()));
    assert_eq!(kinds[..5], ["SESSION_JOINED", "MESSAGE", "MESSAGE", "MESSAGE", "MESSAGE"]);
    assert_eq!(kinds.last(), Some(&"REPLAY_ENDED"));
    let session = &all[0]["sessionId"];
    assert_eq!(
        all[2],
        with(&all[2], json!({"data": "two \"2\"", "position": 128, "recordingId": 0, "sessionId": session}))
    );
    assert_eq!((&all[3]["base64"], &all[3]["data"]), (&json!("/w=="), &Value::Null));

    let from = all[2]["time"].as_str().unwrap().replace('T', " ").replace('Z', "+00:00");
    let range = events(&format!("--from '{from}' --until {}", all[4]["value"]));
    assert_eq!(Vec::from_iter(range.iter().filter(|event| event["kind"] == "MESSAGE")), [&all[2], &all[3]]);

    fs::write(site.file("range.yaml"), format!("mode: archive\nfrom: {}\n", all[4]["time"].as_str().unwrap())).unwrap();
    assert_eq!(run(&site, &format!("{SUB} --config range.yaml")).ok(), "four\n");
    run(&site, &format!("{SUB} --mode archive --from '2026-03-02 14:02'")).fails(2, &["from", "no time zone"]);
}
