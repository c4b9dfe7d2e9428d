//! A sink's work on the supervisor's thread.

use super::outlet::{Exchange, Outlet};
use super::recorder::{Recorder, recordable};
use crate::aeron::{Archive, Client, EmbeddedDriver, Publication};
use crate::config::{Connection, SinkConfig};
use crate::deadline::{Deadline, Every};
use crate::error::{Error, Result, Status};
use crate::metrics::SinkMeters;
use crate::report::{Report, Topic, lock};
use crate::supervisor::Role;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// How long a sink waits before it asks again for a recording that someone stopped.
const RECORDING_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Publisher {
    pub config: SinkConfig,
    pub connection: Connection,
    pub report: Arc<Report<SinkMeters>>,
    pub exchange: Arc<Exchange>,
    /// The current one, if any, and those that the host has not yet let go of.
    pub outlets: Vec<Arc<Outlet>>,
}

pub(super) struct Link {
    client: Client,
    publication: Publication,
    outlet: Arc<Outlet>,
    recorder: Option<Recorder>,
    look: Every,
    /// Why the publication is to be replaced, and by when.
    ending: Option<(Error, Deadline)>,
}

pub(super) fn exhausted() -> Error {
    let advice = "a longer term-length raises it";
    Status::MaxPosition.because(format!("the publication has reached its maximum position; {advice}"))
}

impl Publisher {
    fn hand_over(&self) {
        *lock(&self.exchange.next) = self.outlets.last().cloned();
        self.exchange.has_next.store(true, Release);
        self.exchange.set_outage(Status::Reconnecting);
    }

    fn watch_recording(&self, link: &mut Link) -> Result<()> {
        let Some(recorder) = &link.recorder else { return Ok(()) };
        let (position, is_active) = recorder.position()?;
        link.outlet.account.confirm(position);
        if !is_active && link.ending.is_none() {
            let stopped = format!("the Archive stopped recording {} at position {position}", recorder.recording_id);
            let error = Status::ArchiveFailed.because(stopped);
            self.report.warn(Topic::Replay, &error);
            self.report.fail(error.clone());
            self.exchange.set_outage(Status::NotRecording);
            link.outlet.retire();
            let pause = if self.connection.reconnect { RECORDING_PAUSE } else { Duration::ZERO };
            link.ending = Some((error, Deadline::after(pause)));
        }
        Ok(())
    }
}

impl Role for Publisher {
    type Meters = SinkMeters;
    type Link = Link;
    // A sink awaits no sessions.
    const LONGEST_NAP: Duration = Duration::from_millis(40);

    fn uses_archive(&self) -> bool {
        self.config.record
    }

    fn connect(&mut self, client: &Client) -> Result<Link> {
        let Connection { channel, stream_id, destinations, archive, .. } = &self.connection;
        let archive = self.config.record.then(|| Archive::connect(client, archive)).transpose()?;
        let channel = archive.as_ref().map_or(Ok(channel.clone()), |archive| recordable(channel, archive))?;
        let publication = Publication::add(client, &channel, *stream_id, self.config.exclusive_publication)?;
        destinations.iter().try_for_each(|destination| publication.add_destination(destination))?;
        let log = publication.map(channel.get("sparse") == Some("true"))?;
        let recorder =
            archive.map(|archive| Recorder::start(archive, client, &self.connection, log.session_id)).transpose()?;
        if recorder.is_some() {
            // The first offer should not be refused for want of the subscriber that is known to be there.
            client.wait_for(Deadline::after(Duration::from_secs(1)), || Ok(log.is_connected().then_some(())))?;
        }
        let outlet = Arc::new(Outlet::new(log, self.config.record));
        self.outlets.push(outlet.clone());
        // On later connections this waits for `restored`, so that the metrics count a reconnect before it is used.
        if self.outlets.len() == 1 {
            self.hand_over();
        }
        // A subscriber's last position can be read for a second after it leaves. Finding it takes a scan of all counters.
        let look = Every::new(Duration::from_millis(if self.config.record { 20 } else { 250 }));
        Ok(Link { client: client.clone(), publication, outlet, recorder, look, ending: None })
    }

    fn tend(&mut self, link: &mut Link) -> Result<bool> {
        let is_outstanding = !link.outlet.account.is_settled();
        let is_awaited = is_outstanding && link.recorder.is_some() && self.exchange.is_flushing.load(Acquire);
        if link.look.is_due() || is_awaited {
            self.watch_recording(link)?;
            if is_outstanding {
                link.outlet.look();
            }
        }
        // The host shuts the outlet when it is full.
        if !link.outlet.is_open() && link.ending.is_none() {
            // The same starting position would soon be at the maximum again.
            self.connection.channel = self.connection.channel.without(&["init-term-id", "term-id", "term-offset"]);
            link.ending = Some((exhausted(), Deadline::after(self.config.close_timeout_millis.millis())));
        }
        match &link.ending {
            Some((error, deadline)) if deadline.has_passed() => Err(error.clone()),
            Some((error, _)) if error.status == Status::MaxPosition && link.outlet.account.is_settled() => {
                Err(error.clone())
            }
            _ => Ok(is_awaited),
        }
    }

    fn interrupted(&mut self, error: &Error, is_final: bool) {
        let outage = if error.status == Status::ArchiveFailed { Status::NotRecording } else { Status::Reconnecting };
        self.exchange.set_outage(outage);
        if is_final {
            _ = self.exchange.failure.set(error.clone());
        }
        for outlet in &self.outlets {
            outlet.retire();
            outlet.write_off(&self.report);
        }
    }

    fn restored(&mut self) {
        self.hand_over();
    }

    fn sweep(&mut self) {
        self.outlets.retain(|outlet| {
            let is_in_use = Arc::strong_count(outlet) > 1;
            // The host may have been in the middle of an offer when it was retired.
            if outlet.is_retired() {
                outlet.write_off(&self.report);
            }
            is_in_use
        });
    }

    fn close(&mut self, link: Link, embedded: Option<&EmbeddedDriver>, deadline: Deadline) {
        let Link { client, publication, outlet, recorder, .. } = link;
        let was_connected = outlet.log.is_connected();
        drop(publication);
        // Other sinks may still be writing to a shared publication.
        if let Some(recorder) = recorder.filter(|_| self.config.exclusive_publication) {
            // A recording that stopped before its stream ended would look to a reader like a failure.
            _ = client.wait_for(deadline.min(Deadline::after(Duration::from_millis(200))), || {
                Ok(outlet.log.has_ended().then_some(()))
            });
            recorder.stop();
        }
        if let (Some(driver), Some(counter), true) = (embedded, outlet.log.sender_position(), was_connected) {
            driver.linger_for(counter.clone(), deadline);
        }
    }
}
