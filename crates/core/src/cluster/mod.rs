//! A session with Aeron Cluster, as a sink and a source. `docs/architecture.md` has how its parts fit.

mod egress;
mod events;
mod feed;
#[cfg(any(test, fuzzing))]
pub mod fixture;
mod ingress;
mod queue;
mod search;
mod session;
mod subscriber;
mod watch;

use crate::runtime::mailbox::mailbox;
use crate::runtime::{NewHandle, Registration};
use crate::sink::Sink;
use crate::source::Source;
use aconn_base::config::ClusterConfig;
use aconn_base::error::Result;
use aconn_base::report::Report;
use egress::{Egress, Shared};
use events::Events;
use feed::ClusterFeed;
use session::Session;
use std::sync::Arc;
use subscriber::EgressSubscriber;

/// Returns once the session is open. It ends when both handles are closed.
pub fn connect(config: ClusterConfig) -> Result<(Sink, Source)> {
    let ([session, sink], finish) = prepare(config)?;
    let session = Registration::start(session)?;
    Ok(finish([session, Registration::start(sink)?]))
}

type Registrations = [Registration; 2];
type Handles = (Sink, Source);

/// The session's and the sink's places on the conductor, and what makes the handles once both have connected.
pub fn prepare(config: ClusterConfig) -> Result<([NewHandle; 2], impl FnOnce(Registrations) -> Handles)> {
    let (source_config, (handoff, sink_handle, finish_sink)) = (config.source(), Sink::prepare_ingress(config.sink()));
    let connection = source_config.connection();
    let report = Arc::new(Report::new(connection.name.clone()));
    let ((order_outbox, order_inbox), (signal_outbox, signal_inbox)) = (mailbox(), mailbox());
    let egress = Egress::new(order_inbox, Events::new(&config, signal_outbox, handoff.clone(), report.clone()));
    let shared = Arc::new(Shared::new(egress));
    let feed = ClusterFeed::new(shared.clone(), &config);
    let finish_source = Source::prepare_with(&source_config, Box::new(feed), report.clone())?;
    let role_report = report.clone();
    let role = move || {
        Box::new(Session::new(config, EgressSubscriber::new(shared, order_outbox), signal_inbox, handoff, role_report))
            as _
    };
    let session_handle = NewHandle { role: Box::new(role), connection, report, control: Arc::default() };
    Ok(([session_handle, sink_handle], move |[session, sink]: Registrations| {
        let session = Arc::new(session);
        (finish_sink(sink, session.clone()), finish_source(session))
    }))
}
