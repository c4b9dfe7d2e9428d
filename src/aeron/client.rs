//! Aeron's C client, driven by the one thread that made it.

use super::cnc::{Cnc, Counter};
use super::messages::{self, checked, terminated};
use super::sys;
use crate::deadline::{Backoff, Deadline, Every};
use crate::error::{Error, Result, Status};
use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{c_char, c_int, c_void};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io, thread};

/// A driver's heartbeat ticks once a second, so a shorter timeout would take a live driver for dead.
const MIN_HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(1500);
/// How many responses one call of `work` takes.
const MAX_RESPONSES: usize = 1024;
/// A child of the host holds an embedded driver's ports from its fork to its exec, so a busy port is tried this often.
const PORT_RETRIES: u32 = 10;
const PORT_PAUSE: Duration = Duration::from_millis(25);

/// Lets another thread end a client's waits: at once while it connects, and otherwise at the deadline given.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<OnceLock<Deadline>>);

impl Interrupt {
    pub fn raise(&self, finish_by: Deadline) {
        _ = self.0.set(finish_by);
    }

    pub fn deadline(&self) -> Option<Deadline> {
        self.0.get().copied()
    }

    fn error() -> Error {
        Status::InvalidState.because("the handle is closing").for_good()
    }
}

/// Where a driver lives when nothing says otherwise.
pub fn default_directory() -> PathBuf {
    if let Some(directory) = std::env::var_os("AERON_DIR").filter(|directory| !directory.is_empty()) {
        return directory.into();
    }
    let mut path = [0; 4096];
    let _creating = messages::context_lock();
    // SAFETY: Aeron writes a terminated path of at most the length given.
    unsafe {
        sys::aeron_default_path(path.as_mut_ptr(), path.len());
        messages::copy(path.as_ptr()).into()
    }
}

struct Inner {
    context: Cell<*mut sys::aeron_context_t>,
    aeron: Cell<*mut sys::aeron_t>,
    cnc: Arc<Cnc>,
    /// Set if the driver is known to be the process that `cnc.dat` names.
    process: Option<PathBuf>,
    timeout: Duration,
    interrupt: Interrupt,
    is_established: Cell<bool>,
    health_check: RefCell<Every>,
    /// What Aeron passed to the error handler.
    complaint: RefCell<Option<String>>,
    vanished_sessions: Cell<usize>,
    failure: OnceCell<Error>,
    /// What the handlers of abandoned requests point to.
    orphans: RefCell<Vec<Rc<dyn Any>>>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        // SAFETY: every resource holds an Rc of this, so none is left. Both calls accept NULL.
        unsafe {
            sys::aeron_close(self.aeron.get());
            sys::aeron_context_close(self.context.get());
        }
    }
}

/// Replaces Aeron's default handler, which exits the process.
unsafe extern "C" fn on_error(client: *mut c_void, _code: c_int, message: *const c_char) {
    // SAFETY: `client` is the Inner that owns the calling conductor, and the message is terminated.
    let (client, message) = unsafe { (&*client.cast::<Inner>(), messages::copy(message)) };
    // The driver deleted a session's log before Aeron could map it. The other sessions are none the worse.
    if message.starts_with(&format!("({})", libc::ENOENT)) && message.contains("Unable to map raw log") {
        client.vanished_sessions.update(|count| count + 1);
    } else {
        client.complaint.borrow_mut().get_or_insert_with(|| messages::readable(&message));
    }
}

#[derive(Clone)]
pub struct Client(Rc<Inner>);

