//! The functions of a sink's receipts, which outlast the sink.

use super::boundary::{Core, Handle, timeout};
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::Report;
use aconn_core::sink::Receipts;
use std::sync::Arc;

/// What became of one sink's messages. Any number of threads may use it at once.
pub struct ReceiptsHandle {
    _opaque: (),
}

pub(crate) type OpenReceipts = Handle<Arc<Receipts>, SinkMeters>;

impl Core for Arc<Receipts> {
    type Shared = Self;

    fn shared(&self) -> Self {
        self.clone()
    }
}

/// As aconn_sink_await_receipt, also while the sink closes and afterwards. Its close settles every receipt, and so ends
/// every wait. A failure's cause becomes the sink's last error. Since ABI 1.2.
///
/// On success it returns a receipt that is no lower than `receipt`. Every message from the one to the other has
/// succeeded too, so one call answers for many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_receipts_await(receipts: *mut ReceiptsHandle, receipt: i64, timeout_nanos: i64) -> i64 {
    let call = |receipts: &Arc<Receipts>, report: &Report<SinkMeters>| {
        receipts.wait_and_report(Receipt(receipt), timeout(report, timeout_nanos)?)?;
        Ok(receipts.delivered_through(Receipt(receipt)).map_or(receipt, |through| through.0))
    };
    // SAFETY: the host keeps to the header.
    unsafe { OpenReceipts::enter_shared(receipts.cast(), call) }
}

/// Frees the handle, before or after its sink. It may overlap no other call on it. NULL does nothing. Returns ACONN_OK.
/// Since ABI 1.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_receipts_close(receipts: *mut ReceiptsHandle) -> i32 {
    // SAFETY: the host keeps to the header.
    unsafe { OpenReceipts::close(receipts.cast(), |_| Ok(())) }
}
