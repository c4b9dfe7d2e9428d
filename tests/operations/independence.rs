//! A handle that is held up delays no other handle of its process.

use crate::fixture::*;
use crate::holes::*;
use std::thread::scope;
use support::streams::freeze;

/// Creates, uses and closes live handles, each step of which needs the library's own thread.
fn assert_live_handles_work(site: &Site) {
    for id in 1..4 {
        let stream = with(&site.external(), json!({"streamId": id}));
        let (mut source, mut sink) = (source(&stream), connected_sink(&stream));
        sink.send(0..10);
        assert_numbers(&read_messages(&mut source, 10), 0..10);
        poll(&mut source, 0).unwrap();
        assert_eq!(sink.close(), Ok(()));
        read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
    }
}

#[test]
fn a_frozen_archive_delays_neither_live_handles_nor_those_of_another_archive() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": NEVER_MILLIS}));
    let archive = site.archive(&["--attach"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC, "archive": {"timeoutMillis": NEVER_MILLIS}}));
    let elsewhere = SHARED.stream(SHORT_IPC);
    record_series::<1>(&elsewhere);
    let mut sink = recorder(&stream);
    sink.send_and_flush(0..PER_RECORDING);
    let readers = Reader::both(&stream, OnMissing::Fail, 100);

    freeze(&archive);
    scope(|scope| {
        let creating = scope.spawn(|| Reader::open(&stream, "ARCHIVE", OnMissing::Fail));
        assert_live_handles_work(&site);
        let remote = json!({"archive": SHARED.udp_control(), "replayChannel": ANY_PORT});
        let remote = with(&with(&elsewhere, remote), json!({"aeronDirectoryName": site.directory()}));
        Reader::open(&remote, "ARCHIVE", OnMissing::Fail).assert_whole(0..PER_RECORDING);
        assert!(!creating.is_finished());
        archive.signal(libc::SIGCONT);
        creating.join().unwrap().assert_whole(0..PER_RECORDING);
    });
    readers.into_iter().for_each(|mut reader| reader.assert_whole(0..PER_RECORDING));
}

#[test]
fn handles_that_wait_in_create_delay_no_other() {
    let (site, late) = (Site::new(), Site::new());
    let _driver = site.c_driver(json!({}));
    let patient = json!({"driverTimeoutMillis": NEVER_MILLIS, "archive": {"timeoutMillis": NEVER_MILLIS}});
    scope(|scope| {
        let without_driver = scope.spawn(|| source(&with(&late.external(), patient.clone())));
        let without_archive = scope.spawn(|| recorder(&with(&site.external(), patient.clone())));
        assert_live_handles_work(&site);
        assert!(!without_driver.is_finished() && !without_archive.is_finished());
        let _servers = (late.c_driver(json!({})), site.archive(&["--attach"]));
        without_archive.join().unwrap().send_and_flush(0..10);
        without_driver.join().unwrap();
    });
}
