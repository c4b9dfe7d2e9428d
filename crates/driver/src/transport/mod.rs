//! The embedded driver's UDP sockets: Aeron's own, but moving many datagrams through the kernel as one.
//!
//! The datagrams on the wire are those that Aeron would have sent, in the same order.

mod receive;
mod send;
mod socket;

use super::hooks::Hooks;
use super::{sys, text};
use aconn_base::config::DriverConfig;
use socket::{Offload, Transport};
use std::ffi::c_int;
use sys::aeron_udp_channel_transport_affinity_t::{
    AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_RECEIVER as RECEIVER, AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_SENDER as SENDER,
};

type Bindings = sys::aeron_udp_channel_transport_bindings_t;

/// Aeron's default bindings, with ours in place of those that `config` asks for.
pub(super) fn bindings(config: &DriverConfig) -> Bindings {
    // SAFETY: the name is that of a static which is always there.
    let mut bindings = unsafe { *sys::aeron_udp_channel_transport_bindings_load_media(c"default".as_ptr()) };
    bindings.init_func = Some(open::<false>);
    if config.udp_segmentation == Some(true) {
        bindings.send_func = Some(send::send);
    }
    if config.udp_coalescing == Some(true) {
        bindings.init_func = Some(open::<true>);
        bindings.recvmmsg_func = Some(receive::receive);
    }
    bindings
}

/// True if the kernel accepted the option.
fn set_udp_option(socket: c_int, option: c_int, value: c_int) -> bool {
    let length = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the pointer and the length are those of `value`.
    unsafe { libc::setsockopt(socket, libc::SOL_UDP, option, (&raw const value).cast(), length) == 0 }
}

unsafe extern "C" fn open<const MAY_COALESCE: bool>(
    transport: *mut Transport,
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
        if result < 0 {
            return result;
        }
        let (sending, receiving) = ((*transport).fd, (*transport).recv_fd);
        // A program that the host starts must not inherit the sockets, and so hold their ports.
        for socket in [sending, receiving] {
            libc::fcntl(socket, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        if let Some(sockets) = &Hooks::of(context).sockets
            && let Err(error) = sockets.watch(receiving, affinity == RECEIVER)
        {
            sys::aeron_udp_channel_transport_close(transport);
            let words = format!("cannot sleep on the socket: {error}. Check fs.epoll.max_user_watches");
            return text::fail(error.raw_os_error().unwrap_or(libc::ENOMEM), &words);
        }
        // Coalesced datagrams would share the first one's timestamp.
        let should_coalesce = MAY_COALESCE && !(*params).is_media_timestamping;
        let offload = match affinity {
            // A kernel that lacks the option would not refuse a run: it would send it as one long datagram.
            SENDER if set_udp_option(sending, libc::UDP_SEGMENT, 0) => Offload::Segmentation,
            RECEIVER if should_coalesce && set_udp_option(receiving, libc::UDP_GRO, 1) => Offload::Coalescing,
            _ => Offload::Nothing,
        };
        offload.set_on(transport);
        result
    }
}
