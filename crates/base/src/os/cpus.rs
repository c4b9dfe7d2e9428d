//! Which CPUs a thread may run on.

use super::with_signals_blocked;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{OnceLock, mpsc};
use std::thread::{self, JoinHandle};

/// A set of CPUs, by the kernel's numbers.
#[derive(Clone, Copy)]
pub struct Cpus(libc::cpu_set_t);

/// What `taskset` or a service manager gave the process, before the host pinned threads of its own.
static CPUS_AT_LOAD: OnceLock<Cpus> = OnceLock::new();

#[cfg(not(miri))]
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CPUS: extern "C" fn() = {
    extern "C" fn note_cpus() {
        _ = CPUS_AT_LOAD.set(Cpus::of_task(std::process::id() as libc::pid_t));
    }
    note_cpus
};

impl Cpus {
    pub(crate) const HIGHEST: i64 = libc::CPU_SETSIZE as i64 - 1;

    fn none() -> Self {
        // SAFETY: it is an array of numbers.
        Self(unsafe { std::mem::zeroed() })
    }

    pub fn only(cpu: usize) -> Self {
        let mut cpus = Self::none();
        // SAFETY: it only indexes the array, with a check.
        unsafe { libc::CPU_SET(cpu, &mut cpus.0) };
        cpus
    }

    fn contains(&self, cpu: usize) -> bool {
        // SAFETY: it only indexes the array, with a check.
        unsafe { libc::CPU_ISSET(cpu, &self.0) }
    }

    fn of_task(id: libc::pid_t) -> Self {
        let mut cpus = Self::none();
        // SAFETY: the length is that of the set.
        unsafe { libc::sched_getaffinity(id, size_of_val(&cpus.0), &raw mut cpus.0) };
        cpus
    }

    pub fn of_this_thread() -> Self {
        Self::of_task(0)
    }

    /// Those that the process had before the host pinned any thread.
    pub fn of_process() -> Self {
        CPUS_AT_LOAD.get().copied().unwrap_or_else(Self::of_this_thread)
    }

    pub fn of(thread: &JoinHandle<()>) -> Self {
        let mut cpus = Self::none();
        // SAFETY: a thread that has a handle has not been joined, and the length is that of the set.
        unsafe { libc::pthread_getaffinity_np(thread.as_pthread_t(), size_of_val(&cpus.0), &raw mut cpus.0) };
        cpus
    }

    /// Runs `work` on a new thread with these CPUs. It would otherwise share one that the caller is pinned to.
    pub fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        // Confining a thread that has ended confines the caller, so the thread waits until the sender is dropped.
        let (_sender, receiver) = mpsc::channel::<()>();
        let wait_and_work = move || {
            _ = receiver.recv();
            work();
        };
        let thread = with_signals_blocked(|| thread::Builder::new().name(name.to_owned()).spawn(wait_and_work))?;
        _ = self.confine(&thread);
        Ok(thread)
    }

    pub fn confine(&self, thread: &JoinHandle<()>) -> io::Result<()> {
        // SAFETY: a thread that has a handle has not been joined or detached.
        unsafe { self.confine_pthread(thread.as_pthread_t()) }
    }

    /// # Safety
    /// `thread` has not been joined or detached.
    pub unsafe fn confine_pthread(&self, thread: libc::pthread_t) -> io::Result<()> {
        // SAFETY: the caller's promise, and the length is that of the set.
        match unsafe { libc::pthread_setaffinity_np(thread, size_of_val(&self.0), &raw const self.0) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// Refuses a CPU outside the process's affinity. The kernel would allow it, but an operator set that affinity to
    /// keep the process off other CPUs. Isolated CPUs pass: they are in no process's affinity until it asks for them,
    /// and are there to be pinned to.
    pub fn check_usable(cpu: usize) -> Result<(), String> {
        let isolated = std::fs::read_to_string("/sys/devices/system/cpu/isolated").unwrap_or_default();
        let (at_load, now) = (CPUS_AT_LOAD.get(), Self::of_this_thread());
        let is_usable = |&cpu: &usize| {
            now.contains(cpu) || at_load.is_some_and(|cpus| cpus.contains(cpu)) || is_in_cpu_list(cpu, &isolated)
        };
        if is_usable(&cpu) {
            return Ok(());
        }
        let usable: Vec<_> = (0..=Self::HIGHEST as usize).filter(is_usable).map(|cpu| cpu.to_string()).collect();
        Err(format!("this process may use only these CPUs: {}", usable.join(", ")))
    }
}

/// `list` is as the kernel writes it, such as `2-5,8`.
fn is_in_cpu_list(cpu: usize, list: &str) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&cpu))
    })
}
