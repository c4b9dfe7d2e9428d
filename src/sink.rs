//! The sink's functions.

use super::boundary::{Core, Handle, bad_argument, bytes, place_for, timeout};
use super::receipts::{OpenReceipts, ReceiptsHandle};
use aconn_base::config::SinkConfig;
use aconn_base::error::{ACONN_OK, Status};
use aconn_base::event::Buffer;
use aconn_base::ids::Receipt;
use aconn_base::metrics::{SinkMeters, SinkMetrics};
use aconn_base::report::Report;
use aconn_core::sink::{Receipts, Sink};
use std::ffi::c_char;
use std::sync::Arc;

/// A sink. One caller at a time, except for receipts, metrics and last error; it may move between threads.
pub struct SinkHandle {
    _opaque: (),
}

type Open = Handle<Sink, SinkMeters>;

impl Core for Sink {
    type Shared = Arc<Receipts>;

    fn shared(&self) -> Arc<Receipts> {
        self.receipts().clone()
    }
}

fn no_data(sink: &Sink) -> Status {
    bad_argument(sink.report(), "data is NULL, but length is not 0")
}

/// Creates a sink from one JSON object of at most 64 KiB. Any thread.
///
/// Returns ACONN_OK once the publication exists and, with `record`, recording has begun; it never waits for a
/// subscriber. With `sequencer`, it returns once that has taken the sink. The caller owns `*out` until
/// aconn_sink_close. On failure `*out` is NULL, and `error`, which may be NULL, holds the cause, terminated and cut to
/// fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_create(
    config_json: *const c_char,
    out: *mut *mut SinkHandle,
    error: *mut c_char,
    error_capacity: usize,
) -> i32 {
    let make = |json: &[u8]| Sink::create(SinkConfig::from_json(json)?);
    // SAFETY: the host keeps to the header.
    unsafe { Open::create(config_json, out.cast(), error, error_capacity, make, Sink::report) }
}

/// Waits for a subscriber. A timeout of 0 only checks.
///
/// Returns ACONN_OK; what it was waiting on (ACONN_NOT_CONNECTED, ACONN_RECONNECTING or ACONN_NOT_RECORDING); or a
/// final status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_await_connected(sink: *mut SinkHandle, timeout_nanos: i64) -> i32 {
    let call = |sink: &mut Sink| sink.await_connected(timeout(sink.report(), timeout_nanos)?).map(|()| ACONN_OK);
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), call) }
}

/// Copies and publishes one message, retrying for up to `offerTimeoutNanos`.
///
/// Returns the position just past it. A negative result means that nothing was published, so sending again is safe:
/// it is what the offer was waiting on, ACONN_RECONNECTING, ACONN_TOO_LARGE or a final status, each of which counts in
/// `dropped_count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_offer(sink: *mut SinkHandle, data: *const u8, length: usize) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe { offer_short(sink, data, length).unwrap_or_else(|| offer_medium::<true>(sink, data, length)) }
}

/// # Safety
/// The arguments are as the header asks for an offer.
#[inline(always)]
unsafe fn offer_short(sink: *mut SinkHandle, data: *const u8, length: usize) -> Option<i64> {
    // SAFETY: the caller's promise.
    unsafe { Open::admit(sink.cast())?.offer_short(bytes(data, length)?).map(i64::from) }
}

/// # Safety
/// As for `offer_short`.
#[inline(never)]
unsafe extern "C" fn offer_medium<const MAY_WAIT: bool>(sink: *mut SinkHandle, data: *const u8, length: usize) -> i64 {
    // SAFETY: the caller's promise.
    unsafe {
        let position =
            Open::admit(sink.cast()).zip(bytes(data, length)).and_then(|(sink, payload)| sink.offer_medium(payload));
        position.map_or_else(|| offer::<MAY_WAIT>(sink, data, length), i64::from)
    }
}

/// This function cannot unwind, which lets its caller jump to it.
///
/// # Safety
/// As for `offer_short`.
#[inline(never)]
unsafe extern "C" fn offer<const MAY_WAIT: bool>(sink: *mut SinkHandle, data: *const u8, length: usize) -> i64 {
    let call = |sink: &mut Sink| {
        // SAFETY: the caller's promise.
        let payload = unsafe { bytes(data, length) }.ok_or_else(|| no_data(sink))?;
        if MAY_WAIT { sink.offer(payload) } else { sink.try_offer(payload) }.map(i64::from)
    };
    // SAFETY: the caller's promise.
    unsafe { Open::enter(sink.cast(), call) }
}

