//! The ids of the counters that every driver has.

use aconn_base::ids::CounterId;
use rusteron_client::bindings as sys;

pub const NAKS_SENT: CounterId = CounterId(sys::AERON_SYSTEM_COUNTER_ID_NAK_MESSAGES_SENT as i32);
pub const RETRANSMITS_SENT: CounterId = CounterId(sys::AERON_SYSTEM_COUNTER_ID_RETRANSMITS_SENT as i32);
pub const HEARTBEATS_RECEIVED: CounterId = CounterId(sys::AERON_SYSTEM_COUNTER_ID_HEARTBEATS_RECEIVED as i32);
pub const ERRORS: CounterId = CounterId(sys::AERON_SYSTEM_COUNTER_ID_ERRORS as i32);
/// Gaps padded over, on any stream with `reliable=false`.
pub const GAP_FILLS: CounterId = CounterId(sys::AERON_SYSTEM_COUNTER_ID_LOSS_GAP_FILLS as i32);
/// The last of those that a driver of Aeron 1.42.0 has.
pub const SLOW_NAME_LOOKUPS: CounterId =
    CounterId(sys::AERON_SYSTEM_COUNTER_ID_NAME_RESOLVER_TIME_THRESHOLD_EXCEEDED as i32);
