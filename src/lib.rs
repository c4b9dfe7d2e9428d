//! The C ABI, from which cbindgen writes `include/aeron_connector.h`. The doc comments here are that header's.

// The header states each function's contract in the terms of C.
#![allow(clippy::missing_safety_doc)]

mod boundary;
pub mod cluster;
/// cbindgen:ignore
mod jni;
pub mod logging;
pub mod receipts;
pub mod sink;
pub mod source;

use aconn_base::error::{Status, c_text};
use std::ffi::c_char;

/// Changes only if the ABI breaks. It is also the SONAME's number.
pub const ACONN_ABI_MAJOR: u32 = 1;
/// Rises when functions, fields, statuses or kinds of event are added.
pub const ACONN_ABI_MINOR: u32 = 2;

/// The library's ABI version: `major << 16 | minor`. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn aconn_abi_version() -> u32 {
    ACONN_ABI_MAJOR << 16 | ACONN_ABI_MINOR
}

/// The library's release, such as "0.1.0". The text is static. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn aconn_version() -> *const c_char {
    const { c_text(concat!(env!("CARGO_PKG_VERSION"), "\0")) }.as_ptr()
}

/// A status's name, such as "ACONN_NOT_CONNECTED": "ACONN_OK" for any success, and "ACONN_UNKNOWN" for a status that
/// this version does not have. The text is static. Any thread.
#[unsafe(no_mangle)]
pub extern "C" fn aconn_status_name(status: i32) -> *const c_char {
    if status >= 0 { c"ACONN_OK" } else { Status::from_code(status).map_or(c"ACONN_UNKNOWN", Status::name) }.as_ptr()
}
