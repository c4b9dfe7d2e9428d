//! Two remote Archives record one multi-destination stream, and are killed in turn.

use crate::fixture::*;

struct Pair {
    archives: [RemoteArchive; 2],
    /// With `archives`, on a driver of its own.
    stream: Value,
    _driver: (Process, Site),
}

impl Pair {
    fn new() -> Self {
        let (archives, site) = ([RemoteArchive::new(), RemoteArchive::new()], Site::new());
        let channel = format!("aeron:udp?control={}|control-mode=dynamic|fc=min,t:2s|term-length=64k", endpoint());
        let listed = archives.each_ref().map(|archive| with(&archive.control(), json!({"replayChannel": ANY_PORT})));
        // Twice the default, since several JVMs start at once here.
        let stream = with(&site.external(), json!({"channel": channel, "archives": listed, "failoverMillis": 2000}));
        Self { archives, stream, _driver: (site.c_driver(json!({})), site) }
    }

    fn reading(&self, mode: &str) -> Value {
        with(&self.stream, json!({"mode": mode, "recordings": "ALL"}))
    }

    fn operator(&self, index: usize) -> Operator {
        Operator::of(&self.archives[index].local(1001))
    }

    /// Until its recording number `count` has some of what is sent meanwhile. Gives the number after the last sent.
    fn await_recording(&self, index: usize, count: usize, sink: &mut Sink, mut next: u64) -> u64 {
        let begun = self.operator(index).await_recordings(|all| all.len() == count);
        let goal = self.operator(index).recorded(begun.id) + SEGMENT;
        wait_for("the Archive to record", || {
            sink.send_and_flush(next..next + PER_SEGMENT / 2);
            next += PER_SEGMENT / 2;
            (self.operator(index).recorded(begun.id) >= goal).then_some(next)
        })
    }
}

fn changes(seen: &[Seen]) -> Vec<i64> {
    seen.iter().filter(|seen| seen.kind == ACONN_EVENT_ARCHIVE_CHANGED).map(|seen| seen.value).collect()
}

#[track_caller]
fn assert_no_alarm(seen: &[Seen]) {
    let alarm = seen.iter().find(|seen| seen.kind == ACONN_EVENT_GAP || seen.flags & ACONN_FLAG_UNCLEAN != 0);
    assert!(alarm.is_none() && seen.iter().all(|seen| seen.recording_id == -1), "{alarm:?}");
}

#[test]
fn each_is_killed_in_turn_and_every_byte_is_found_where_it_is_held() {
    const FIRST: u64 = 8 * PER_SEGMENT;
    let mut pair = Pair::new();
    let mut sink = recorder(&pair.stream);
    sink.send_and_flush(0..FIRST);
    let mut consumer = source(&pair.reading("CATCH_UP"));
    let mut seen = read_messages(&mut consumer, 100);
    let early_token = consumer.checkpoint(u32::MAX).unwrap();

    pair.archives[0].kill();
    sink.send_and_flush(FIRST..2 * FIRST);
    read_through(&mut consumer, &mut seen, 2 * FIRST - 1);
    assert_eq!(changes(&seen).last(), Some(&1));

    pair.archives[0].start();
    let next = pair.await_recording(0, 2, &mut sink, 2 * FIRST);
    read_through(&mut consumer, &mut seen, next - 1);
    pair.archives[1].kill();
    sink.send_and_flush(next..next + FIRST);
    read_through(&mut consumer, &mut seen, next + FIRST - 1);
    assert_numbers(&seen, 0..next + FIRST);
    assert_no_alarm(&seen);
    assert_eq!((sink.metrics().unconfirmed_bytes, sink.metrics().reconnect_count, sink.close()), (0, 0, Ok(())));

    // The middle is only on the second, which is down.
    let mut late =
        source(&with(&pair.reading("ARCHIVE"), json!({"checkpoint": early_token, "name": "the late reader"})));
    let mut seen = Vec::new();
    wait_until("the source to wait", || {
        seen.extend(poll(&mut late, 1000).unwrap());
        logged("the late reader").iter().any(|line| line.contains("waiting for archives[1]"))
    });
    assert!(numbers(&seen).last() < Some(&(2 * FIRST)));
    pair.archives[1].start();
    seen.extend(read_to(&mut late, ACONN_EVENT_REPLAY_ENDED));
    assert_numbers(&seen, 100..next + FIRST);
    assert_no_alarm(&seen);
    assert!(changes(&seen).ends_with(&[1, 0]), "{:?}", changes(&seen));
}

