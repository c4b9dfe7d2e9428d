//! The few process-wide facts that the safe core needs from the C library.

mod access;
mod cpus;
mod thread;

pub use access::{Access, this_user};
pub use cpus::Cpus;
use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
pub use thread::thread_pointer;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes in a forked child. Unlike `getpid`, it costs no system call.
#[inline(always)]
pub fn fork_generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Runs as the library is loaded, so that no fork can come before it or in the middle of it.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_FORKS: extern "C" fn() = {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    extern "C" fn watch_forks() {
        // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
        #[cfg(not(miri))]
        unsafe {
            libc::pthread_atfork(None, None, Some(in_child))
        };
    }
    watch_forks
};

/// A static that a forked child gets afresh, since a thread that the child lacks may have been using the parent's.
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        let generation = fork_generation();
        let known = self.0.load(Acquire);
        // SAFETY: it is NULL or a box that is never freed.
        if let Some((_, value)) = unsafe { known.as_ref() }.filter(|(made_in, _)| *made_in == generation) {
            return value;
        }
        let fresh = Box::into_raw(Box::new((generation, T::default())));
        let kept = self.0.compare_exchange(known, fresh, AcqRel, Acquire).map_or_else(
            |winner| {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
                winner
            },
            |_| fresh,
        );
        // SAFETY: it is a box that is never freed.
        unsafe { &(*kept).1 }
    }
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

/// Whether a process has mapped the file with this inode. None if we may not look.
pub fn has_mapped(pid: i64, inode: u64) -> Option<bool> {
    let inode = inode.to_string();
    let is_its = |line: &[u8]| line.split(|&byte| byte == b' ').nth(4) == Some(inode.as_bytes());
    match std::fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => Some(maps.split(|&byte| byte == b'\n').any(is_its)),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => None,
        Err(_) => Some(false),
    }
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
