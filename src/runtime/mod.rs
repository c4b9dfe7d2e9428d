//! The library's own threads.

#[allow(unsafe_code)]
pub mod logging;
