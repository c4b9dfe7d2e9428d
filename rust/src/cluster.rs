//! Aeron Cluster.

use crate::{ClusterConfig, Error, Result, Sink, Source};

/// A session with an Aeron Cluster. Either handle may be moved out, and the session ends when both are dropped.
///
/// The cluster acknowledges nothing. After a `NewLeader` or a `SessionLeft`, any message that its service has not
/// answered may be lost.
///
/// ```no_run
/// use aeron_connector::{Cluster, ClusterConfig};
///
/// let config = ClusterConfig::new().ingress_endpoints("0=127.0.0.1:9002").egress_channel("aeron:udp?endpoint=127.0.0.1:0");
/// let Cluster { mut ingress, egress, .. } = Cluster::connect(&config)?;
/// ingress.offer(b"buy 100")?;
/// # Ok::<(), aeron_connector::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// Sends to the cluster's service.
    pub ingress: Sink,
    /// Reads its replies.
    pub egress: Source,
}

impl Cluster {
    /// Returns once the session is open.
    pub fn connect(config: &ClusterConfig) -> Result<Self> {
        let config = aconn_base::config::ClusterConfig::from_json(config.to_json());
        let (sink, source) = config.and_then(aconn_core::cluster::connect).map_err(Error::of)?;
        Ok(Self { ingress: Sink::new(sink), egress: Source::new(source) })
    }
}
