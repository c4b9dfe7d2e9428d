//! An Archive in a process of its own is killed under a recording sink, while their driver lives.

use crate::fixture::*;

/// Offers from `next` on until the sink says that it is not being recorded. Gives the first number not accepted.
#[track_caller]
fn offer_until_not_recording(sink: &mut Sink, mut next: u64) -> u64 {
    wait_for("NOT_RECORDING", || {
        match sink.try_offer(&numbered(next, 32)) {
            Ok(_) => next += 1,
            Err(Status::NotRecording) => return Some(next),
            Err(status) => assert!(status.is_retry(), "{status:?}: {}", sink.last_error()),
        }
        None
    })
}

fn streams(site: &Site) -> [Value; 2] {
    ["aeron:ipc".to_owned(), udp()].map(|channel| with(&site.external(), json!({"channel": channel})))
}

#[test]
fn offers_stop_long_before_the_driver_would_time_the_archive_out() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": NEVER_MILLIS}));
    let archive = site.archive(&["--attach"]);
    let patient = json!({"archive": {"timeoutMillis": NEVER_MILLIS}, "closeTimeoutMillis": 0});
    let mut sinks = streams(&site).map(|stream| recorder(&with(&stream, patient.clone())));
    sinks.iter_mut().for_each(|sink| sink.send_and_flush(0..100));
    drop(archive);
    sinks.iter_mut().for_each(|sink| sink.send(100..110));
    for mut sink in sinks {
        offer_until_not_recording(&mut sink, 110);
        // An Archive that is only frozen may yet record them, so they are lost only when the sink gives up.
        assert_eq!(sink.flush(std::time::Duration::ZERO), Err(Status::TimedOut));
        assert_eq!(sink.close(), Err(Status::DataLost));
    }
}

#[test]
fn what_was_accepted_and_never_recorded_is_a_gap() {
    // More than a replay holds unread, so that the slow source is still replaying when the Archive dies.
    const RECORDED: u64 = 50_000;
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let archive = site.archive(&["--attach"]);
    let mut runs = streams(&site).map(|stream| {
        let mut sink = recorder(&stream);
        sink.send_and_flush(0..RECORDED);
        let [mut slow, mut live] = [(); 2].map(|()| (source(&catching_up(&stream, json!({}))), Vec::new()));
        read_through(&mut slow.0, &mut slow.1, 100);
        let next = go_live(&mut live.0, &mut sink, &mut live.1, RECORDED);
        sink.flush(PATIENCE).unwrap();
        (sink, next, [slow, live])
    });
    drop(archive);
    runs.iter_mut().for_each(|(sink, next, _)| sink.send(*next..*next + 100));
    let accepted = runs.each_mut().map(|(sink, next, _)| offer_until_not_recording(sink, *next + 100));
    let _archive = site.archive(&["--attach"]);

    for ((mut sink, _, sources), accepted) in runs.into_iter().zip(accepted) {
        assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
        sink.await_connected(PATIENCE).unwrap();
        sink.send_and_flush(accepted..accepted + 100);
        for (mut source, mut seen) in sources {
            read_through(&mut source, &mut seen, accepted + 99);
            let resumed = seen.iter().position(|seen| seen.is_message() && seen.number() >= accepted).unwrap();
            let (old, new) = seen.split_at(resumed);
            let delivered = messages(old).count() as u64;
            assert!(delivered >= RECORDED);
            assert_numbers(old, 0..delivered);
            assert_numbers(new, accepted..accepted + 100);
            if delivered < accepted {
                let tail = &old[old.iter().rposition(Seen::is_message).unwrap()..];
                let mut from_gap = tail.iter().skip_while(|seen| seen.kind != ACONN_EVENT_GAP);
                let lost = (accepted - delivered) as i64 * FRAME;
                let gap = from_gap.next().unwrap_or_else(|| panic!("{lost} bytes went with only {:?}", notices(tail)));
                assert!([lost, -1].contains(&gap.value), "{lost} bytes were lost, not {}", gap.value);
                let left = from_gap.find(|seen| seen.kind == ACONN_EVENT_SESSION_LEFT);
                assert_eq!(left.map(|left| left.flags & ACONN_FLAG_UNCLEAN), Some(ACONN_FLAG_UNCLEAN));
            }
        }
    }
}
