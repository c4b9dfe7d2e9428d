//! Runs each conductor on a thread, for as long as it has handles.

use super::conductor::Conductor;
use super::control::Control;
use super::pinning::Pinning;
use super::role::NewHandle;
use super::waker::Waker;
use aconn_base::deadline::Every;
use aconn_base::error::{Error, Result, Status};
use aconn_base::os::{self, PerProcess};
use aconn_base::report::lock;
use aconn_driver::EmbeddedDriver;
use aconn_protocol::{Machine, Trust};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Between attempts to start an embedded driver again.
const RESTART_PERIOD: Duration = Duration::from_secs(1);

/// The conductors of this process, by their driver's directory. None stands for the private directory of an embedded
/// driver.
static THREADS: PerProcess<Mutex<HashMap<Option<PathBuf>, Weak<ConductorThread>>>> = PerProcess::new();

type Arrival = (NewHandle, Option<Weak<EmbeddedDriver>>);

/// A conductor's thread, which ends when its last handle drops this.
pub(super) struct ConductorThread {
    arrivals: Option<mpsc::Sender<Arrival>>,
    /// Set by a host that wakes the thread. `park_timeout` alone does not tell that from a nap that is over.
    is_asked: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    pinning: Pinning,
}

impl ConductorThread {
    pub fn find_or_start(key: Option<PathBuf>, directory: PathBuf, trust: Trust) -> Result<Arc<Self>> {
        let mut threads = lock(THREADS.get());
        threads.retain(|_, thread| thread.strong_count() > 0);
        if let Some(running) = threads.get(&key).and_then(Weak::upgrade) {
            return Ok(running);
        }
        let (sender, arrivals) = mpsc::channel();
        let is_asked = Arc::<AtomicBool>::default();
        let shared = is_asked.clone();
        let builder = thread::Builder::new().name("aconn-conductor".to_owned());
        let thread = os::with_signals_blocked(|| builder.spawn(move || run(directory, trust, &arrivals, &shared)))
            .map_err(|error| Status::DriverRefused.because(format!("cannot start a thread: {error}")))?;
        let started =
            Arc::new(Self { arrivals: Some(sender), is_asked, thread: Some(thread), pinning: Pinning::default() });
        threads.insert(key, Arc::downgrade(&started));
        Ok(started)
    }

    /// The conductor takes the handle when it next wakes. `driver` is the embedded driver that the handle uses, if any.
    pub fn add(&self, handle: NewHandle, driver: Option<Weak<EmbeddedDriver>>) -> Result<()> {
        match &self.arrivals {
            Some(arrivals) if arrivals.send((handle, driver)).is_ok() => Ok(()),
            _ => Err(Status::Panic.because("the library's thread has ended")),
        }
    }

    pub fn waker_for(&self, control: Arc<Control>) -> Waker {
        Waker { control, conductor: Some((self.is_asked.clone(), self.join_handle().thread().clone())) }
    }

    fn join_handle(&self) -> &JoinHandle<()> {
        self.thread.as_ref().expect("a conductor has its thread until it is dropped")
    }
}

impl Drop for ConductorThread {
    fn drop(&mut self) {
        self.arrivals = None;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}

/// Keeps a conductor on one handle's `conductorCpu`, until it is dropped.
pub(super) struct Pin(Arc<ConductorThread>);

impl Pin {
    pub fn take(conductor: &Arc<ConductorThread>, cpu: usize) -> Result<Self> {
        conductor.pinning.hold(conductor.join_handle(), cpu)?;
        Ok(Self(conductor.clone()))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pinning.release(self.0.join_handle());
    }
}

fn run(directory: PathBuf, trust: Trust, arrivals: &mpsc::Receiver<Arrival>, is_asked: &AtomicBool) {
    let machine = Rc::new(Machine::trusting(directory, trust));
    let mut conductor = Conductor::new(machine.clone(), Instant::now());
    let (mut embedded, mut restart) = (Vec::<Weak<EmbeddedDriver>>::new(), Every::new(RESTART_PERIOD, Instant::now()));
    loop {
        let now = Instant::now();
        let turn = AssertUnwindSafe(|| {
            loop {
                let (handle, driver) = match arrivals.try_recv() {
                    Ok(arrival) => arrival,
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return None,
                };
                if let Some(driver) = driver {
                    embedded.retain(|driver| driver.strong_count() > 0);
                    embedded.push(driver);
                    restart.make_due(now);
                }
                conductor.add(handle, now);
            }
            if conductor.lacks_driver()
                && restart.is_due(now)
                && let Some(directory) =
                    embedded.iter().find_map(Weak::upgrade).and_then(|driver| driver.restart_if_deleted())
            {
                machine.move_to(directory);
            }
            if is_asked.swap(false, AcqRel) {
                conductor.note_request(now);
            }
            Some(conductor.poll(now))
        });
        match catch_unwind(turn) {
            Ok(Some(next)) => conductor.sleep(next.saturating_duration_since(Instant::now())),
            Ok(None) => return,
            Err(panic) => conductor.fail_all(&Error::from_panic(&*panic), now),
        }
    }
}
