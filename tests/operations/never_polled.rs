//! A source that is not polled, while sessions come and go.

use crate::fixture::*;
use crate::holes::gaps;

const SESSIONS: u64 = 80;
const KEPT: usize = 32;

/// How many different logs of the site are in its directory, and how many this process has mapped.
fn logs(site: &Site) -> (usize, usize) {
    let directory = site.directory();
    let files = ["publications", "images"].map(|kind| std::fs::read_dir(directory.join(kind)).unwrap().count());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let mapped = maps.lines().filter_map(|line| line.split_once(directory.to_str()?)?.1.split_once(".logbuffer"));
    (files.iter().sum(), mapped.map(|(name, _)| name).collect::<std::collections::HashSet<_>>().len())
}

fn lets_old_sessions_go(channel: &str) {
    let site = Site::new();
    let _driver = site.c_driver(json!({"imageLivenessMillis": 2000}));
    let stream = with(&site.external(), json!({"channel": channel}));
    let mut source = source(&stream);
    let hasty = with(&stream, json!({"closeTimeoutMillis": 0}));
    let mut sinks: Vec<_> = (0..SESSIONS).map(|_| sink(&hasty)).collect();
    for (sink, number) in sinks.iter_mut().zip(0..) {
        sink.send(number..number + 1);
        if channel != SHORT_IPC {
            sink.flush(PATIENCE).unwrap();
        }
    }
    drop(sinks);
    wait_until("all but 32 logs to be deleted and unmapped", || matches!(logs(&site), (..=KEPT, ..=KEPT)));

    let mut seen = Vec::new();
    wait_until("a message or a GAP for each session", || {
        seen.extend(poll(&mut source, 100).unwrap());
        messages(&seen).count() + gaps(&seen).len() >= SESSIONS as usize
    });
    assert_eq!(source.metrics().gap_count, gaps(&seen).len() as u64);
    assert!(numbers(&seen).len() <= KEPT);
    let mut sink = connected_sink(&hasty);
    sink.send(SESSIONS..SESSIONS + 1);
    read_until(&mut source, |seen| seen.is_message() && seen.number() == SESSIONS);
}

#[test]
fn old_ipc_sessions_are_let_go_and_reported() {
    lets_old_sessions_go(SHORT_IPC);
}

#[test]
fn old_udp_sessions_are_let_go_and_reported() {
    lets_old_sessions_go(&short_udp());
}
