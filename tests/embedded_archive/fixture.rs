pub use support::run::*;

use aconn_base::ids::ProcessId;
use aconn_launcher::{Jar, carry_jar};
use std::path::Path;

/// The flags of the tool that `launching` is the keys of.
pub const LAUNCH: &str = "--launch-embedded-archive --archive-directory-name archive";

/// The keys of a handle on stream 1001 with an Archive in the site's directory `archive`, on a private driver.
pub fn launching(site: &Site) -> Value {
    carry_jar(Jar::At(aeron_jar()));
    json!({
        "streamId": 1001,
        "launchEmbeddedArchive": true,
        "archiveDirectoryName": site.file("archive"),
        "archive": {"timeoutMillis": 60_000},
    })
}

pub fn start_tool(site: &Site, arguments: &str) -> Running {
    start_script(site, &format!("AERON_JAR={} exec aconn {arguments}", aeron_jar().display()))
}

pub fn run_tool(site: &Site, arguments: &str) -> Ended {
    start_tool(site, arguments).end()
}

/// The process of the last Archive that was started in a directory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jvm(pub i32);

impl Jvm {
    pub fn of(recordings: &Path) -> Self {
        Self(fs::read_to_string(recordings.join("aconn.pid")).unwrap().trim().parse().unwrap())
    }

    pub fn has_ended(self) -> bool {
        aconn_base::os::has_ended(ProcessId(self.0.into()))
    }

    pub fn signal(self, signal: i32) {
        assert!(self.read("cmdline").contains("AconnLauncher"));
        // SAFETY: it takes only numbers.
        assert_eq!(unsafe { libc::kill(self.0, signal) }, 0);
    }

    /// One of its files in `/proc`.
    pub fn read(self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{name}", self.0)).unwrap()).into_owned()
    }
}

pub fn replay(stream: &Value) -> Vec<Seen> {
    read_to(&mut source(&archived(stream, json!({"recordings": "ALL"}))), ACONN_EVENT_REPLAY_ENDED)
}
