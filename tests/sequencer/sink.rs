//! What a sequencer's sink takes and refuses, while nothing fails. Each check has a stream of its own.

use support::allocations::ALLOCATIONS;
use support::sequencer::Sequencer;
use support::*;

/// A term of 8 MiB over 8, less the headers of the session, the envelope and the record.
const LONGEST: usize = 1_048_496;

/// For a sink or a source, on a busy machine.
pub fn stream(sequencer: &Sequencer, stream_id: i32) -> Value {
    with(&sequencer.config(), json!({"streamId": stream_id, "driverTimeoutMillis": PATIENCE.as_millis() as u64}))
}

/// With room for `mixed_length`, and so with the usual backlog.
#[track_caller]
pub fn sink_with(stream: &Value, changes: Value) -> abi::Sink {
    abi::sink(&with(&with(stream, json!({"initialBufferCapacity": 8192})), changes))
}

/// Each message's value is ten times its number.
#[track_caller]
pub fn produce(sink: &mut abi::Sink, numbers: std::ops::Range<u64>) {
    for number in numbers {
        let offered = sink.offer_value(&numbered(number, mixed_length(number)), 10 * number as i64);
        assert!(offered.is_ok(), "message {number}: {}", sink.last_error());
    }
}

/// All that the stream holds. Another sink marks its end, so a repeat at the very end shows too.
#[track_caller]
pub fn committed(stream: &Value) -> Vec<Seen> {
    const END: u64 = u64::MAX;
    let mut last = sink_with(stream, json!({}));
    last.offer(&numbered(END, 8)).unwrap();
    last.flush(PATIENCE).unwrap();
    let mut seen = read_until(&mut abi::source(stream), |seen| seen.is_message() && seen.number() == END);
    seen.pop();
    seen.retain(Seen::is_message);
    seen
}

fn each_kind_of_offer_is_committed_in_its_order(stream: &Value) {
    let mut sink = sink(&with(stream, json!({"initialBufferCapacity": 8192})));
    sink.await_connected(Duration::ZERO).unwrap();
    send(&mut sink, 0..1);
    sink.receipts().wait(sink.receipt(), PATIENCE).unwrap();
    sink.claim(5000).unwrap().copy_from_slice(&numbered(1, 5000));
    sink.commit().unwrap();
    sink.claim(100).unwrap().fill(7);
    sink.abort().unwrap();
    sink.offer_value(&numbered(2, 9), -1).unwrap();
    let batch = Vec::from_iter((3..100).map(|number| numbered(number, mixed_length(number))));
    assert_eq!(sink.offer_batch(|index| Some((&batch.get(index)?[..], 0))), Ok(97));
    // Many times what the backlog holds.
    send(&mut sink, 100..30_000);
    assert_eq!((sink.metrics().published_count, sink.close()), (30_000, Ok(())));
    assert_numbers(&committed(stream), 0..30_000);
}

fn a_message_that_the_log_cannot_take_is_refused_at_the_offer(stream: &Value) {
    let mut short = sink_with(stream, json!({}));
    assert_eq!(short.offer(&numbered(0, 8193)), Err(Status::TooLarge));
    assert_mentions(&short.last_error(), &["initialBufferCapacity, which is 8192"]);
    let mut roomy = abi::sink(stream);
    assert_eq!(roomy.offer(&numbered(0, LONGEST + 1)), Err(Status::TooLarge));
    assert_mentions(&roomy.last_error(), &["1048496 bytes that the sequencer's log takes"]);
    assert_eq!(roomy.claim_and_abort(LONGEST + 1), Err(Status::TooLarge));
    let payloads = [numbered(0, LONGEST), Vec::new(), numbered(1, LONGEST - 3)];
    payloads.iter().for_each(|payload| _ = roomy.offer(payload).unwrap());
    roomy.flush(PATIENCE).unwrap();
    assert!(
        read_messages(&mut abi::source(stream), 3)
            .iter()
            .filter(|it| it.is_message())
            .map(|it| &it.payload)
            .eq(&payloads)
    );
}

fn a_producer_resumes_and_fences_its_earlier_life(stream: &Value) {
    let producer = json!({"producerId": "desk \"7\"|é\0"});
    let mut earlier = sink_with(stream, producer.clone());
    assert_eq!(earlier.offer(b"no value"), Err(Status::InvalidState));
    assert_eq!(earlier.offer_value(b"the lowest", i64::MIN), Err(Status::InvalidArgument));
    produce(&mut earlier, 0..100);
    earlier.flush(PATIENCE).unwrap();
    let confirmed = earlier.receipt();

    let mut later = sink(&with(stream, producer));
    assert_eq!(later.resume_value(), Some(990));
    earlier.offer_value(&numbered(7777, 8), 1000).unwrap();
    assert_eq!(earlier.await_receipt(earlier.receipt(), PATIENCE), Err(Status::Fenced));
    assert_eq!((earlier.flush(PATIENCE), earlier.offer_value(b"", 1010)), (Err(Status::Fenced), Err(Status::Fenced)));
    assert_eq!(earlier.await_receipt(confirmed, PATIENCE), Ok(()));
    assert_eq!(earlier.close(), Err(Status::DataLost));

    (50..200).for_each(|number| _ = later.offer_value(&numbered(number, 8), 10 * number as i64).unwrap());
    assert_eq!((later.metrics().repeat_count, later.close()), (50, Ok(())));
    let seen = committed(stream);
    assert_numbers(&seen, 0..200);
    assert_eq!(seen[0].session_id, seen[199].session_id);
}

