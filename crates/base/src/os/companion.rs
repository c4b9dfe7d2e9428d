//! A program that runs beside a host, and of which the host notices nothing.
//!
//! A child would send its host `SIGCHLD`, and hold up the host's `wait`. So a go-between starts the program and exits, which
//! leaves it no child of the host's. The go-between is made with no exit signal, which hides it from both as well.
//!
//! The program's standard input is a pipe that only the host can write to, and the kernel is told to send `SIGKILL` when that
//! end closes. That happens however the host ends or execs, whichever of its threads have ended before, and even while the
//! program is stopped.

use super::{Unforked, await_readable, has_ended, with_signals_blocked};
use crate::ids::ProcessId;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::io::{self, ErrorKind, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;

/// Linux's, which the `libc` crate lacks.
const F_SETSIG: c_int = 10;
/// A service manager sends one of these to all of a service's processes at once, and the host may have work left for this one.
const IGNORED_SIGNALS: [c_int; 2] = [libc::SIGTERM, libc::SIGINT];
const GO_BETWEEN_STACK_BYTES: usize = 256 << 10;

/// It is killed when this is dropped, with any processes that it has started.
pub struct Companion {
    pid: libc::pid_t,
    /// The host's end of its standard input. None once this is being dropped.
    lifeline: Option<Unforked<OwnedFd>>,
    /// Its standard output and standard error.
    output: PipeReader,
}

pub enum Output {
    /// This many bytes have been read.
    Bytes(usize),
    Silence,
    Ended,
}

impl Companion {
    /// Runs the program of `command` with its arguments and variables, in a session of its own, so that a terminal's Ctrl-C
    /// does not reach it. It inherits only `files`, none of which may be a standard descriptor. Its working directory
    /// is the root, since the host's may have been deleted.
    pub fn start(command: &Command, files: &[Unforked<OwnedFd>], umask: u32) -> io::Result<Self> {
        let arguments = Strings::new([command.get_program()].into_iter().chain(command.get_args()))?;
        let variables = Strings::new(variables_of(command))?;
        let ((output, outlet), (mut answers, answer)) = (io::pipe()?, io::pipe()?);
        let (input, lifeline) = new_lifeline()?;
        let mut companion = Self { pid: 0, lifeline: Some(lifeline), output };
        let (outlet, answer) = (copy(outlet)?, copy(answer)?);
        let kept = Vec::from_iter(files.iter().map(|file| file.as_raw_fd()));
        let (input, outlet, answer) = (input.as_raw_fd(), outlet.as_raw_fd(), answer.as_raw_fd());
        run_go_between(&Errand { arguments, variables, input, outlet, answer, kept, umask })?;
        let mut pid_or_error = [0; size_of::<c_int>()];
        if !await_readable(&answers, Duration::ZERO) {
            return Err(io::Error::other("the process that starts it was killed"));
        }
        answers.read_exact(&mut pid_or_error)?;
        match c_int::from_ne_bytes(pid_or_error) {
            pid @ 1.. => companion.pid = pid,
            error => return Err(io::Error::from_raw_os_error(-error)),
        }
        Ok(companion)
    }

    pub fn pid(&self) -> ProcessId {
        ProcessId(self.pid.into())
    }

    /// Waits up to `longest` for it to write or end.
    pub fn read(&mut self, buffer: &mut [u8], longest: Duration) -> Output {
        // A child that the host forked during the start keeps the pipe open, so the pipe alone does not show the end.
        if !await_readable(&self.output, longest) {
            let is_over = has_ended(self.pid()) && !await_readable(&self.output, Duration::ZERO);
            return if is_over { Output::Ended } else { Output::Silence };
        }
        match self.output.read(buffer) {
            Ok(count @ 1..) => Output::Bytes(count),
            Err(error) if error.kind() == ErrorKind::Interrupted => Output::Silence,
            _ => Output::Ended,
        }
    }

    /// Sends `SIGHUP`, and `SIGCONT` in case it is stopped. Call it only before `read` has shown its end, after which its
    /// id can be another's. False if that is not allowed, as after the host has changed its user.
    pub fn ask_to_stop(&self) -> bool {
        // SAFETY: it takes only numbers.
        [libc::SIGHUP, libc::SIGCONT].into_iter().all(|signal| unsafe { libc::kill(self.pid, signal) } == 0)
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        self.lifeline = None;
        if self.pid > 0 {
            // A host that is a container's first process adopts the program after all. For any other this fails at once.
            // SAFETY: the status may be NULL.
            unsafe { libc::waitpid(self.pid, null_mut(), 0) };
        }
    }
}

/// A copy is never a standard descriptor, as the original can be in a host that has closed those.
fn copy(end: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    end.into().try_clone()
}

/// Both ends of a companion's standard input. If a forked child kept the host's, the program would live as long as that.
fn new_lifeline() -> io::Result<(OwnedFd, Unforked<OwnedFd>)> {
    let mut input = None;
    let lifeline = Unforked::new(|| {
        let (reader, writer) = io::pipe()?;
        input = Some(copy(reader)?);
        copy(writer)
    })?;
    Ok((input.ok_or(ErrorKind::NotFound)?, lifeline))
}

/// This process's variables as `NAME=VALUE`, with the changes that `command` makes.
fn variables_of(command: &Command) -> impl Iterator<Item = OsString> {
    let mut variables = BTreeMap::from_iter(std::env::vars_os().map(|(name, value)| (name, Some(value))));
    variables.extend(command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned))));
    variables.into_iter().filter_map(|(name, value)| Some(OsString::from_iter([name, "=".into(), value?])))
}

