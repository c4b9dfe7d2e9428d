//! What Java's sink needs beyond the header. Java calls these as it calls the C ABI, but they are not exported.

use crate::boundary::{Handle, bad_argument, bytes, write_text};
use crate::receipts::{OpenReceipts, ReceiptsHandle};
use crate::sink::SinkHandle;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Status;
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_core::sink::{Obstacle, Sink};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::task::Poll;
use std::time::Duration;

type Open = Handle<Sink, SinkMeters>;

/// An offer that is made in steps, so that Java can end it, or pause a virtual thread. Java's `SlowOffer` fills it in.
#[repr(C)]
pub struct SlowOffer {
    data: *const u8,
    length: usize,
    has_value: i64,
    value: i64,
    /// 0 before the first step, which sets `obstacle`.
    has_begun: i64,
    obstacle: MaybeUninit<Obstacle>,
}

const _: () = assert!(size_of::<SlowOffer>() <= 64, "Java gives it this much room");

/// Goes on with an offer for up to `nanos`, and returns ACONN_TIMED_OUT if it needs longer. With a negative `nanos` this
/// is its last attempt. Any other result is as that of aconn_sink_offer.
pub unsafe extern "C" fn aconn_sink_continue_offer(sink: *mut SinkHandle, offer: *mut SlowOffer, nanos: i64) -> i64 {
    let call = |sink: &mut Sink| {
        // SAFETY: the binding gave an aligned offer, with that many bytes at `data`, and it keeps both unchanged.
        let (offer, payload) = unsafe { (&mut *offer, bytes((*offer).data, (*offer).length)) };
        let payload = payload.ok_or_else(|| bad_argument(sink.report(), "data is NULL"))?;
        if std::mem::replace(&mut offer.has_begun, 1) == 0 {
            offer.obstacle.write(Obstacle::default());
        }
        // SAFETY: this step or the first has set it.
        let obstacle = unsafe { offer.obstacle.assume_init_mut() };
        let (value, mut backoff) = ((offer.has_value != 0).then_some(offer.value), None);
        let begin_backoff = || Backoff::until(Deadline::after(Duration::from_nanos(nanos as u64)));
        loop {
            match sink.continue_offer(payload, value, obstacle, |_| nanos >= 0) {
                Poll::Ready(outcome) => return outcome.map(i64::from),
                Poll::Pending if nanos > 0 && sink.pause_for_room(backoff.get_or_insert_with(begin_backoff)) => {}
                Poll::Pending => return Err(Status::TimedOut),
            }
        }
    };
    // SAFETY: the binding gave an open sink, and it is this thread's turn.
    unsafe { Open::enter(sink.cast(), call) }
}

/// The commonest case of aconn_sink_offer_value. It returns ACONN_TIMED_OUT, and has done nothing, in any other.
pub unsafe extern "C" fn aconn_sink_offer_value_quickly(
    sink: *mut SinkHandle,
    data: *const u8,
    length: usize,
    value: i64,
) -> i64 {
    let call = |sink: &mut Sink| {
        // SAFETY: the binding gave this many bytes.
        let position = unsafe { bytes(data, length) }.and_then(|payload| sink.offer_value_quickly(payload, value));
        position.map(i64::from).ok_or(Status::TimedOut)
    };
    // SAFETY: the binding gave an open sink, and it is this thread's turn.
    unsafe { Open::enter(sink.cast(), call) }
}

/// The commonest case of aconn_sink_offer, which also writes the message's receipt. It returns ACONN_TIMED_OUT, and has
/// done nothing, in any other.
pub unsafe extern "C" fn aconn_sink_send_quickly(
    sink: *mut SinkHandle,
    data: *const u8,
    length: usize,
    receipt: *mut i64,
) -> i64 {
    // SAFETY: the binding gave an open sink whose turn this thread has, that many bytes, and an aligned place.
    let position = unsafe {
        Open::admit(sink.cast())
            .zip(bytes(data, length))
            .and_then(|(sink, payload)| sink.offer_short(payload).inspect(|_| receipt.write(sink.receipt().0)))
    };
    position.map_or(Status::TimedOut.code().into(), i64::from)
}

/// As aconn_receipts_await, but it leaves the sink's last error alone, which another thread may be about to read.
pub unsafe extern "C" fn aconn_receipts_await_quietly(receipts: *mut ReceiptsHandle, receipt: i64, nanos: i64) -> i64 {
    // SAFETY: the binding gave open receipts.
    unsafe {
        OpenReceipts::enter_shared(receipts.cast(), |receipts, _| {
            let outcome = receipts.outcome(Receipt(receipt), Duration::from_nanos(nanos.max(0) as u64));
            outcome.ok_or(Status::TimedOut)?.map_err(|error| error.status)?;
            Ok(receipts.delivered_through(Receipt(receipt)).map_or(receipt, |through| through.0))
        })
    }
}

/// Writes why the message of `receipt` has failed. The sink's last error may be another call's, or gone with the sink.
pub unsafe extern "C" fn aconn_receipts_cause(
    receipts: *mut ReceiptsHandle,
    receipt: i64,
    text: *mut c_char,
    capacity: usize,
) -> i32 {
    // SAFETY: the binding gave open receipts, and room for `capacity` bytes.
    unsafe {
        OpenReceipts::enter_shared(receipts.cast(), |receipts, _| {
            let failure = receipts.wait(Receipt(receipt), Duration::ZERO).err();
            Ok(write_text(&failure.map(|error| error.message).unwrap_or_default(), text, capacity))
        })
    }
}
