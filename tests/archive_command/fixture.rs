//! Archives whose output and exit codes the tests can see.

use aconn_shm::Cnc;
pub use support::run::*;

pub const READY: &str = "the Archive is ready";

/// `before` is shell text that sets the process up, such as its umask.
pub fn start_archive_after(site: &Site, before: &str, arguments: &str) -> Running {
    let java = "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1";
    let usual = format!("--jar {} --archive-dir archive -Daeron.archive.segment.file.length=4m", aeron_jar().display());
    start_script(site, &format!("{before}\n{java} exec aconn archive {usual} {arguments}"))
}

pub fn start_archive(site: &Site, arguments: &str) -> Running {
    start_archive_after(site, "", arguments)
}

#[track_caller]
pub fn ready(mut archive: Running) -> Running {
    wait_until("the Archive", || archive.process.has_ended() || archive.stderr().contains(READY));
    assert!(!archive.process.has_ended(), "{}", archive.stderr());
    archive
}

#[track_caller]
pub fn archive(site: &Site, arguments: &str) -> Running {
    ready(start_archive(site, arguments))
}

/// Aeron's own Archive and driver on the site's directories, with no checksums, as the first release ran them.
pub fn plain_archive(site: &Site, properties: &[&str]) -> Process {
    let mut command = java();
    command.arg(format!("-Daeron.dir={}", site.directory().display())).args([
        "-Daeron.archive.dir=archive",
        "-Daeron.threading.mode=SHARED",
        "-Daeron.archive.threading.mode=SHARED",
        "-Daeron.ipc.term.buffer.length=4m",
        "-Daeron.archive.segment.file.length=4m",
        "-Daeron.archive.control.channel.enabled=false",
    ]);
    command.args(["replication", "control.response"].map(|name| format!("-Daeron.archive.{name}.channel={ANY_PORT}")));
    command.args(properties).arg("io.aeron.archive.ArchivingMediaDriver").current_dir(site.file(""));
    let process = Process::spawn(&mut command);
    let has_archive = |cnc: Cnc| cnc.has_archive();
    wait_until("Aeron's Archive", || Cnc::open(&site.directory()).is_ok_and(has_archive));
    process
}

pub fn stream(site: &Site, stream_id: i32) -> Value {
    with(&site.external(), json!({"streamId": stream_id}))
}

pub fn replay(stream: &Value) -> Vec<Seen> {
    read_to(&mut abi::source(&archived(stream, json!({"recordings": "ALL"}))), ACONN_EVENT_REPLAY_ENDED)
}

#[track_caller]
pub fn assert_records(stream: &Value) {
    record(stream, 0..10);
    assert_numbers(&replay(stream), 0..10);
}

/// It fails at once if the Archive starts.
#[track_caller]
pub fn refused(mut archive: Running) -> Ended {
    wait_until("its verdict", || archive.process.has_ended() || archive.stderr().contains(READY));
    assert!(!archive.stderr().contains(READY), "{}", archive.stderr());
    archive.end()
}
