//! Lets idle sources give up their own sessions with an Archive for one that they share.
//!
//! Each session costs the Archive and its driver a little in every duty cycle, whether or not it is used. But an Archive
//! gives a session one listing at a time, so a source that has work takes a session of its own again.

use super::Archive;
use crate::Client;
use crate::client::RecordingWatch;
use aconn_base::config::{ArchiveConfig, Connection};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// With fewer idle sources than this, each keeps its own session.
const FEWEST_SHARING: u32 = 16;
/// So many sources share one session. They take turns to ask, this far apart.
const SEATS: usize = 32;
const TURN: Duration = Duration::from_millis(60);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A source that has left a shared session goes back only after this long with no work. One whose stream has a message
/// every few seconds would otherwise open a session for each.
const RETURN_PAUSE: Duration = Duration::from_secs(30);

/// Only sources with the same timeouts, credentials and channels use it.
struct SharedSession {
    config: ArchiveConfig,
    archive: Archive,
}

/// The session that a source is about to move to.
enum Next {
    /// None is opened before that time.
    None(Option<Instant>),
    Opening(Archive),
    Open(Archive),
    /// It was open when the present round began. If the old session answers that round, the new one cannot be with a
    /// later run of the Archive, whose catalogue the source would not have listed.
    Vouched(Archive),
}

pub(super) struct Seat {
    /// It is kept, and polled, while the source uses a session of its own, since a replay may have begun in it.
    shared: Option<Rc<SharedSession>>,
    /// How much sooner than the first of those who share its session this source asks.
    pub head_start: Duration,
    next: Next,
    returns_at: Option<Instant>,
}

impl Seat {
    pub fn new() -> Self {
        Self { shared: None, head_start: Duration::ZERO, next: Next::None(None), returns_at: None }
    }

    fn is_shared(&self, archive: &Archive) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.archive.is_same_session(archive))
    }

    /// Opens the kind of session that the source should have, unless `current` is of that kind.
    pub fn poll(
        &mut self,
        client: &Client,
        (connection, config): (&Connection, &ArchiveConfig),
        watch: &RecordingWatch,
        current: &Archive,
        may_share: bool,
    ) {
        let is_sharing = self.is_shared(current);
        if !may_share && self.shared.is_some() {
            self.returns_at = Some(client.now() + RETURN_PAUSE);
        }
        let may_join = watch.idle_count() >= FEWEST_SHARING && self.returns_at.is_none_or(|time| client.now() >= time);
        let should_share = may_share && (is_sharing || may_join);
        if !is_sharing && self.shared.as_ref().is_some_and(|shared| shared.archive.poll().is_err()) {
            (self.shared, self.next) = (None, Next::None(Some(client.now() + RETRY_PAUSE)));
        }
        self.next = match std::mem::replace(&mut self.next, Next::None(None)) {
            Next::None(Some(time)) if client.now() < time => Next::None(Some(time)),
            _ if should_share == is_sharing => Next::None(None),
            Next::None(_) if should_share => Next::Opening(self.join(client, connection, config, watch)),
            Next::None(_) => Next::Opening(Archive::connect(client, config)),
            Next::Vouched(archive) if archive.poll().is_ok() => Next::Vouched(archive),
            Next::Opening(archive) | Next::Open(archive) | Next::Vouched(archive) => match archive.poll() {
                Ok(true) => Next::Open(archive),
                Ok(false) => Next::Opening(archive),
                Err(_) => Next::None(Some(client.now() + RETRY_PAUSE)),
            },
        };
    }

    fn join(
        &mut self,
        client: &Client,
        connection: &Connection,
        config: &ArchiveConfig,
        watch: &RecordingWatch,
    ) -> Archive {
        let shared = self.shared.get_or_insert_with(|| {
            // It has a client of its own, since it may outlast this source.
            let connect = || Archive::connect(&client.with_liveness(Duration::MAX, connection), config);
            let fits = |shared: &Rc<SharedSession>| shared.config == *config && Rc::strong_count(shared) <= SEATS;
            let shared = watch.share(fits, || SharedSession { config: config.clone(), archive: connect() });
            self.head_start = TURN * Rc::strong_count(&shared) as u32;
            shared
        });
        shared.archive.clone()
    }

    pub fn begin_round(&mut self) {
        if let Next::Open(archive) = &self.next {
            self.next = Next::Vouched(archive.clone());
        }
    }

    /// The session to use from now on, if that is another.
    pub fn end_round(&mut self) -> Option<Archive> {
        let Next::Vouched(archive) = &self.next else { return None };
        Some(archive.clone()).inspect(|_| self.next = Next::None(None))
    }
}