impl Client {
    pub fn connect(directory: &Path, timeout: Duration, name: &str, interrupt: &Interrupt) -> Result<Self> {
        let cnc = Arc::new(await_driver(directory, timeout, interrupt)?);
        let process = (cnc.is_mapped_by_driver() == Some(true)).then(|| format!("/proc/{}/exe", cnc.pid()).into());
        let inner = Rc::new(Inner {
            context: Cell::new(null_mut()),
            aeron: Cell::new(null_mut()),
            cnc,
            process,
            timeout: timeout.max(MIN_HEARTBEAT_TIMEOUT),
            interrupt: interrupt.clone(),
            is_established: Cell::new(false),
            health_check: RefCell::new(Every::new(Duration::from_millis(20))),
            complaint: RefCell::default(),
            vanished_sessions: Cell::new(0),
            failure: OnceCell::new(),
            orphans: RefCell::default(),
        });
        let path = terminated(directory.as_os_str().as_bytes())?;
        let name = terminated(crate::report::clip(&format!("aconn {}", crate::report::printable(name)), 99))?;
        let doing = format_args!("cannot connect to the media driver in {}", directory.display());
        let check = |result| checked(result, Status::DriverLost, doing);
        // SAFETY: each call gets the context or client made just before it. `inner` outlives both, and frees them.
        unsafe {
            let creating = messages::context_lock();
            check(sys::aeron_context_init(inner.context.as_ptr()))?;
            drop(creating);
            let context = inner.context.get();
            check(sys::aeron_context_set_dir(context, path.as_ptr()))?;
            check(sys::aeron_context_set_client_name(context, name.as_ptr()))?;
            check(sys::aeron_context_set_driver_timeout_ms(context, inner.timeout.as_millis() as u64))?;
            check(sys::aeron_context_set_use_conductor_agent_invoker(context, true))?;
            check(sys::aeron_context_set_pre_touch_mapped_memory(context, false))?;
            check(sys::aeron_context_set_keepalive_interval_ns(context, 100_000_000))?;
            check(sys::aeron_context_set_error_handler(context, Some(on_error), Rc::as_ptr(&inner).cast_mut().cast()))?;
            check(sys::aeron_init(inner.aeron.as_ptr(), context))?;
            check(sys::aeron_start(inner.aeron.get()))?;
        }
        let client = Self(inner);
        // Otherwise Aeron and this library might have mapped the files of two different drivers.
        if client.cnc().is_current() { Ok(client) } else { Err(client.lost("it was replaced")) }
    }

    pub(super) fn raw(&self) -> *mut sys::aeron_t {
        self.0.aeron.get()
    }

    pub fn cnc(&self) -> &Arc<Cnc> {
        &self.0.cnc
    }

    pub fn id(&self) -> i64 {
        // SAFETY: the client is open until the last Rc goes.
        unsafe { sys::aeron_client_id(self.raw()) }
    }

    /// From now on an interrupt leaves time to close politely.
    pub fn mark_established(&self) {
        self.0.is_established.set(true);
    }

    /// How many sessions have come and gone, since the last call, too quickly for Aeron to announce them.
    pub fn take_vanished_sessions(&self) -> usize {
        self.0.vanished_sessions.take()
    }

    fn lost(&self, cause: impl Display) -> Error {
        let directory = self.cnc().directory().display();
        let error = Status::DriverLost.because(format!("lost the media driver in {directory}: {cause}"));
        self.0.failure.get_or_init(|| error).clone()
    }

    /// Sends keep-alives and takes the driver's responses. True if there are more to take.
    pub fn work(&self) -> Result<bool> {
        self.check()?;
        // Each call takes one response, and the responses to every client of the driver come here.
        // SAFETY: the client is open, and this is the only thread that uses it.
        let responses = (0..MAX_RESPONSES).take_while(|_| unsafe { sys::aeron_main_do_work(self.raw()) } > 0).count();
        self.check().map(|()| responses == MAX_RESPONSES)
    }

    /// Fails once the driver is lost or a wait should end.
    pub fn check(&self) -> Result<()> {
        let inner = &*self.0;
        if let Some(failure) = inner.failure.get() {
            return Err(failure.clone());
        }
        if inner.interrupt.deadline().is_some_and(|deadline| !inner.is_established.get() || deadline.has_passed()) {
            return Err(Interrupt::error());
        }
        let complaint = inner.complaint.take();
        // SAFETY: a client that has failed is marked closed, but not freed.
        if unsafe { sys::aeron_is_closed(self.raw()) } {
            return Err(self.lost(complaint.as_deref().unwrap_or("Aeron closed the client")));
        }
        // Aeron would carry on, but without whatever it failed to set up, such as a session.
        if let Some(complaint) = complaint {
            let error = messages::refusal(Status::DriverRefused, "Aeron reported an error", &complaint);
            return Err(inner.failure.get_or_init(|| error).clone());
        }
        if !inner.health_check.borrow_mut().is_due() {
            return Ok(());
        }
        // Aeron takes the whole timeout to notice any of these, and accepts messages all the while.
        let has_exited = |exe: &PathBuf| fs::read_link(exe).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        if inner.cnc.heartbeat().is_none() {
            Err(self.lost("it has shut down"))
        } else if inner.process.as_ref().is_some_and(has_exited) && inner.cnc.is_mapped_by_driver() == Some(false) {
            Err(self.lost("its process has ended"))
        } else if !inner.cnc.is_current() {
            Err(self.lost("its files were deleted or replaced"))
        } else {
            Ok(())
        }
    }

    /// Keeps the client alive until `ready` gives a value. None if the deadline passes first.
    pub fn wait_for<T>(&self, deadline: Deadline, mut ready: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        // The answer comes from another thread or process, which may need this core.
        let mut backoff = Backoff::sleeping_until(deadline);
        loop {
            self.work()?;
            if let Some(value) = ready()? {
                return Ok(Some(value));
            }
            if !backoff.pause() {
                return Ok(None);
            }
        }
    }

