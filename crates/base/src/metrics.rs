//! What handles count. The structs are part of the ABI: append only.

mod meter;
mod mishaps;

pub use meter::Meter;
pub use mishaps::{Mishap, MishapSender, MishapTotals};

use std::mem::offset_of;

/// The source reads the live stream, or has read all there is and waits for a publisher.
pub const ACONN_STATE_LIVE: u64 = 1;
/// The source reads from the Archive.
pub const ACONN_STATE_REPLAYING: u64 = 2;
/// An ARCHIVE source has read everything.
pub const ACONN_STATE_ENDED: u64 = 3;
/// The source has lost the media driver or the Archive, and is trying again.
pub const ACONN_STATE_RECONNECTING: u64 = 4;
/// The source is finished for good.
pub const ACONN_STATE_FAILED: u64 = 5;

/// A source's totals and gauges. Later versions append fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct SourceMetrics {
    /// Messages read.
    pub received_count: u64,
    /// Their payload bytes.
    pub received_bytes: u64,
    /// Sessions now joined.
    pub session_count: u64,
    /// GAP events.
    pub gap_count: u64,
    /// Times that the connection was rebuilt.
    pub reconnect_count: u64,
    /// Messages that came from the Archive.
    pub replayed_count: u64,
    /// Stream bytes not yet read: behind the recordings, or in LIVE mode behind what the driver holds.
    pub lag_bytes: u64,
    /// ACONN_STATE_*.
    pub state: u64,
    /// Messages flagged INVALID_UTF8.
    pub invalid_utf8_count: u64,
    /// MESSAGE_SKIPPED events.
    pub skipped_count: u64,
    /// SESSION_LEFT events flagged UNCLEAN.
    pub unclean_count: u64,
    /// FELL_BEHIND events.
    pub fell_behind_count: u64,
    /// Earlier recordings of the stream that `recordings: LATEST` left unread.
    pub passed_over_count: u64,
    /// Messages on a Cluster's egress that were skipped as short or inconsistent, or in a sequencer's log as no sink's.
    pub malformed_count: u64,
}

/// A sink's totals. Later versions append fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct SinkMetrics {
    /// Messages accepted.
    pub published_count: u64,
    /// Messages that an offer gave up on, and those that any call refused as too large.
    pub dropped_count: u64,
    /// Attempts within aconn_sink_offer that found no subscriber.
    pub not_connected_retry_count: u64,
    /// Payload bytes accepted.
    pub published_bytes: u64,
    /// Calls that met back-pressure.
    pub back_pressure_count: u64,
    /// Stream bytes, frame headers included, that were accepted and may never have left.
    pub unconfirmed_bytes: u64,
    /// Times that the publication was rebuilt.
    pub reconnect_count: u64,
    /// Messages that were accepted and not published, since an earlier sink of this `producerId` had recorded them.
    pub repeat_count: u64,
}

/// A metrics struct as a handle keeps it while it runs, with a `Meter` for each field.
pub trait Meters: Default + Send + Sync + 'static {
    /// "source" or "sink".
    const KIND: &'static str;
    /// The type id of the Aeron counters that mirror these meters.
    const COUNTER_TYPE: i32;
    /// The names of the struct's fields, in their order.
    const NAMES: &'static [&'static str];

    fn values(&self) -> impl Iterator<Item = u64>;
}

/// The meters of either kind of handle, as the conductor sees them.
pub trait AnyMeters: Send + Sync {
    fn kind(&self) -> &'static str;
    fn counter_type(&self) -> i32;
    fn names(&self) -> &'static [&'static str];
    /// Gives each value to `take`, in the order of the names.
    fn read(&self, take: &mut dyn FnMut(u64));
    fn reconnects(&self) -> &Meter;
    fn message_count(&self) -> u64;
    fn mishap_sender(&self) -> &MishapSender;
    /// Adds the handle's new losses to its driver's totals. It never waits, so the host's thread can call it as it
    /// counts a loss, and the process may then end at once.
    fn share_mishaps(&self);
}

macro_rules! meters {
    ($meters:ident for $plain:ident, $kind:literal, $counter_type:literal, $messages:ident, [$($mishap:ident = $loss:ident),*]: $($field:ident)*) => {
        // Aligned so that another handle's thread never writes the same cache line.
        #[derive(Debug, Default)]
        #[repr(C, align(128))]
        pub struct $meters { $(pub $field: Meter,)* mishap_sender: MishapSender }

        $(const _: () = assert!(offset_of!($meters, $field) == offset_of!($plain, $field));)*

        impl $meters {
            pub fn snapshot(&self) -> $plain {
                $plain { $($field: self.$field.get(),)* }
            }
        }

        impl Meters for $meters {
            const KIND: &'static str = $kind;
            const COUNTER_TYPE: i32 = $counter_type;
            const NAMES: &'static [&'static str] = &[$(stringify!($field),)*];

            fn values(&self) -> impl Iterator<Item = u64> {
                [$(self.$field.get(),)*].into_iter()
            }
        }

        impl AnyMeters for $meters {
            fn kind(&self) -> &'static str {
                Self::KIND
            }

            fn counter_type(&self) -> i32 {
                Self::COUNTER_TYPE
            }

            fn names(&self) -> &'static [&'static str] {
                Self::NAMES
            }

            fn read(&self, take: &mut dyn FnMut(u64)) {
                self.values().for_each(take);
            }

            fn reconnects(&self) -> &Meter {
                &self.reconnect_count
            }

            fn message_count(&self) -> u64 {
                self.$messages.get()
            }

            fn mishap_sender(&self) -> &MishapSender {
                &self.mishap_sender
            }

            #[cold]
            fn share_mishaps(&self) {
                self.mishap_sender.share(&[$((Mishap::$mishap, &self.$loss),)*]);
            }
        }
    };
}

meters! {
    SourceMeters for SourceMetrics, "source", 4210, received_count, [Gap = gap_count, Skipped = skipped_count]:
    received_count received_bytes session_count gap_count reconnect_count replayed_count lag_bytes state
    invalid_utf8_count skipped_count unclean_count fell_behind_count passed_over_count malformed_count
}

meters! {
    SinkMeters for SinkMetrics, "sink", 4211, published_count,
    [Dropped = dropped_count, UnconfirmedByte = unconfirmed_bytes]:
    published_count dropped_count not_connected_retry_count published_bytes back_pressure_count unconfirmed_bytes
    reconnect_count repeat_count
}
