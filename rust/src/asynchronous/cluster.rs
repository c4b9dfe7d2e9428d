//! Aeron Cluster, on Tokio.

use super::{AsyncSink, AsyncSource, pool};
use crate::{Cluster, ClusterConfig, Result};

/// As [`Cluster`], with handles for Tokio.
#[derive(Debug)]
#[non_exhaustive]
pub struct AsyncCluster {
    /// Sends to the cluster's service.
    pub ingress: AsyncSink,
    /// Reads its replies.
    pub egress: AsyncSource,
}

impl AsyncCluster {
    /// Completes once the session is open. If it is cancelled, the session is closed again.
    pub async fn connect(config: &ClusterConfig) -> Result<Self> {
        let config = config.clone();
        pool::run(move || {
            let Cluster { ingress, egress } = Cluster::connect(&config)?;
            Ok(Self { ingress: AsyncSink::new(ingress), egress: AsyncSource::new(egress)? })
        })
        .await
    }
}
