//! What docs/archive.md and docs/ranges.md show.

use crate::fixture::*;
use std::process::Command;

#[test]
fn the_examples_work() {
    let page =
        ["docs/archive.md", "docs/ranges.md"].map(|it| std::fs::read_to_string(root().join(it)).unwrap()).concat();
    let blocks = page.split("```json").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples: Vec<Value> = blocks.map(|block| serde_json::from_str(block).unwrap()).collect();
    let [recording, replaying, resuming, ranged, in_payload] = &examples[..] else {
        panic!("the page has other examples")
    };

    let site = Site::new();
    let _archive = site.archive(&[]);
    let here = json!({"aeronDirectoryName": site.directory()});
    let mut writer = try_sink(&with(recording, here.clone())).unwrap();
    // One a second, from 2026-03-02T14:01:50Z.
    let time = |number| (1_772_460_110 + number as i64) * 1_000_000_000;
    (0..100).for_each(|number| _ = writer.offer_value(&numbered(number, 32), time(number)).unwrap());
    writer.close().unwrap();
    assert_numbers(&read_to(&mut source(&with(replaying, here.clone())), ACONN_EVENT_REPLAY_ENDED), 0..100);
    assert_numbers(&read_to(&mut source(&with(resuming, here.clone())), ACONN_EVENT_CAUGHT_UP), 64..100);
    assert_numbers(&read_to(&mut source(&with(ranged, here.clone())), ACONN_EVENT_REPLAY_ENDED), 10..70);

    let other_stream = with(&here, json!({"streamId": 1002}));
    let mut writer = try_sink(&with(recording, other_stream.clone())).unwrap();
    (0..100).for_each(|number| _ = writer.offer(&[[0; 8], time(number).to_le_bytes()].concat()).unwrap());
    writer.close().unwrap();
    let seen = read_to(&mut source(&with(in_payload, other_stream)), ACONN_EVENT_REPLAY_ENDED);
    let values = seen.iter().filter(|it| it.kind == ACONN_EVENT_MESSAGE).map(|it| it.value);
    assert_eq!(Vec::from_iter(values), Vec::from_iter((10..100).map(time)));
}

#[test]
fn the_script_leaves_a_directory_of_other_files_alone() {
    let site = Site::new();
    std::fs::write(site.file("notes.txt"), "kept").unwrap();
    let mut command = Command::new(root().join("scripts/archive.sh"));
    command.arg("--aeron-dir").arg(site.file("")).arg("--archive-dir").arg(site.directory());
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(4));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["notes.txt", "not a driver's file"]);
    assert_eq!(std::fs::read_to_string(site.file("notes.txt")).unwrap(), "kept");
}
