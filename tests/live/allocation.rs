//! Offers and polls allocate nothing once they are under way.

use support::allocations::ALLOCATIONS;
use support::*;

#[test]
fn the_steady_state_allocates_nothing() {
    for (is_plain, channel) in [(true, "aeron:ipc?term-length=1m".to_owned()), (false, udp())] {
        let site = Site::new();
        let config = with(&site.embedded(), json!({"channel": channel}));
        let mut source =
            source(&with(&config, json!({"binaryMode": is_plain, "copyPayloads": !is_plain, "gatherNanos": 1})));
        let mut sink = connected_sink(&with(&config, json!({"exclusivePublication": is_plain})));
        let (payload, mut events) = ([b'a'; 5000], [Event::default(); 16]);
        let mut round = || {
            sink.offer(&payload).unwrap();
            _ = sink.try_offer(&payload[..32]);
            _ = sink.offer_batch(|index| (index < 20).then(|| (&payload[..index * 100], 1)));
            if sink.claim(64).map(|claim| claim.fill(b'b')).is_ok() {
                sink.commit().unwrap();
            }
            while source.metrics().received_count < sink.metrics().published_count {
                source.wait(PATIENCE).unwrap();
                source.poll(&mut events).unwrap();
            }
            assert_eq!(source.poll(&mut events), Ok(0));
        };
        let at_start = ALLOCATIONS.get();
        round();
        let warmed_up = ALLOCATIONS.get();
        (0..300).for_each(|_| round());
        assert!(warmed_up > at_start, "the first fragmented message allocates, so the counter works");
        assert_eq!(ALLOCATIONS.get(), warmed_up);
    }
}
