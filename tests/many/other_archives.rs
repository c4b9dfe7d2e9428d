//! A token on an Archive that it was not taken on.

use rusteron_archive::bindings::*;
use support::publishers::*;

/// A token keeps a bookmark for 8 finished publications, and has a summary of the rest.
const FEW_AND_MANY: [u64; 2] = [3, 20];

/// Gives `test` one stream on each of two Archives, which share a driver.
fn with_two_archives(test: impl Fn(&Value, &Value, u64)) {
    let site = Site::new();
    let directory = site.file("other");
    let other =
        ["--attach", "--archive-dir", directory.to_str().unwrap(), "-Daeron.archive.local.control.stream.id=11"];
    let _archives = (site.archive(&[SHORT_SEGMENTS]), site.archive(&[&other[..], &[SHORT_SEGMENTS]].concat()));
    for finished in FEW_AND_MANY {
        let home = with(&site.external(), json!({"channel": SHORT_IPC, "streamId": 100 + finished}));
        let away = with(&home, json!({"archive": {"controlRequestStreamId": 11}}));
        test(&home, &away, finished);
    }
}

/// Makes `finished` recordings in turn, two together, and one more. `prepare` is told of each before it has messages.
/// Gives tokens from before the last was made, each with the events before it.
fn history(home: &Value, finished: u64, prepare: impl Fn(u64)) -> Vec<(Vec<Seen>, String)> {
    let start = |index| {
        let publisher = Publisher::new(home, index);
        prepare(index);
        publisher
    };
    for index in 0..finished {
        start(index).send(10);
        Operator::of(home).await_stopped();
    }
    [finished, finished + 1].map(start).iter_mut().for_each(|publisher| publisher.send(10));
    Operator::of(home).await_stopped();
    let config = many(home, "ARCHIVE");
    let stops = vec![read_some(&config, 5), read_some(&config, finished * 10 + 13), read_all(&config)];
    start(finished + 2).send(10);
    Operator::of(home).await_stopped();
    stops
}

fn assert_resumes_on_either(home: &Value, away: &Value, finished: u64, stops: Vec<(Vec<Seen>, String)>) {
    let counts = vec![10; finished as usize + 3];
    for (before, token) in stops {
        let rest = replay(&resuming(&many(away, "ARCHIVE"), &token));
        assert_whole(&[&before[..], &rest].concat(), &counts);
        // And back again.
        let (between, token) = read_some(&resuming(&many(away, "CATCH_UP"), &token), 3);
        assert_whole(&[before, between, replay(&resuming(&many(home, "ARCHIVE"), &token))].concat(), &counts);
    }
}

fn replicate(id: i64, to: &Value) {
    // SAFETY: the session is open, Aeron initialises the parameters, and the pointers outlive the call.
    let request = |session, replication_id| unsafe {
        let mut parameters = std::mem::zeroed();
        aeron_archive_replication_params_init(&raw mut parameters);
        aeron_archive_replicate(replication_id, session, id, c"aeron:ipc".as_ptr(), 10, &raw mut parameters)
    };
    Operator::of(to).try_request(request).unwrap();
}

#[test]
fn a_token_works_on_a_replica_with_other_recording_ids() {
    with_two_archives(|home, away, finished| {
        let stops = history(home, finished, |_| ());
        // Newest first, so that the ids are in another order too.
        for (index, original) in Operator::of(home).recordings().iter().rev().enumerate() {
            replicate(original.id, away);
            let is_copied = |copy: &Recording| copy.stop_position == original.stop_position;
            Operator::of(away).await_recordings(|all| all.get(index).is_some_and(is_copied));
        }
        assert_resumes_on_either(home, away, finished, stops);
    });
}

#[test]
fn a_token_works_on_an_archive_that_recorded_for_itself() {
    with_two_archives(|home, away, finished| {
        record(&with(away, json!({"streamId": 99})), 0, 1);
        Operator::of(away).start_recording("aeron:ipc");
        let is_recorded_too = |index| _ = Operator::of(away).await_recordings(|all| all.len() as u64 > index);
        let stops = history(home, finished, is_recorded_too);
        Operator::of(away).await_stopped();
        assert_resumes_on_either(home, away, finished, stops);
    });
}

#[test]
fn a_token_of_an_unrelated_archive_is_refused() {
    with_two_archives(|home, away, finished| {
        let stops = history(home, finished, |_| ());
        let assert_all_refused = || {
            for (_, token) in &stops {
                for config in [many(away, "ARCHIVE"), one(away, "CATCH_UP"), skipping(&many(away, "CATCH_UP"))] {
                    assert_refused(&resuming(&config, token), Status::BadCheckpoint, &["another Archive"]);
                }
            }
        };
        let early = record(away, 0, 10);
        assert_all_refused();
        // Its recordings of the stream could now follow the token's, but that another stream has their ids.
        Operator::of(away).purge(early.id);
        let (other_stream, last_id) = (with(away, json!({"streamId": 99})), Operator::of(home).await_stopped().id);
        while record(&other_stream, 0, 1).id < last_id {}
        record(away, 0, 10);
        stops.iter().skip(1).for_each(|(_, token)| {
            assert_refused(&resuming(&many(away, "CATCH_UP"), token), Status::BadCheckpoint, &["another Archive"]);
        });
    });
}

#[test]
fn where_the_ids_are_pinned_the_start_time_tells_publications_apart() {
    let stream = SHARED.stream(SHORT_IPC);
    let pinned = with(&stream, json!({"channel": format!("{SHORT_IPC}|init-term-id=7|term-id=7|term-offset=0")}));
    record(&pinned, 0, 10);
    let (before, token) = read_some(&many(&stream, "ARCHIVE"), 4);
    record(&pinned, 1, 10);
    assert_whole(&[before, replay(&resuming(&many(&stream, "ARCHIVE"), &token))].concat(), &[10, 10]);
}
