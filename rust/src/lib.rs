//! Sends and receives [Aeron](https://github.com/aeron-io/aeron) messages: live, from Aeron Archive, or with Aeron
//! Cluster. Everything here keeps working in later releases. The feature `tokio` adds `AsyncSource`, `AsyncSink` and
//! `AsyncCluster`.
//!
//! ```
//! use aeron_connector::{Sink, SinkConfig, Source, SourceConfig};
//! use std::time::Duration;
//!
//! # fn main() -> aeron_connector::Result<()> {
//! let mut source = Source::open(&SourceConfig::new().stream_id(1001).launch_embedded_driver(true))?;
//! let mut sink = Sink::open(&SinkConfig::new().stream_id(1001).launch_embedded_driver(true))?;
//! # sink.await_connected(Duration::from_secs(60))?;
//! sink.offer(b"hello")?;
//!
//! let mut received = Vec::new();
//! while received.is_empty() && source.wait(Duration::from_secs(60))? {
//!     received.extend(source.poll()?.filter(|event| event.is_message()).map(|event| event.payload().to_vec()));
//! }
//! assert_eq!(received, [b"hello"]);
//! drop(source);
//! sink.close()
//! # }
//! ```

#![deny(missing_docs)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod cluster;
mod config;
mod delivery;
mod error;
mod event;
mod logging;
mod metrics;
mod owned;
mod receipts;
mod sink;
mod source;
mod watcher;

#[cfg(feature = "tokio")]
pub use asynchronous::{AsyncCluster, AsyncSink, AsyncSource};
pub use cluster::Cluster;
pub use config::*;
pub use delivery::Delivery;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, EventKind, OwnedEvent};
pub use logging::{LogLevel, set_log_handler};
pub use metrics::{SinkMetrics, SinkMonitor, SourceMetrics, SourceMonitor, SourceState};
pub use receipts::Receipts;
pub use sink::Sink;
pub use source::Source;
