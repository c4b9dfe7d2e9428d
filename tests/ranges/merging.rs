//! `order: VALUE` with crowds of publishers.

use crate::fixture::*;
use aeron_connector::source::aconn_source_poll;
use support::allocations::ALLOCATIONS;

fn merged(stream: &Value) -> Value {
    archived(stream, json!({"order": "VALUE", "binaryMode": true}))
}

#[test]
fn more_publishers_are_merged_than_the_archive_replays_at_once() {
    static NARROW: SharedArchive = SharedArchive::new(&[
        SHORT_SEGMENTS,
        "-Daeron.archive.max.concurrent.replays=3",
        "-Daeron.archive.max.concurrent.recordings=30",
    ]);
    let stream = NARROW.stream(SHORT_IPC);
    let mut sinks = Vec::from_iter((0..24).map(|_| recorder(&stream)));
    // Each has more than a replay can hold unread.
    sinks.iter_mut().for_each(|sink| send_values(sink, 0..1200));
    drop(sinks);
    await_all_stopped(&stream);
    let order = |seen: &[Seen]| Vec::from_iter(messages(seen).map(|seen| (seen.value, seen.session_id)));
    let whole = order(&replay(&merged(&stream)));
    let sessions = Vec::from_iter(Operator::of(&stream).recordings().iter().map(|recording| recording.session_id));
    assert!(whole == Vec::from_iter((0..1200).flat_map(|value| sessions.iter().map(move |&id| (value, id)))));
    assert!(order(&read_in_runs(&merged(&stream), 20_000, &mut fastrand::Rng::with_seed(1))) == whole);
}

#[test]
fn more_runs_than_a_token_has_bookmarks_are_merged_whatever_their_order() {
    let (stream, mut random) = (SHARED.stream(SHORT_IPC), fastrand::Rng::with_seed(2));
    let mut runs = Vec::from_iter(0..300);
    random.shuffle(&mut runs);
    runs.into_iter().for_each(|run| send_values(&mut recorder(&stream), [run]));
    await_all_stopped(&stream);
    let mut reader = source(&merged(&stream));
    for (run, is_resumed) in [(0..250, true), (250..290, false)] {
        assert_eq!(values(&read_messages(&mut reader, run.clone().count())), Vec::from_iter(run.clone()));
        let resumed = resuming(&merged(&stream), &token(&mut reader, ALL));
        match is_resumed {
            true => assert_eq!(values(&replay(&resumed)), Vec::from_iter(run.end..300)),
            // So many have been finished before older ones that the token cannot name them all.
            false => assert_refused(&resumed, Status::BadCheckpoint, &["does not show whether"]),
        }
    }
    assert_eq!(values(&read_to(&mut reader, ACONN_EVENT_REPLAY_ENDED)), Vec::from_iter(290..300));
}

#[test]
fn a_producers_lives_take_their_turns_among_the_others() {
    let stream = SHARED.stream(SHORT_IPC);
    let producer = with(&stream, json!({"producerId": "engine"}));
    record_values(&producer, (1..=50).map(|it| 2 * it));
    record_values(&stream, (0..100).map(|it| 2 * it + 1));
    record_values(&producer, (1..=100).map(|it| 2 * it));
    let seen = read_in_runs(&merged(&stream), 70, &mut fastrand::Rng::with_seed(3));
    assert_eq!(values(&seen), Vec::from_iter(1..=200));
    let keys = json!({"order": "VALUE", "from": 90, "until": 120, "valueOffset": 8});
    assert_eq!(read(&stream, keys), Vec::from_iter(90..120));
}

#[test]
fn a_merge_allocates_nothing_as_it_goes() {
    let stream = SHARED.stream("aeron:ipc?term-length=1m");
    (0..3).for_each(|_| _ = record_values(&stream, 0..5000));
    let mut reader = source(&merged(&stream));
    let (mut events, mut count) = ([Event::default(); 50], 0);
    let mut allocations_by = |wanted| {
        let deadline = std::time::Instant::now() + PATIENCE;
        while count < wanted {
            assert!(std::time::Instant::now() < deadline);
            // SAFETY: the handle is open, and the array has the capacity given.
            count += unsafe { aconn_source_poll(reader.raw(), events.as_mut_ptr(), 50) };
        }
        ALLOCATIONS.get()
    };
    assert_eq!(allocations_by(3000), allocations_by(12_000));
}
