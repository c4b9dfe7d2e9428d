//! Makes and deletes the embedded driver's logs: as Aeron does, but private, and without holding the process up.
//!
//! Aeron fills a whole log's page tables in one system call, during which no thread of the process can map anything.

use super::{storage, sys, text};
use aconn_base::os::{self, Access};
use aconn_shm::log_buffer::{METADATA_LENGTH, TERM_COUNT};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

const STEP: usize = 2 << 20;
/// The longest that one log is faulted in for, since other logs wait meanwhile. The rest of a long log is faulted in as
/// it is first used.
const LONGEST_PREFAULT: Duration = Duration::from_millis(100);

thread_local! {
    /// The access that new logs get. It is a thread-local, since Aeron passes no state to the function that makes a
    /// log.
    static ACCESS: Cell<Access> = const { Cell::new(Access::Owner) };
}

/// # Safety
/// `context` is open, and no driver uses it yet.
pub(super) unsafe fn install(context: *mut sys::aeron_driver_context_t) {
    // SAFETY: the caller's promise.
    unsafe {
        (*context).raw_log_map_func = Some(map);
        (*context).raw_log_free_func = Some(free);
    }
}

/// The logs that are made within `make` get this access.
pub(super) fn with_access(access: Access, make: impl FnOnce()) {
    let before = ACCESS.replace(access);
    make();
    ACCESS.set(before);
}

/// # Safety
/// `name` is terminated, and outlives the result.
unsafe fn path_of<'a>(name: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).as_ref()
}

unsafe extern "C" fn map(
    log: *mut sys::aeron_mapped_raw_log_t,
    name: *const c_char,
    is_sparse: bool,
    term_length: u64,
    page_size: u64,
) -> c_int {
    let length = (TERM_COUNT as u64 * term_length + METADATA_LENGTH as u64).next_multiple_of(page_size);
    if let Err(error) = os::check_file_size(length) {
        return text::fail(libc::EFBIG, &format!("{error}, or lower term-length"));
    }
    // SAFETY: the arguments are the driver's own for this function. Once Aeron has mapped the log, it is ours to free.
    unsafe {
        if sys::aeron_raw_log_map(log, name, true, term_length, page_size) < 0 {
            return -1;
        }
        if let Err(error) = prepare(path_of(name), is_sparse) {
            free(log, name);
            return text::fail(error.raw_os_error().unwrap_or(libc::EPERM), &format!("{error}"));
        }
        let start = Instant::now();
        let is_wanted = |_: &usize| !is_sparse && start.elapsed() < LONGEST_PREFAULT;
        let sys::aeron_mapped_file_t { addr, length } = (*log).mapped_file;
        for offset in (0..length).step_by(STEP).take_while(is_wanted) {
            libc::madvise(addr.byte_add(offset), STEP.min(length - offset), libc::MADV_POPULATE_READ);
        }
    }
    0
}

/// Gives the file its access and its storage.
fn prepare(path: &Path, is_sparse: bool) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    ACCESS.get().apply(&file)?;
    if is_sparse { Ok(()) } else { storage::provide(file, path) }
}

unsafe extern "C" fn free(log: *mut sys::aeron_mapped_raw_log_t, name: *const c_char) -> bool {
    // SAFETY: the arguments are the driver's own for this function, and it has done with the log.
    unsafe {
        // Removing a file that is still mapped frees no page, so it is quick.
        if !name.is_null() {
            _ = fs::remove_file(path_of(name));
        }
        let sys::aeron_mapped_file_t { addr, length } = (*log).mapped_file;
        if !addr.is_null() {
            os::unmap(addr, length);
        }
        // Aeron takes the length that is left here off its count of mapped bytes.
        (*log).mapped_file.addr = std::ptr::null_mut();
    }
    true
}
