//! A real driver, Archive and cluster.

#![allow(dead_code, reason = "each suite uses a part")]

use aeron_connector::*;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server(pub Child);

impl Server {
    pub fn start(script: &str, arguments: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(script);
        Self(Command::new(script).args(arguments).stdout(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// An Archive with a driver of its own.
pub struct Archive {
    _server: Server,
    driver: String,
    _directory: TempDir,
}

impl Archive {
    pub fn start() -> Self {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let [driver, recordings] = ["driver", "archive"].map(|name| directory.path().join(name).display().to_string());
        let server = Server::start("scripts/archive.sh", &["--aeron-dir", &driver, "--archive-dir", &recordings]);
        Self { _server: server, driver, _directory: directory }
    }

    fn json(&self, stream_id: i32) -> String {
        format!(r#"{{"aeronDirectoryName": {:?}, "streamId": {stream_id}, "driverTimeoutMillis": 60000}}"#, self.driver)
    }

    pub fn sink(&self, stream_id: i32) -> SinkConfig {
        let patient = ArchiveConfig::new().timeout_millis(60_000);
        SinkConfig::from_json(&self.json(stream_id)).unwrap().archive(patient).record(true)
    }

    pub fn source(&self, stream_id: i32) -> SourceConfig {
        SourceConfig::from_json(&self.json(stream_id)).unwrap()
    }
}

pub fn pair(stream_id: i32) -> (Sink, Source) {
    let source = Source::open(&SourceConfig::new().stream_id(stream_id).launch_embedded_driver(true)).unwrap();
    let mut sink = Sink::open(&SinkConfig::new().stream_id(stream_id).launch_embedded_driver(true)).unwrap();
    sink.await_connected(PATIENCE).unwrap();
    (sink, source)
}

/// Each message's text and value, until there are that many or the replay ends.
pub fn read(source: &mut Source, count: usize) -> Vec<(String, i64)> {
    let (mut messages, mut has_ended) = (Vec::new(), false);
    while messages.len() < count && !has_ended {
        assert!(source.wait(PATIENCE).unwrap());
        for event in source.poll().unwrap() {
            assert!(!event.is_loss(), "{event:?}");
            has_ended |= event.kind() == EventKind::ReplayEnded;
            messages
                .extend(event.is_message().then(|| (String::from_utf8_lossy(event.payload()).into(), event.value())));
        }
    }
    messages
}

pub fn texts(messages: &[(String, i64)]) -> String {
    Vec::from_iter(messages.iter().map(|(text, _)| text.as_str())).join(" ")
}

/// How many threads of this process wake the tasks that await receipts.
pub fn receipt_threads() -> usize {
    let names =
        std::fs::read_dir("/proc/self/task").unwrap().map(|task| std::fs::read(task.unwrap().path().join("comm")));
    names.flatten().filter(|name| name == b"aconn-receipts\n").count()
}
