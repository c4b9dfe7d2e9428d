//! Another subscriber rejects an IPC session, so the driver stops counting the position of a source with a batch lent.

use crate::fixture::*;

const BATCH: usize = 40;

/// Gives whether the batch changed, and the events that follow it up to the next message.
fn hold_a_batch_through_a_rejection(site: &Site, settings: Value) -> (bool, Vec<Seen>) {
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let (mut holder, mut keen) = (source(&with(&stream, settings)), source(&stream));
    let mut sink = connected_sink(&stream);
    read_to(&mut holder, ACONN_EVENT_SESSION_JOINED);
    // After four terms, our driver is no longer zeroing the log.
    for _ in 0..16 {
        sink.send(0..256);
        [&mut holder, &mut keen].into_iter().for_each(|source| drop(read_messages(source, 256)));
    }
    sink.send(0..BATCH as u64);
    let mut events = [Event::default(); BATCH];
    let batch = holder.lend(&mut events).unwrap();
    assert_eq!(batch.clone().count(), BATCH);

    // The driver links everyone again where its fastest reader was, and zeroes what lies before that.
    read_messages(&mut keen, BATCH);
    poll(&mut keen, 0).unwrap();
    // The window holds 512, but the driver moves the limit only for every 64 that are read.
    sink.send(40..440);
    read_messages(&mut keen, 400);
    wait_until("the driver to see the reader's position", || {
        poll(&mut keen, 0).unwrap();
        sink.try_offer(&numbered(440, 32)).is_ok()
    });
    AeronClient::connect(site.directory()).reject_image(&stream);
    read_to(&mut keen, ACONN_EVENT_SESSION_LEFT);
    read_to(&mut keen, ACONN_EVENT_SESSION_JOINED);
    let mut sent = 441;
    wait_until("the publisher to fill its window again", || {
        while sink.try_offer(&numbered(sent, 32)).is_ok() {
            sent += 1;
        }
        poll(&mut keen, 1000).unwrap();
        sent > 840
    });
    let has_changed = batch.zip(0..).any(|((_, payload), number)| payload != numbered(number, 32));
    (has_changed, read_until(&mut holder, Seen::is_message))
}

fn on_each_driver_with_a_short_cool_down(test: impl Fn(&Site)) {
    on_each_driver(json!({"imageLivenessMillis": 1000}), &["-Daeron.image.liveness.timeout=1s"], test);
}

fn is_suspect(seen: &Seen) -> bool {
    matches!(seen.kind, ACONN_EVENT_SESSION_LEFT | ACONN_EVENT_DISCONNECTED)
        && seen.flags & ACONN_FLAG_BATCH_SUSPECT != 0
}

#[test]
fn a_batch_lent_in_place_is_flagged_before_any_further_message() {
    on_each_driver_with_a_short_cool_down(|site| {
        let (has_changed, next) = hold_a_batch_through_a_rejection(site, json!({}));
        assert!(next.iter().any(is_suspect), "changed: {has_changed}; then {:?}", notices(&next));
    });
}

#[test]
fn a_batch_of_copies_is_intact_and_not_flagged() {
    on_each_driver_with_a_short_cool_down(|site| {
        let (has_changed, next) = hold_a_batch_through_a_rejection(site, json!({"copyPayloads": true}));
        assert!(!has_changed && !next.iter().any(is_suspect));
        next.last().unwrap().number();
    });
}
