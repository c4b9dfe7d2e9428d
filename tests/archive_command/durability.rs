//! It syncs, and it starts after any kill with all that it had acknowledged.

use crate::fixture::*;
use std::os::unix::fs::FileExt;

const PAGE: u64 = 4096;

/// In a new recording the last of these crosses a page, and all that it has on the second page is zero.
fn ending_in_zeros() -> Vec<Vec<u8>> {
    let mut last = vec![0; 1200];
    last[..4].copy_from_slice(b"last");
    vec![vec![1; 1248], vec![2; 1248], vec![3; 1248], last]
}

/// The sink keeps the recording active.
fn flushed(stream: &Value, payloads: &[Vec<u8>]) -> abi::Sink {
    let mut sink = abi::recorder(&with(stream, json!({"closeTimeoutMillis": 0, "reconnect": false})));
    for payload in payloads {
        sink.offer(payload).unwrap();
    }
    sink.flush(PATIENCE).unwrap();
    sink
}

fn payloads(stream: &Value) -> Vec<Vec<u8>> {
    messages(&replay(stream)).map(|seen| seen.payload.clone()).collect()
}

fn overwrite(site: &Site, file: &str, offset: u64, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(site.file("archive").join(file)).unwrap();
    file.write_all_at(bytes, offset).unwrap();
}

#[test]
fn it_syncs_unless_told_not_to() {
    for (arguments, levels) in [("", [1, 1]), ("--no-sync", [0, 0]), ("-Daeron.archive.file.sync.level=2", [2, 2])] {
        let site = Site::new();
        let archive = start_archive(&site, &format!("-Daeron.print.configuration=true {arguments}"));
        archive.await_stdout("catalogFileSyncLevel");
        let expected = [format!(" fileSyncLevel={}", levels[0]), format!(" catalogFileSyncLevel={}", levels[1])];
        assert_mentions(&archive.stdout(), &[&expected[0], &expected[1]]);
    }
}

#[test]
fn it_starts_after_a_kill_whatever_the_last_frame_is() {
    let site = Site::new();
    let killed = site.archive(&[]);
    // Aeron reads a segment a MiB at a time, and the last of these frames lies across that line.
    let across_reads = vec![vec![7; 1248]; (1 << 20) / 1280 + 1];
    let cases = [(1001, ending_in_zeros()), (1002, across_reads), (1003, vec![])];
    let sinks = cases.each_ref().map(|(id, sent)| flushed(&stream(&site, *id), sent));
    let mut padded = flushed(&with(&stream(&site, 1004), json!({"initialBufferCapacity": 8192})), &ending_in_zeros());
    padded.claim_and_abort(1300).unwrap();
    padded.flush(PATIENCE).unwrap();
    drop((killed, sinks, padded));

    let _archive = site.archive(&[]);
    for (id, sent) in cases {
        assert!(payloads(&stream(&site, id)) == sent, "stream {id}");
    }
    assert!(payloads(&stream(&site, 1004)) == ending_in_zeros());
}

#[test]
fn a_write_that_did_not_finish_is_cut_off() {
    let site = Site::new();
    let killed = site.archive(&[]);
    let sent = vec![vec![7; 1248]; 8];
    let sinks = [flushed(&stream(&site, 1001), &sent[..4]), flushed(&stream(&site, 1002), &sent)];
    drop((killed, sinks));
    // A kill ends a write at a page. After a power cut, later pages of it may be there.
    overwrite(&site, "0-0.rec", PAGE, &[0; 1024]);
    overwrite(&site, "1-0.rec", PAGE, &[0; 512]);
    // It was also killed between adding a recording to the catalogue and counting it.
    overwrite(&site, "archive.catalog", 8, &1i64.to_le_bytes());

    let _archive = site.archive(&[]);
    for id in [1001, 1002] {
        assert!(payloads(&stream(&site, id)) == sent[..3], "stream {id}");
    }
    assert!(fs::read(site.file("archive/1-0.rec")).unwrap()[3 * 1280..].iter().all(|&byte| byte == 0));
    assert_records(&stream(&site, 1003));
}

#[test]
fn it_starts_after_a_kill_during_its_first_start() {
    for length in [0, 2 << 20] {
        let site = Site::new();
        fs::create_dir(site.file("archive")).unwrap();
        for name in ["archive.catalog", "archive-mark.dat"] {
            fs::File::create(site.file("archive").join(name)).unwrap().set_len(length).unwrap();
        }
        let _archive = site.archive(&[]);
        assert_records(&site.external());
    }
}

#[test]
fn a_catalogue_that_is_blank_or_missing_beside_recordings_is_not_replaced() {
    let site = Site::new();
    let archive = site.archive(&[]);
    record(&site.external(), 0..10);
    archive.terminate();
    overwrite(&site, "archive.catalog", 0, &[0; PAGE as usize]);
    refused(start_archive(&site, "")).fails(1, &["archive.catalog", "blank", "backup"]);
    fs::remove_file(site.file("archive/archive.catalog")).unwrap();
    refused(start_archive(&site, "")).fails(1, &["archive.catalog", "missing", "backup"]);
}

#[test]
fn a_directory_without_checksums_opens_whole_after_kills_and_extensions() {
    opens_whole_after_a_plain_archive(Site::new());
}

#[test]
fn a_directory_that_went_back_to_a_plain_archive_for_a_while_opens_whole() {
    let site = Site::new();
    site.archive(&[]).terminate();
    opens_whole_after_a_plain_archive(site);
}

fn opens_whole_after_a_plain_archive(site: Site) {
    let (stream, mut sent) = (site.external(), ending_in_zeros());
    let killed = plain_archive(&site, &[]);
    let sink = flushed(&stream, &sent);
    drop((killed, sink));
    // Otherwise the dead driver and Archive are watched for ten seconds.
    fs::remove_dir_all(site.directory()).unwrap();
    overwrite(&site, "archive-mark.dat", 16, &1i64.to_le_bytes());

    // The first extension is killed before it has written anything, so the old frame is the last once more.
    for more in [vec![], ending_in_zeros()] {
        let killed = site.archive(&[]);
        assert!(payloads(&stream) == sent);
        let operator = Operator::of(&stream);
        let recording = operator.await_stopped();
        let channel = format!("aeron:ipc?{}", continuing(&recording, recording.stop_position.unwrap()));
        let mut sink = abi::sink(&with(&stream, json!({"channel": channel, "closeTimeoutMillis": 0})));
        operator.extend(&Recording { channel: "aeron:ipc".to_owned(), ..recording.clone() });
        operator.await_recordings(|all| all[0].is_active());
        let end = more.iter().map(|payload| sink.offer(payload).unwrap()).last().unwrap_or(0);
        wait_until("the extension", || operator.recorded(recording.id) >= end);
        sent.extend(more);
        drop((killed, sink));
    }
    let _archive = site.archive(&[]);
    assert!(payloads(&stream) == sent);
}
