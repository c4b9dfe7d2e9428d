//! What sending and receiving have in common: which offload a socket has, and its control messages.

use crate::sys;

pub(super) type Transport = sys::aeron_udp_channel_transport_t;

/// The most datagrams that Aeron passes in one call. Every kernel that segments takes as many in one run.
pub(super) const MAX_DATAGRAMS: usize = 64;

const _: () = assert!(sys::AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND as usize == MAX_DATAGRAMS);

const _: () = assert!(sys::AERON_DRIVER_RECEIVER_IO_VECTOR_LENGTH_MAX as usize == MAX_DATAGRAMS);

/// Which offload a socket has. It is kept in the word that Aeron leaves to a transport's bindings.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offload {
    Nothing,
    Segmentation,
    Coalescing,
}

impl Offload {
    /// # Safety
    /// `transport` is open, and this thread is the one that uses it.
    pub unsafe fn is_on(self, transport: *const Transport) -> bool {
        // SAFETY: the caller's promise.
        unsafe { (*transport).bindings_clientd.addr() == self as usize }
    }

    /// # Safety
    /// As for `is_on`.
    pub unsafe fn set_on(self, transport: *mut Transport) {
        // SAFETY: the caller's promise.
        unsafe { (*transport).bindings_clientd = std::ptr::without_provenance_mut(self as usize) };
    }
}

/// A control message that holds one value, laid out as by `CMSG_DATA` and `CMSG_SPACE`.
#[repr(C)]
pub(super) struct Control<T> {
    pub header: libc::cmsghdr,
    pub value: T,
}
