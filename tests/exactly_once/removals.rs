//! An operator removes a producer's recordings.

use crate::fixture::*;

#[test]
fn an_empty_recording_carries_the_value_that_it_began_with() {
    let stream = SHARED.stream(SHORT_IPC);
    let operator = Operator::of(&stream);
    live(&producing(&stream), 1..=9);
    for _ in 0..3 {
        let earlier = operator.await_stopped();
        assert_eq!(resume_value(&stream), Some(9));
        operator.purge(earlier.id);
    }
}

#[test]
fn removing_what_is_before_the_last_message_is_harmless() {
    let stream = SHARED.stream(SHORT_IPC);
    let operator = Operator::of(&stream);
    live(&producing(&stream), 1..=2 * PER_SEGMENT + 1);
    operator.purge_segments(operator.await_stopped().id, 2 * SEGMENT);
    assert_eq!(resume_value(&stream), Some(2 * PER_SEGMENT + 1));
}

#[test]
fn create_fails_if_the_last_message_was_removed() {
    let purge = |operator: &Operator, id| operator.purge_segments(id, 2 * SEGMENT);
    let delete = |_: &Operator, id| std::fs::remove_file(SHARED.segment_file(id, SEGMENT)).unwrap();
    for remove in [purge, delete] {
        for has_later_life in [false, true] {
            let stream = SHARED.stream(SHORT_IPC);
            let operator = Operator::of(&stream);
            live(&producing(&stream), 0..=0);
            live(&producing(&stream), 1..=2 * PER_SEGMENT);
            let id = operator.await_stopped().id;
            let carried = has_later_life.then(|| resume_value(&stream));
            remove(&operator, id);
            match carried {
                Some(carried) => assert_eq!([carried, resume_value(&stream)], [Some(2 * PER_SEGMENT); 2]),
                None => {
                    assert_refused(&producing(&stream), Status::SequenceLost, &["removed", &format!("recording {id}")])
                }
            }
        }
    }
}
