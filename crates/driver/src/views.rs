//! Aeron's arrays and logs, as Rust's types.

use super::sys;
use aconn_shm::{REQUESTS, Requests};

/// # Safety
/// `metadata` is that of a log which stays mapped while the result is used.
pub(super) unsafe fn requests_of<'a>(metadata: *mut sys::aeron_logbuffer_metadata_t) -> &'a Requests {
    // SAFETY: the caller's promise. The requests lie within the metadata's page, and are valid for any bits.
    unsafe { &*metadata.byte_add(REQUESTS).cast() }
}

/// The entries of one of Aeron's arrays.
///
/// # Safety
/// `array` has `length` entries, which do not change while the result is used.
pub(super) unsafe fn entries<'a, T>(array: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller's promise. An empty array may be NULL.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(array, length) } }
}
