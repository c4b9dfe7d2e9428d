//! The offer policy, batches, claims, flush and close.

use aconn_base::ids::Position;
use support::*;

const BRIEF: Duration = Duration::from_millis(5);

fn impatient(site: &Site) -> Value {
    with(
        &site.embedded(),
        json!({"channel": "aeron:ipc?term-length=64k", "offerTimeoutNanos": 5_000_000, "closeTimeoutMillis": 20}),
    )
}

fn batch(sink: &mut Sink, payloads: &[Vec<u8>]) -> Result<usize, Status> {
    sink.offer_batch(|index| Some((&payloads.get(index)?[..], index as i64 - 2)))
}

#[test]
fn with_no_subscriber_only_offer_drops() {
    let site = Site::new();
    let mut sink = sink(&with(&impatient(&site), json!({"name": "lonely\nsink", "offerTimeoutNanos": 0})));
    assert_eq!(sink.await_connected(BRIEF), Err(Status::NotConnected));
    assert_eq!(
        (sink.try_offer(b"a"), batch(&mut sink, &[vec![1]])),
        (Err(Status::NotConnected), Err(Status::NotConnected))
    );
    assert_eq!(sink.claim(1), Err(Status::NotConnected));
    assert_eq!(sink.metrics(), SinkMetrics::default());
    (0..100).for_each(|_| assert_eq!(sink.offer(b"a"), Err(Status::NotConnected)));
    assert_eq!(
        sink.metrics(),
        SinkMetrics { dropped_count: 100, not_connected_retry_count: 100, ..Default::default() }
    );
    assert_mentions(&sink.report().last_error(), &["no subscriber"]);
    assert!((1..5).contains(&logged("lonely\\nsink: dropped").len()));
    assert_eq!((sink.flush(Duration::ZERO), sink.close()), (Ok(()), Ok(())));
}

#[test]
fn an_offer_with_the_largest_timeout_waits_for_a_subscriber() {
    let site = Site::new();
    let mut sink = sink(&with(&site.embedded(), json!({"offerTimeoutNanos": i64::MAX})));
    let report = sink.report().clone();
    let offer = std::thread::spawn(move || (sink.offer(&numbered(1, 8)), sink));
    wait_until("retries", || report.meters.not_connected_retry_count.get() > 1);
    assert_numbers(&read_messages(&mut source(&site.embedded()), 1), 1..2);
    assert_eq!((offer.join().unwrap().0, report.meters.dropped_count.get()), (Ok(Position(64)), 0));
}

#[test]
fn a_timeout_of_zero_drops_nothing_at_a_term_end() {
    let site = Site::new();
    let channel = "aeron:ipc?term-length=64k|init-term-id=1|term-id=1|term-offset=65440";
    let mut source = source(&site.embedded());
    let mut sink = connected_sink(&with(&site.embedded(), json!({"channel": channel, "offerTimeoutNanos": 0})));
    assert_eq!(sink.offer(&numbered(0, 96)), Ok(Position(65536 + 128)));
    assert_numbers(&read_messages(&mut source, 1), 0..1);
    drop(source);
}

#[test]
fn back_pressure_is_counted_and_a_drop_publishes_nothing() {
    let site = Site::new();
    let mut source = source(&site.embedded());
    let mut sink = connected_sink(&impatient(&site));
    let accepted = (0..).take_while(|&number| sink.try_offer(&numbered(number, 32)).is_ok()).count() as u64;
    assert_eq!(sink.offer(&numbered(9999, 32)), Err(Status::BackPressured));
    let expected = SinkMetrics {
        published_count: accepted,
        published_bytes: accepted * 32,
        dropped_count: 1,
        back_pressure_count: 2,
        ..Default::default()
    };
    assert_eq!((sink.metrics(), sink.flush(BRIEF)), (expected, Err(Status::TimedOut)));
    // The driver keeps it for the subscriber, but the sink cannot know that it will be read.
    assert_eq!(sink.close(), Err(Status::DataLost));
    assert_numbers(&read_to(&mut source, ACONN_EVENT_SESSION_LEFT), 0..accepted);
}

