//! More sources than the Archive's 20 replays.

use crate::fixture::*;
use crate::holes::*;

const SOURCES: usize = 30;

/// Opens thirty sources in each mode in turn. Waiting for a replay must not count against their timeout.
fn with_thirty(read: impl Fn(&mut [Reader])) {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    record_series::<1>(&stream);
    for mode in ARCHIVE_MODES {
        let mut readers: Vec<_> = (0..SOURCES).map(|_| Reader::open(&stream, mode, OnMissing::Fail)).collect();
        read(&mut readers);
        readers.iter_mut().for_each(|reader| reader.assert_whole(0..PER_RECORDING));
    }
}

#[test]
fn thirty_sources_read_in_rotation_all_finish() {
    with_thirty(|readers| {
        wait_until("every source to near its end", || {
            let is_behind = |reader: &&mut Reader| reader.source.metrics().received_count < PER_RECORDING - 200;
            let read = |reader: &mut Reader| reader.seen.extend(poll(&mut reader.source, 50).unwrap());
            readers.iter_mut().filter(is_behind).map(read).count() == 0
        });
    });
}

#[test]
fn the_last_source_can_be_read_while_the_others_are_idle() {
    with_thirty(|readers| {
        readers
            .iter_mut()
            .rev()
            .for_each(|reader| read_through(&mut reader.source, &mut reader.seen, PER_RECORDING - 1));
    });
}

#[test]
fn waiting_for_another_programs_replays_is_not_a_timeout() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let [busy, stream] = [1, 2].map(|id| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": id})));
    record_series::<1>(&stream);
    let (_sink, operator) = (recorder(&busy), Operator::of(&busy));
    let id = operator.recordings()[0].id;
    let _subscriber = source(&with(&busy, json!({"streamId": 3})));
    let _replays = operator.follow(id, 3, 20);

    let hasty = json!({"archive": {"timeoutMillis": 2000}, "reconnect": false});
    let mut sources = ARCHIVE_MODES.map(|mode| source(&with(&reading_all(&stream, mode), hasty.clone())));
    let since = std::time::Instant::now();
    wait_until("the timeout to pass", || {
        sources.iter_mut().for_each(|source| assert_eq!(numbers(&poll(source, 10).unwrap()), [0; 0]));
        since.elapsed() > Duration::from_secs(3)
    });
    operator.stop_replays(id);
    for mut source in sources {
        assert_numbers(&read_messages(&mut source, PER_RECORDING as usize), 0..PER_RECORDING);
    }
}
