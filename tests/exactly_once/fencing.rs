//! Two lives of one producer at the same time.

use crate::fixture::*;
use std::sync::Barrier;

#[test]
fn the_earlier_sink_learns_that_it_is_fenced_whether_or_not_it_reconnects() {
    for reconnect in [true, false] {
        let stream = SHARED.stream(SHORT_IPC);
        let mut earlier = sink(&with(&producing(&stream), json!({"reconnect": reconnect})));
        offer(&mut earlier, 1..=10);
        flush(&mut earlier);
        let mut later = producer(&stream);
        // It may not know yet, and then its flush must not succeed.
        _ = earlier.offer_value(b"stale", 11);
        assert_eq!((await_failure(&mut earlier), earlier.flush(PATIENCE)), (Status::Fenced, Err(Status::Fenced)));
        assert_eq!(earlier.offer_value(b"stale", 12), Err(Status::Fenced));
        assert_mentions(&earlier.report().last_error(), &["newer sink", "producerId"]);
        offer(&mut later, 1..=20);
        later.close().unwrap();
        assert_output(&stream, 1..=20);
    }
}

#[test]
fn an_earlier_life_is_found_behind_many_other_recordings() {
    let (stream, other) = (SHARED.stream(SHORT_IPC), SHARED.stream(SHORT_IPC));
    let (mut sent, mut idle) = (producer(&stream), sink(&named(&stream, "idle")));
    offer(&mut sent, 1..=3);
    flush(&mut sent);
    (0..70).for_each(|_| assert_eq!(resume_value(&other), None));
    assert_eq!((resume_value(&stream), sink(&named(&stream, "idle")).resume_value()), (Some(3), None));
    assert_eq!([&mut sent, &mut idle].map(await_failure), [Status::Fenced; 2]);
}

#[test]
fn a_paused_life_adds_nothing_when_it_wakes() {
    // The second time, its driver and the Archive have dropped it meanwhile.
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.client.liveness.timeout=3s"]);
    let dropped = with(&site.external(), json!({"channel": SHORT_IPC}));
    for (stream, is_dropped) in [(SHARED.stream(SHORT_IPC), false), (dropped, true)] {
        let (mut child, operator) = (Child::start(&stream), Operator::of(&stream));
        child.feed(1..=100);
        let id = operator.await_recordings(|all| all.len() == 1).id;
        wait_until("its messages to be recorded", || operator.recorded(id) == 100 * 64);
        child.0.signal(libc::SIGSTOP);
        if is_dropped {
            operator.await_stopped();
        }
        assert_eq!(live(&producing(&stream), 1..=150), Some(100));
        child.feed(101..=200);
        child.0.signal(libc::SIGCONT);
        let (code, said) = child.end();
        assert_eq!(code, Some(3), "{said}");
        assert_mentions(&said, &["a newer sink has taken over"]);
        assert_output(&stream, 1..=150);
    }
}

#[test]
fn a_life_that_is_still_sending_is_cut_off_exactly_at_the_resume_value() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut earlier = producer(&stream);
    offer(&mut earlier, 1..=1);
    flush(&mut earlier);
    let sending = std::thread::spawn(move || {
        let mut values = 2..;
        let mut refusal = |value| earlier.offer_value(payload(value).as_bytes(), value).err();
        wait_for("a refusal", || values.next().and_then(&mut refusal));
        await_failure(&mut earlier)
    });
    let resume = resume_value(&stream).unwrap();
    assert_eq!(sending.join().unwrap(), Status::Fenced);
    assert_output(&stream, 1..=resume);

    // The empty recording carries the value as it was in the end.
    let operator = Operator::of(&stream);
    operator.purge(operator.recordings()[0].id);
    assert_eq!(resume_value(&stream), Some(resume));
}

#[test]
fn of_several_created_at_once_exactly_one_goes_on() {
    let (stream, start) = (SHARED.stream(SHORT_IPC), Barrier::new(3));
    for last in (1..=15).map(|round| round * 100) {
        let race = || {
            start.wait();
            let mut sink = try_sink(&producing(&stream)).map_err(|error| error.status)?;
            (1..last).try_for_each(|value| sink.offer_value(payload(value).as_bytes(), value).map(drop))?;
            Ok(sink)
        };
        let raced = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap()));
        let finish = |mut sink: Sink| {
            sink.offer_value(payload(last).as_bytes(), last)?;
            sink.flush(PATIENCE)
        };
        let mut ends = raced.map(|sink: Result<Sink, Status>| sink.and_then(finish).err());
        ends.sort_by_key(Option::is_some);
        assert_eq!(ends, [None, Some(Status::Fenced), Some(Status::Fenced)]);
    }
    assert_output(&stream, 1..=1500);
}
