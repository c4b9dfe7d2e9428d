//! The source's functions.

use super::boundary::{Core, Handle, bad_argument, timeout};
use aconn_base::config::SourceConfig;
use aconn_base::error::ACONN_OK;
use aconn_base::event::{ACONN_CHECKPOINT_MAX, Event};
use aconn_base::metrics::{SourceMeters, SourceMetrics};
use aconn_core::source::Source;
use std::ffi::c_char;

/// A source. One caller at a time, except for metrics and last error; it may move between threads.
pub struct SourceHandle {
    _opaque: (),
}

type Open = Handle<Source, SourceMeters>;

impl Core for Source {
    type Shared = ();

    fn shared(&self) {}
}

/// Creates a source from one JSON object of at most 64 KiB. Any thread.
///
/// Returns ACONN_OK once the subscription exists or the recording to read is found; it never waits for a publisher.
/// The caller owns `*out` until aconn_source_close. On failure `*out` is NULL, and `error`, which may be NULL, holds
/// the cause, terminated and cut to fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_create(
    config_json: *const c_char,
    out: *mut *mut SourceHandle,
    error: *mut c_char,
    error_capacity: usize,
) -> i32 {
    let make = |json: &[u8]| Source::create(SourceConfig::from_json(json)?);
    // SAFETY: the host keeps to the header.
    unsafe { Open::create(config_json, out.cast(), error, error_capacity, make, Source::report) }
}

/// Says that the host is ready. With `cacheEventLog`, delivery begins with what was kept; otherwise it does nothing.
/// Returns ACONN_OK, also when repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_start_complete(source: *mut SourceHandle) -> i32 {
    let call = |source: &mut Source| {
        source.start_complete();
        Ok(ACONN_OK)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(source.cast(), call) }
}

/// Takes back the last batch, and writes up to `capacity` events. Never waits, unless `gatherNanos` is set.
///
/// Returns how many, which may be 0; or a final status, once every event before it has been delivered. Payloads are
/// lent until the next poll, wait or close, and count as unread until then. With a capacity of 0, `events` may be NULL
/// and the call only gives the batch back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_poll(source: *mut SourceHandle, events: *mut Event, capacity: u32) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { poll_lone(source, events, capacity).unwrap_or_else(|| poll(source, events, capacity)) }
}

/// # Safety
/// The arguments are as the header asks for a poll.
#[inline(always)]
unsafe fn poll_lone(source: *mut SourceHandle, events: *mut Event, capacity: u32) -> Option<i32> {
    if capacity == 0 || !events.is_aligned() {
        return None;
    }
    // SAFETY: the caller's promise, which is of room for at least one event. It is written before it is read.
    unsafe { Open::admit(source.cast())?.poll_lone(events.as_mut()?).map(|count| count as i32) }
}

/// This function cannot unwind, which lets its caller jump to it.
///
/// # Safety
/// As for `poll_lone`.
#[inline(never)]
unsafe extern "C" fn poll(source: *mut SourceHandle, events: *mut Event, capacity: u32) -> i32 {
    let call = |source: &mut Source| {
        let events = match (events.is_null() || !events.is_aligned(), capacity) {
            // SAFETY: the host gave room for `capacity` events. They are written before they are read.
            (false, _) => unsafe { std::slice::from_raw_parts_mut(events, capacity as usize) },
            (true, 0) => &mut [],
            (true, _) => return Err(bad_argument(source.report(), "events is NULL or not aligned to 8 bytes")),
        };
        source.poll(events).map(|count| count as i32)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(source.cast(), call) }
}

/// Takes back the last batch, and waits until the next poll has an event: it spins, then yields, then sleeps for up to
/// a millisecond at a time. This library's sinks on the same driver wake it directly. A timeout of 0 only checks.
///
/// Returns ACONN_OK, ACONN_TIMED_OUT, or a final status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_wait(source: *mut SourceHandle, timeout_nanos: i64) -> i32 {
    let call = |source: &mut Source| source.wait(timeout(source.report(), timeout_nanos)?).map(|()| ACONN_OK);
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(source.cast(), call) }
}

/// Returns a descriptor to sleep on with epoll, poll or io_uring; or ACONN_DRIVER_REFUSED if the process has none left.
///
/// It is readable within about a millisecond of an event or a failure, and until a poll with capacity finds nothing left
/// to read. Now and then it is readable for nothing. It lasts until close, through reconnects. Never read or close it.
/// From this call on, a poll that finds nothing makes a system call, since it is taken as the host going to sleep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_fd(source: *mut SourceHandle) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(source.cast(), Source::descriptor) }
}

/// Writes the checkpoint token that follows the first `done` events of the last poll that had a capacity above 0.
///
/// A larger `done` means all of them. A wait changes nothing, and before any poll it is the starting point. The token
/// is terminated ASCII, for the key `checkpoint`. It neither allocates nor waits.
///
/// Returns its length; ACONN_TOO_LARGE if `capacity` is too small, which ACONN_CHECKPOINT_MAX never is; or
/// ACONN_INVALID_STATE in LIVE mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_checkpoint(
    source: *mut SourceHandle,
    done: u32,
    text: *mut c_char,
    capacity: usize,
) -> i32 {
    let call = |source: &mut Source| {
        let room = match (text.is_null(), capacity.min(ACONN_CHECKPOINT_MAX)) {
            (_, 0) => &mut [0][..],
            // SAFETY: the host gave room for `capacity` bytes. They are written before they are read.
            (false, capacity) => unsafe { std::slice::from_raw_parts_mut(text.cast(), capacity) },
            (true, _) => return Err(bad_argument(source.report(), "text is NULL")),
        };
        // After a failure it is empty, and so is never taken for a token.
        room[0] = 0;
        let before_terminator = room.len() - 1;
        let length = source.checkpoint(done as usize, &mut room[..before_terminator])?;
        room[length] = 0;
        Ok(length as i32)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(source.cast(), call) }
}

/// Fills up to `size` bytes of `out`, and zeroes what this version does not know. Each field is read atomically.
/// Any thread, but not during close. Returns the bytes filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_metrics(
    source: *const SourceHandle,
    out: *mut SourceMetrics,
    size: usize,
) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::metrics(source.cast(), out.cast(), size) }
}

/// Copies the cause of the last failure into `text`, terminated and cut to fit. It is empty if there has been none.
/// Any thread, but not during close. Returns the bytes copied, without the terminator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_last_error(
    source: *const SourceHandle,
    text: *mut c_char,
    capacity: usize,
) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::last_error(source.cast(), text, capacity) }
}

/// Frees the source and all that it lent. It may overlap no other call on it. NULL does nothing. Returns ACONN_OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_source_close(source: *mut SourceHandle) -> i32 {
    let finish = |source| {
        drop(source);
        Ok(())
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::close(source.cast(), finish) }
}
