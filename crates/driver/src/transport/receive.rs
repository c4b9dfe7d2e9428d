//! Receiving with `UDP_GRO`: the kernel hands over a run of datagrams as one, and says how long each was.

use super::socket::{Control, MAX_DATAGRAMS, Offload, Transport};
use crate::sys;
use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Gives the number of Aeron's buffers that were filled. Each holds 64 KiB, which is the longest run.
pub(super) unsafe extern "C" fn receive(
    transport: *mut Transport,
    vector: *mut sys::mmsghdr,
    capacity: usize,
    bytes_received: *mut i64,
    dispatch: sys::aeron_udp_transport_recv_func_t,
    receiver: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are the driver's own for this function.
    let (true, Some(dispatch)) = (unsafe { Offload::Coalescing.is_on(transport) }, dispatch) else {
        // SAFETY: as above.
        return unsafe {
            sys::aeron_udp_channel_transport_recvmmsg(transport, vector, capacity, bytes_received, dispatch, receiver)
        };
    };
    // SAFETY: the vector is that long, it is the C library's type, and only this thread uses it.
    let messages = unsafe { std::slice::from_raw_parts_mut(vector.cast::<libc::mmsghdr>(), capacity) };
    // Aeron's headers keep pointing at these buffers after the call, as they do at its own. Each socket that gets
    // control messages first sets the pointers anew.
    let mut controls = [const { MaybeUninit::<Control<c_int>>::uninit() }; MAX_DATAGRAMS];
    for (message, control) in messages.iter_mut().zip(&mut controls) {
        message.msg_hdr.msg_control = control.as_mut_ptr().cast();
        message.msg_hdr.msg_controllen = size_of_val(control) as _;
    }
    // SAFETY: each message points to one of Aeron's buffers and addresses. The socket does not block.
    let count = unsafe { libc::recvmmsg((*transport).recv_fd, messages.as_mut_ptr(), capacity as _, 0, null_mut()) };
    let Ok(filled) = usize::try_from(count) else { return result_of(&io::Error::last_os_error()) };
    for message in &mut messages[..filled] {
        let (header, total) = (&mut message.msg_hdr, message.msg_len as usize);
        // SAFETY: the kernel has just filled the header in, and written `total` bytes to its one buffer.
        unsafe {
            let (buffer, length) = ((*header.msg_iov).iov_base.cast::<u8>(), datagram_length(header).unwrap_or(total));
            // Aeron counts an empty datagram as invalid, so it is given those too.
            for offset in (0..total.max(1)).step_by(length.max(1)) {
                dispatch(
                    (*transport).data_paths,
                    transport,
                    receiver,
                    (*transport).dispatch_clientd,
                    (*transport).destination_clientd,
                    buffer.add(offset),
                    length.min(total - offset),
                    header.msg_name.cast(),
                    null_mut(),
                );
            }
            *bytes_received += total as i64;
        }
        header.msg_namelen = size_of::<libc::sockaddr_storage>() as libc::socklen_t;
    }
    count
}

/// The length of each datagram of a run, except that the last may be shorter. None for a lone datagram.
///
/// # Safety
/// The kernel has filled `header` in, and its control buffer is a `Control<c_int>`.
unsafe fn datagram_length(header: &libc::msghdr) -> Option<usize> {
    // SAFETY: the caller's promise. There is a first header only if the kernel wrote one.
    let control = unsafe { libc::CMSG_FIRSTHDR(header).cast::<Control<c_int>>().as_ref() }?;
    let is_length = (control.header.cmsg_level, control.header.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
    is_length.then_some(control.value as usize)
}

/// What Aeron's own function gives for a failed call.
fn result_of(error: &io::Error) -> c_int {
    match error.raw_os_error().unwrap_or(0) {
        libc::EAGAIN | libc::EINTR | libc::ECONNREFUSED => 0,
        code => {
            // SAFETY: the texts are terminated, and the format takes no arguments.
            unsafe {
                sys::aeron_err_set(code, c"receive".as_ptr(), c"receive.rs".as_ptr(), 0, c"recvmmsg failed".as_ptr());
            }
            -1
        }
    }
}
