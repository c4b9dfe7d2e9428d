//! `archives`: keeps a session with each, and shows the lanes one catalogue with an entry for each publication.
//!
//! That catalogue changes only at a merge, which waits until every Archive that answers has been asked since the last.
//! So what one Archive shows at a merge, all the others have had their say on by the next.

mod link;
mod merge;
mod publications;

use super::archives::RecordingCopy;
use super::catalogue::{Catalogue, RecordingList};
use crate::runtime::Vitals;
use aconn_base::config::Connection;
use aconn_base::ids::{Position, RecordingId};
use aconn_base::logging;
use aconn_base::report::{AnyReport, Topic};
use aconn_protocol::{Archive, ArchiveFault, Client, Fault, Outcome};
use link::Link;
use publications::Publications;
use std::time::{Duration, Instant};

/// Between merges while no Archive answers. Otherwise their rounds set the pace.
const IDLE_PERIOD: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Each Archive has a chance to answer. Holds since when one has.
    Gathering(Option<Instant>),
    /// Holds when the last merge was.
    Merging(Instant),
}

pub(super) struct ArchiveSet {
    connection: Connection,
    links: Vec<Link>,
    pub publications: Publications,
    phase: Phase,
    /// Something waits for the next merge.
    is_hurried: bool,
}

impl ArchiveSet {
    pub fn new(connection: &Connection) -> Self {
        Self {
            links: connection.archives.iter().map(|config| Link::new(config, connection)).collect(),
            publications: Publications::new(connection.channel.clone()),
            connection: connection.clone(),
            phase: Phase::Gathering(None),
            is_hurried: true,
        }
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Archive> {
        self.links.iter().filter_map(Link::session)
    }

    /// The indexes of those that do not answer.
    pub fn silent(&self) -> impl Iterator<Item = usize> {
        self.links.iter().enumerate().filter(|(_, link)| link.is_silent()).map(|(index, _)| index)
    }

    pub fn others(&self) -> impl Iterator<Item = &RecordingList> {
        self.links.iter().map(|link| &link.catalogue.others)
    }

    pub fn faults(&self) -> Fault {
        Fault::too_few(self.links.iter().map(|link| link.fault.as_ref()))
    }

    pub fn close(&mut self) {
        self.links.iter_mut().for_each(Link::close);
        self.phase = Phase::Gathering(None);
    }

    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn catalogue_of(&mut self, index: usize) -> &mut Catalogue {
        &mut self.links[index].catalogue
    }

    pub fn copies(&self, id: RecordingId) -> Vec<RecordingCopy<'_>> {
        let copy = |&(index, copy_id): &(usize, RecordingId)| {
            let link = &self.links[index];
            // A new session's ids mean nothing until the next merge.
            let entry = link.catalogue.entries.get(&copy_id).filter(|_| link.placed.get(&copy_id) == Some(&id))?;
            Some(RecordingCopy { index, archive: link.session()?, entry })
        };
        self.publications.copy_ids(id).iter().filter_map(copy).collect()
    }

    pub fn add_to(&self, vitals: &mut Vitals) {
        for (position, link) in vitals.positions.iter_mut().zip(&self.links) {
            *position = link
                .session()
                .map(|_| link.catalogue.entries.values().next_back().map_or(Position::ZERO, |it| it.recorded));
        }
    }

    /// `watched_ids` are the entries that are being read. True if `merged` has just been brought up to date.
    pub fn poll(
        &mut self,
        client: &Client,
        merged: &mut Catalogue,
        watched_ids: &[RecordingId],
        is_creating: bool,
        report: &AnyReport,
    ) -> Outcome<bool> {
        let now = client.now();
        for (index, link) in self.links.iter_mut().enumerate() {
            let was_lost = link.fault.is_some();
            if let (Phase::Merging(last), true) = (self.phase, self.is_hurried) {
                link.catalogue.refresh_since(client, last);
            }
            match link.poll(client, &self.connection, watched_ids, report) {
                Ok(()) if was_lost && link.fault.is_none() => {
                    logging::info(format_args!("{}: archives[{index}] answers", report.name()))
                }
                Ok(()) => {}
                Err(fault) if fault.is_of_driver() || (is_creating && matches!(fault, Fault::Handle(_))) => {
                    return Err(fault);
                }
                Err(fault) => {
                    report.warn(Topic::Connection, format_args!("going on without archives[{index}]: {fault}"));
                    link.lose(fault, now);
                }
            }
        }
        let is_due = match self.phase {
            Phase::Gathering(since) => self.gather(since, now, report)?,
            Phase::Merging(_)
                if self.sessions().next().is_none() && !(merged.is_settled && self.connection.reconnect) =>
            {
                return Err(self.faults());
            }
            Phase::Merging(last) if self.sessions().next().is_none() => now >= last + IDLE_PERIOD,
            Phase::Merging(last) => {
                self.links.iter().all(|link| link.session().is_none() || link.catalogue.as_of >= Some(last))
            }
        };
        if is_due {
            let is_first = matches!(self.phase, Phase::Gathering(_));
            self.links.iter_mut().for_each(|link| link.merges = link.merges.saturating_add(1));
            let has_news = self.publications.merge(&mut self.links, merged, client);
            merged.is_settled |= !is_first;
            (self.phase, self.is_hurried) = (Phase::Merging(now), has_news || is_first);
            if self.is_hurried {
                client.poll_soon(now);
            }
        }
        Ok(is_due)
    }

    /// True once each has answered or failed, or has had `failoverMillis` more than the first.
    fn gather(&mut self, since: Option<Instant>, now: Instant, report: &AnyReport) -> Outcome<bool> {
        let since = self.sessions().next().map(|_| since.unwrap_or(now));
        self.phase = Phase::Gathering(since);
        let is_overdue = since.is_some_and(|since| now >= since + self.connection.failover);
        for (index, link) in self.links.iter_mut().enumerate() {
            match (link.session(), &link.fault) {
                (None, None) if is_overdue => {
                    let fault = link.fault.insert(ArchiveFault::Overdue.into());
                    report.warn(Topic::Connection, format_args!("going on without archives[{index}]: {fault}"));
                }
                (None, None) => return Ok(false),
                _ => {}
            }
        }
        if since.is_some() { Ok(true) } else { Err(self.faults()) }
    }
}
