//! The few process-wide facts that the safe core needs from the C library.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes in a forked child. Unlike `getpid`, it costs no system call.
#[inline(always)]
pub fn fork_generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Must run before a `fork_generation` is remembered.
pub fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Threads started within `spawn` inherit a mask that leaves the host's signals to the host's threads.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut blocked, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: sigfillset initialises `blocked`, and pthread_sigmask initialises `previous`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // A fault that is blocked kills the process without running the host's handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), previous.as_mut_ptr());
    }
    let result = spawn();
    // SAFETY: `previous` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
    result
}

/// The room left on the file system that holds `path`, or would hold it.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let existing = path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let path = CString::new(existing.as_os_str().as_bytes()).ok()?;
    let mut facts = MaybeUninit::uninit();
    // SAFETY: the path is terminated, and a result of 0 means that `facts` was filled in.
    let facts = unsafe { (libc::statvfs(path.as_ptr(), facts.as_mut_ptr()) == 0).then(|| facts.assume_init()) }?;
    Some(facts.f_bavail * facts.f_frsize)
}

/// Whether the reader of a pipe has gone, so that a write would fail.
pub fn has_lost_reader(output: &impl std::os::fd::AsRawFd) -> bool {
    let mut request = libc::pollfd { fd: output.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the pointer is to one pollfd, and the call does not wait.
    unsafe { libc::poll(&raw mut request, 1, 0) > 0 && request.revents & (libc::POLLERR | libc::POLLHUP) != 0 }
}