#[test]
fn flush_tells_a_subscriber_that_read_everything_from_one_that_did_not() {
    let site = Site::new();
    let (mut first, mut sink) = (source(&site.embedded()), connected_sink(&site.embedded()));
    send(&mut sink, 0..3);
    read_messages(&mut first, 3);
    drop(first);
    assert_eq!(sink.flush(PATIENCE), Ok(()));
    let second = source(&site.embedded());
    sink.offer(&[0; 32]).unwrap();
    drop(second);
    assert_eq!((sink.flush(PATIENCE), sink.metrics().unconfirmed_bytes), (Err(Status::DataLost), 64));
    assert_mentions(&sink.report().last_error(), &["64 accepted bytes"]);
    assert_eq!((sink.flush(PATIENCE), sink.close()), (Ok(()), Ok(())));
}

#[test]
fn too_large_names_the_limit_at_once_and_the_sink_goes_on() {
    let site = Site::new();
    let mut small = try_sink(&with(&site.embedded(), json!({"offerTimeoutNanos": i64::MAX}))).unwrap();
    let mut roomy = sink(&impatient(&site));
    assert_eq!(small.offer(&[0; 4097]), Err(Status::TooLarge));
    assert_mentions(&small.report().last_error(), &["4097", "initialBufferCapacity", "4096"]);
    assert_eq!(roomy.try_offer(&[0; 8193]), Err(Status::TooLarge));
    assert_mentions(&roomy.report().last_error(), &["8193", "term-length", "8192"]);
    assert_eq!(roomy.claim(1377), Err(Status::TooLarge));
    assert_mentions(&roomy.report().last_error(), &["1377", "mtu", "1376"]);
    assert_eq!((small.metrics().dropped_count, roomy.metrics().dropped_count), (1, 2));
    let mut source = source(&site.embedded());
    small.offer(&numbered(0, 4096)).unwrap();
    assert_numbers(&read_messages(&mut source, 1), 0..1);
    drop(source);
}

#[test]
fn a_batch_carries_its_values_and_stops_before_what_is_too_large() {
    for is_exclusive in [true, false] {
        let site = Site::new();
        let mut source = source(&site.embedded());
        let mut sink = connected_sink(&with(
            &impatient(&site),
            json!({"exclusivePublication": is_exclusive, "initialBufferCapacity": 4096}),
        ));
        let payloads =
            Vec::from_iter((0..).zip([8, 3000, 1376, 33, 4097, 8]).map(|(number, length)| numbered(number, length)));
        assert_eq!(
            (batch(&mut sink, &[]), batch(&mut sink, &payloads), sink.metrics().dropped_count),
            (Ok(0), Ok(4), 0)
        );
        assert_eq!((batch(&mut sink, &payloads[4..]), sink.metrics().dropped_count), (Err(Status::TooLarge), 1));
        let seen = read_messages(&mut source, 4).split_off(1);
        assert_numbers(&seen, 0..4);
        assert_eq!(Vec::from_iter(seen.iter().map(|seen| seen.value)), [-2, -1, 0, 1]);
        let many = Vec::from_iter((0..2000).map(|number| numbered(number, 32)));
        let accepted = batch(&mut sink, &many).unwrap();
        assert!(accepted < 2000, "the window is half a term");
        assert_numbers(&read_messages(&mut source, accepted), 0..accepted as u64);
        assert_eq!(sink.metrics().published_count, 4 + accepted as u64);
    }
}

#[test]
fn a_claim_is_seen_only_if_committed_and_blocks_other_calls() {
    for is_exclusive in [true, false] {
        let site = Site::new();
        let mut source = source(&site.embedded());
        let mut sink = connected_sink(&with(&impatient(&site), json!({"exclusivePublication": is_exclusive})));
        assert_eq!((sink.commit(), sink.abort()), (Err(Status::InvalidState), Err(Status::InvalidState)));
        sink.claim(1000).unwrap().fill(0x11);
        let refusals =
            [sink.offer(b"a").err(), sink.claim(1).err(), batch(&mut sink, &[vec![]]).err(), sink.flush(BRIEF).err()];
        assert_eq!(refusals, [Some(Status::InvalidState); 4]);
        sink.abort().unwrap();
        sink.claim(24).unwrap().copy_from_slice(&numbered(0, 24));
        let position = sink.commit().unwrap();
        assert_eq!(read_messages(&mut source, 1)[1].position, position.0);
        sink.offer(&numbered(1, 8)).unwrap();
        sink.claim(8).unwrap().fill(0x22);
        assert_eq!((sink.metrics().published_count, sink.metrics().dropped_count), (2, 0));
        _ = sink.close();
        let rest = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
        assert_numbers(&rest, 1..2);
        assert_eq!((rest.len(), rest[1].flags), (2, 0));
    }
}
