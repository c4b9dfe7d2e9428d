//! Links the core's C functions into a shared library.

pub use aconn_core::ffi;
