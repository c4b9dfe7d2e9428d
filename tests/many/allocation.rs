//! Polls of many lanes, and tokens, allocate nothing.

use crate::fixture::*;
use aeron_connector::ffi::source::aconn_source_poll;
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
fn neither_polls_nor_tokens_allocate() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut publishers = Publisher::several::<4>(&stream);
    // Going back to the Archive and joining again is no steady state.
    let mut source = source(&with(&many(&stream, "CATCH_UP"), json!({"fallBehindMillis": 600_000})));
    let (mut events, mut text) = ([Event::default(); 50], [0; ACONN_CHECKPOINT_MAX]);
    read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    for round in 0..40 {
        publishers.iter_mut().for_each(|publisher| publisher.offer([8, 100, 3000, 32, 32]));
        let (mut left, mut in_polls) = (20, 0);
        wait_until("the messages", || {
            let before = ALLOCATIONS.get();
            // SAFETY: the handle is open, and there is room for the events.
            let count = unsafe { aconn_source_poll(source.raw(), events.as_mut_ptr(), events.len() as u32) };
            in_polls += ALLOCATIONS.get() - before;
            let before = ALLOCATIONS.get();
            (0..=count as u32).for_each(|done| _ = write_token(&mut source, done, &mut text).unwrap());
            assert_eq!(ALLOCATIONS.get(), before, "a token allocated");
            left -= events[..count as usize].iter().filter(|event| event.kind == ACONN_EVENT_MESSAGE).count();
            left == 0
        });
        // The first fragmented message of a lane makes its buffer.
        assert!(round < 3 || in_polls == 0, "polls made {in_polls} allocations in round {round}");
    }
}
