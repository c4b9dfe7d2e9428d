//! A producer's offers allocate nothing.

use crate::fixture::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only counts, and passes each call on. The default realloc goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: it came from System.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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
