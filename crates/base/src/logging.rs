//! The log: any thread queues a line, and one thread of ours delivers it.
//!
//! Standard error may be a pipe that is full or has no reader, and a handler may block. Only that thread meets them.
//! The `log` crate is not used, since its one logger belongs to a Rust host, and would run on the conductor.

use crate::os::{self, PerProcess};
use crate::sync::lock;
use crate::text::{clip, printable};
use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::AcqRel, Ordering::Acquire, Ordering::Release};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const MAX_LINES: usize = 1024;
const MAX_LINE_BYTES: usize = 8192;
/// Once a line has waited this long the destination counts as stuck, and nothing waits for it.
const PATIENCE: Duration = Duration::from_secs(1);

/// The numbers are the C API's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Error = 1,
    Warn = 2,
    Info = 3,
}

impl Level {
    fn is_wanted(self) -> bool {
        self as u8 <= MAX_LEVEL.load(Acquire)
    }

    pub fn name(self) -> &'static str {
        ["ERROR", "WARN", "INFO"][self as usize - 1]
    }
}

/// Takes a level and one line, which has no control characters.
pub type Destination = Box<dyn Fn(Level, &str) + Send + Sync>;

/// The host's log handler, or NULL for standard error. It is used under the state's lock, but kept outside the state,
/// since a forked child inherits the handler and gets a new state.
static DESTINATION: AtomicPtr<Destination> = AtomicPtr::new(null_mut());
static MAX_LEVEL: AtomicU8 = AtomicU8::new(Level::Warn as u8);
static SHARED: PerProcess<Shared> = PerProcess::new();

/// Takes a level and one line, on the thread that logs it.
pub type Diversion = fn(Level, &str);

thread_local! {
    /// Where this thread sends its lines, if not to the queue. The value has no destructor, since one
    /// would keep the library from being unloaded.
    static DIVERSION: Cell<Option<Diversion>> = const { Cell::new(None) };
}

/// Keeps the log's thread running. Each open handle holds one.
pub struct Lease {
    fork_generation: u32,
}

impl Lease {
    pub fn take() -> Self {
        let shared = SHARED.get();
        let mut state = shared.lock();
        state.leases += 1;
        shared.start_thread(&mut state);
        Self { fork_generation: os::fork_generation() }
    }
}

impl Drop for Lease {
    /// Waits until the queued lines are delivered, and the last lease also until the thread ends. Neither waits for a
    /// destination that is stuck.
    fn drop(&mut self) {
        if self.fork_generation != os::fork_generation() {
            return;
        }
        let shared = SHARED.get();
        let mut state = shared.flush(shared.lock());
        state.leases -= 1;
        shared.has_work.notify_one();
        state = shared.wait_briefly(state, |state| state.leases == 0 && matches!(state.thread, Thread::Running(_)));
        if let Some(ended) = state.thread.take_ended() {
            drop(state);
            _ = ended.join();
        }
    }
}

/// Sends the log to `destination`, or with None to standard error. Once this returns, the previous destination is not
/// running and never will again.
pub fn set_destination(destination: Option<Destination>, max_level: Option<Level>) {
    let shared = SHARED.get();
    let state = shared.flush(shared.lock());
    let previous = DESTINATION.swap(destination.map_or(null_mut(), |new| Box::into_raw(Box::new(new))), AcqRel);
    set_max_level(max_level);
    let call = state.handler_call;
    drop(shared.has_progressed.wait_while(state, |state| call.is_some() && state.handler_call == call));
    if !previous.is_null() {
        // SAFETY: it came from Box::into_raw, and the one call that could have been using it has returned.
        drop(unsafe { Box::from_raw(previous) });
    }
}

/// This thread's lines bypass the queue, until it passes None. The simulator puts them in the story of its run.
pub fn divert_this_thread(diversion: Option<Diversion>) {
    DIVERSION.set(diversion);
}

/// With None, nothing is logged.
pub fn set_max_level(max_level: Option<Level>) {
    MAX_LEVEL.store(max_level.map_or(0, |level| level as u8), Release);
}

pub fn error(text: impl Display) {
    log(Level::Error, text);
}

pub fn warn(text: impl Display) {
    log(Level::Warn, text);
}

pub fn info(text: impl Display) {
    log(Level::Info, text);
}

fn log(level: Level, text: impl Display) {
    if !level.is_wanted() {
        return;
    }
    let text = clip(&printable(&text.to_string()), MAX_LINE_BYTES).to_owned();
    if let Some(diversion) = DIVERSION.get() {
        return diversion(level, &text);
    }
    let shared = SHARED.get();
    let mut state = shared.lock();
    state.queue.push(level, text);
    shared.start_thread(&mut state);
    shared.has_work.notify_one();
}

/// Waits until the queued lines are delivered, unless the destination is stuck.
pub fn flush() {
    let shared = SHARED.get();
    drop(shared.flush(shared.lock()));
}

#[derive(Default)]
struct Shared {
    /// Never held while a line is being delivered.
    state: Mutex<State>,
    has_work: Condvar,
    has_progressed: Condvar,
}

#[derive(Default)]
struct State {
    queue: Queue,
    leases: usize,
    thread: Thread,
    /// The number of the line that a handler is being called with.
    handler_call: Option<u64>,
}

#[derive(Default)]
enum Thread {
    #[default]
    Absent,
    Running(JoinHandle<()>),
    Ended(JoinHandle<()>),
}