fn replicas_commit_each_value_once(stream: &Value) {
    let replica = |name| sink_with(stream, json!({"producerId": "engine", "replica": name}));
    let [mut primary, mut standby, mut late] = ["a", "b", "c"].map(replica);
    std::thread::scope(|scope| {
        scope.spawn(|| produce(&mut primary, 0..3000));
        produce(&mut standby, 0..5000);
    });
    assert_eq!((primary.flush(PATIENCE), standby.flush(PATIENCE)), (Ok(()), Ok(())));
    let mut restarted = replica("a");
    produce(&mut late, 0..6000);
    late.flush(PATIENCE).unwrap();
    produce(&mut restarted, 4000..7000);
    restarted.flush(PATIENCE).unwrap();
    produce(&mut standby, 5000..8000);
    standby.flush(PATIENCE).unwrap();
    produce(&mut primary, 8000..8001);
    assert_eq!(primary.flush(PATIENCE), Err(Status::Fenced));
    assert_numbers(&committed(stream), 0..8000);
}

fn an_offer_and_its_receipt_allocate_nothing(stream: &Value) {
    let mut sink = sink(&with(stream, json!({"initialBufferCapacity": 8192})));
    let before = ALLOCATIONS.get();
    for length in (0..200).map(|index| index * 40) {
        sink.offer(&[1; 8192][..length]).unwrap();
        sink.receipts().wait_and_report(sink.receipt(), PATIENCE).unwrap();
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

fn sinks_share_a_named_egress_channel_and_need_not_wake_anyone(stream: &Value) {
    let keys = json!({"egressChannel": udp(), "wakeReaders": false, "reconnect": false});
    let mut sinks = [(); 2].map(|()| sink_with(stream, keys.clone()));
    (0..10).for_each(|turn| sinks[turn as usize % 2].send_and_flush(10 * turn..10 * turn + 10));
    let seen = committed(stream);
    assert_numbers(&seen, 0..100);
    assert_ne!(seen[0].session_id, seen[10].session_id);
}

fn the_tool_publishes_and_resumes(sequencer: &Sequencer) {
    let site = Site::new();
    let keys = format!("--sequencer {} --launch-embedded-driver --driver-timeout-millis 60000", sequencer.members());
    run::publish(&site, &format!("{keys} --producer-id monday"), run::lines(0..10)).ok();
    let again = run::publish(&site, &format!("{keys} --producer-id monday"), run::lines(0..20)).exits(0);
    assert_mentions(&again.stderr, &["resuming after line 10"]);
    run::publish(&site, &keys, run::lines(20..30)).ok();
    assert_eq!(run::run(&site, &format!("{} {keys} --count 30", run::SUB)).ok(), run::lines(0..30));
}

fn the_tool_checks_a_producer_without_fencing_it(stream: &Value) {
    let (site, keys) = (Site::new(), json!({"producerId": "checked", "replica": "london"}));
    let mut sink = sink_with(stream, keys.clone());
    produce(&mut sink, 0..10);
    std::fs::write(site.file("sink.json"), with(stream, keys).to_string()).unwrap();
    let report = run::run(&site, "check sink.json --driver-timeout-millis 60000").ok();
    assert_mentions(&report, &["a valid sink of sequencer 0=", "the sequencer takes a sink"]);
    assert!(!report.contains("aeron:ipc"), "{report}");
    produce(&mut sink, 10..20);
    assert_numbers(&committed(stream), 0..20);
}

#[test]
fn a_sink_commits_what_it_accepts_once_and_in_order() {
    let sequencer = Sequencer::start(1);
    let checks = [
        each_kind_of_offer_is_committed_in_its_order,
        a_message_that_the_log_cannot_take_is_refused_at_the_offer,
        a_producer_resumes_and_fences_its_earlier_life,
        replicas_commit_each_value_once,
        an_offer_and_its_receipt_allocate_nothing,
        sinks_share_a_named_egress_channel_and_need_not_wake_anyone,
        the_tool_checks_a_producer_without_fencing_it,
    ];
    (1..).zip(checks).for_each(|(stream_id, check)| check(&stream(&sequencer, stream_id)));
    the_tool_publishes_and_resumes(&sequencer);
}

#[test]
fn a_create_says_that_no_member_listens() {
    let config = with(&Sequencer::of(3).config(), json!({"driverTimeoutMillis": 3000}));
    let Err(refusal) = abi::try_sink(&config) else { panic!("a sink was created") };
    assert_eq!(refusal.status, Status::ClusterFailed, "{}", refusal.message);
    assert_mentions(&refusal.message, &["aconn sequencer", config["sequencer"].as_str().unwrap()]);

    let site = Site::new();
    std::fs::write(site.file("sink.json"), config.to_string()).unwrap();
    run::run(&site, "check sink.json --as sink").fails(1, &["no member listens"]);
}

#[test]
fn a_sink_is_refused_by_a_cluster_that_is_not_a_sequencer() {
    let cluster = Cluster::single(&[]);
    let config =
        json!({"launchEmbeddedDriver": true, "sequencer": cluster.endpoints_of([0]), "driverTimeoutMillis": 3000});
    // A busy cluster may not even have opened the session in that time.
    wait_until("a create to reach the cluster", || {
        let Err(refusal) = abi::try_sink(&config) else { panic!("a sink was created") };
        assert_eq!(refusal.status, Status::ClusterFailed, "{}", refusal.message);
        refusal.message.contains("aconn sequencer does not run")
    });
}