    /// Waits for an answer from the driver. `poll` gives 0 until there is one, and a negative number for a refusal.
    pub(super) fn await_answer(&self, doing: impl Display, mut poll: impl FnMut() -> Result<c_int>) -> Result<()> {
        match self.wait_for(Deadline::after(self.0.timeout), || Ok((poll()? > 0).then_some(())))? {
            Some(()) => Ok(()),
            None => Err(self.lost(format_args!("{doing}: no answer within driverTimeoutMillis"))),
        }
    }

    /// Sends a request with `begin`, and passes what that made to `poll` until the driver has answered.
    pub(super) fn request<A>(
        &self,
        doing: impl Display,
        mut begin: impl FnMut(*mut *mut A) -> c_int,
        mut poll: impl FnMut(*mut A) -> c_int,
    ) -> Result<()> {
        let mut backoff = Backoff::sleeping_until(Deadline::after(self.0.timeout));
        let mut port_retries = if self.cnc().pid() == i64::from(std::process::id()) { PORT_RETRIES } else { 0 };
        loop {
            // When Aeron finds the command buffer full, it frees a record that it goes on using.
            self.await_answer(&doing, || Ok(c_int::from(self.cnc().has_room_for_command())))?;
            let mut pending = null_mut();
            checked(begin(&raw mut pending), Status::DriverRefused, &doing)?;
            match self.await_answer(&doing, || checked(poll(pending), Status::DriverRefused, &doing)) {
                // The driver is still closing the socket's last user.
                Err(error) if error.message.contains("please retry") && backoff.pause() => {}
                Err(error) if error.message.contains("already in use") && port_retries > 0 => {
                    port_retries -= 1;
                    self.wait_for(Deadline::after(PORT_PAUSE), || Ok(None::<()>))?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Keeps `data` for as long as Aeron could call a handler with it.
    pub(super) fn adopt(&self, data: Rc<dyn Any>) {
        self.0.orphans.borrow_mut().push(data);
    }

    /// Adds a counter, which lasts as long as the client.
    pub fn add_counter(&self, type_id: i32, key: &[u8], label: &str) -> Result<Counter> {
        let label = crate::report::clip(label, 380);
        let mut counter = null_mut();
        self.request(
            "cannot add a counter",
            // SAFETY: Aeron copies the key and the label, whose lengths are given.
            |pending| unsafe {
                let (text, length) = (label.as_ptr().cast(), label.len());
                sys::aeron_async_add_counter(pending, self.raw(), type_id, key.as_ptr(), key.len(), text, length)
            },
            // SAFETY: `request` stops polling once there is an answer.
            |pending| unsafe { sys::aeron_async_add_counter_poll(&raw mut counter, pending) },
        )?;
        // SAFETY: the constants are plain numbers, and the counter is open.
        let constants = unsafe {
            let mut constants = std::mem::zeroed();
            sys::aeron_counter_constants(counter, &raw mut constants);
            constants
        };
        self.counter(constants.counter_id)
    }

    pub(super) fn counter(&self, id: i32) -> Result<Counter> {
        Counter::new(self.cnc(), id).ok_or_else(|| self.lost(format_args!("it gave the unknown counter {id}")))
    }
}

/// Aeron's own wait cannot be interrupted, has no deadline for a truncated file, and accepts a driver just killed.
fn await_driver(directory: &Path, timeout: Duration, interrupt: &Interrupt) -> Result<Cnc> {
    let deadline = Deadline::after(timeout);
    let mut first_beat = None;
    loop {
        let cause = match Cnc::open(directory) {
            Err(error) => format!("cnc.dat: {error}"),
            Ok(cnc) => {
                let is_fresh = cnc.heartbeat_age().is_some_and(|age| age < timeout.max(MIN_HEARTBEAT_TIMEOUT));
                let has_ticked = *first_beat.get_or_insert(cnc.heartbeat()) != cnc.heartbeat();
                if is_fresh && (has_ticked || cnc.is_mapped_by_driver() != Some(false)) {
                    return Ok(cnc);
                }
                format!("the one that was there, process {}, has stopped", cnc.pid())
            }
        };
        if interrupt.deadline().is_some() {
            return Err(Interrupt::error());
        }
        if deadline.has_passed() {
            return Err(Status::DriverLost.because(format!(
                "no media driver in {} after {} ms ({cause}). Start one there with `aconn driver`, correct \
                 aeronDirectoryName, or set launchEmbeddedDriver",
                directory.display(),
                timeout.as_millis()
            )));
        }
        thread::park_timeout(deadline.remaining().min(Duration::from_millis(10)));
    }
}
