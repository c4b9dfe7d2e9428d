//! One Archive, with Aeron's default limits, for all the tests of a suite that do it no harm.

use super::*;
use std::path::PathBuf;
use std::sync::atomic::AtomicI32;
use std::sync::{Condvar, OnceLock, mpsc};

/// So that the Archive's 20 recordings and 20 replays are enough, however many cores run tests.
const TESTS_AT_ONCE: usize = 3;

static RUNNING: Mutex<Vec<(Process, Site)>> = Mutex::new(Vec::new());
static USERS: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// A test's turn, which lasts as long as its thread.
struct Turn;

impl Turn {
    fn take() -> Self {
        *USERS.1.wait_while(USERS.0.lock().unwrap(), |users| *users == TESTS_AT_ONCE).unwrap() += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *USERS.0.lock().unwrap() -= 1;
        USERS.1.notify_one();
    }
}

struct Addresses {
    driver: PathBuf,
    recordings: PathBuf,
    control: String,
}

pub struct SharedArchive {
    properties: &'static [&'static str],
    started: OnceLock<Addresses>,
}

impl SharedArchive {
    pub const fn new(properties: &'static [&'static str]) -> Self {
        Self { properties, started: OnceLock::new() }
    }

    fn start(properties: &'static [&'static str]) -> Addresses {
        extern "C" fn clean_up() {
            RUNNING.lock().unwrap().clear();
        }
        let (ready, started) = mpsc::channel();
        // A process ends with the thread that started it, so this thread stays.
        std::thread::spawn(move || {
            let (site, control) = (Site::new(), endpoint());
            // The Archive takes this from its driver's defaults, which a test may change.
            let requests = format!("{control}|reliable=true");
            let archive = site.archive(&[&["--udp", &requests], properties].concat());
            let addresses = Addresses { driver: site.directory(), recordings: site.file("archive"), control };
            RUNNING.lock().unwrap().push((archive, site));
            // SAFETY: the hook is a plain function, which lasts as long as the process.
            unsafe { libc::atexit(clean_up) };
            ready.send(addresses).unwrap();
            loop {
                std::thread::park();
            }
        });
        started.recv().expect("the Archive starts")
    }

    fn addresses(&self) -> &Addresses {
        self.started.get_or_init(|| Self::start(self.properties))
    }

    /// A stream that no other test uses. Call it on the test's own thread.
    pub fn stream(&self, channel: &str) -> Value {
        static NEXT: AtomicI32 = AtomicI32::new(2000);
        thread_local!(static TURN: Turn = Turn::take());
        TURN.with(|_| ());
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        json!({"aeronDirectoryName": self.addresses().driver, "channel": channel, "streamId": id})
    }

    pub fn udp_control(&self) -> Value {
        control_at(&self.addresses().control)
    }

    /// The file of the segment that begins at `position`.
    pub fn segment_file(&self, recording_id: i64, position: i64) -> PathBuf {
        self.addresses().recordings.join(format!("{recording_id}-{position}.rec"))
    }
}

/// The `archive` object that reaches an Archive over UDP.
pub fn control_at(endpoint: &str) -> Value {
    json!({"controlRequestChannel": format!("aeron:udp?endpoint={endpoint}"), "controlResponseChannel": ANY_PORT})
}
