//! Real media drivers and Archives, each in a process of its own that ends with the test.

use super::*;
use aconn_base::ids::ProcessId;
use aconn_shm::Cnc;
use aconn_shm::counter_type::ARCHIVE_SESSIONS;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use tempfile::TempDir;

pub const AERON_VERSION: &str = "1.49.3";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The tool under its own name, alone in a directory that can go on the `PATH`.
pub fn aconn_path() -> &'static str {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        // Cargo puts a package's programs two levels above a test's own.
        let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("under-test/aconn");
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        if let Err(error) = std::os::unix::fs::symlink("../aconn-under-test", &path) {
            assert_eq!(error.kind(), std::io::ErrorKind::AlreadyExists, "{error}");
        }
        path
    });
    PATH.to_str().unwrap()
}

pub struct Process(pub Child);

impl Process {
    /// It is killed when this is dropped, or when the thread that started it ends.
    pub fn spawn(command: &mut Command) -> Self {
        let prepare = || {
            // SAFETY: both calls are async-signal-safe, and take no pointers.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // A shell's background jobs ignore SIGINT, and their children would inherit that.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
            }
            Ok(())
        };
        // SAFETY: the hook makes only async-signal-safe calls.
        Self(unsafe { command.pre_exec(prepare) }.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the id is that of our own child, which has not been reaped.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    pub fn wait(&mut self) -> std::process::ExitStatus {
        wait_for("a process to end", || self.0.try_wait().unwrap())
    }

    /// Asks it to shut down, and waits.
    pub fn terminate(mut self) {
        self.signal(libc::SIGTERM);
        self.wait();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    fn await_ready(mut self, what: &str, mut is_ready: impl FnMut(u32) -> bool) -> Self {
        wait_until(what, || self.has_ended() || is_ready(self.0.id()));
        assert_eq!(self.0.try_wait().unwrap(), None, "{what} ended as it started");
        self
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Runs a class of Aeron's jar, or a Java source file.
pub fn java() -> Command {
    java_of(AERON_VERSION)
}

pub fn aeron_jar() -> PathBuf {
    jar_of(AERON_VERSION)
}

pub fn jar_of(aeron_version: &str) -> PathBuf {
    let jar = root().join(format!(".tools/jars/aeron-all-{aeron_version}.jar"));
    assert!(jar.exists(), "the jar of Aeron {aeron_version} is missing: scripts/test.sh fetches it");
    jar
}

pub fn java_of(aeron_version: &str) -> Command {
    let mut command = Command::new("java");
    command.args([
        "--add-opens",
        "java.base/jdk.internal.misc=ALL-UNNAMED",
        "--add-opens",
        "java.base/sun.nio.ch=ALL-UNNAMED",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
    ]);
    command.arg("-cp").arg(jar_of(aeron_version));
    command
}

/// The directories of one media driver and its Archive.
pub struct Site {
    shared_memory: TempDir,
    disk: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let named = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("aconn-test-");
            builder
        };
        Self { shared_memory: named().tempdir_in("/dev/shm").unwrap(), disk: named().tempdir().unwrap() }
    }

    pub fn directory(&self) -> PathBuf {
        self.shared_memory.path().join("driver")
    }

    /// For a test's own files.
    pub fn file(&self, name: &str) -> PathBuf {
        self.disk.path().join(name)
    }

    /// For a handle on a driver in another process.
    pub fn external(&self) -> Value {
        json!({"aeronDirectoryName": self.directory(), "streamId": 1001})
    }

    pub fn embedded(&self) -> Value {
        with(&self.external(), json!({"launchEmbeddedDriver": true}))
    }

    fn has_driver(&self, pid: u32) -> bool {
        Cnc::open(&self.directory())
            .is_ok_and(|cnc| cnc.pid() == ProcessId(i64::from(pid)) && cnc.heartbeat().is_some())
    }

    /// Aeron's C driver. `settings` is a `driver` object.
    pub fn c_driver(&self, settings: Value) -> Process {
        let file = self.file("driver.json");
        std::fs::write(
            &file,
            with(&self.embedded(), json!({"driver": settings, "driverTimeoutMillis": 3000})).to_string(),
        )
        .unwrap();
        let mut command = Command::new(aconn_path());
        Process::spawn(command.args(["driver", "--config"]).arg(file))
            .await_ready("the C driver", |pid| self.has_driver(pid))
    }

    pub fn java_driver(&self, properties: &[&str]) -> Process {
        self.java_driver_of(AERON_VERSION, properties)
    }

    pub fn java_driver_of(&self, aeron_version: &str, properties: &[&str]) -> Process {
        let mut command = java_of(aeron_version);
        command.arg(format!("-Daeron.dir={}", self.directory().display()));
        command.args([
            "-Daeron.threading.mode=SHARED",
            "-Daeron.dir.delete.on.start=true",
            "-Daeron.timer.interval=50ms",
        ]);
        command.args(["-Daeron.ipc.term.buffer.length=4m", "-Daeron.term.buffer.length=2m"]).args(properties);
        Process::spawn(command.arg("io.aeron.driver.MediaDriver"))
            .await_ready("the Java driver", |pid| self.has_driver(pid))
    }

    /// The Java Archive, with `arguments` for `aconn archive`: on a Java driver of its own unless `--attach`.
    pub fn archive(&self, arguments: &[&str]) -> Process {
        let archive_counters = || {
            let cnc = Cnc::open(&self.directory()).ok()?;
            let newest = cnc.counters_of(ARCHIVE_SESSIONS).map(|counter| counter.registration_id()).max();
            Some((cnc.pid(), newest?))
        };
        let before = archive_counters();
        let mut command = Command::new(aconn_path());
        command.arg("archive").arg("--jar").arg(aeron_jar());
        command.arg("--aeron-dir").arg(self.directory()).arg("--archive-dir").arg(self.file("archive"));
        // Many run at once on one disk, and no test cuts the power.
        command.arg("--no-sync");
        command.args(["-Daeron.timer.interval=50ms", "-Daeron.archive.segment.file.length=4m"]);
        // Several start at once, and none runs for long enough to gain from the slower compiler.
        command.env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1");
        command.args(arguments).env("ARCHIVE_CLASSPATH", self.disk.path()).stdout(Stdio::null());
        Process::spawn(&mut command)
            .await_ready("the Archive", |_| archive_counters().is_some_and(|now| Some(now) != before))
    }
}
