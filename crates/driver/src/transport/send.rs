//! Sending with `UDP_SEGMENT`: a run of datagrams goes down the stack as one, and the kernel or the card cuts it up.

use super::socket::{Control, MAX_DATAGRAMS, Offload, Transport};
use crate::{sys, text};
use aconn_base::logging;
use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;

/// With its headers, a run must stay under 64 KiB.
const MAX_RUN_BYTES: usize = 65_000;

/// Datagrams that follow each other in the term and have one length, except that the last may be shorter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Run {
    datagrams: usize,
    bytes: usize,
}

impl Run {
    /// The run that `datagrams` begin with, which may be of only one.
    fn first_of(datagrams: &[sys::iovec]) -> Self {
        let length = datagrams[0].iov_len;
        let mut run = Self { datagrams: 1, bytes: length };
        for pair in datagrams.windows(2) {
            let (last, next) = (pair[0], pair[1]);
            // Of padding, only the header is sent.
            let is_adjacent = last.iov_base.addr() + last.iov_len == next.iov_base.addr();
            let fits = last.iov_len == length && next.iov_len <= length && run.bytes + next.iov_len <= MAX_RUN_BYTES;
            if !(is_adjacent && fits) {
                break;
            }
            run = Self { datagrams: run.datagrams + 1, bytes: run.bytes + next.iov_len };
        }
        run
    }
}

/// How much `send_runs` has sent.
#[derive(Default)]
struct Sent {
    datagrams: usize,
    bytes: usize,
    /// Why the next run was not sent, if it was the kernel's, the card's or the route's way of saying "not as one".
    refusal: Option<io::Error>,
}

/// Gives the number of datagrams sent. Whatever is not sent in runs is left to Aeron, which also reports any error.
pub(super) unsafe extern "C" fn send(
    paths: *mut sys::aeron_udp_channel_data_paths_t,
    transport: *mut Transport,
    address: *mut sys::sockaddr_storage,
    vector: *mut sys::iovec,
    count: usize,
    bytes_sent: *mut i64,
) -> c_int {
    // SAFETY: the arguments are the driver's own for this function, and `sent.datagrams` is at most `count`.
    unsafe {
        if count == 1 || !Offload::Segmentation.is_on(transport) {
            return sys::aeron_udp_channel_transport_send(paths, transport, address, vector, count, bytes_sent);
        }
        let destination = address.as_ref().filter(|_| (*transport).connected_address.is_null());
        let sent = send_runs((*transport).fd, destination, std::slice::from_raw_parts(vector, count));
        *bytes_sent += sent.bytes as i64;
        if sent.datagrams == count {
            return count as c_int;
        }
        let (rest, left) = (vector.add(sent.datagrams), count - sent.datagrams);
        let result = sys::aeron_udp_channel_transport_send(paths, transport, address, rest, left, bytes_sent);
        // If plain datagrams fail as well, segmentation was not the cause.
        if let Some(refusal) = sent.refusal.filter(|_| result > 0) {
            Offload::Nothing.set_on(transport);
            log_refusal(&refusal, address, (*rest).iov_len);
        }
        if result < 0 { result } else { result + sent.datagrams as c_int }
    }
}

/// Sends `datagrams` in runs, until one fails. A connected socket needs no `destination`.
///
/// # Safety
/// Each of `datagrams` can be read.
unsafe fn send_runs(socket: c_int, destination: Option<&sys::sockaddr_storage>, datagrams: &[sys::iovec]) -> Sent {
    let mut runs = [Run::default(); MAX_DATAGRAMS];
    let mut buffers = [const { MaybeUninit::<libc::iovec>::uninit() }; MAX_DATAGRAMS];
    let mut controls = [const { MaybeUninit::<Control<u16>>::uninit() }; MAX_DATAGRAMS];
    let mut messages = [const { MaybeUninit::<libc::mmsghdr>::uninit() }; MAX_DATAGRAMS];
    let (mut rest, mut count) = (datagrams, 0);
    for (buffer, control) in buffers.iter_mut().zip(&mut controls) {
        let Some(first) = rest.first() else { break };
        let run = Run::first_of(rest);
        // SAFETY: it holds only numbers and pointers.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        header.msg_iov = buffer.write(libc::iovec { iov_base: first.iov_base, iov_len: run.bytes });
        header.msg_iovlen = 1;
        if let Some(address) = destination {
            header.msg_name = std::ptr::from_ref(address).cast_mut().cast();
            header.msg_namelen = size_of_val(address) as libc::socklen_t;
        }
        if run.datagrams > 1 {
            header.msg_control = std::ptr::from_mut(control.write(segments_of(first.iov_len))).cast();
            header.msg_controllen = size_of::<Control<u16>>() as _;
        }
        messages[count].write(libc::mmsghdr { msg_hdr: header, msg_len: 0 });
        runs[count] = run;
        (rest, count) = (&rest[run.datagrams..], count + 1);
    }

    // The kernel gives an error only for a call's first message, so one that stops short is followed by another.
    let (mut sent, mut next) = (Sent::default(), 0);
    while next < count {
        let (unsent, length) = (messages[next..].as_mut_ptr().cast(), (count - next) as u32);
        // SAFETY: the first `count` messages are written, and point to the arrays above and to the caller's datagrams.
        let result = unsafe { libc::sendmmsg(socket, unsent, length, libc::MSG_DONTWAIT as _) };
        if result <= 0 {
            let error = io::Error::last_os_error();
            let is_refusal = matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE));
            sent.refusal = (is_refusal && runs[next].datagrams > 1).then_some(error);
            break;
        }
        for run in &runs[next..next + result as usize] {
            sent.datagrams += run.datagrams;
            sent.bytes += run.bytes;
        }
        next += result as usize;
    }
    sent
}

fn segments_of(length: usize) -> Control<u16> {
    let cmsg_len = size_of::<libc::cmsghdr>() + size_of::<u16>();
    let header = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_UDP, cmsg_type: libc::UDP_SEGMENT };
    Control { header, value: length as u16 }
}

/// # Safety
/// `address` is an IPv4 or IPv6 address.
#[cold]
unsafe fn log_refusal(refusal: &io::Error, address: *mut sys::sockaddr_storage, length: usize) {
    let mut name = [0; 128];
    // SAFETY: the caller's promise. Aeron writes less than the length given, so the text stays terminated.
    let name = unsafe {
        sys::aeron_format_source_identity(name.as_mut_ptr(), name.len() - 1, address);
        text::copy(name.as_ptr())
    };
    logging::warn(format_args!(
        "UDP segmentation to {name} was refused: {refusal}. Nothing is lost, but this channel now sends datagrams \
         one by one, which is slower. Check that {length} bytes fit the route's MTU (driver.mtuLength), or set \
         driver.udpSegmentation to false"
    ));
}
