//! `last` and `order: VALUE` where a producer has failed over, on either Archive or both.

use crate::fixture::*;

fn offer(sink: &mut Sink, values: std::ops::RangeInclusive<u64>) {
    values.for_each(|value| _ = sink.offer_value(&numbered(value, 32), value as i64).unwrap());
    assert_eq!(sink.flush(PATIENCE), Ok(()));
}

#[test]
fn a_value_that_two_lives_have_recorded_counts_once_and_is_merged_once() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let life = |host: &Host| recorder(&with(&host.local(), json!({"producerId": "engine"})));
    let mut first = life(&primary);
    offer(&mut first, 1..=100);
    client.replicate(&primary, &standby, "");
    offer(&mut first, 101..=150);
    drop(first);
    primary.await_active(0);
    // The second life repeats 101 to 120, and the third 121 to 150.
    for last in [120, 160] {
        offer(&mut life(&standby), 1..=last);
        standby.await_active(0);
        let (both, highest) = (client.many(&[&primary, &standby]), last.max(150));
        for (count, order) in [(5, "PUBLISHER"), (35, "VALUE"), (70, "PUBLISHER")] {
            let seen = replay(&with(&both, json!({"last": count, "order": order})));
            assert_eq!(numbers(&seen), Vec::from_iter(highest - count + 1..=highest), "{count} by {order}");
        }
        // A payload begins with its number.
        for offset in [Value::Null, json!(0)] {
            let range = json!({"from": 90, "until": 155, "order": "VALUE", "valueOffset": offset});
            assert_eq!(numbers(&replay(&with(&both, range))), Vec::from_iter(90..=highest.min(154)), "at {offset}");
        }
    }
}
