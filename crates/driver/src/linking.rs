//! Makes the linker take the driver's own build of the C files that Aeron's driver and client share.
//!
//! `rusteron-client`, which is here only for its definitions, carries those files too, compiled with other flags. A
//! linker takes each symbol from the first archive that has it, and the order of the two rusteron crates depends on
//! the host. This crate depends on both and so comes before both, which is why it carries the driver's archive again.

#[link(name = "aeron_driver_static", kind = "static")]
unsafe extern "C" {}
