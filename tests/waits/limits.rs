//! More publishers than a source follows, or than an Archive records.

use crate::absent::await_warning;
use aconn_archives::token::MAX_BOOKMARKS;
use support::publishers::*;

#[test]
fn a_source_that_cannot_follow_every_publisher_fails_and_names_its_limit() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.recordings=300", SHORT_SEGMENTS]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    Operator::of(&stream).start_recording("aeron:ipc");
    let join = |index: usize| {
        let (mut sink, first) = (connected_sink(&stream), index as u64 * PER_PUBLISHER);
        sink.send(first..first + 1);
        sink
    };
    let config = with(&many(&stream, "CATCH_UP"), json!({"name": "crowded", "awaitRecording": true}));
    let mut source = source(&config);
    let (mut sinks, mut seen) = (Vec::new(), Vec::new());
    // One at a time, since an Archive that falls behind its driver fails to begin some recordings.
    for index in 0..MAX_BOOKMARKS {
        sinks.push(join(index));
        seen.extend(read_messages(&mut source, 1));
    }
    assert_eq!(logged("crowded").iter().find(|line| line.contains("at most")), None);

    sinks.push(join(MAX_BOOKMARKS));
    await_warning("crowded", &["208 at most"]);
    let (rest, status) = read_to_failure(&mut source);
    assert_eq!(status, Status::AmbiguousRecording);
    assert_mentions(&source.last_error(), &["209 recordings", "208 at most"]);

    // Its token loses nothing.
    let reached = token(&mut source, ALL);
    drop((source, sinks));
    seen.extend(rest.into_iter().chain(read_some(&resuming(&config, &reached), 1).0));
    assert_whole(&seen, &[1; MAX_BOOKMARKS + 1]);
}

#[test]
fn a_sink_that_the_archive_has_no_room_for_names_the_setting() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC, "record": true}));
    let _sinks: [Publisher; 20] = Publisher::several(&stream);
    let refusal = abi::try_sink(&stream).err().unwrap();
    assert_mentions(&refusal.message, &["20", "aeron.archive.max.concurrent.recordings"]);
}
