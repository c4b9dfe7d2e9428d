//! The embedded driver's UDP sockets: Aeron's own, but closed on exec, so that a host's child does not hold their ports.

use super::sys;
use std::ffi::c_int;

pub(super) type Bindings = sys::aeron_udp_channel_transport_bindings_t;

/// Aeron's default bindings, with `open` in place of theirs.
pub(super) fn bindings() -> Box<Bindings> {
    // SAFETY: the name is that of a static which is always there.
    let default = unsafe { *sys::aeron_udp_channel_transport_bindings_load_media(c"default".as_ptr()) };
    Box::new(Bindings { init_func: Some(open), ..default })
}

unsafe extern "C" fn open(
    transport: *mut sys::aeron_udp_channel_transport_t,
    bind: *mut sys::sockaddr_storage,
    interface: *mut sys::sockaddr_storage,
    connect: *mut sys::sockaddr_storage,
    params: *mut sys::aeron_udp_channel_transport_params_t,
    context: *mut sys::aeron_driver_context_t,
    affinity: sys::aeron_udp_channel_transport_affinity_t,
) -> c_int {
    // SAFETY: the arguments are the driver's own for this function, which on success has opened both descriptors.
    unsafe {
        let result =
            sys::aeron_udp_channel_transport_init(transport, bind, interface, connect, params, context, affinity);
        if result >= 0 {
            for socket in [(*transport).fd, (*transport).recv_fd] {
                libc::fcntl(socket, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
        result
    }
}
