//! A producer's offers allocate nothing.

use crate::fixture::*;
use support::allocations::ALLOCATIONS;

#[test]
fn neither_repeats_nor_new_messages_allocate() {
    let stream = SHARED.stream(SHORT_IPC);
    live(&producing(&stream), 500..=500);
    let (mut sink, payload) = (producer(&stream), [7; 5000]);
    let before = ALLOCATIONS.get();
    for first in (0..3000).step_by(10) {
        sink.offer_value(&payload, first).unwrap();
        sink.offer_value(&payload[..32], first + 1).unwrap();
        _ = sink.offer_batch(|index| (index < 8).then(|| (&payload[..index * 20], first + 2 + index as i64)));
    }
    assert!(before > 0 && sink.metrics().repeat_count == 501 && sink.metrics().published_count > 500);
    assert_eq!(ALLOCATIONS.get(), before);
}
