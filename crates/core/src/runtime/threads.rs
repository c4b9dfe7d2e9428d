//! Runs each conductor on a thread, for as long as it has handles.

use super::conductor::Conductor;
use super::control::{Control, Phase};
use super::descriptor::Descriptor;
use super::pinning::{Pin, Pinned};
use super::slot::NewHandle;
use aconn_base::deadline::Every;
use aconn_base::error::{Error, Result, Status};
use aconn_base::logging::Lease;
use aconn_base::os::{self, PerProcess};
use aconn_base::report::lock;
use aconn_driver::{EmbeddedDriver, canonical, default_directory};
use aconn_protocol::{Machine, Trust};
use aconn_shm::Counter;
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

/// How long a source may take to close politely.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// Between attempts to start an embedded driver again.
const RESTART_PERIOD: Duration = Duration::from_secs(1);

/// By the driver's directory. None is the private one of embedded drivers.
static THREADS: PerProcess<Mutex<HashMap<Option<PathBuf>, Weak<ConductorThread>>>> = PerProcess::new();

type Arrival = (NewHandle, Option<Weak<EmbeddedDriver>>);

/// It ends when its last handle drops this.
pub(super) struct ConductorThread {
    arrivals: Option<mpsc::Sender<Arrival>>,
    /// A host has woken it. Parking does not tell that from a nap that is over.
    is_asked: Arc<AtomicBool>,
    pub thread: Option<JoinHandle<()>>,
    pub pinned: Mutex<Option<Pinned>>,
}

impl ConductorThread {
    fn find_or_start(key: Option<PathBuf>, directory: PathBuf, trust: Trust) -> Result<Arc<Self>> {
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
            Arc::new(Self { arrivals: Some(sender), is_asked, thread: Some(thread), pinned: Mutex::default() });
        threads.insert(key, Arc::downgrade(&started));
        Ok(started)
    }

    fn wake(&self) {
        self.is_asked.swap(true, AcqRel);
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for ConductorThread {
    fn drop(&mut self) {
        self.arrivals = None;
        self.wake();
        _ = self.thread.take().map(JoinHandle::join);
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
            Ok(Some(next)) => thread::park_timeout(next.saturating_duration_since(Instant::now())),
            Ok(None) => return,
            Err(panic) => conductor.fail_all(&Error::from_panic(&*panic), now),
        }
    }
}

/// Has a handle polled now, from any thread. It keeps neither the handle nor its conductor alive.
pub struct Waker {
    control: Arc<Control>,
    conductor: Option<(Arc<AtomicBool>, thread::Thread)>,
}

impl Waker {
    pub fn wake(&self) {
        self.control.request_poll();
        if let Some((is_asked, thread)) = &self.conductor {
            is_asked.swap(true, AcqRel);
            thread.unpark();
        }
    }
}

/// A handle's place on a conductor. Dropping it closes the handle there. The fields are dropped in this order.
pub struct Registration {
    control: Arc<Control>,
    _pin: Option<Pin>,
    thread: Option<Arc<ConductorThread>>,
    /// The driver stops with its last handle, on the thread that closes that.
    embedded: Option<Arc<EmbeddedDriver>>,
    _log: Option<Lease>,
}

impl Registration {
    /// Returns once the handle has connected. Starting an embedded driver can block, so that is done on this thread.
    pub fn start(handle: NewHandle) -> Result<Self> {
        let (log, connection) = (Lease::take(), &handle.connection);
        let acquire =
            |settings| EmbeddedDriver::acquire(connection.directory.as_deref(), settings, connection.driver_timeout);
        let embedded = connection.embedded.as_ref().map(acquire).transpose()?.map(Arc::new);
        let directory = match &embedded {
            Some(driver) => driver.directory().to_owned(),
            None => connection.directory.clone().unwrap_or_else(default_directory),
        };
        let trust = Trust::of(embedded.as_ref().map(|driver| driver.directory()).or(connection.directory.as_deref()));
        trust.check(&directory)?;
        let is_private = embedded.is_some() && connection.directory.is_none();
        let key = (!is_private).then(|| canonical(&directory));
        let thread = ConductorThread::find_or_start(key, std::path::absolute(&directory).unwrap_or(directory), trust)?;
        let pin = connection.conductor_cpu.map(|cpu| Pin::take(&thread, cpu)).transpose()?;
        let control = handle.control.clone();
        let arrival = (handle, embedded.as_ref().map(Arc::downgrade));
        if thread.arrivals.as_ref().is_none_or(|arrivals| arrivals.send(arrival).is_err()) {
            return Err(Status::Panic.because("the library's thread has ended"));
        }
        thread.wake();
        let registration = Self { control, _pin: pin, thread: Some(thread), embedded, _log: Some(log) };
        match registration.control.await_settled() {
            Phase::Refused(error) => Err(error),
            _ => Ok(registration),
        }
    }

    /// For a handle whose conductor the caller polls. Nothing waits for it.
    pub fn without_thread(control: Arc<Control>) -> Self {
        Self { control, _pin: None, thread: None, embedded: None, _log: None }
    }

    /// Has the handle polled now.
    pub fn wake(&self) {
        self.control.request_poll();
        self.thread.iter().for_each(|thread| thread.wake());
    }

    pub fn waker(&self) -> Waker {
        let parts = |it: &Arc<ConductorThread>| Some((it.is_asked.clone(), it.thread.as_ref()?.thread().clone()));
        Waker { control: self.control.clone(), conductor: self.thread.as_ref().and_then(parts) }
    }

    /// Has the conductor make `descriptor` readable whenever the handle has something for its host.
    pub fn keep_up_to_date(&self, descriptor: &Arc<Descriptor>) {
        _ = self.control.descriptor.set(Arc::downgrade(descriptor));
        self.wake();
    }

    /// Closes the handle, politely until `deadline`.
    pub fn close(&self, deadline: Instant) {
        self.control.request_close(deadline);
        if let Some(thread) = &self.thread {
            thread.wake();
            self.control.await_settled();
        }
    }

    /// Keeps an embedded driver running until it has freed a closed publication's `counter`, or until `deadline`.
    pub fn linger_for(&self, counter: &Counter, deadline: aconn_base::deadline::Deadline) {
        self.embedded.iter().for_each(|driver| driver.linger_for(counter.clone(), deadline));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.close(Instant::now() + CLOSE_TIMEOUT);
        }
    }
}
