//! A container's small `/dev/shm`, and a driver in another container.

use crate::in_namespaces;
use std::process::Command;
use support::streams::*;
use support::*;

/// Docker's default.
const SMALL: &str = "64m";

fn write_every_term(sink: &mut Sink, source: &mut Source, term_length: u64) {
    sink.await_connected(PATIENCE).unwrap();
    let mut position = 0;
    wait_until("three terms to be written", || {
        while let Ok(reached) = sink.try_offer(&[1; 1000]) {
            position = reached.0 as u64;
        }
        take(source, &mut Vec::new());
        position > 3 * term_length
    });
}

#[test]
fn the_embedded_defaults_fit_three_ipc_streams_and_a_udp_stream() {
    in_namespaces(SMALL, || {
        let channels = ["aeron:ipc", "aeron:ipc", "aeron:ipc", &udp()];
        let open = |(id, channel)| pair(&json!({"launchEmbeddedDriver": true, "channel": channel, "streamId": id}));
        let mut pairs: Vec<_> = (1..).zip(channels).map(open).collect();
        pairs.iter_mut().for_each(|(source, sink)| write_every_term(sink, source, 4 << 20));
    });
}

fn fills_up_cleanly(config: &Value) {
    let mut pairs = Vec::new();
    let error = (1..10).find_map(|id| {
        let config = with(config, json!({"streamId": id}));
        try_sink(&config).map(|sink| pairs.push((sink, source(&config)))).err()
    });
    let error = error.expect("64 MiB cannot hold nine streams");
    assert_eq!(error.status, Status::DriverRefused);
    assert_mentions(&error.message, &["12587008", "--shm-size"]);
    assert!(pairs.len() >= 3, "{} streams fit", pairs.len());
    pairs.iter_mut().for_each(|(sink, source)| write_every_term(sink, source, 4 << 20));
}

#[test]
fn an_embedded_driver_refuses_the_stream_that_does_not_fit() {
    in_namespaces(SMALL, || fills_up_cleanly(&Site::new().embedded()));
}

#[test]
fn sparse_logs_of_an_external_driver_are_refused_and_never_fault() {
    in_namespaces(SMALL, || {
        let site = Site::new();
        let _driver = site.java_driver(&[
            "-Daeron.term.buffer.sparse.file=true",
            "-Daeron.perform.storage.checks=false",
            "-Daeron.counters.buffer.length=1m",
        ]);
        fills_up_cleanly(&site.external());
    });
}

#[test]
fn an_embedded_driver_that_does_not_fit_is_refused() {
    in_namespaces("2m", || {
        let error = try_sink(&json!({"launchEmbeddedDriver": true})).err().unwrap();
        assert_eq!(error.status, Status::DriverRefused);
        assert_mentions(&error.message, &["/dev/shm", "free"]);
        assert_eq!(std::fs::read_dir("/dev/shm").unwrap().count(), 0);
    });
}

#[test]
fn handles_follow_a_driver_whose_process_they_cannot_see() {
    in_namespaces(SMALL, || {
        let site = Site::new();
        let config = with(&site.external(), json!({"driverTimeoutMillis": 3000}));
        let file = site.file("driver.json");
        std::fs::write(&file, with(&config, json!({"launchEmbeddedDriver": true})).to_string()).unwrap();
        let start = || {
            let mut command = Command::new("unshare");
            command.args(["--pid", "--kill-child", aconn_path(), "driver", "--config"]);
            Process::spawn(command.arg(&file))
        };
        let driver = start();
        drop(source(&site.external()));
        let (mut source, mut sink) = pair(&config);
        assert_carries(&mut sink, &mut source, 0..10);
        assert_mentions(&try_sink(&site.embedded()).err().unwrap().message, &["live driver"]);

        drop(driver);
        assert_eq!(await_outage(&mut sink), Status::Reconnecting);
        let _driver = start();
        assert_carries(&mut sink, &mut source, 10..20);
    });
}