/// As aconn_sink_offer, with the message's value, which readers get in `aconn_event_t.value`. Since ABI 1.1.
///
/// A sink with `producerId` takes messages only through this or a batch, and its other offers return
/// ACONN_INVALID_STATE. There, a value that is not above the last one accepted is ACONN_INVALID_ARGUMENT. One that is
/// not above the resume value is a repeat: it returns the current position, counts in `repeat_count`, and is not
/// published.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_offer_value(
    sink: *mut SinkHandle,
    data: *const u8,
    length: usize,
    value: i64,
) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe {
        Open::enter(sink.cast(), |sink| {
            sink.offer_value(bytes(data, length).ok_or_else(|| no_data(sink))?, value).map(i64::from)
        })
    }
}

/// Returns 1 if the sink has a `producerId`, and 0 if not. Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_is_producer(sink: *const SinkHandle) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast_mut().cast(), |sink: &mut Sink| Ok(i32::from(sink.is_producer()))) }
}

/// Gives the value of the last whole message that was recorded under this sink's `producerId`, as of create.
/// Since ABI 1.1.
///
/// Returns 1; or 0, with `*value` unchanged, if there is none or the sink has no `producerId`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_resume_value(sink: *const SinkHandle, value: *mut i64) -> i32 {
    let call = |sink: &mut Sink| {
        if value.is_null() {
            return Err(bad_argument(sink.report(), "value is NULL"));
        }
        // SAFETY: the host gave a place for the value.
        Ok(sink.resume_value().map(|resume| unsafe { value.write_unaligned(resume) }).is_some().into())
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast_mut().cast(), call) }
}

/// As aconn_sink_offer, but it never waits, and only ACONN_TOO_LARGE counts as a drop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_try_offer(sink: *mut SinkHandle, data: *const u8, length: usize) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe { offer_short(sink, data, length).unwrap_or_else(|| offer_medium::<false>(sink, data, length)) }
}

/// Copies and publishes the leading messages that need no wait. Each is an ordinary Aeron message.
///
/// Returns how many were accepted, or a status if none was. It stops before a message that is invalid or too large,
/// which is refused when it comes first. A count of 0 returns 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_offer_batch(sink: *mut SinkHandle, messages: *const Buffer, count: u32) -> i32 {
    let call = |sink: &mut Sink| {
        let messages = match (messages.is_null() || !messages.is_aligned(), count.min(i32::MAX as u32)) {
            // SAFETY: the host gave `count` buffers.
            (false, count) => unsafe { std::slice::from_raw_parts(messages, count as usize) },
            (true, 0) => &[],
            (true, _) => return Err(bad_argument(sink.report(), "messages is NULL or not aligned to 8 bytes")),
        };
        let message = move |index: usize| {
            let buffer = messages.get(index)?;
            // SAFETY: each buffer's data has its length.
            Some((unsafe { bytes(buffer.data, buffer.length) }?, buffer.value))
        };
        if !messages.is_empty() && message(0).is_none() {
            return Err(no_data(sink));
        }
        sink.offer_batch(message).map(|accepted| accepted as i32)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), call) }
}

/// Lends `length` bytes of the log, at `*out`, for a message to be built in place. Never waits.
///
/// The message must fit in one frame: the MTU less 32 bytes. The memory is lent until commit, abort or close, and
/// until then the sink's other calls return ACONN_INVALID_STATE. Returns ACONN_OK, or what aconn_sink_try_offer would,
/// with `*out` NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_claim(sink: *mut SinkHandle, length: usize, out: *mut *mut u8) -> i32 {
    // SAFETY: the host gave NULL or a place for a pointer.
    let mut out = unsafe { out.as_mut() };
    out.iter_mut().for_each(|out| **out = std::ptr::null_mut());
    let call = |sink: &mut Sink| {
        let out = out.ok_or_else(|| bad_argument(sink.report(), "out is NULL"))?;
        *out = sink.claim(length)?.as_mut_ptr();
        Ok(ACONN_OK)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), call) }
}

/// Publishes the open claim, and returns the position just past it. Whatever the result, the claim is over.
///
/// A negative result means that nothing was published: ACONN_INVALID_STATE with no claim open; ACONN_RECONNECTING,
/// ACONN_NOT_RECORDING or a final status; or ACONN_DATA_LOST if a shared publication's claim was held so long that
/// the driver padded over it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_commit(sink: *mut SinkHandle) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), |sink: &mut Sink| sink.commit().map(i64::from)) }
}

/// Discards the open claim. Returns ACONN_OK, or ACONN_INVALID_STATE with no claim open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_abort(sink: *mut SinkHandle) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), |sink| sink.abort().map(|()| ACONN_OK)) }
}

