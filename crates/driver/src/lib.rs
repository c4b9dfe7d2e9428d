//! Aeron's C media driver, in this process.

mod cycle;
mod directory;
mod environment;
mod layout;
mod logs;
mod occupant;
mod pinning;
mod queues;
mod resolver;
mod resources;
mod storage;
#[cfg(test)]
mod tests;
mod text;
mod transport;
mod untethered;
mod zeroing;

pub use occupant::{Occupant, check_vacant};

use aconn_base::config::{DriverConfig, IdleStrategy, ThreadingMode};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Result;
use aconn_base::logging;
use aconn_base::os::{self, Access, PerProcess};
use aconn_base::report::lock;
use aconn_protocol::{Fault, Refusal, directory_in_environment};
use aconn_shm::{Cnc, Counter};
use cycle::Cycle;
use directory::Directory;
use pinning::Pinning;
use resources::Resources;
use rusteron_media_driver::bindings as sys;
use std::collections::HashMap;
use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use text::terminated;

/// A directory's driver and how many use it. The lock is held while it starts and stops.
type Slot = Arc<Mutex<(Option<Running>, usize)>>;

/// None is the private directory.
static DRIVERS: PerProcess<Mutex<HashMap<Option<PathBuf>, Slot>>> = PerProcess::new();

/// Held while a driver is set up, which uses statics in Aeron.
static CREATING: PerProcess<Mutex<()>> = PerProcess::new();

const COUNTER_VALUE_BYTES: usize = 128;
/// With its description.
const COUNTER_BYTES: usize = 5 * COUNTER_VALUE_BYTES;

/// One use of an embedded driver. The driver stops when the last is dropped.
pub struct EmbeddedDriver {
    slot: Slot,
    directory: PathBuf,
    /// What starts it again.
    named: Option<PathBuf>,
    config: DriverConfig,
    access: Access,
    pinning: Pinning,
}

impl EmbeddedDriver {
    /// Starts the driver for `directory`, or joins the one that this process runs there.
    pub fn acquire(directory: Option<&Path>, config: &DriverConfig, timeout: Duration) -> Result<Self> {
        let named = directory.map(canonical);
        let slot = {
            let mut drivers = lock(DRIVERS.get());
            drivers.retain(|_, slot| Arc::strong_count(slot) > 1);
            drivers.entry(named.clone()).or_default().clone()
        };
        let mut guard = lock(&slot);
        let (running, users) = &mut *guard;
        let running = match running {
            Some(running) => config.check_against(&running.config).map(|()| running)?,
            None => {
                let config = config.resolved();
                let (access, pinning) = (config.access()?, Pinning::new(&config)?);
                // The new driver may need the room of the last one's logs.
                let mut backoff = Backoff::sleeping_until(Deadline::after(timeout));
                while os::is_unmapping() && backoff.pause() {}
                let directory = Directory::take(directory, access, timeout)?;
                running.insert(Running::start(directory, config, pinning)?)
            }
        };
        *users += 1;
        Ok(Self {
            directory: running.directory.path.clone(),
            slot: slot.clone(),
            named,
            access: running.directory.access,
            config: running.config.clone(),
            pinning: running.pinning.clone(),
        })
    }

    /// Nothing can connect to a driver whose files are deleted, so this starts another. Gives its directory.
    pub fn restart_if_deleted(&self) -> Option<PathBuf> {
        let (running, _) = &mut *self.slot.try_lock().ok()?;
        if let Some(mut deleted) = running.take_if(|running| Cnc::is_missing(&running.directory.path)) {
            deleted.lingering.clear();
        }
        if running.is_none() {
            let started = Directory::take(self.named.as_deref(), self.access, Duration::ZERO)
                .and_then(|directory| Running::start(directory, self.config.clone(), self.pinning.clone()));
            *running = started.inspect_err(|error| logging::warn(format_args!("{error}"))).ok();
        }
        running.as_ref().map(|running| running.directory.path.clone())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Keeps the driver running until it has freed a closed publication's `counter`, or until `deadline`.
    pub fn linger_for(&self, counter: Counter, deadline: Deadline) {
        if let (Some(running), _) = &mut *lock(&self.slot) {
            running.lingering.retain(|(counter, deadline)| counter.is_allocated() && !deadline.has_passed());
            running.lingering.push((counter, deadline));
        }
    }
}

impl Drop for EmbeddedDriver {
    fn drop(&mut self) {
        let (running, users) = &mut *lock(&self.slot);
        *users -= 1;
        running.take_if(|_| *users == 0);
    }
}

/// Where a driver lives when nothing says otherwise: the same place as for Aeron's own clients.
pub fn default_directory() -> PathBuf {
    if let Some(directory) = directory_in_environment() {
        return directory;
    }
    let (mut path, _creating) = ([0; 4096], lock(CREATING.get()));
    // SAFETY: Aeron writes a terminated path of at most the length given.
    unsafe {
        sys::aeron_default_path(path.as_mut_ptr(), path.len());
        text::copy(path.as_ptr()).into()
    }
}

/// One spelling for each directory, whether or not it exists yet.
pub fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone()).components().collect()
}

