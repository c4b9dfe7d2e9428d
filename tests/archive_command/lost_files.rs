//! Files of recordings that were removed, added or put back by hand.

use crate::fixture::*;

const SEGMENT: u64 = 64 << 10;
const SHORT_SEGMENTS: &str = "-Daeron.archive.segment.file.length=64k -Daeron.ipc.term.buffer.length=64k";

/// The sink keeps the recording active.
fn recording(site: &Site, stream_id: i32, count: u64) -> abi::Sink {
    let mut sink = abi::recorder(&with(&stream(site, stream_id), json!({"closeTimeoutMillis": 0, "reconnect": false})));
    sink.send_and_flush(0..count);
    sink
}

fn last_segment(site: &Site, id: i64) -> u64 {
    let exists = |base: &u64| site.file(&format!("archive/{id}-{base}.rec")).exists();
    (0..).step_by(SEGMENT as usize).take_while(exists).last().unwrap()
}

#[test]
fn a_catalogue_that_is_older_than_the_segments_gives_out_none_of_their_ids() {
    let site = Site::new();
    let killed = archive(&site, SHORT_SEGMENTS);
    let mut sink = recording(&site, 1001, 10);
    let older = fs::read(site.file("archive/archive.catalog")).unwrap();
    sink.send_and_flush(10..3000);
    record(&stream(&site, 1002), 0..100);
    drop((killed, sink));
    fs::write(site.file("archive/archive.catalog"), older).unwrap();
    let unlisted = fs::read(site.file("archive/1-0.rec")).unwrap();

    let archive = archive(&site, SHORT_SEGMENTS);
    assert_eq!(record(&stream(&site, 1003), 0..10).id, 2);
    assert_mentions(&archive.stderr(), &["archive.catalog is older", "recording 1"]);
    assert!(fs::read(site.file("archive/1-0.rec")).unwrap() == unlisted);
    assert_numbers(&replay(&stream(&site, 1001)), 0..3000);
}

#[test]
fn a_start_ends_a_recording_at_its_data_and_names_a_last_segment_that_is_missing() {
    let site = Site::new();
    let killed = archive(&site, SHORT_SEGMENTS);
    let sinks = [1001, 1002].map(|stream_id| recording(&site, stream_id, 3000));
    record(&stream(&site, 1003), 0..3000);
    drop((killed, sinks));
    let stray = site.file(&format!("archive/0-{}.rec", last_segment(&site, 0) + SEGMENT));
    fs::write(&stray, "").unwrap();
    let missing = [1, 2].map(|id| format!("{id}-{}.rec", last_segment(&site, id)));
    missing.iter().for_each(|name| fs::remove_file(site.file("archive").join(name)).unwrap());

    let archive = archive(&site, SHORT_SEGMENTS);
    assert_mentions(&archive.stderr(), &[&missing[0], &missing[1]]);
    assert!(!stray.exists(), "an extension would stop at it");
    assert_numbers(&replay(&stream(&site, 1001)), 0..3000);
}

#[test]
fn it_exits_when_a_segment_that_it_writes_is_removed_but_not_after_a_purge() {
    let site = Site::new();
    let mut archive = archive(&site, SHORT_SEGMENTS);
    let _sink = recording(&site, 1001, 3000);
    let (operator, last) = (Operator::of(&stream(&site, 1001)), last_segment(&site, 0));
    operator.purge_segments(0, last as i64);
    let stopped = record(&stream(&site, 1002), 0..3000);
    operator.truncate(stopped.id, SEGMENT as i64);
    operator.purge(stopped.id);
    // It checks five times in a second.
    std::thread::sleep(Duration::from_secs(1));
    assert!(!archive.process.has_ended(), "{}", archive.stderr());

    let name = format!("0-{last}.rec");
    fs::remove_file(site.file("archive").join(&name)).unwrap();
    archive.end().fails(1, &["the Archive has stopped", &name, "removed"]);
}