/// Waits until all that was accepted has been read by the current subscribers (IPC), sent once (UDP: no proof of
/// receipt), recorded (`record`), or committed and synced on a majority (`sequencer`). A timeout of 0 only checks.
///
/// Returns ACONN_OK, ACONN_TIMED_OUT, a final status, or ACONN_DATA_LOST if `unconfirmed_bytes` has risen since a
/// flush last said so. A sink with `producerId` gives ACONN_SEQUENCE_LOST or ACONN_FENCED in its place.
///
/// Where several callers share the sink, each whose own messages were lost gets ACONN_DATA_LOST once, whoever flushed
/// first. So does one that has offered nothing, if the sink's last message was lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_flush(sink: *mut SinkHandle, timeout_nanos: i64) -> i32 {
    let call = |sink: &mut Sink| sink.flush(timeout(sink.report(), timeout_nanos)?).map(|()| ACONN_OK);
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), call) }
}

/// Says whose the offers and flushes that follow are, for a host whose callers are not threads: tasks, fibers or virtual
/// threads. Give each its own `id`. With 0, as at first, the caller is whichever thread calls. Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_set_caller(sink: *mut SinkHandle, id: u64) -> i32 {
    let call = |sink: &mut Sink| {
        sink.set_caller(id);
        Ok(ACONN_OK)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), call) }
}

/// Gives the receipt of the last message that the sink accepted, or 0 before the first. Receipts rise with each
/// message, also across reconnects, and mean nothing to another sink. Any thread, but not during close: for the receipt
/// of your own message, ask before another caller can offer. Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_receipt(sink: *const SinkHandle) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter_shared(sink.cast(), |receipts, _| Ok(receipts.last().0)) }
}

/// As aconn_sink_receipt, for one thread at a time, as the offers are. It takes no lock, so it is the faster of the two
/// while other threads await receipts. Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_receipt_in_turn(sink: *mut SinkHandle) -> i64 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter(sink.cast(), |sink| Ok(sink.receipt().0)) }
}

/// Waits until the one message of `receipt` has got as far as aconn_sink_flush requires of all. A timeout
/// of 0 only checks. Any thread, even while another offers, but not during close. Since ABI 1.2.
///
/// Returns ACONN_OK or ACONN_DATA_LOST, which are final, and change nothing about the next flush; ACONN_TIMED_OUT;
/// ACONN_INVALID_ARGUMENT for a number that the sink has not reached; or ACONN_EXPIRED once there have been 1,024 later
/// losses. A sink with `producerId` gives ACONN_SEQUENCE_LOST or ACONN_FENCED in place of ACONN_DATA_LOST, and the
/// receipt of a repeat succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_await_receipt(sink: *mut SinkHandle, receipt: i64, timeout_nanos: i64) -> i32 {
    let call = |receipts: &Arc<Receipts>, report: &Report<SinkMeters>| {
        receipts.wait_and_report(Receipt(receipt), timeout(report, timeout_nanos)?).map(|()| ACONN_OK)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter_shared(sink.cast(), call) }
}

/// Gives a handle that answers for this sink's receipts during and after its close too. The caller owns `*out` until
/// aconn_receipts_close. On failure `*out` is NULL. Any thread, but not during close. Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_open_receipts(sink: *const SinkHandle, out: *mut *mut ReceiptsHandle) -> i32 {
    // SAFETY: the host gave NULL or a place for a pointer.
    let out = unsafe { place_for(out, "out") };
    let call = |receipts: &Arc<Receipts>, report: &Report<SinkMeters>| {
        let out = out.map_err(|error| report.fail(error))?;
        *out = OpenReceipts::open(receipts.report().clone(), receipts.clone()).cast();
        Ok(ACONN_OK)
    };
    // SAFETY: the host keeps to the header.
    unsafe { Open::enter_shared(sink.cast(), call) }
}

/// Fills up to `size` bytes of `out`, and zeroes what this version does not know. Each field is read atomically.
/// Any thread, but not during close. Returns the bytes filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_metrics(sink: *const SinkHandle, out: *mut SinkMetrics, size: usize) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::metrics(sink.cast(), out.cast(), size) }
}

/// Copies the cause of the last failure into `text`, terminated and cut to fit. It is empty if there has been none.
/// Any thread, but not during close. Returns the bytes copied, without the terminator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_last_error(sink: *const SinkHandle, text: *mut c_char, capacity: usize) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::last_error(sink.cast(), text, capacity) }
}

/// Aborts any open claim, flushes for up to `closeTimeoutMillis`, and frees the sink whatever the result. It may
/// overlap no other call on it. NULL does nothing.
///
/// Returns ACONN_OK, or ACONN_DATA_LOST if accepted messages were left, or lost and not yet reported by a flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_sink_close(sink: *mut SinkHandle) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { Open::close(sink.cast(), Sink::close) }
}
