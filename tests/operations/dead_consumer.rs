//! A CATCH_UP consumer is killed while it is live.

use crate::fixture::*;
use support::isolation::{rerun, role};

/// Reads for ever, and makes a file once a message has arrived live.
fn consume(role: &Value) {
    let mut source = source(&role["config"]);
    read_until(&mut source, |seen| seen.is_message() && seen.flags & ACONN_FLAG_REPLAYED == 0);
    std::fs::write(role["flag"].as_str().unwrap(), "").unwrap();
    read_until(&mut source, |_| false);
}

fn the_publisher_goes_on(site: &Site) {
    let spied = short_udp();
    for (id, written, read) in [(1, SHORT_IPC, SHORT_IPC), (2, &spied, &format!("aeron-spy:{spied}"))] {
        let (stream, flag) = (with(&site.external(), json!({"streamId": id})), site.file(&format!("live-{id}")));
        let (mut sink, mut next) = (recorder(&with(&stream, json!({"channel": written}))), 0);
        let role = json!({"config": catching_up(&stream, json!({"channel": read})), "flag": flag});
        let consumer = Process::spawn(rerun(&[], &role).stdout(std::process::Stdio::null()));
        wait_until("the consumer to be live", || {
            sink.send(next..next + 1);
            next += 1;
            flag.exists()
        });
        drop(consumer);
        sink.send_and_flush(next..next + PER_RECORDING);
    }
}

#[test]
fn the_c_driver_lets_its_publisher_go_on_long_before_the_liveness_timeout() {
    if let Some(role) = role() {
        return consume(&role);
    }
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": NEVER_MILLIS}));
    let _archive = site.archive(&["--attach"]);
    the_publisher_goes_on(&site);
}

#[test]
fn so_does_the_java_driver() {
    if let Some(role) = role() {
        return consume(&role);
    }
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.client.liveness.timeout=600s", "-Daeron.publication.unblock.timeout=900s"]);
    the_publisher_goes_on(&site);
}
