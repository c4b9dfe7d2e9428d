//! The few process-wide facts that the safe core needs from the C library.

mod access;
mod companion;
mod cpus;
mod inheritance;
mod process;
mod thread;
mod unforked;
mod unmapping;

pub use access::{Access, this_user};
pub use companion::{Companion, Output};
pub use cpus::Cpus;
pub use inheritance::{end_with_this_thread, file_in_memory, hand_down};
pub use process::{LifeLock, has_ended, has_mapped, is_this_process, try_has_mapped, user_of};
pub use unforked::Unforked;
pub use unmapping::{is_unmapping, unmap};

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
pub use thread::thread_pointer;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that is different in a forked child. Unlike `getpid`, it costs no system call.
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

/// Refuses a file longer than this process may make. The kernel would answer with `SIGXFSZ`, which kills.
pub fn check_file_size(length: u64) -> std::io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    if length <= limit.rlim_cur {
        return Ok(());
    }
    let words = format!(
        "it needs a file of {length} bytes, and the driver's process may make none over {} (RLIMIT_FSIZE). Raise that \
         with ulimit -f",
        limit.rlim_cur
    );
    Err(std::io::Error::new(std::io::ErrorKind::FileTooLarge, words))
}

/// Has the kernel drop, before it wakes anybody, each datagram to `socket` that does not begin with `password`.
pub fn require_password(socket: &impl std::os::fd::AsRawFd, password: u64) -> std::io::Result<()> {
    let step = |code: u32, k: u32, steps_to_skip_if_unequal: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: steps_to_skip_if_unequal,
        k,
    };
    let (load, compare) = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K);
    // A load is big-endian, and drops a datagram that is too short for it. The result is how many bytes to keep.
    let mut steps = [
        step(load, 0, 0),
        step(compare, (password >> 32) as u32, 3),
        step(load, 4, 0),
        step(compare, password as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, u32::MAX, 0),
        step(libc::BPF_RET | libc::BPF_K, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (value, length) = ((&raw const program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: the pointer and the length are those of `program`, which the kernel copies with its steps.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, length) };
    if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// The longest IP packet that the route of a connected socket carries, as far as this host knows.
pub fn path_mtu(socket: &std::net::TcpStream) -> Option<u32> {
    use std::os::fd::AsRawFd;
    let is_v4 = socket.local_addr().ok()?.is_ipv4();
    let (level, name) = if is_v4 { (libc::IPPROTO_IP, libc::IP_MTU) } else { (libc::IPPROTO_IPV6, libc::IPV6_MTU) };
    let (mut mtu, mut length) = (0_u32, size_of::<u32>() as libc::socklen_t);
    // SAFETY: the pointer and the length are those of `mtu`.
    let result = unsafe { libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut mtu).cast(), &raw mut length) };
    (result == 0).then_some(mtu)
}

/// Sleeps until `input` can be read. False if `longest` passes first, or a signal comes.
pub fn await_readable(input: &impl std::os::fd::AsRawFd, longest: std::time::Duration) -> bool {
    let mut request = libc::pollfd { fd: input.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let timeout = libc::timespec { tv_sec: longest.as_secs() as i64, tv_nsec: longest.subsec_nanos().into() };
    // SAFETY: the pointers are to one pollfd and one timespec, and the signal mask may be NULL.
    unsafe { libc::ppoll(&raw mut request, 1, &raw const timeout, std::ptr::null()) > 0 }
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
