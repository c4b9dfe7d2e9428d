//! Starts and stops one run of Aeron's driver.

use super::cycle::Cycle;
use super::directory::{self, Directory};
use super::hooks::Hooks;
use super::pinning::Pinning;
use super::resources::Resources;
use super::settings::{configure, sleeps_until_woken};
use super::sleep::{Sleep, Sockets};
use super::text::{self, terminated};
use super::{environment, logs, queues, resolver, sys, transport};
use aconn_base::config::DriverConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Result;
use aconn_base::os::{self, PerProcess};
use aconn_base::report::lock;
use aconn_protocol::{Fault, Refusal, directory_in_environment};
use aconn_shm::{Cnc, Counter};
use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// Held while a driver is set up, which uses statics in Aeron.
static CREATING: PerProcess<Mutex<()>> = PerProcess::new();

const COUNTER_VALUE_BYTES: usize = size_of::<sys::aeron_counter_value_descriptor_t>();

/// What one counter takes, its description included.
const COUNTER_BYTES: usize = COUNTER_VALUE_BYTES + size_of::<sys::aeron_counter_metadata_descriptor_t>();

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

/// A driver that has been started. Dropping it stops the driver, and removes its files.
pub(super) struct Running {
    context: *mut sys::aeron_driver_context_t,
    driver: *mut sys::aeron_driver_t,
    /// Kept alive here, since the context points to it.
    hooks: Box<Hooks>,
    cycle: *mut Cycle,
    pub directory: Directory,
    pub config: DriverConfig,
    pub pinning: Pinning,
    /// The counters of closed publications that the driver must free before it stops, each with a deadline.
    pub lingering: Vec<(Counter, Deadline)>,
}

// SAFETY: after `start`, the pointers are used only to stop the driver, which any thread may do.
unsafe impl Send for Running {}

impl Running {
    pub fn start(directory: Directory, config: DriverConfig, pinning: Pinning) -> Result<Self> {
        let path = directory.path.clone();
        let mut running = Self {
            context: null_mut(),
            driver: null_mut(),
            hooks: Box::new(Hooks { bindings: transport::bindings(&config), cnc: OnceLock::new(), sockets: None }),
            cycle: null_mut(),
            directory,
            config,
            pinning,
            lingering: Vec::new(),
        };
        if sleeps_until_woken(&running.config) {
            let advice =
                "Let this process open more files (ulimit -n) and Unix sockets, or set driver.idleStrategy to SLEEP";
            let refuse = |error| directory::refuse(&path, format_args!("cannot open its doorbell: {error}. {advice}"));
            running.hooks.sockets = Some(Sockets::open().map_err(refuse)?.into());
        }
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
            // With AERON_EVENT_LOG set, this call starts a thread.
            check(os::with_signals_blocked(|| sys::aeron_driver_context_init(&raw mut running.context)))?;
            check(sys::aeron_driver_context_set_counters_buffer_length(
                running.context,
                counters * COUNTER_VALUE_BYTES,
            ))?;
            let set_directory = |context, path: &Path| {
                check(sys::aeron_driver_context_set_dir(context, terminated(path.as_os_str().as_bytes())?.as_ptr()))
            };
            set_directory(running.context, &running.directory.staging())?;
            let transport = (&raw mut *running.hooks).cast();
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
            let cnc = Arc::new(running.directory.open_to_clients()?);
            _ = running.hooks.cnc.set(cnc.clone());
            // Whoever pins the driver wants its work on that CPU.
            let may_lend = running.config.conductor_cpu.is_none();
            let sleep = running.hooks.sockets.clone().map(|sockets| Sleep::new(sockets, cnc.clone(), may_lend));
            Cycle::serve(running.cycle, cnc, sleep);
            check(os::with_signals_blocked(|| sys::aeron_driver_start(running.driver, false)))?;
            running.pinning.apply(running.driver)?;
        }
        Ok(running)
    }
}

/// How many counters a driver gets by default: enough for 1,000 sinks on a stream that 30 sources read, but no more
/// than fit in a sixteenth of a small file system.
fn default_counters(directory: &Path) -> usize {
    let affordable = os::free_bytes(directory).unwrap_or(0) as usize / 16 / COUNTER_BYTES;
    affordable.clamp(DriverConfig::MIN_COUNTERS as usize, 48 * 1024)
}

impl Drop for Running {
    fn drop(&mut self) {
        let cnc = self.hooks.cnc.get().map(Arc::as_ref);
        // Stopping drains nothing. The closes just sent must take effect, or other processes see no end of stream.
        let mut backoff = Backoff::sleeping_until(Deadline::after(Duration::from_millis(100)));
        while cnc.is_some_and(Cnc::has_commands_waiting) && backoff.pause() {}
        for (counter, deadline) in &self.lingering {
            let mut backoff = Backoff::sleeping_until(*deadline);
            while counter.is_allocated() && backoff.pause() {}
        }
        // SAFETY: each is closed once, the driver first.
        unsafe {
            if !self.cycle.is_null() {
                Cycle::stop(self.cycle, cnc);
            }
            if !self.driver.is_null() {
                sys::aeron_driver_close(self.driver);
            }
            if !self.context.is_null() {
                sys::aeron_driver_context_close(self.context);
            }
        }
        self.directory.remove_if(|| cnc.is_none_or(Cnc::is_current));
    }
}
