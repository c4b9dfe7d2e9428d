//! What a producer's sink takes, skips and refuses.

use crate::fixture::*;
use aconn_base::ids::Receipt;

fn batch(sink: &mut Sink, values: &[i64]) -> Result<usize, Status> {
    let payloads = Vec::from_iter(values.iter().map(|&value| payload(value)));
    sink.offer_batch(|index| Some((payloads.get(index)?.as_bytes(), values[index])))
}

#[test]
fn repeats_are_counted_and_not_published() {
    let stream = SHARED.stream(SHORT_IPC);
    assert_eq!(live(&producing(&stream), 1..=100), None);
    let mut sink = producer(&stream);
    assert_eq!((sink.resume_value(), offer(&mut sink, 1..=100)), (Some(100), 0));
    assert_eq!(offer(&mut sink, 101..=150), 50 * 64);
    assert_eq!((sink.metrics().repeat_count, sink.metrics().published_count), (100, 50));
    assert_eq!((sink.resume_value(), sink.close()), (Some(100), Ok(())));
    assert_output(&stream, 1..=150);
}

#[test]
fn values_must_rise_among_repeats_too() {
    let stream = SHARED.stream(SHORT_IPC);
    live(&producing(&stream), 10..=10);
    let mut sink = producer(&stream);
    for (accepted, refused) in [(5, [5, 4]), (20, [20, 7]), (21, [21, i64::MIN])] {
        offer(&mut sink, accepted..=accepted);
        for value in refused {
            assert_eq!(sink.offer_value(b"", value), Err(Status::InvalidArgument));
            assert_mentions(&sink.report().last_error(), &[&format!("{value} is not above {accepted}")]);
        }
    }
    assert_eq!((sink.metrics().dropped_count, sink.close()), (0, Ok(())));
    assert_eq!(output(&stream), [10, 20, 21]);
}

#[test]
fn every_value_can_be_resumed_from() {
    let stream = SHARED.stream(SHORT_IPC);
    let (values, mut last) = ([i64::MIN, -1, 0, i64::MAX], None);
    for value in values {
        assert_eq!(live(&producing(&stream), value..=value), last);
        last = Some(value);
    }
    assert_eq!(live(&producing(&stream), i64::MAX..=i64::MAX), last);
    assert_eq!(output(&stream), values);
}

#[test]
fn a_batch_skips_repeats_and_stops_before_a_value_that_does_not_rise() {
    let stream = SHARED.stream(SHORT_IPC);
    live(&producing(&stream), 1..=4);
    let mut sink = producer(&stream);
    assert_eq!(batch(&mut sink, &[1, 2, 2]), Ok(2));
    assert_eq!(batch(&mut sink, &[2, 3]), Err(Status::InvalidArgument));
    assert_eq!(batch(&mut sink, &[3, 4, 5, 6, 6, 7]), Ok(4));
    assert_eq!(sink.offer_value(b"", 6), Err(Status::InvalidArgument));
    offer(&mut sink, 7..=7);
    assert_eq!([&[7][..], &[], &[8, 9]].map(|values| batch(&mut sink, values).ok()), [None, Some(0), Some(2)]);
    assert_eq!((sink.metrics().repeat_count, sink.close()), (4, Ok(())));
    assert_output(&stream, 1..=9);
}

#[test]
fn a_refused_message_does_not_use_up_its_value() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut sink = producer(&stream);
    assert_eq!(sink.offer_value(&[0; 9000], 1), Err(Status::TooLarge));
    let refusals = [sink.offer(b"x").err(), sink.try_offer(b"x").err(), sink.claim(1).err()];
    assert_eq!(refusals, [Some(Status::InvalidState); 3]);
    assert_mentions(&sink.report().last_error(), &["producerId", "aconn_sink_offer_value"]);
    offer(&mut sink, 1..=1);
    sink.close().unwrap();
    assert_output(&stream, 1..=1);
}

#[test]
fn receipts_rise_over_repeats_and_succeed() {
    let stream = SHARED.stream(SHORT_IPC);
    live(&producing(&stream), 1..=3);
    let mut sink = producer(&stream);
    let receipts = [1, 2, 3, 4, 5].map(|value| {
        offer(&mut sink, value..=value);
        sink.receipt()
    });
    assert!(receipts.is_sorted_by(|earlier, later| earlier < later) && receipts[0] > Receipt::NONE, "{receipts:?}");
    receipts.into_iter().for_each(|receipt| sink.receipts().wait(receipt, PATIENCE).unwrap());
    let operator = Operator::of(&stream);
    assert_eq!(operator.recorded(operator.recordings()[1].id), 2 * 64);
}
