//! An Archive that the host launches.

mod support;

use aeron_connector::*;
use std::path::Path;
use support::{Server, read, texts};

#[test]
fn what_a_closed_sink_recorded_is_replayed_by_the_next_archive() {
    assert!(Server::start("scripts/archive.sh", &["--fetch"]).0.wait().unwrap().success());
    let jar = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/jars/aeron-all-1.49.3.jar");
    // SAFETY: this is the program's only test, so no other thread reads the variables.
    unsafe { std::env::set_var("AERON_JAR", jar) };
    let directory = tempfile::tempdir().unwrap();
    let (recordings, patient) = (directory.path().to_str().unwrap(), || ArchiveConfig::new().timeout_millis(60_000));

    let config = SinkConfig::new().launch_embedded_archive(true).archive_directory_name(recordings).archive(patient());
    let mut sink = Sink::open(&config.stream_id(1).record(true).close_timeout_millis(60_000)).unwrap();
    sink.offer(b"buy").unwrap();
    sink.offer(b"sell").unwrap();
    sink.close().unwrap();

    let config = SourceConfig::new().launch_embedded_archive(true).archive_directory_name(recordings);
    let mut replay = Source::open(&config.stream_id(1).archive(patient()).mode(Mode::Archive)).unwrap();
    assert_eq!(texts(&read(&mut replay, usize::MAX)), "buy sell");
}