/// A list of strings as `exec` takes it.
struct Strings {
    pointers: Vec<*mut c_char>,
    _strings: Vec<CString>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let strings = strings.map(|it| CString::new(it.as_ref().as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|it| it.as_ptr().cast_mut()).chain([null_mut()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

/// All that the go-between needs, since it may not allocate.
struct Errand {
    arguments: Strings,
    variables: Strings,
    input: RawFd,
    outlet: RawFd,
    /// Takes the program's process id, or a negated error number. Under Valgrind the go-between shares no memory.
    answer: RawFd,
    kept: Vec<RawFd>,
    umask: u32,
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The go-between shares the host's memory. A fork would copy its page tables, and then fault each page that it writes.
fn run_go_between(errand: &Errand) -> io::Result<()> {
    extern "C" fn go_between(errand: *mut c_void) -> c_int {
        // SAFETY: it is the caller's errand, and the caller's thread stands still until this process has ended.
        let errand = unsafe { &*errand.cast::<Errand>() };
        let answer = errand.run().unwrap_or_else(|error| -error.raw_os_error().unwrap_or(libc::EINVAL));
        // SAFETY: the pointer and the length are those of `answer`.
        unsafe { libc::write(errand.answer, (&raw const answer).cast(), size_of_val(&answer)) };
        0
    }
    let mut stack = vec![0_u128; GO_BETWEEN_STACK_BYTES / size_of::<u128>()];
    let (top, errand) = (stack.as_mut_ptr_range().end.cast(), std::ptr::from_ref(errand).cast_mut().cast());
    with_signals_blocked(|| {
        // SAFETY: the stack is aligned, and outlives the go-between, as the errand does. That takes no lock and allocates
        // nothing, and no handler of the host's runs in it, since it inherits the blocked signals.
        let pid = check(unsafe { libc::clone(go_between, top, libc::CLONE_VM | libc::CLONE_VFORK, errand) })?;
        // SAFETY: the status may be NULL.
        unsafe { libc::waitpid(pid, null_mut(), libc::__WALL) };
        Ok(())
    })
}

impl Errand {
    /// Runs in the go-between, whose descriptors, umask, working directory, signal actions and session are its own. Gives
    /// the program's process id.
    fn run(&self) -> io::Result<c_int> {
        // SAFETY: these take only numbers, but for the pointer to a local and a terminated path.
        unsafe {
            libc::umask(self.umask);
            check(libc::chdir(c"/".as_ptr()))?;
            if matches!(libc::sched_getscheduler(0), libc::SCHED_FIFO | libc::SCHED_RR) {
                libc::sched_setscheduler(0, libc::SCHED_OTHER, &libc::sched_param { sched_priority: 0 });
            }
            let group = check(libc::setsid())?;
            check(libc::fcntl(self.input, libc::F_SETOWN, -group))?;
            check(libc::fcntl(self.input, F_SETSIG, libc::SIGKILL))?;
            check(libc::fcntl(self.input, libc::F_SETFL, libc::O_ASYNC))?;
            for (file, standard) in [(self.input, 0), (self.outlet, 1), (self.outlet, 2)] {
                check(libc::dup2(file, standard))?;
            }
        }
        for_each_descriptor(|number| {
            let is_inherited = number <= libc::STDERR_FILENO || self.kept.contains(&number);
            // SAFETY: it takes only numbers.
            unsafe { libc::fcntl(number, libc::F_SETFD, if is_inherited { 0 } else { libc::FD_CLOEXEC }) };
        })?;
        let (mut attributes, mut signals, mut pid) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        let (attributes, signals, arguments) =
            (attributes.as_mut_ptr(), signals.as_mut_ptr(), &self.arguments.pointers);
        // SAFETY: the attributes and the set are initialised before they are read. Both lists end in NULL, and their strings
        // are terminated.
        let error = unsafe {
            libc::posix_spawnattr_init(attributes);
            libc::sigemptyset(signals);
            libc::posix_spawnattr_setsigmask(attributes, signals);
            libc::sigfillset(signals);
            for signal in IGNORED_SIGNALS {
                libc::signal(signal, libc::SIG_IGN);
                libc::sigdelset(signals, signal);
            }
            libc::posix_spawnattr_setsigdefault(attributes, signals);
            let flags = libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF;
            libc::posix_spawnattr_setflags(attributes, flags as libc::c_short);
            let variables = self.variables.pointers.as_ptr();
            libc::posix_spawn(&raw mut pid, arguments[0], std::ptr::null(), attributes, arguments.as_ptr(), variables)
        };
        if error == 0 { Ok(pid) } else { Err(io::Error::from_raw_os_error(error)) }
    }
}

/// Lists them without allocating. `close_range` would need Linux 5.11.
fn for_each_descriptor(mut visit: impl FnMut(RawFd)) -> io::Result<()> {
    const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);
    // SAFETY: the path is terminated. The descriptor closes with the go-between.
    let directory = check(unsafe { libc::open(c"/proc/self/fd".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) })?;
    let mut buffer = [0_u8; 4096];
    loop {
        // SAFETY: the pointer and the length are those of `buffer`.
        let filled = unsafe { libc::syscall(libc::SYS_getdents64, directory, buffer.as_mut_ptr(), buffer.len()) };
        let mut entries = &buffer[..check(filled as c_int)? as usize];
        if entries.is_empty() {
            return Ok(());
        }
        while !entries.is_empty() {
            let (entry, rest) = entries.split_at(u16::from_ne_bytes([entries[LENGTH], entries[LENGTH + 1]]).into());
            let name = CStr::from_bytes_until_nul(&entry[NAME..]).ok().and_then(|name| name.to_str().ok());
            name.and_then(|name| name.parse().ok()).into_iter().for_each(&mut visit);
            entries = rest;
        }
    }
}
