//! A Cluster's log on the conductor: keeps the host supplied with a replay, from whichever member suits.

use super::contact::{Contact, confine};
use super::fault;
use super::notice::{End, Notice, Progress};
use super::search::{Found, Purpose, Search, Standing};
use super::supply::Supply;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, StreamUse, Vitals};
use aconn_archives::log_token::Place;
use aconn_base::config::ClusterLogConfig;
use aconn_base::error::Error;
use aconn_base::event::{ACONN_EVENT_ARCHIVE_CHANGED, ACONN_EVENT_DISCONNECTED, ACONN_EVENT_RECONNECTED};
use aconn_base::ids::Position;
use aconn_base::logging;
use aconn_base::metrics::*;
use aconn_base::report::{Report, Topic};
use aconn_protocol::cluster_log::Queries;
use aconn_protocol::{Client, Fault, Outcome};
use aconn_shm::Image;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a source that reads the leader looks for a follower, and for how long.
const FOLLOWER_SEARCH_PERIOD: Duration = Duration::from_secs(10);
const FOLLOWER_SEARCH_TIME: Duration = Duration::from_secs(3);
/// After this long with no member to read, the source's health says so.
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// So many replays in a row may break off at one position, with unread entries after it, before the source fails.
const MAX_FRUITLESS_REPLAYS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    /// The host has been told DISCONNECTED.
    Down,
    Failed,
}

pub(in crate::source) struct LogRole {
    config: Rc<ClusterLogConfig>,
    token: Option<Place>,
    /// Where the host was last told to begin, and the end. None until the source has been created.
    begun: Option<(Position, End)>,
    queries: Option<Queries>,
    supply: Option<Box<Supply>>,
    search: Option<Search>,
    /// Sessions whose replays are being stopped, and until when they are kept for that.
    leaving: Vec<(Contact, Instant)>,
    /// When reading each member last failed.
    failures: Vec<Option<Instant>>,
    last_member: Option<usize>,
    next_follower_search: Option<Instant>,
    /// Where the last replay broke off, and how many in a row did so there.
    fruitless: (Position, usize),
    /// How far the host had read at the last poll, and when it last got on.
    last_read: (Position, Option<Instant>),
    /// How far the last member that was read had recorded.
    recorded: Position,
    link: Link,
    is_cut_off: bool,
    shown_state: u64,
    /// The images that the host may hold. They are held here too, so that unmapping them falls to the conductor.
    images: Vec<Arc<Image>>,
    outbox: Outbox<Notice>,
    progress: Arc<Progress>,
    report: Arc<Report<SourceMeters>>,
}

impl LogRole {
    pub(super) fn new(
        config: ClusterLogConfig,
        token: Option<Place>,
        progress: Arc<Progress>,
        report: Arc<Report<SourceMeters>>,
        outbox: Outbox<Notice>,
    ) -> Self {
        Self {
            failures: config.members.iter().map(|_| None).collect(),
            config: Rc::new(config),
            token,
            begun: None,
            queries: None,
            supply: None,
            search: None,
            leaving: Vec::new(),
            last_member: None,
            next_follower_search: None,
            fruitless: (Position::ZERO, 0),
            last_read: (Position::ZERO, None),
            recorded: Position::ZERO,
            link: Link::Up,
            is_cut_off: false,
            shown_state: 0,
            images: Vec::new(),
            outbox,
            progress,
            report,
        }
    }

    fn has_ended(&self) -> bool {
        !self.config.follows && self.progress.has_reached_end()
    }

    fn standing(&self) -> Standing {
        let Some((start, end)) = self.begun else { return Standing::New(self.token) };
        let (replay_start, next) = self.progress.get();
        Standing::Reading { replay_start: replay_start.max(start), next: next.max(start), token: self.token, end }
    }

    /// Just past the entries that the host has read.
    fn read_position(&self) -> Position {
        if let Standing::Reading { next, .. } = self.standing() { next } else { Position::ZERO }
    }

    fn lag_bytes(&self) -> i64 {
        let Some((_, end)) = self.begun.filter(|_| !self.has_ended()) else { return 0 };
        let recorded = if self.progress.has_reached_end() { self.recorded } else { self.recorded.max(end.position) };
        let unread_from = self.read_position().max(self.token.map_or(Position::ZERO, |token| token.position));
        (if self.config.follows { recorded } else { end.position } - unread_from).max(0)
    }

