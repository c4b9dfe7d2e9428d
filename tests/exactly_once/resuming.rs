//! Finding the resume value.

use crate::fixture::*;

#[test]
fn a_producer_that_is_killed_again_and_again_sends_each_message_once() {
    const LAST: i64 = 200_000;
    // With this liveness, no dead producer is timed out while the test runs.
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.client.liveness.timeout=600s", "-Daeron.publication.unblock.timeout=900s"]);
    let stream = with(&site.external(), json!({"channel": "aeron:ipc?term-length=256k"}));
    let mut random = fastrand::Rng::with_seed(13);
    for life in 1..=12 {
        let mut child = Child::start(&stream);
        child.feed(1..=15_000 * life + random.i64(0..15_000));
        child.0.signal(libc::SIGKILL);
    }
    let mut sink = producer(&stream);
    assert!(sink.resume_value() > Some(LAST / 2));
    offer(&mut sink, 1..=LAST);
    sink.close().unwrap();
    assert_output(&stream, 1..=LAST);
}

#[test]
fn only_the_last_term_is_read() {
    let stream = SHARED.stream(SHORT_IPC);
    live(&producing(&stream), 1..=4 * PER_SEGMENT);
    let id = Operator::of(&stream).await_stopped().id;
    (0..3).for_each(|segment| std::fs::remove_file(SHARED.segment_file(id, segment * SEGMENT)).unwrap());
    assert_eq!(resume_value(&stream), Some(4 * PER_SEGMENT));
}

#[test]
fn a_torn_last_message_does_not_count() {
    // It is in the same term as the message before it, alone in a term, and alone in a recording.
    for whole in [10, PER_SEGMENT - 1, 0] {
        let stream = SHARED.stream(SHORT_IPC);
        live(&producing(&stream), 0..=0);
        let mut sink = producer(&stream);
        offer(&mut sink, 1..=whole);
        let end = sink.offer_value(&[0; 3 * 1376], whole + 1).unwrap();
        sink.close().unwrap();
        let operator = Operator::of(&stream);
        operator.truncate(operator.await_stopped().id, (end - 1408).0);
        assert_eq!(live(&producing(&stream), 0..=whole + 1), Some(whole));
        assert_output(&stream, 0..=whole + 1);
    }
}

#[test]
fn each_of_many_lives_makes_one_recording_and_empty_ones_change_nothing() {
    let stream = SHARED.stream(SHORT_IPC);
    assert_eq!([resume_value(&stream), live(&producing(&stream), 1..=7)], [None, None]);
    (0..50).for_each(|_| assert_eq!(resume_value(&stream), Some(7)));
    assert_eq!(Operator::of(&stream).recordings().len(), 52);
}

#[test]
fn ten_thousand_earlier_lives_are_listed_to_their_end() {
    let site = Site::new();
    // Their number is above any that the clock gives.
    let earlier = "aeron:ipc?aconn-producer=engine|aconn-life=9000000000000000.1.0|aconn-after=41";
    let mut fill = java();
    fill.arg(root().join("tests/archive/FillCatalogue.java")).arg(site.file("archive"));
    assert!(Process::spawn(fill.args(["10000", "1001", earlier])).wait().success());
    // As in a restored directory, so that the ids leap and listings begin in the gap.
    std::fs::write(site.file("archive/aconn.identity"), "").unwrap();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    assert_eq!(live(&producing(&stream), 1..=42), Some(41));
    assert_eq!(resume_value(&stream), Some(42));
}

#[test]
fn a_publication_may_begin_in_the_middle_of_a_term() {
    let stream = SHARED.stream(&format!("{SHORT_IPC}|init-term-id=5|term-id=8|term-offset=4096"));
    assert_eq!(
        [live(&producing(&stream), 1..=3), resume_value(&stream), resume_value(&stream)],
        [None, Some(3), Some(3)]
    );
}

#[test]
fn create_waits_for_a_replay_but_not_for_ever() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let [busy, stream] = [1, 2].map(|id| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": id})));
    let mut first = producer(&stream);
    offer(&mut first, 1..=5);
    flush(&mut first);
    let (_sink, operator) = (sink(&with(&busy, json!({"record": true}))), Operator::of(&busy));
    let id = operator.recordings()[0].id;
    let _subscriber = source(&with(&busy, json!({"streamId": 3})));
    let _replays = operator.follow(id, 3, 20);

    std::thread::scope(|scope| {
        let patient = scope.spawn(|| resume_value(&with(&stream, json!({"archive": {"timeoutMillis": 600_000}}))));
        let hasty = with(&producing(&stream), json!({"archive": {"timeoutMillis": 2000}}));
        assert_refused(&hasty, Status::ArchiveFailed, &["no replay to spare", "archive.timeoutMillis"]);
        // Neither has fenced the sink that is running.
        offer(&mut first, 6..=6);
        flush(&mut first);
        operator.stop_replays(id);
        assert_eq!(patient.join().unwrap(), Some(6));
    });
}

#[test]
fn a_remote_archive_replays_to_where_it_answers() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let by_response = format!("aeron:udp?control-mode=response|control={}", endpoint());
    for answers_on in [ANY_PORT.to_owned(), udp(), by_response] {
        let far =
            SHARED.stream(&format!("aeron:udp?control={}|control-mode=dynamic|fc=min|term-length=64k", endpoint()));
        let archive = with(&SHARED.udp_control(), json!({"controlResponseChannel": answers_on}));
        let near = with(&far, json!({"aeronDirectoryName": site.directory(), "archive": archive}));
        let mut earlier = producer(&near);
        offer(&mut earlier, 1..=3000);
        flush(&mut earlier);
        assert_eq!(live(&producing(&near), 1..=4000), Some(3000), "{answers_on}");
        assert_eq!(await_failure(&mut earlier), Status::Fenced);
        assert_output(&far, 1..=4000);
    }
}