#[test]
fn with_too_few_recording_offers_are_refused_and_what_was_accepted_is_reported() {
    let mut pair = Pair::new();
    let unicast = try_sink(&with(&pair.stream, json!({"channel": udp(), "record": true}))).err().unwrap();
    assert!(unicast.status == Status::InvalidConfig && unicast.message.contains("cannot record"), "{unicast:?}");
    let mut sink = recorder(&with(&pair.stream, json!({"minArchives": 2})));
    sink.send_and_flush(0..100);

    pair.archives[1].kill();
    let mut next = 100;
    let refusal = wait_for("a refusal", || {
        sink.try_offer(&numbered(next, 32)).map(|_| next += 1).err().filter(|&it| it != Status::BackPressured)
    });
    assert_eq!(refusal, Status::NotRecording);
    assert_mentions(&sink.last_error(), &["1 of archives", "minArchives is 2"]);
    pair.archives[1].start();
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_eq!(sink.metrics().unconfirmed_bytes, (next - 100) * FRAME as u64);
    sink.send_and_flush(next..next + 100);
    sink.close().unwrap();

    // The first has it all the same.
    let seen = read_to(&mut source(&pair.reading("ARCHIVE")), ACONN_EVENT_REPLAY_ENDED);
    assert_numbers(&seen, 0..next + 100);

    // Only once every Archive has answered without them are bytes missing.
    pair.operator(0).purge(pair.operator(0).await_stopped().id);
    let seen = read_to(&mut source(&pair.reading("ARCHIVE")), ACONN_EVENT_REPLAY_ENDED);
    let gaps = Vec::from_iter(seen.iter().filter(|seen| seen.kind == ACONN_EVENT_GAP).map(|gap| gap.value));
    assert_eq!(gaps, [(next + 100 - numbers(&seen).len() as u64) as i64 * FRAME]);
    assert!(numbers(&seen).starts_with(&Vec::from_iter(0..100)) && numbers(&seen).last() == Some(&(next + 99)));
}

#[test]
fn a_message_that_one_cuts_short_is_lost_only_once_the_other_has_answered_without_it() {
    const FRAGMENT: i64 = 1408;
    for is_whole_on_second in [true, false] {
        let mut pair = Pair::new();
        let mut sink = recorder(&with(&pair.stream, json!({"minArchives": 2})));
        sink.send_and_flush(0..100);
        sink.try_offer(&numbered(100, 4000)).unwrap();
        sink.close().unwrap();
        let ids = [0, 1].map(|index| pair.operator(index).await_stopped().id);
        pair.operator(0).truncate(ids[0], 100 * FRAME + FRAGMENT);
        if !is_whole_on_second {
            pair.operator(1).truncate(ids[1], 100 * FRAME + FRAGMENT);
        }
        pair.archives[1].kill();

        let [mut first_run, mut follower] = ["ARCHIVE", "CATCH_UP"].map(|mode| source(&pair.reading(mode)));
        for reader in [&mut first_run, &mut follower] {
            let seen = read_to(reader, ACONN_EVENT_SESSION_LEFT);
            assert_numbers(&seen, 0..100);
            assert!(seen.iter().all(|seen| seen.kind != ACONN_EVENT_GAP));
            assert!(seen.iter().any(|seen| seen.flags & ACONN_FLAG_UNCLEAN != 0));
        }
        let token = first_run.checkpoint(u32::MAX).unwrap();

        let check_outcome = |reader: &mut Source| {
            if is_whole_on_second {
                let seen = read_messages(reader, 1);
                assert_numbers(&seen, 100..101);
                assert_no_alarm(&seen);
            } else {
                let seen = read_to(reader, ACONN_EVENT_GAP);
                assert_eq!(seen.iter().find(|seen| seen.kind == ACONN_EVENT_GAP).unwrap().value, FRAGMENT);
            }
        };
        pair.archives[1].start();
        check_outcome(&mut follower);
        check_outcome(&mut source(&with(&pair.reading("ARCHIVE"), json!({"checkpoint": token}))));
    }
}

#[test]
fn with_none_answering_create_names_each_and_why() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let addresses = [endpoint(), endpoint()];
    let archives = addresses.each_ref().map(|address| with(&control_at(address), json!({"timeoutMillis": 200})));
    let stream = with(&site.external(), json!({"archives": archives}));
    let parts = ["archives[0]", &addresses[0], "archives[1]", &addresses[1]];
    assert_mentions(&refusal(&archived(&stream, json!({})), Status::ArchiveFailed), &parts);
    let refused = try_sink(&with(&stream, json!({"record": true}))).err().unwrap();
    assert_eq!(refused.status, Status::ArchiveFailed);
    assert_mentions(&refused.message, &parts);
}
