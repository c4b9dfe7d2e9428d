//! Handles for Tokio. They wait on its reactor and timers, and leave to its blocking pool only opening and closing.

mod cluster;
mod pool;
mod sink;
mod source;

pub use cluster::AsyncCluster;
pub use sink::AsyncSink;
pub use source::AsyncSource;