    fn show_meters(&mut self) {
        let state = match self.link {
            Link::Failed => ACONN_STATE_FAILED,
            _ if self.has_ended() => ACONN_STATE_ENDED,
            Link::Down => ACONN_STATE_RECONNECTING,
            Link::Up if self.progress.has_reached_end() => ACONN_STATE_LIVE,
            Link::Up => ACONN_STATE_REPLAYING,
        };
        // The host's thread sets the state too, as it reaches the end.
        if std::mem::replace(&mut self.shown_state, state) != state {
            self.report.meters.state.set(state);
        }
        self.report.meters.lag_bytes.set(self.lag_bytes() as u64);
    }

    /// Stops the replay, if there is one. Its session is kept until the Archive has heard that.
    fn leave_member(&mut self, now: Instant) {
        self.leaving.extend(self.supply.take().map(|supply| (supply.stop(), now + self.config.failover)));
    }

    fn poll_leaving(&mut self, client: &Client) {
        self.leaving.retain(|(contact, until)| {
            client.poll_soon(*until - self.config.failover);
            client.now() < *until && contact.archive.poll().unwrap_or(false) && !contact.archive.is_idle()
        });
    }

    fn poll_supply(&mut self, client: &Client, queries: &mut Queries) -> Outcome {
        let Some(supply) = &mut self.supply else { return Ok(()) };
        let Err(cause) = confine(supply.poll(client, queries, &self.config))? else {
            self.recorded = supply.recorded;
            if let Some((image, stream_id)) = supply.take_image() {
                self.images.push(image.clone());
                // Replays do not pile up for a host that does not poll.
                self.outbox.edit(|notices| notices.retain(|notice| !matches!(notice, Notice::Read(..))));
                self.outbox.send(Notice::Read(image, stream_id));
            }
            return Ok(());
        };
        let (member, read) = (supply.member, self.read_position());
        let id = self.config.member(member).0;
        let was_readable = self.images.last().is_some_and(|image| image.written() > read);
        let is_fruitless = self.fruitless.0 == read && self.recorded > read && !was_readable;
        self.fruitless = (read, if is_fruitless { self.fruitless.1 + 1 } else { 0 });
        if self.fruitless.1 >= MAX_FRUITLESS_REPLAYS {
            return Err(fault::of_member(id, format_args!("{cause}. No replay gets past position {read}")).into());
        }
        self.report
            .warn(Topic::Replay, format_args!("member {id} can no longer be read: {cause}. Looking for another"));
        self.failures[member] = Some(client.now());
        self.leave_member(client.now());
        Ok(())
    }

    /// Begins the search that is called for, and ends one that no longer is.
    fn review_search(&mut self, now: Instant) {
        let is_in_doubt = self.supply.as_ref().is_none_or(|supply| supply.silence(now) > self.config.failover);
        let is_on_leader = self.supply.as_ref().is_some_and(|supply| supply.state.is_leader) && self.failures.len() > 1;
        self.search.take_if(|search| match search.purpose {
            Purpose::AnyMember => !is_in_doubt,
            Purpose::Follower => is_in_doubt || (!search.has_attempt() && now > search.began + FOLLOWER_SEARCH_TIME),
        });
        if self.search.is_some() {
        } else if is_in_doubt {
            self.search = Some(Search::new(Purpose::AnyMember, &self.config, now));
        } else if is_on_leader && self.next_follower_search.is_none_or(|time| now >= time) {
            self.next_follower_search = Some(now + FOLLOWER_SEARCH_PERIOD);
            self.search = Some(Search::new(Purpose::Follower, &self.config, now));
        }
        let is_long = |search: &Search| search.purpose == Purpose::AnyMember && now > search.began + MAX_SILENCE;
        self.is_cut_off = self.search.as_ref().is_some_and(is_long);
    }

    fn poll_search(&mut self, client: &Client, queries: &mut Queries) -> Outcome {
        let (now, standing, read) = (client.now(), self.standing(), self.read_position());
        if std::mem::replace(&mut self.last_read.0, read) != read {
            self.last_read.1 = Some(now);
        }
        let Some(search) = &mut self.search else { return Ok(()) };
        let had_attempt = search.has_attempt();
        if let Some(found) = search.poll(client, queries, &self.config, standing, &mut self.failures)? {
            self.adopt(found, now);
            return self.poll_supply(client, queries);
        }
        // A member that has no leader can still give what it knows to be committed.
        let since = self.last_read.1.map_or(search.began, |time| time.max(search.began));
        let is_overdue = now > since + self.config.timeout() * if had_attempt { 2 } else { 1 };
        let is_trying = search.has_attempt() && now <= since + 2 * self.config.timeout();
        if is_overdue && !is_trying { Err(search.give_up(queries, &self.config)) } else { Ok(()) }
    }

