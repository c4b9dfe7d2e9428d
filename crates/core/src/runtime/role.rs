//! What the conductor asks of a source, a sink or a Cluster session.

use super::control::Control;
use super::health::Vitals;
use aconn_base::config::Connection;
use aconn_base::error::Error;
use aconn_base::report::AnyReport;
use aconn_protocol::{Client, Fault, Outcome};
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Connecting,
    Connected,
}

/// What a handle does with the channel and stream of its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StreamUse {
    None,
    /// The handle reads only replays, and live sessions that it names.
    Follows,
    Reads,
    Writes {
        has_subscriber: bool,
    },
}

impl StreamUse {
    /// Whether the handle reads from, or writes to, whoever else is on the stream.
    pub(super) fn is_open_to_others(self) -> bool {
        matches!(self, Self::Reads | Self::Writes { .. })
    }
}

/// What a source or a sink does on the conductor. No method blocks, or reads a clock: the client gives the time.
pub(crate) trait Role {
    /// Builds what is missing, and does what is due. It is called at least ten times a second.
    fn poll(&mut self, client: &Client) -> Outcome<Readiness>;
    /// Drops what `fault` has spoilt, and tells the host. With a `failure` there will be no other poll.
    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>);
    /// Called when the handle is connected again after `interrupted`.
    fn restored(&mut self);
    /// Called with or without a client, to free what the host's thread has let go of.
    fn sweep(&mut self, now: Instant);
    /// Called in place of `poll` once the host closes the handle. True when it has nothing more to wait for.
    fn close(&mut self, client: &Client) -> bool;
    /// Whether a source's host has a notice to take, or a frame to read. It may be asked every millisecond.
    fn has_work_for_host(&self) -> bool {
        false
    }
    fn stream_use(&self) -> StreamUse {
        StreamUse::None
    }
    /// Holds a sink's offers back, or lets them go again. While they are held, they are refused as not connected, even
    /// once a subscriber has come.
    fn hold_offers(&mut self, _are_held: bool) {}
    fn vitals(&self) -> Vitals;
}

/// A handle on its way to a conductor. Its role is made there, and stays there.
pub struct NewHandle {
    pub(crate) role: Box<dyn FnOnce() -> Box<dyn Role> + Send>,
    pub connection: Connection,
    pub report: Arc<AnyReport>,
    pub control: Arc<Control>,
}
