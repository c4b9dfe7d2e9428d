//! What handles count.

use aconn_base::metrics::*;
use aconn_base::report::Report;
use std::fmt;
use std::sync::Arc;

/// What a source is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SourceState {
    /// It reads the live stream, or waits for a publisher.
    Live,
    /// It reads from the Archive.
    Replaying,
    /// An `Archive` source has read everything.
    Ended,
    /// It has lost the media driver, the Archive or the cluster's leader, and is trying again.
    Reconnecting,
    /// It is finished for good.
    Failed,
}

impl SourceState {
    fn of(meters: &SourceMeters) -> Self {
        match meters.state.get() {
            ACONN_STATE_REPLAYING => Self::Replaying,
            ACONN_STATE_ENDED => Self::Ended,
            ACONN_STATE_RECONNECTING => Self::Reconnecting,
            ACONN_STATE_FAILED => Self::Failed,
            _ => Self::Live,
        }
    }
}

macro_rules! metrics {
    ($doc:literal $name:ident of $meters:ident by $monitor:ident $(with $state:ident: $type:ident)? { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $(/// What it is doing.
            pub $state: $type,)?
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl $name {
            pub(crate) fn of(meters: &$meters) -> Self {
                Self { $($state: $type::of(meters),)? $($field: meters.$field.get(),)* }
            }
        }

        /// Reads a handle's metrics on any thread, even while another waits in the handle, and after it has closed.
        #[derive(Clone)]
        pub struct $monitor(pub(crate) Arc<Report<$meters>>);

        impl $monitor {
            #[doc = $doc]
            pub fn metrics(&self) -> $name {
                $name::of(&self.0.meters)
            }
        }

        impl fmt::Debug for $monitor {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.debug_tuple(stringify!($monitor)).field(&self.0.name()).finish()
            }
        }
    };
}

metrics! {
    "A source's totals and gauges." SourceMetrics of SourceMeters by SourceMonitor with state: SourceState {
        /// Messages read.
        received_count,
        /// Their payload bytes.
        received_bytes,
        /// Those of them that came from the Archive.
        replayed_count,
        /// Sessions now joined.
        session_count,
        /// Stream bytes not yet read.
        lag_bytes,
        /// Times that the connection was rebuilt.
        reconnect_count,
        /// `Gap` events.
        gap_count,
        /// `MessageSkipped` events.
        skipped_count,
        /// `SessionLeft` events that were unclean.
        unclean_count,
        /// `FellBehind` events.
        fell_behind_count,
        /// Messages that were not UTF-8, without `binary_mode`.
        invalid_utf8_count,
        /// Earlier recordings that `Recordings::Latest` left unread.
        passed_over_count,
        /// Messages from a cluster that were short or inconsistent.
        malformed_count,
    }
}

metrics! {
    "A sink's totals." SinkMetrics of SinkMeters by SinkMonitor {
        /// Messages accepted.
        published_count,
        /// Their payload bytes.
        published_bytes,
        /// Messages that an offer gave up on, or that were too large.
        dropped_count,
        /// Attempts within an offer that found no subscriber.
        not_connected_retry_count,
        /// Calls that met back-pressure.
        back_pressure_count,
        /// Stream bytes that were accepted, and may never have left.
        unconfirmed_bytes,
        /// Times that the publication was rebuilt.
        reconnect_count,
        /// Messages that were not published, since an earlier sink of this `producer_id` had recorded them.
        repeat_count,
    }
}