impl Thread {
    fn end(&mut self) {
        if let Self::Running(handle) = std::mem::take(self) {
            *self = Self::Ended(handle);
        }
    }

    fn take_ended(&mut self) -> Option<JoinHandle<()>> {
        match std::mem::take(self) {
            Self::Ended(handle) => return Some(handle),
            other => *self = other,
        }
        None
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// If the thread cannot be started, the lines stay queued, and the next line tries again.
    fn start_thread(&'static self, state: &mut State) {
        if !matches!(state.thread, Thread::Running(_)) {
            let spawn = || thread::Builder::new().name("aconn-log".to_owned()).spawn(|| self.deliver_lines());
            state.thread = os::with_signals_blocked(spawn).map_or(Thread::Absent, Thread::Running);
        }
    }

    fn flush<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let end = state.queue.delivered + state.queue.lines.len() as u64;
        self.wait_briefly(state, |state| state.queue.delivered < end)
    }

    fn wait_briefly<'a>(
        &self,
        state: MutexGuard<'a, State>,
        must_wait: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waited = state.queue.lines.front().map_or(Duration::ZERO, |oldest| oldest.queued_at.elapsed());
        let outcome = self.has_progressed.wait_timeout_while(state, PATIENCE.saturating_sub(waited), must_wait);
        outcome.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Returns when there are no lines and no leases.
    fn deliver_lines(&self) {
        loop {
            let is_idle = |state: &mut State| state.queue.lines.is_empty() && state.leases > 0;
            let mut state = self.has_work.wait_while(self.lock(), is_idle).unwrap_or_else(PoisonError::into_inner);
            let Some(Line { level, text, .. }) = state.queue.lines.front().cloned() else {
                state.thread.end();
                self.has_progressed.notify_all();
                return;
            };
            // SAFETY: `set_destination` frees it only after `handler_call` has changed.
            let handler = unsafe { DESTINATION.load(Acquire).as_ref() };
            state.handler_call = handler.map(|_| state.queue.delivered);
            let is_wanted = level.is_wanted();
            drop(state);
            match handler {
                _ if !is_wanted => {}
                Some(handler) => _ = catch_unwind(AssertUnwindSafe(|| handler(level, &text))),
                None => write_to_stderr(format!("aconn {}: {text}\n", level.name()).as_bytes()),
            }
            let mut state = self.lock();
            state.handler_call = None;
            state.queue.finish_first();
            self.has_progressed.notify_all();
        }
    }
}

#[derive(Clone)]
struct Line {
    level: Level,
    text: String,
    queued_at: Instant,
    /// How many lines after this one found no room.
    dropped: u64,
}

/// The lines to be delivered. Each stays here until its delivery is over.
#[derive(Default)]
struct Queue {
    lines: VecDeque<Line>,
    delivered: u64,
}

impl Queue {
    fn push(&mut self, level: Level, text: String) {
        // A flood of warnings leaves room for errors.
        let is_full = self.lines.len() >= if level == Level::Error { 2 * MAX_LINES } else { MAX_LINES };
        match self.lines.back_mut() {
            Some(last) if is_full => last.dropped += 1,
            _ => self.lines.push_back(Line { level, text, queued_at: Instant::now(), dropped: 0 }),
        }
    }

    fn finish_first(&mut self) {
        self.delivered += 1;
        if let Some(line @ Line { dropped: 1.., .. }) = self.lines.pop_front() {
            let text =
                format!("{} log lines were dropped: the log handler or standard error is too slow", line.dropped);
            self.lines.push_front(Line { level: Level::Warn, text, dropped: 0, ..line });
        }
    }
}

/// Does without `io::stderr`, whose lock a fork could leave held.
fn write_to_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length are those of one slice.
        let written = unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error().kind()) {
            Ok(length @ 1..) => bytes = &bytes[length..],
            Err(io::ErrorKind::Interrupted) => {}
            Err(io::ErrorKind::WouldBlock) => {
                let mut request = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
                // SAFETY: the pointer is to one pollfd.
                unsafe { libc::poll(&raw mut request, 1, -1) };
            }
            Err(io::ErrorKind::BrokenPipe) => return discard_sigpipe(),
            _ => return,
        }
    }
}

/// Takes the SIGPIPE of a failed write. That signal is blocked on the log's thread, so it would otherwise stay pending.
fn discard_sigpipe() {
    // SAFETY: zeroes are an empty set of signals and a time of 0, so the call does not wait.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigaddset(&raw mut signals, libc::SIGPIPE);
        libc::sigtimedwait(&raw const signals, null_mut(), &std::mem::zeroed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_counts_what_it_drops_in_place_and_still_takes_errors() {
        let mut queue = Queue::default();
        (0..MAX_LINES + 7).for_each(|number| queue.push(Level::Warn, number.to_string()));
        queue.push(Level::Error, "finished".to_owned());
        let next = || queue.lines.front().map(|line| line.text.clone()).inspect(|_| queue.finish_first());
        let texts: Vec<_> = std::iter::from_fn(next).collect();
        let (kept, rest) = texts.split_at(MAX_LINES);
        assert!(kept.iter().enumerate().all(|(number, text)| *text == number.to_string()));
        assert_eq!(rest, ["7 log lines were dropped: the log handler or standard error is too slow", "finished"]);
    }
}
