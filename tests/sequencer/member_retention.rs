//! Purges, what holds them back, and members that they have passed.

use crate::member_fixture::*;

#[track_caller]
fn await_log_start(sequencer: &Sequencer, id: usize, segments: i64) {
    await_that("a purge", || sequencer.figure(id, "log_start") >= Some(segments * SHORT_SEGMENT));
    assert_eq!(sequencer.figure(id, "log_start"), Some(segments * SHORT_SEGMENT));
}

#[track_caller]
fn await_held(sequencer: &Sequencer, id: usize, segments: i64) {
    await_that("a purge to be held back", || sequencer.figure(id, "held_bytes") == Some(segments * SHORT_SEGMENT));
}

#[test]
fn a_purge_spares_what_a_member_or_a_checkpoint_needs_and_a_member_comes_back_after_one() {
    let site = Site::new();
    let checkpoint = site.file("reader.checkpoint");
    let mut sequencer =
        Sequencer::of(3).with(&SHORT_SEGMENTS).with(&["--max-size", "1B", "-Daconn.checkpoints.interval.millis=500"]);
    sequencer.spawn_with(0, &["--checkpoint", checkpoint.to_str().unwrap()]);
    (1..3).for_each(|id| sequencer.spawn(id));
    let mut sink = producer(&sequencer);
    let read = |members: &str, count: u64| {
        let source = format!("--sequencer {members} --launch-embedded-driver --stream-id 1001 --mode archive");
        let options = format!("--max-message-bytes 200000 --checkpoint reader.checkpoint --count {count}");
        run(&site, &format!("sub {source} {options} > /dev/null")).ok();
    };

    // A checkpoint that one member was given holds all back, also while it cannot be read.
    fill_segment(&sequencer, &mut sink, 0);
    await_said(&sequencer, 0, "no member purges until every checkpoint can be read");
    sequencer.ids().for_each(|id| await_held(&sequencer, id, 1));
    fill_segment(&sequencer, &mut sink, 1);
    read(&sequencer.members(), PER_SHORT_SEGMENT + 10);
    for id in sequencer.ids() {
        await_held(&sequencer, id, 1);
        await_log_start(&sequencer, id, 1);
    }
    read(&sequencer.members(), PER_SHORT_SEGMENT - 10);

    // So does a member that is down.
    let backup = site.file("backup");
    sequencer.kill(2);
    copy_directory(&sequencer.directory(2), &backup);
    (2..4).for_each(|index| fill_segment(&sequencer, &mut sink, index));
    commit(&mut sink, 4 * PER_SHORT_SEGMENT..4 * PER_SHORT_SEGMENT + 1);
    read(&sequencer.members(), 2 * PER_SHORT_SEGMENT + 1);
    await_held(&sequencer, 1, 2);
    await_log_start(&sequencer, 1, 2);
    sequencer.restart(2);
    sequencer.ids().for_each(|id| await_log_start(&sequencer, id, 4));
    let kept = kept_by(&sequencer, 1);
    assert!(kept[0] > 3 * PER_SHORT_SEGMENT && kept == Vec::from_iter(kept[0]..=4 * PER_SHORT_SEGMENT), "{kept:?}");
    let files = fs::read_dir(sequencer.directory(1).join("archive")).unwrap().map(|entry| entry.unwrap().path());
    // The log's last segment, and the two recordings of one snapshot.
    let segments = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|end| end == "rec")));
    assert!(segments.len() >= 3);
    await_that("the files to go", || segments.iter().filter(|file| file.exists()).count() == 3);

    sequencer.kill(2);
    copy_directory(&backup, &sequencer.directory(2));
    sequencer.spawn(2);
    assert_eq!(sequencer.await_exit(2), Some(5));
    assert_mentions(&sequencer.stderr(2), &["behind the purge", "--rejoin"]);
    sequencer.spawn_with(2, &["--rejoin"]);
    assert_eq!(kept_by(&sequencer, 2), kept);

    sequencer.wipe(1);
    sequencer.restart(1);
    assert_eq!(kept_by(&sequencer, 1), kept);

    // The two that were copied serve by themselves, and know the producer's last value.
    drop(sink);
    sequencer.kill(0);
    commit(&mut producer(&sequencer), 0..4 * PER_SHORT_SEGMENT + 10);
    assert_eq!(kept_by(&sequencer, 2), Vec::from_iter(kept[0]..4 * PER_SHORT_SEGMENT + 10));

    sequencer.spawn_with(1, &["--abandon", "0"]);
    fill_segment(&sequencer, &mut producer(&sequencer), 4);
    await_log_start(&sequencer, 1, 5);
    await_held(&sequencer, 2, 1);
}

#[test]
fn only_what_is_too_old_is_purged_and_a_stalled_reader_does_not_stop_that() {
    let mut sequencer = Sequencer::of(1).with(&SHORT_SEGMENTS).with(&["-Daconn.readers.grace.millis=1000"]);
    sequencer.spawn_with(0, &["--max-age", "1d", "--max-size", "1G"]);
    let mut sink = producer(&sequencer);
    (0..2).for_each(|index| fill_segment(&sequencer, &mut sink, index));
    assert_stays("the log", 1, || sequencer.figure(0, "log_start") == Some(0));
    drop(sink);

    // The member is to find the reader there when the age is reached. On a slow machine it may not, which does no harm.
    sequencer.spawn_with(0, &["--max-age", "5s"]);
    sequencer.leader();
    let _stalled = abi::try_source(&archived(&sequencer.config(), json!({})));
    await_log_start(&sequencer, 0, 2);
}
