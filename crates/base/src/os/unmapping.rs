//! Unmaps a log. One of gigabytes takes most of a second, for which neither a conductor nor the process may stand still.

use super::{PerProcess, with_signals_blocked};
use std::ffi::c_void;
use std::sync::Arc;

/// A mapping shorter than this is unmapped at once, on the calling thread.
const LONG: usize = 256 << 20;
/// How much of a long mapping is given back in one call. While the kernel takes pages away, the process's other threads
/// cannot map anything.
const STEP: usize = 8 << 20;

/// Each thread that is unmapping holds a clone.
static UNDER_WAY: PerProcess<Arc<()>> = PerProcess::new();

/// Whether a log that this process has let go of may still be taking room on its file system.
pub fn is_unmapping() -> bool {
    Arc::strong_count(UNDER_WAY.get()) > 1
}

/// # Safety
/// These are the bounds of a whole mapping, which nothing uses again.
pub unsafe fn unmap(base: *mut c_void, length: usize) {
    let address = base.expose_provenance();
    let in_steps = move || {
        let base = std::ptr::with_exposed_provenance_mut::<c_void>(address);
        // SAFETY: the caller's promise. A shared file keeps what its pages held.
        unsafe {
            for offset in (0..length).step_by(STEP) {
                libc::madvise(base.byte_add(offset), STEP.min(length - offset), libc::MADV_DONTNEED);
            }
            libc::munmap(base, length);
        }
    };
    let aside = || {
        let under_way = UNDER_WAY.get().clone();
        std::thread::Builder::new().name("aconn-unmap".to_owned()).spawn(move || {
            in_steps();
            drop(under_way);
        })
    };
    if length < LONG || with_signals_blocked(aside).is_err() {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(base, length) };
    }
}
