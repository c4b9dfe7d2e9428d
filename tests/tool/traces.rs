//! What `aconn purge` leaves of the recordings that it removes.

use crate::purge::{is_tombstone, purge, starts};
use support::run::*;

/// Leaves `at.json` with the first `count` messages of stream 1001 read.
fn read(site: &Site, count: u32) {
    run(site, &format!("{SUB} --mode archive --recordings all --binary --checkpoint at.json --count {count}")).exits(0);
}

/// The catalogue as `aconn recordings` shows it.
fn listed_ids(site: &Site) -> Value {
    column(&run(site, "recordings --json").exits(0), "recordingId")
}

#[test]
fn a_checkpoint_shows_what_was_removed_unread_and_the_catalogue_stays_whole() {
    let mut archive = RemoteArchive::new();
    let [stream, other] = [1001, 1002].map(|stream_id| archive.local(stream_id));
    record(&stream, 0..10);
    read(&archive.site, 100);
    let unread = record(&stream, 10..20).id;
    // The trace goes to the last recording, behind which Aeron has the entry of a purged one.
    Operator::of(&other).purge(record(&other, 0..10).id);
    assert_eq!(
        column(&purge(&archive, &stream, "--max-size 0 --yes").exits(0), "outcome"),
        json!(["removed", "removed"])
    );
    assert_eq!(listed_ids(&archive.site), json!([]));
    assert_eq!(Operator::of(&archive.local(i32::MIN)).recordings(), []);
    wait_until("the files to go", || {
        fs::read_dir(archive.site.file("archive"))
            .unwrap()
            .all(|it| it.unwrap().path().extension() != Some("rec".as_ref()))
    });
    let later = record(&stream, 20..30).id;

    archive.kill();
    archive.start();
    assert_eq!(listed_ids(&archive.site), json!([later]));
    run(&archive.site, "checkpoint at.json").fails(5, &[&format!("recording {unread} has been removed")]);
}

#[test]
fn traces_are_compacted_and_a_purge_that_is_killed_has_removed_nothing_without_one() {
    const COUNT: usize = 400;
    let archive = RemoteArchive::new();
    let (site, stream) = (&archive.site, archive.local(1001));
    let operator = Operator::of(&stream);
    record(&stream, 0..10);
    read(site, 100);
    for batch in 0..COUNT / 10 {
        let mut sinks = [(); 10].map(|()| abi::recorder(&stream));
        sinks.iter_mut().for_each(|sink| sink.send_and_flush(batch as u64..batch as u64 + 1));
        drop(sinks);
        operator.await_stopped();
    }
    let killed = start(site, "purge --max-size 0 --yes");
    operator.await_recordings(|all| all.len() < COUNT);
    drop(killed);
    run(site, "checkpoint at.json").fails(5, &["checkpoint"]);

    for round in 0..3 {
        record(&stream, round..round + 1);
        purge(&archive, &stream, "--max-size 0 --yes").ok();
    }
    let left = operator.recordings();
    assert!(left.iter().all(is_tombstone) && left.len() <= 10, "{} are left", left.len());
    run(site, "checkpoint at.json").fails(5, &["checkpoint"]);
}

#[test]
fn a_producer_passes_over_its_tombstones() {
    let archive = RemoteArchive::new();
    let stream = archive.local(1001);
    let producer = with(&stream, json!({"record": true, "producerId": "engine"}));
    for value in 1..=3 {
        let mut sink = sink(&producer);
        assert_eq!(sink.resume_value(), Some(value - 1).filter(|&last| last > 0));
        sink.offer_value(b"message", value).unwrap();
        sink.close().unwrap();
        let id = Operator::of(&stream).await_stopped().id;
        purge(&archive, &stream, "--max-size 0 --yes").ok();
        assert_eq!(starts(&stream), [(id, 0)]);
    }
}

#[test]
fn an_archive_that_cannot_keep_a_trace_is_purged_without_one() {
    let site = Site::new();
    let _archive = site.archive(&["--jar", jar_of("1.46.7").to_str().unwrap()]);
    (0..3).for_each(|number| _ = publish(&site, "--record", lines(number..number + 1)).ok());
    read(&site, 100);
    let ids = || Vec::from_iter(Operator::of(&site.external()).recordings().iter().map(|recording| recording.id));
    run(&site, "purge --max-size 0 --yes --checkpoint at.json").fails(0, &["older than Aeron 1.49"]);
    assert_eq!(ids(), [2]);
    run(&site, "purge --max-size 0 --yes").ok();
    assert_eq!(ids(), [0; 0]);
}

#[test]
fn an_archive_that_is_too_full_to_record_can_still_be_purged() {
    let site = Site::new();
    let archive = site.archive(&[]);
    (0..3).for_each(|number| _ = publish(&site, "--record", lines(number..number + 1)).ok());
    archive.terminate();
    let _archive = site.archive(&["-Daeron.archive.low.storage.space.threshold=999999g"]);
    let purged = run(&site, "purge --max-size 0 --yes --json").exits(0);
    assert_eq!(column(&purged, "outcome"), json!(["removed", "removed", "kept"]));
    assert_mentions(&purged.stdout, &["its trace cannot be written yet"]);
    assert_eq!(listed_ids(&site), json!([2]));
}

#[test]
fn an_archive_that_dies_as_it_moves_its_catalogue_loses_no_later_recording() {
    let mut archive = RemoteArchive::new();
    let [stream, other] = [1001, 1002].map(|stream_id| archive.local(stream_id));
    record(&stream, 0..10);
    let later = Vec::from_iter((0..3).map(|number| record(&other, number..number + 1)));
    // The link keeps what the Archive saves before the move.
    let [draft, undo, kept] = ["archive/aconn.undo.new", "archive/aconn.undo", "kept"].map(|it| archive.site.file(it));
    fs::write(&kept, "").unwrap();
    fs::hard_link(&kept, draft).unwrap();
    purge(&archive, &stream, "--max-size 0 --yes").ok();
    assert!(!undo.exists());

    archive.kill();
    let path = archive.site.file("archive/archive.catalog");
    let mut catalogue = fs::read(&path).unwrap();
    catalogue.copy_within(256..1024, 448);
    fs::write(path, catalogue).unwrap();
    fs::rename(kept, &undo).unwrap();
    archive.start();
    assert_eq!(Operator::of(&other).recordings(), later);
    assert!(!undo.exists());
    let next = record(&other, 3..4);
    archive.kill();
    archive.start();
    assert_eq!(Operator::of(&other).recordings(), [later, vec![next]].concat());
}

#[test]
fn purges_that_run_at_once_take_turns_and_keep_each_others_traces() {
    let archive = RemoteArchive::new();
    let (site, stream) = (&archive.site, archive.local(1001));
    record(&stream, 0..10);
    read(site, 100);
    let unread = Vec::from_iter((1..9).map(|number| record(&stream, number..number + 1).id));
    let purges = [(); 4].map(|()| start(site, "purge --max-size 0 --yes --json"));
    let outcomes = purges.map(|running| column(&running.end().exits(0), "outcome").as_array().unwrap().clone());
    assert_eq!(outcomes.concat(), vec![json!("removed"); 9]);
    run(site, "checkpoint at.json").fails(5, &[&format!("recording {} has been removed", unread[0])]);
}
