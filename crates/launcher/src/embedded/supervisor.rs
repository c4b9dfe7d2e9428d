//! The thread that starts an embedded Archive, starts it again whenever it ends, and stops it.

use super::running::Running;
use crate::failure::{Cause, Result};
use crate::installation::Installation;
use crate::settings::Settings;
use aconn_base::deadline::Deadline;
use aconn_base::logging::{error, warn};
use aconn_base::os::Cpus;
use aconn_driver::EmbeddedDriver;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The pause before a start doubles between these, until an Archive has run for as long as the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Dropping it stops the Archive, and waits for that.
pub(super) struct Supervisor {
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Supervisor {
    /// Returns once the Archive serves. `driver` runs for as long as the Archive does.
    pub fn start(settings: Settings, driver: Arc<EmbeddedDriver>) -> Result<Self> {
        // The host may change its working directory or its variables before the Archive is started again.
        let installation = Installation::find(settings.jar.as_deref())?.absolute();
        let (is_stopping, (sender, first_start)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let shared = is_stopping.clone();
        let work = move || match Running::start(&settings, &installation, &shared) {
            Ok(running) => {
                _ = sender.send(Ok(()));
                supervise(running, settings, &installation, &driver, &shared);
            }
            Err(failure) => _ = sender.send(Err(failure)),
        };
        // The JVM inherits the thread's CPUs, and must not share one that the caller is pinned to.
        let thread = Cpus::of_process().spawn("aconn-archive", work);
        let thread = thread.map_err(|error| Cause::Machine.because(format_args!("cannot start a thread: {error}")))?;
        let supervisor = Self { is_stopping, thread: Some(thread) };
        first_start.recv().unwrap_or_else(|_| Err(Cause::Machine.because("the Archive's thread has ended")))?;
        Ok(supervisor)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.is_stopping.store(true, Release);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}

fn supervise(
    mut running: Running,
    mut settings: Settings,
    installation: &Installation,
    driver: &EmbeddedDriver,
    is_stopping: &AtomicBool,
) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let began = Instant::now();
        let Err(last_words) = running.serve(is_stopping) else { return };
        warn(format_args!(
            "the embedded Archive in {} has ended ({last_words}), and is started again",
            settings.recordings.display()
        ));
        if began.elapsed() >= LONGEST_PAUSE {
            pause = SHORTEST_PAUSE;
        }
        running = loop {
            let deadline = Deadline::after(pause);
            while !deadline.has_passed() && !is_stopping.load(Acquire) {
                thread::park_timeout(SHORTEST_PAUSE);
            }
            if is_stopping.load(Acquire) {
                return;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
            // A private driver whose files were deleted comes back in another directory.
            if let Some(directory) = driver.restart_if_deleted() {
                settings.driver_directory = directory;
            }
            match Running::start(&settings, installation, is_stopping) {
                Ok(running) => break running,
                Err(failure) => error(format_args!("the embedded Archive is still down: {}", failure.message)),
            }
        };
    }
}
