//! Recording and replaying, across the Archive's starts.

use crate::fixture::*;
use std::os::unix::fs::MetadataExt;

#[test]
fn handles_share_one_archive_which_outlives_their_threads_and_stops_with_the_last() {
    let site = Site::new();
    let (stream, recordings) = (launching(&site), site.file("archive"));
    let recorded = with(&stream, json!({"record": true}));
    let mut sinks = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| sink(&recorded))).map(|thread| thread.join().unwrap())
    });
    let jvm = Jvm::of(&recordings);
    assert_mentions(
        &jvm.read("cmdline"),
        &["aeron.archive.file.sync.level=1", "checksum.Crc32c", "channel.enabled=false"],
    );
    assert_eq!(recordings.metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(recordings.join("archive.catalog").metadata().unwrap().mode() & 0o777, 0o600);

    let elsewhere = |changes| try_source(&with(&stream, changes)).err().unwrap();
    let refusal = elsewhere(json!({"archiveDirectoryName": site.file("other")}));
    assert_mentions(&refusal.message, &["this process runs an Archive", "another aeronDirectoryName"]);
    let refusal = elsewhere(json!({"aeronDirectoryName": site.directory()}));
    assert_mentions(&refusal.message, &["this process runs an Archive", "the same aeronDirectoryName"]);
    assert!(!site.file("other").exists() && !site.directory().exists());

    // A handle that launches only the driver is on the same one, and another spelling names the same Archive.
    let mut live = source(&json!({"streamId": 1001, "launchEmbeddedDriver": true}));
    let respelt =
        json!({"archiveDirectoryName": site.file("archive/../archive/"), "publishers": "MANY", "recordings": "ALL"});
    let mut follower = source(&catching_up(&stream, respelt));
    send(&mut sinks[1], 0..100);
    assert_numbers(&read_messages(&mut live, 100), 0..100);
    drop((sinks, live));
    assert_numbers(&read_messages(&mut follower, 100), 0..100);
    assert!(Jvm::of(&recordings) == jvm && !jvm.has_ended());
    drop(follower);
    assert!(jvm.has_ended());

    assert_numbers(&replay(&stream), 0..100);
}

#[test]
fn an_archive_that_dies_is_started_again_and_its_handles_go_on() {
    let (site, _collecting) = (Site::new(), logged(""));
    let recordings = site.file("enregistré à Zürich");
    let keys = json!({
        "aeronDirectoryName": site.directory(),
        "archiveDirectoryName": recordings,
        "channel": udp(),
        "streamId": 10,
        "archive": null,
        "archives": [{"controlRequestStreamId": 11, "timeoutMillis": 60_000}],
        "driver": {"termBufferLength": 65536},
    });
    let stream = with(&launching(&site), keys);
    let mut sink = abi::recorder(&stream);
    let mut follower =
        abi::source(&catching_up(&stream, json!({"recordings": "ALL", "deliver": "RECORDED", "skipMissing": true})));
    sink.send_and_flush(0..100);
    assert_numbers(&read_messages(&mut follower, 100), 0..100);

    let mut next = 100;
    let mut recovers_from = |harm: &dyn Fn(Jvm)| {
        let jvm = Jvm::of(&recordings);
        harm(jvm);
        wait_until("the Archive's end", || jvm.has_ended());
        // What is accepted before the sink learns of the loss is reported by the flush, and is sent again.
        wait_until("a recorded message", || sink.offer(&numbered(next, 32)).is_ok() && sink.flush(PATIENCE).is_ok());
        read_through(&mut follower, &mut Vec::new(), next);
        assert_ne!(Jvm::of(&recordings), jvm);
        next += 1;
    };
    recovers_from(&|jvm| jvm.signal(libc::SIGKILL));
    recovers_from(&|_| fs::rename(site.directory(), site.directory().with_extension("gone")).unwrap());
    assert!(logged(&format!("{} has ended", recordings.display())).len() >= 2);
    let mut replayed = numbers(&replay(&with(&stream, json!({"skipMissing": true}))));
    replayed.dedup();
    assert_eq!(replayed, Vec::from_iter(0..102));
}

#[test]
fn two_directories_on_two_drivers_keep_their_own_recordings() {
    let sites = [Site::new(), Site::new()];
    let streams = sites.each_ref().map(|site| with(&launching(site), json!({"aeronDirectoryName": site.directory()})));
    let [mut first, mut second] = streams.each_ref().map(abi::recorder);
    first.send_and_flush(0..10);
    second.send_and_flush(100..110);
    assert_numbers(&replay(&streams[0]), 0..10);
    first.close().unwrap();
    assert!(Jvm::of(&sites[0].file("archive")).has_ended());
    second.send_and_flush(110..120);
    assert_numbers(&replay(&streams[1]), 100..120);
}
