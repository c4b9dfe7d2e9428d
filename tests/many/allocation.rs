//! Polls of many lanes, and tokens, allocate nothing.

use aeron_connector::source::aconn_source_poll;
use support::allocations::ALLOCATIONS;
use support::publishers::*;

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