struct Running {
    context: *mut sys::aeron_driver_context_t,
    driver: *mut sys::aeron_driver_t,
    /// The context points to it.
    transport: Box<transport::Bindings>,
    cycle: *mut Cycle,
    cnc: Option<Cnc>,
    directory: Directory,
    config: DriverConfig,
    pinning: Pinning,
    lingering: Vec<(Counter, Deadline)>,
}

// SAFETY: after `start`, the pointers are used only to stop the driver, which any thread may do.
unsafe impl Send for Running {}

impl Running {
    fn start(directory: Directory, config: DriverConfig, pinning: Pinning) -> Result<Self> {
        let path = directory.path.clone();
        let mut running = Self {
            context: null_mut(),
            driver: null_mut(),
            transport: transport::bindings(&config),
            cycle: null_mut(),
            cnc: None,
            directory,
            config,
            pinning,
            lingering: Vec::new(),
        };
        let check = |result: c_int| {
            if result >= 0 {
                return Ok(());
            }
            let free = os::free_bytes(&path).unwrap_or(0);
            let doing = format_args!("cannot start the embedded driver in {} ({free} bytes free)", path.display());
            Err(Fault::from(Refusal::new(doing, &text::last_error())).into())
        };
        environment::announce(&running.config);
        let counters = running.config.max_counters.map_or_else(|| default_counters(&path), |count| count.size());
        let creating = lock(CREATING.get());
        // SAFETY: each call gets the context or driver made just before it. `running` frees both.
        unsafe {
            // With AERON_EVENT_LOG this starts a thread.
            check(os::with_signals_blocked(|| sys::aeron_driver_context_init(&raw mut running.context)))?;
            check(sys::aeron_driver_context_set_counters_buffer_length(
                running.context,
                counters * COUNTER_VALUE_BYTES,
            ))?;
            let set_directory = |context, path: &Path| {
                check(sys::aeron_driver_context_set_dir(context, terminated(path.as_os_str().as_bytes())?.as_ptr()))
            };
            set_directory(running.context, &running.directory.workshop())?;
            let transport = &raw mut *running.transport;
            check(sys::aeron_driver_context_set_udp_channel_transport_bindings(running.context, transport))?;
            configure(running.context, &running.config, &check)?;
            let longest_file = sys::aeron_cnc_length(running.context).max((*running.context).loss_report_length);
            os::check_file_size(longest_file as u64).map_err(|error| directory::refuse(&path, error))?;
            check(queues::enlarge(running.context, counters))?;
            logs::install(running.context);
            let names = resolver::install(running.context, running.pinning.inherited);
            check(sys::aeron_driver_init(&raw mut running.driver, running.context))?;
            drop(creating);
            queues::guard(running.driver);
            let resources = Resources::new(running.driver, names, running.directory.access, running.pinning.inherited);
            let zeroes_all_logs = running.config.zero_ipc_logs == Some(true);
            running.cycle = Cycle::install(running.driver, resources, zeroes_all_logs);
            set_directory(running.context, &path)?;
            running.cnc = Some(running.directory.open_to_clients()?);
            check(os::with_signals_blocked(|| sys::aeron_driver_start(running.driver, false)))?;
            running.pinning.apply(running.driver)?;
        }
        Ok(running)
    }
}

/// Enough for 1,000 sinks on a stream that 30 sources read, but no more than a sixteenth of a small file system.
fn default_counters(directory: &Path) -> usize {
    let affordable = os::free_bytes(directory).unwrap_or(0) as usize / 16 / COUNTER_BYTES;
    affordable.clamp(DriverConfig::MIN_COUNTERS as usize, 48 * 1024)
}

