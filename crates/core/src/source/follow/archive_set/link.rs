//! One of a source's `archives`: the session with it, and what it was last seen to hold.

use crate::source::follow::archives::{check_usable, poll_session};
use crate::source::follow::catalogue::{Catalogue, Due};
use aconn_base::config::{ArchiveConfig, Connection};
use aconn_base::ids::RecordingId;
use aconn_base::report::AnyReport;
use aconn_protocol::{Archive, ArchiveFault, Client, Fault, Outcome};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

enum State {
    /// It is tried again at that time, or at once.
    Lost(Option<Instant>),
    /// Each session lists everything afresh, since the Archive may be back with another disk.
    Listing(Archive, Box<Catalogue>),
    Answering(Archive),
}

pub(super) struct Link {
    config: ArchiveConfig,
    state: State,
    /// That of its last session which listed everything.
    pub catalogue: Catalogue,
    /// The publication of each of those recordings.
    pub placed: BTreeMap<RecordingId, RecordingId>,
    /// Those that had stopped before that session, perhaps because the Archive had.
    pub stopped_unseen: BTreeSet<RecordingId>,
    /// How many merges there have been since it last began to answer.
    pub merges: u32,
    /// Why it was last lost, until it answers again.
    pub fault: Option<Fault>,
}

impl Link {
    pub fn new(config: &ArchiveConfig, connection: &Connection) -> Self {
        Self {
            config: config.clone(),
            state: State::Lost(None),
            catalogue: Catalogue::new(connection.clone(), Due::AsRecorded),
            placed: BTreeMap::new(),
            stopped_unseen: BTreeSet::new(),
            merges: 0,
            fault: None,
        }
    }

    pub fn session(&self) -> Option<&Archive> {
        if let State::Answering(archive) = &self.state { Some(archive) } else { None }
    }

    /// The merged catalogue has all that it holds only from the second merge after it answers.
    pub fn is_silent(&self) -> bool {
        self.session().is_none() || self.merges < 2
    }

    pub fn close(&mut self) {
        (self.state, self.fault) = (State::Lost(None), None);
    }

    pub fn lose(&mut self, fault: Fault, now: Instant) {
        (self.state, self.fault) = (State::Lost(Some(now + RETRY_PAUSE)), Some(fault));
    }

    /// The stopped recordings of the publications in `watched_ids` are described in every round.
    pub fn poll(
        &mut self,
        client: &Client,
        connection: &Connection,
        watched_ids: &[RecordingId],
        report: &AnyReport,
    ) -> Outcome {
        match &mut self.state {
            State::Lost(Some(retry_at)) if client.now() < *retry_at => {}
            State::Lost(_) => {
                let catalogue = Box::new(Catalogue::new(connection.clone(), Due::AsRecorded));
                self.state = State::Listing(Archive::connect(client, &self.config), catalogue);
                client.poll_soon(client.now());
            }
            State::Listing(archive, catalogue) => {
                if !poll_session(archive, report)? {
                    return Ok(());
                }
                check_usable(archive, connection, self.config.replay_channel.as_ref())?;
                catalogue.poll(client, archive, std::iter::empty())?;
                if catalogue.is_settled {
                    std::mem::swap(&mut self.catalogue, catalogue);
                    (self.state, self.placed, self.fault) = (State::Answering(archive.clone()), BTreeMap::new(), None);
                    self.merges = 0;
                    let stopped = self.catalogue.entries.iter().filter(|(_, entry)| !entry.is_active());
                    self.stopped_unseen = stopped.map(|(&id, _)| id).collect();
                }
            }
            State::Answering(archive) => {
                poll_session(archive, report)?;
                if archive.silence() > connection.failover {
                    return Err(ArchiveFault::Overdue.into());
                }
                let watched =
                    self.placed.iter().filter(|(_, id)| watched_ids.contains(id)).map(|(&copy_id, _)| copy_id);
                self.catalogue.poll(client, archive, watched)?;
            }
        }
        Ok(())
    }
}