    fn adopt(&mut self, Found { supply, start, end }: Found, now: Instant) {
        self.leave_member(now);
        self.search = None;
        if let Some(start) = start {
            self.begun = Some((start.position, end));
            self.outbox.send(Notice::Begin(start, end));
        }
        if self.last_member.replace(supply.member).is_some_and(|last| last != supply.member) {
            let id = self.config.member(supply.member).0;
            logging::info(format_args!("{}: now reads member {id}", self.report.name()));
            self.outbox.send(Notice::Plain(ACONN_EVENT_ARCHIVE_CHANGED, id.0.into()));
        }
        if supply.state.is_leader {
            self.next_follower_search = Some(now + FOLLOWER_SEARCH_PERIOD);
        }
        self.supply = Some(supply);
    }

    fn advance(&mut self, client: &Client, queries: &mut Queries) -> Outcome {
        queries.poll()?;
        self.poll_supply(client, queries)?;
        self.review_search(client.now());
        self.poll_search(client, queries)
    }
}

impl Role for LogRole {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if let Some(error) = self.progress.failure.get() {
            return Err(error.clone().into());
        }
        self.poll_leaving(client);
        if self.has_ended() {
            self.leave_member(client.now());
            (self.search, self.queries, self.is_cut_off) = (None, None, false);
        } else {
            let mut queries = self.queries.take().unwrap_or_else(|| Queries::open(client, self.config.clone()));
            self.advance(client, &mut queries)?;
            self.queries = Some(queries);
        }
        self.show_meters();
        Ok(if self.supply.is_some() || self.has_ended() { Readiness::Connected } else { Readiness::Connecting })
    }

    fn interrupted(&mut self, _fault: &Fault, failure: Option<&Error>) {
        (self.supply, self.search, self.queries) = (None, None, None);
        self.leaving.clear();
        let before = std::mem::replace(&mut self.link, if failure.is_some() { Link::Failed } else { Link::Down });
        self.show_meters();
        match failure {
            _ if self.has_ended() => {}
            Some(error) => _ = self.outbox.send(Notice::Failed(error.clone())),
            None if before == Link::Up => _ = self.outbox.send(Notice::Plain(ACONN_EVENT_DISCONNECTED, 0)),
            None => {}
        }
    }

    fn restored(&mut self) {
        self.link = Link::Up;
        self.show_meters();
        // The host is told before it reads the new replay.
        self.outbox.edit(|notices| {
            let replay = notices.iter().rposition(|notice| matches!(notice, Notice::Read(..)));
            let is_last = replay.is_some_and(|index| index + 1 == notices.len());
            notices.insert(notices.len() - usize::from(is_last), Notice::Plain(ACONN_EVENT_RECONNECTED, 0));
        });
    }

    fn sweep(&mut self, _now: Instant) {
        self.images.retain(|image| Arc::strong_count(image) > 1);
    }

    fn close(&mut self, client: &Client) -> bool {
        // The request that stops a replay must leave before an embedded driver does.
        self.search = None;
        self.leave_member(client.now());
        self.poll_leaving(client);
        self.leaving.is_empty()
    }

    fn has_work_for_host(&self) -> bool {
        let is_reading = self.link != Link::Failed && !self.has_ended() && self.progress.failure.get().is_none();
        let has_frame = self.images.last().is_some_and(|image| image.has_unread_frame(Position::MAX));
        self.outbox.waiting() > 0 || (is_reading && has_frame)
    }

    fn stream_use(&self) -> StreamUse {
        StreamUse::Follows
    }

    fn vitals(&self) -> Vitals {
        Vitals {
            is_cut_off: self.is_cut_off,
            needs_polls: !self.has_ended(),
            read_bytes: self.read_position().0,
            lag_bytes: self.lag_bytes(),
            archive_in_use: self.supply.as_ref().map(|supply| self.config.member(supply.member).0.0 as usize),
            ..Vitals::default()
        }
    }
}
