//! Descriptors that a child which the host forks does not keep, as close-on-exec does for one that execs.

use super::fork_generation;
use crate::sync::lock;
use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once};

static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock on `DESCRIPTORS`, while this thread forks.
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Vec<RawFd>>>>> = const { Cell::new(None) };
}

/// A file that is closed in each forked child. The child would otherwise hold its lock, or keep its pipe open.
pub struct Unforked<T: AsRawFd> {
    /// None only once it has been given up.
    file: Option<T>,
    generation: u32,
}

impl<T: AsRawFd> Unforked<T> {
    /// No thread forks while `open` runs, so it must be short.
    pub fn new(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        watch_forks();
        let mut descriptors = lock(&DESCRIPTORS);
        let file = open()?;
        descriptors.push(file.as_raw_fd());
        Ok(Self { file: Some(file), generation: fork_generation() })
    }

    /// Lets forked children keep it from now on.
    pub fn into_inner(mut self) -> T {
        let file = self.file.take().expect("it has its file until it is given up");
        lock(&DESCRIPTORS).retain(|&number| number != file.as_raw_fd());
        file
    }
}

impl<T: AsRawFd> Deref for Unforked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.file.as_ref().expect("it has its file until it is given up")
    }
}

impl<T: AsRawFd + AsFd> AsFd for Unforked<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        (**self).as_fd()
    }
}

impl<T: AsRawFd> Drop for Unforked<T> {
    fn drop(&mut self) {
        match self.file.take() {
            Some(file) if self.generation == fork_generation() => {
                let mut descriptors = lock(&DESCRIPTORS);
                descriptors.retain(|&number| number != file.as_raw_fd());
                drop(file);
            }
            // In a forked child it has been closed, and its number may be another file's.
            file => std::mem::forget(file),
        }
    }
}

fn watch_forks() {
    extern "C" fn before_fork() {
        FORKING.set(Some(ManuallyDrop::new(lock(&DESCRIPTORS))));
    }
    extern "C" fn in_parent() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        if let Some(mut descriptors) = FORKING.take().map(ManuallyDrop::into_inner) {
            // SAFETY: each is open, and its owner does not close it again in a child.
            descriptors.drain(..).for_each(|number| _ = unsafe { libc::close(number) });
        }
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the child's handler only closes descriptors and releases a lock, and the library is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) });
}
