//! The Archive lists a recording as active, though nothing writes to it.

use crate::absent::await_warning;
use rusteron_archive::bindings::aeron_archive_source_location_en::AERON_ARCHIVE_SOURCE_LOCATION_LOCAL as LOCAL;
use rusteron_archive::bindings::{aeron_archive_start_recording, aeron_archive_stop_recording_subscription};
use std::os::unix::fs::FileExt;
use support::publishers::*;

const CAUSE: [&str; 2] = ["lists it as active", "Restart the Archive"];

/// An Archive lists a new recording before it asks its driver for the counter, and leaves it listed if there is none.
fn abandon_for_want_of_a_counter(site: &Site, stream: &Value) -> Recording {
    let (_sink, operator) = (abi::sink(stream), Operator::of(stream));
    let [reserve, taker, witness] = [(); 3].map(|()| AeronClient::connect(site.directory()));
    let request = operator.try_request(|session, id| {
        assert_eq!((reserve.take_counters(1), witness.take_counters(1)), (1, 1));
        wait_until("the counters to run out", || taker.take_counters(200) < 200);
        // Of the two that this frees, one is left for the Archive's subscription.
        drop(reserve);
        wait_until("the driver to reuse those that were freed", || taker.take_counters(1) == 1);
        let channel = c"aeron:ipc?alias=abandoned".as_ptr();
        // SAFETY: the session is open, and the pointers outlive the call.
        assert_eq!(unsafe { aeron_archive_start_recording(id, session, channel, 1001, LOCAL, true) }, 0);
        let catalogue = || std::fs::read(site.file("archive").join("archive.catalog")).unwrap();
        wait_until("it to be listed", || catalogue().windows(9).take(4096).any(|text| text == b"abandoned"));
        // SAFETY: the session is open, and the id has been written. The answer comes once the counter has been refused.
        unsafe { aeron_archive_stop_recording_subscription(session, *id) }
    });
    request.unwrap();
    drop(taker);
    wait_until("the driver to reuse its counters", || witness.take_counters(50) == 50);
    operator.await_recordings(|all| all.last().is_some_and(Recording::is_active))
}

/// Takes the stop position out of the catalogue, which the Archive has mapped. It writes that itself if the
/// recording's counter is closed before the recording is.
fn abandon(site: &Site, recording: &Recording) {
    let path = site.file("archive").join("archive.catalog");
    let fields = [
        recording.start_time,
        recording.stop_time.unwrap(),
        recording.start_position,
        recording.stop_position.unwrap(),
    ];
    let (catalogue, fields) = (std::fs::read(&path).unwrap(), fields.map(i64::to_le_bytes).concat());
    let offset = catalogue.windows(fields.len()).position(|bytes| bytes == fields).unwrap() + 24;
    let file = std::fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all_at(&(-1i64).to_le_bytes(), offset as u64).unwrap();
}

fn gaps(seen: &[Seen]) -> Vec<i64> {
    of_kind(seen, ACONN_EVENT_GAP).iter().map(|gap| gap.value).collect()
}

#[test]
fn one_that_never_began_is_a_gap_and_no_rival() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.counters.buffer.length=1m"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let hasty = json!({"awaitRecording": true, "archive": {"timeoutMillis": 5000}});
    let mut running = source(&with(&one(&stream, "CATCH_UP"), hasty));
    let abandoned = abandon_for_want_of_a_counter(&site, &stream);
    let mut publisher = Publisher::new(&stream, 0);
    publisher.send(10);
    assert_eq!(Operator::of(&stream).recordings()[0], abandoned);
    let seen = read_messages(&mut running, 10);
    assert_eq!((gaps(&seen), senders(&seen)), (vec![-1], vec![0; 10]));
    for mode in MODES {
        for publishers in ["ONE", "MANY"] {
            let latest = with(&stream, json!({"mode": mode, "publishers": publishers}));
            assert_whole(&read_some(&latest, 10).0, &[10]);
        }
        for config in [one(&stream, mode), many(&with(&stream, json!({"archives": [{}]})), mode)] {
            let (seen, _) = read_some(&with(&config, json!({"name": "unbegun"})), 10);
            assert_eq!((gaps(&seen), senders(&seen)), (vec![-1], vec![0; 10]), "{config}");
        }
        await_warning("unbegun", &["recording 0", "never began to record it"]);
    }
}

#[test]
fn one_that_is_due_fails_the_source_or_is_a_gap_until_the_archive_restarts() {
    let site = Site::new();
    let archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let [first, _] = [0, 1].map(|index| record(&stream, index, 10));
    let (seen, within) = read_some(&one(&stream, "ARCHIVE"), 4);
    abandon(&site, &first);

    let listed = with(&stream, json!({"archives": [{}]}));
    for mode in MODES {
        let at_position = with(&with(&stream, json!({"mode": mode})), seen.last().unwrap().checkpoint());
        let at_token = resuming(&one(&stream, mode), &within);
        let in_range = with(&one(&stream, mode), json!({"from": 1}));
        assert_fails(&in_range, Status::ArchiveFailed, &CAUSE);
        for config in [one(&stream, mode), many(&stream, mode), one(&listed, mode), at_position, at_token] {
            assert_fails(&config, Status::ArchiveFailed, &CAUSE);
            let (seen, _) = read_some(&skipping(&config), 10);
            assert_eq!((gaps(&seen), senders(&seen)), (vec![-1], vec![1; 10]), "{config}");
        }
    }
    let (_, beyond) = read_all(&skipping(&many(&stream, "ARCHIVE")));
    assert_eq!(notices(&replay(&resuming(&many(&stream, "ARCHIVE"), &beyond))), [ACONN_EVENT_REPLAY_ENDED]);

    drop(archive);
    let _archive = site.archive(&[]);
    assert_whole(&replay(&one(&stream, "ARCHIVE")), &[10, 10]);
    assert_whole(&replay(&resuming(&many(&stream, "ARCHIVE"), &beyond)), &[10]);
}

#[test]
fn a_producer_names_one_of_its_own() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let producer = with(&stream, json!({"record": true, "producerId": "orders"}));
    let mut sink = abi::sink(&producer);
    sink.offer_value(b"first", 1).unwrap();
    sink.close().unwrap();
    abandon(&site, &Operator::of(&stream).await_stopped());
    let refusal = abi::try_sink(&with(&producer, json!({"archive": {"timeoutMillis": 3000}}))).err().unwrap();
    assert_eq!(refusal.status, Status::ArchiveFailed);
    assert_mentions(&refusal.message, &CAUSE);
}

#[test]
fn one_whose_position_the_archive_refuses_to_give_is_not_taken_for_abandoned() {
    let site = Site::new();
    crate::creates::compile(&site, "NoPositions.java");
    let _archive = site.archive(&["-Daeron.archive.authorisation.service.supplier=NoPositions"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let operator = Operator::of(&stream);
    operator.start_recording("aeron:ipc");
    let mut sink = abi::connected_sink(&stream);
    sink.send(0..10);
    operator.await_recordings(|all| all.len() == 1);
    for mode in MODES {
        assert_refused(&one(&stream, mode), Status::ArchiveFailed, &["position of recording 0", "unauthorised"]);
    }

    let mut recorder = abi::recorder(&with(&stream, json!({"streamId": 1002, "reconnect": false})));
    wait_until("the sink to finish", || recorder.await_connected(Duration::ZERO) == Err(Status::ArchiveFailed));
    assert_mentions(&recorder.last_error(), &["position of recording 1", "unauthorised"]);
}