/// # Safety
/// `context` is open, and no driver uses it yet.
unsafe fn configure(
    context: *mut sys::aeron_driver_context_t,
    config: &DriverConfig,
    check: &dyn Fn(c_int) -> Result<()>,
) -> Result<()> {
    macro_rules! set {
        ($($setter:ident = $value:expr;)*) => {$(
            if let Some(value) = Option::from($value) {
                // SAFETY: the caller's promise. Aeron copies strings.
                check(unsafe { sys::$setter(context, value) })?;
            }
        )*};
    }
    let nanos = |millis: i64| millis as u64 * 1_000_000;
    let threading = config.threading_mode.map(|mode| match mode {
        ThreadingMode::Shared => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_SHARED,
        ThreadingMode::SharedNetwork => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_SHARED_NETWORK,
        ThreadingMode::Dedicated => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_DEDICATED,
    });
    let backoff = (c"backoff", c"10-20-1us-1ms");
    let (idle, idle_arguments) = match config.idle_strategy {
        None | Some(IdleStrategy::Backoff) => backoff,
        Some(IdleStrategy::Sleep) => (c"sleep-ns", c"1ms"),
        Some(IdleStrategy::Yield) => (c"yield", c""),
        Some(IdleStrategy::Spin) => (c"spin", c""),
    };
    let vectors = config.messages_per_send.map(|count| count.0 as u32);
    let client_liveness = config.client_liveness_millis.map(|millis| nanos(millis.0));
    set! {
        // Aeron starts in a directory of its own within ours, which is removed by us only if it is still ours.
        aeron_driver_context_set_dir_delete_on_start = true;
        aeron_driver_context_set_dir_delete_on_shutdown = false;
        aeron_driver_context_set_dir_warn_if_exists = false;
        // A sparse log on a full file system is a SIGBUS at some later write.
        aeron_driver_context_set_term_buffer_sparse_file = false;
        aeron_driver_context_set_perform_storage_checks = true;
        aeron_driver_context_set_low_file_store_warning_threshold = 0u64;
        // Sessions end on this timer, and a close waits for some of its ticks.
        aeron_driver_context_set_timer_interval_ns = nanos(20);
        aeron_driver_context_set_threading_mode = threading;
        aeron_driver_context_set_shared_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_shared_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_sharednetwork_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_sharednetwork_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_sender_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_sender_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_receiver_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_receiver_idle_strategy = idle.as_ptr();
        // On a thread of its own the conductor is off the message path, and is not worth a core.
        aeron_driver_context_set_conductor_idle_strategy_init_args = backoff.1.as_ptr();
        aeron_driver_context_set_conductor_idle_strategy = backoff.0.as_ptr();
        aeron_driver_context_set_term_buffer_length = config.term_buffer_length.map(|length| length.size());
        aeron_driver_context_set_ipc_term_buffer_length = config.ipc_term_buffer_length.map(|length| length.size());
        aeron_driver_context_set_mtu_length = config.mtu_length.map(|length| length.size());
        aeron_driver_context_set_ipc_mtu_length = config.ipc_mtu_length.map(|length| length.size());
        aeron_driver_context_set_socket_so_rcvbuf = config.socket_buffer_length.map(|length| length.size());
        aeron_driver_context_set_rcv_initial_window_length = config.receiver_window_length.map(|length| length.size());
        aeron_driver_context_set_sender_io_vector_capacity = vectors;
        aeron_driver_context_set_receiver_io_vector_capacity = vectors;
        aeron_driver_context_set_network_publication_max_messages_per_send = vectors;
        aeron_driver_context_set_publication_linger_timeout_ns = config.linger_millis.map(|millis| nanos(millis.0));
        aeron_driver_context_set_image_liveness_timeout_ns = config.image_liveness_millis.map(|millis| nanos(millis.0));
        aeron_driver_context_set_client_liveness_timeout_ns = client_liveness;
        // Aeron requires this to be the longer.
        aeron_driver_context_set_publication_unblock_timeout_ns = client_liveness.map(|liveness| liveness / 2 * 3);
    }
    Ok(())
}

impl Drop for Running {
    fn drop(&mut self) {
        // Stopping drains nothing. The closes just sent must take effect, or other processes see no end of stream.
        let mut backoff = Backoff::sleeping_until(Deadline::after(Duration::from_millis(100)));
        while self.cnc.as_ref().is_some_and(Cnc::has_commands_waiting) && backoff.pause() {}
        for (counter, deadline) in &self.lingering {
            let mut backoff = Backoff::sleeping_until(*deadline);
            while counter.is_allocated() && backoff.pause() {}
        }
        // SAFETY: each is closed once, the driver first.
        unsafe {
            if !self.cycle.is_null() {
                Cycle::stop(self.cycle);
            }
            if !self.driver.is_null() {
                sys::aeron_driver_close(self.driver);
            }
            if !self.context.is_null() {
                sys::aeron_driver_context_close(self.context);
            }
        }
        self.directory.remove_if(|| self.cnc.as_ref().is_none_or(Cnc::is_current));
    }
}
