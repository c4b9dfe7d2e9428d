//! A source with `clusterLog` or `sequencer`: reads the committed log of a Cluster from one member's Archive at a time.
//!
//! The conductor finds a member and starts a replay that its commit position bounds. The host's thread reads that, and
//! alone knows exactly how far it has got. So a new replay begins a little early, and the host passes over what it has had.

mod attempt;
mod choice;
mod contact;
mod entries;
mod fault;
mod feed;
mod marks;
mod notice;
mod placing;
mod role;
mod search;
mod supply;
#[cfg(test)]
mod tests;
mod visit;

pub(super) use feed::LogFeed;
pub(super) use role::LogRole;

use crate::runtime::mailbox::mailbox;
use aconn_archives::log_token::LogToken;
use aconn_base::config::{ClusterLogConfig, SourceConfig};
use aconn_base::error::Result;
use aconn_base::metrics::SourceMeters;
use aconn_base::report::Report;
use notice::Progress;
use std::sync::Arc;

/// Gives the host's half, and a function that makes the conductor's.
pub(super) fn prepare(
    source: &SourceConfig,
    report: Arc<Report<SourceMeters>>,
) -> Result<(LogFeed, impl FnOnce() -> LogRole + Send + use<>)> {
    let config = ClusterLogConfig::of(source)?;
    let read = |text: &str| {
        let token = text.parse::<LogToken>().map_err(fault::bad_checkpoint)?;
        token.check_covers(&config.stream_ids).map_err(fault::bad_checkpoint).map(|()| token.place)
    };
    let place = source.checkpoint.as_deref().map(read).transpose()?;
    let ((outbox, inbox), progress) = (mailbox(), Arc::new(Progress::default()));
    let feed =
        LogFeed::new(inbox, source, config.clone(), place.unwrap_or_default(), progress.clone(), report.clone())?;
    Ok((feed, move || LogRole::new(config, place, progress, report, outbox)))
}
