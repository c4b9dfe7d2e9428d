//! `aconn sub --order`, `--last` and `--pace`.

use crate::fixture::{TIME, await_all_stopped, recorder};
use std::time::Instant;
use support::run::*;

const MILLI: i64 = 1_000_000;

#[test]
fn sub_merges_counts_back_and_keeps_the_pace() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"streamId": 1001, "channel": "aeron:ipc?term-length=64k"}));
    let hour = 3_600_000 * MILLI;
    for run in [[("a", 0), ("c", 600 * MILLI)], [("b", 300 * MILLI), ("d", hour)]] {
        let mut sink = recorder(&stream);
        run.into_iter().for_each(|(text, after)| _ = sink.offer_value(text.as_bytes(), TIME + after).unwrap());
    }
    await_all_stopped(&stream);
    let sub = |flags: &str| format!("{SUB} --mode archive {flags}");
    assert_eq!(run(&site, &sub("--order value")).ok(), "a\nb\nc\nd\n");
    assert_eq!(run(&site, &sub("--order value --last 3")).ok(), "b\nc\nd\n");
    assert_eq!(run(&site, &sub("--order value --pace 100000")).ok(), "a\nb\nc\nd\n");

    // What is due is written while the next is awaited, and a signal ends that wait with the checkpoint in step.
    let (started, paced) = (Instant::now(), start(&site, &sub("--order value --pace --checkpoint paced")));
    paced.await_stdout("c\n");
    assert!(started.elapsed() >= Duration::from_millis(600));
    assert_eq!(paced.interrupt().ok(), "a\nb\nc\n");
    assert_eq!(run(&site, &sub("--order value --pace 2x --checkpoint paced")).ok(), "d\n");

    run(&site, &sub("--pace 0")).fails(2, &["above 0"]);
    run(&site, &sub("--from 1772460120.5")).fails(2, &["whole nanoseconds"]);
    run(&site, &sub("--from -3600 --values-are-times")).fails(2, &["does not count back"]);
    run(&site, &format!("{SUB} --pace")).fails(2, &["--pace", "ARCHIVE"]);
    publish(&site, "--record", "no time\n").ok();
    run(&site, &sub("--pace")).fails(2, &["--pace", "--stamp-time"]);
}
