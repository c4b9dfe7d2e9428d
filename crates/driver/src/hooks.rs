//! What our functions inside Aeron's sender and receiver need to know of their driver.
//!
//! Aeron passes them no state of ours. It does keep the address of the transport's bindings, so the state follows those.

use super::sleep::Sockets;
use super::sys;
use aconn_shm::Cnc;
use std::sync::{Arc, OnceLock};

#[repr(C)]
pub(super) struct Hooks {
    pub bindings: sys::aeron_udp_channel_transport_bindings_t,
    /// Set before the driver's threads start.
    pub cnc: OnceLock<Arc<Cnc>>,
    /// None unless the driver sleeps until it is woken.
    pub sockets: Option<Arc<Sockets>>,
}

impl Hooks {
    /// # Safety
    /// `context` is that of a `Running`, which outlives the result.
    pub unsafe fn of<'a>(context: *const sys::aeron_driver_context_t) -> &'a Self {
        // SAFETY: the caller's promise. `Running` gave the context the address of its hooks.
        unsafe { &*(*context).udp_channel_transport_bindings.cast() }
    }
}
