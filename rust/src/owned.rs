//! A handle that belongs to the process which made it.

use crate::{Error, ErrorKind, Result};
use aconn_base::os::fork_generation;

pub(crate) struct Owned<T> {
    /// None only as it is closed.
    handle: Option<T>,
    born_in: u32,
}

impl<T> Owned<T> {
    pub fn new(handle: T) -> Self {
        Self { handle: Some(handle), born_in: fork_generation() }
    }

    #[inline(always)]
    pub fn get(&mut self) -> Result<&mut T> {
        self.handle.as_mut().filter(|_| self.born_in == fork_generation()).ok_or_else(forked)
    }

    pub fn take(&mut self) -> Result<T> {
        self.handle.take_if(|_| self.born_in == fork_generation()).ok_or_else(forked)
    }
}

#[cold]
pub(crate) fn forked() -> Error {
    Error::new(ErrorKind::InvalidState, "this handle belongs to the parent process: open another after fork()")
}

impl<T> Drop for Owned<T> {
    /// Closing it in a child would close the parent's client, which shares its memory.
    fn drop(&mut self) {
        if self.born_in != fork_generation() {
            std::mem::forget(self.handle.take());
        }
    }
}
