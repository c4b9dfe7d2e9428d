//! The judge of a Cluster session's source. Each event must be the next that what the leaders wrote to egress calls for.

use super::leader::{Content, LeaderIndex, Sent, SessionIndex};
use super::model::{Cluster, GREETING, SESSION_TIMEOUT};
use crate::framework::{Millis, fail, require};
use crate::message::{length, payload};
use crate::sinks::judge::rules::ID_GIVEN_AGAIN;
use crate::sinks::judge::{SinkJudge, Trouble};
use crate::sinks::scene::Scene;
use aconn_base::error::Status;
use aconn_base::event::*;
use aconn_base::ids::{Position, RegistrationId};
use aconn_protocol::sbe::cluster::SessionMessageHeader;
use aconn_shm::frame::HEADER_LENGTH;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

/// The most that `cacheLimitBytes` may count for an event, besides its payload.
const EVENT_BYTES: usize = size_of::<Event>();
/// By then a running process has read what was written to its subscription.
const TIME_TO_READ: Millis = 150;
/// A keep-alive can be this old as a silence begins.
const LEEWAY: Millis = 400;

/// One session under one leader. A message is sent within one, and is in doubt once that is over.
type Era = (SessionIndex, LeaderIndex);

struct Joined {
    era: Era,
    subscription: RegistrationId,
    /// When the leader made the last message that the host has had.
    heard_at: Millis,
    /// How far the host has got in the egress of each leader that it has heard from.
    positions: BTreeMap<LeaderIndex, Position>,
}

/// All that an event is judged by.
pub struct Witnesses<'a> {
    pub scene: &'a Scene,
    pub cluster: &'a Cluster,
    pub sink: &'a mut SinkJudge,
    /// When each subscription to egress was last there.
    pub subscribed_until: &'a BTreeMap<RegistrationId, Millis>,
}

#[derive(Default)]
pub struct SessionJudge {
    cache_limit: usize,
    max_message: usize,
    joined: Option<Joined>,
    is_disconnected: bool,
    /// The event that must come next, if only one can.
    due: Option<(u32, i64)>,
    /// The era of each publication that the sink has written to, by its index in `Truth::publications`.
    eras: BTreeMap<usize, Era>,
    pub ended: BTreeSet<Era>,
    /// How many of the sink's messages have been answered or put in doubt, and how many have been given an era.
    accounted: usize,
    placed: usize,
    /// When each event was polled, and the bytes of all until then.
    polled: Vec<(Millis, usize)>,
    /// When the source last had nothing more to give.
    pub emptied_at: Millis,
}

impl SessionJudge {
    pub fn new(cache_limit: usize, max_message: usize, now: Millis) -> Self {
        Self { cache_limit, max_message, emptied_at: now, ..Self::default() }
    }

    pub fn session(&self) -> Option<SessionIndex> {
        self.joined.as_ref().map(|joined| joined.era.0)
    }

    /// Comes after each offer, while the log still has the headers of its messages.
    pub fn place_messages(&mut self, scene: &Scene, cluster: &Cluster, sink: &SinkJudge) {
        for entry in &sink.entries()[std::mem::replace(&mut self.placed, sink.entries().len())..] {
            let publication = &scene.truth().publications[entry.place.publication];
            let start = publication.frames[entry.place.frames.start].start;
            let frame =
                scene.logs[&entry.place.publication].buffer.copy_frame(start).expect("it has just been written");
            let header = SessionMessageHeader::decode(&frame[HEADER_LENGTH..]);
            let names = |sent: &&Sent| {
                let record = sent.session.map(|index| &cluster.records[index]).filter(|it| !it.is_strangers);
                let given = header.as_ref().map(|it| (it.leadership_term_id, it.cluster_session_id));
                record.is_some_and(|record| given == Some((sent.term.0, record.id.0)))
                    && sent.content == Content::Opened
                    && sent.at < publication.branches[0].began_at
            };
            let era = *self.eras.entry(entry.place.publication).or_insert_with(|| {
                let Some(opened) = cluster.egress.values().rfind(names) else { fail!("bad-request", "{header:?}") };
                (opened.session.expect("it names one"), opened.leader)
            });
            let number = entry.number;
            require!(!self.ended.contains(&era), "stale-offer", "{number} goes to a leader or session that has gone");
        }
    }

    /// The numbers of the messages that are neither answered nor in doubt.
    pub fn outstanding<'a>(&'a self, sink: &'a SinkJudge) -> impl Iterator<Item = u64> {
        let unaccounted = sink.entries()[self.accounted..].iter();
        unaccounted.filter(|it| !self.ended.contains(&self.eras[&it.place.publication])).map(|it| it.number)
    }

    /// Whether the sink has accepted anything in an era that the host has not seen the end of.
    pub fn has_sent_lately(&self, sink: &SinkJudge) -> bool {
        sink.entries().last().is_some_and(|last| !self.ended.contains(&self.eras[&last.place.publication]))
    }

    pub fn emptied(&mut self, now: Millis) {
        require!(self.due.is_none(), "silent-loss", "the event {:?} is missing", self.due);
        self.emptied_at = now;
    }

    pub fn take(&mut self, event: &Event, bytes: &[u8], witnesses: &mut Witnesses) {
        let (&Event { kind, flags, value, .. }, end) = (event, Position(event.position));
        let due = self.due.take();
        require!(due.is_none_or(|due| due == (kind, value)), "bad-event", "{event:?} comes in the place of {due:?}");
        match kind {
            ACONN_EVENT_MESSAGE | ACONN_EVENT_MESSAGE_SKIPPED => self.take_message(event, bytes, witnesses),
            ACONN_EVENT_GAP if due.is_some() => {}
            ACONN_EVENT_GAP if value == -1 => self.take_early_gap(end, witnesses.cluster),
            ACONN_EVENT_GAP => self.take_overflow(end, value, witnesses),
            ACONN_EVENT_SESSION_JOINED => self.join(end, value, witnesses.cluster),
            ACONN_EVENT_NEW_LEADER => self.follow(end, value, witnesses),
            ACONN_EVENT_SESSION_LEFT if flags == ACONN_FLAG_UNCLEAN => self.leave(witnesses),
            ACONN_EVENT_DISCONNECTED if !std::mem::replace(&mut self.is_disconnected, true) => {
                let has_cause = witnesses.sink.explains_failure(witnesses.scene, Status::DriverLost, self.emptied_at);
                require!(has_cause, "false-failure", "DISCONNECTED, with nothing wrong with the driver");
                self.due = self.joined.as_ref().map(|_| (ACONN_EVENT_SESSION_LEFT, 0));
            }
            ACONN_EVENT_RECONNECTED if std::mem::take(&mut self.is_disconnected) => {}
            _ => fail!("bad-event", "nothing calls for {event:?}"),
        }
        let before = self.polled.last().map_or(0, |&(_, bytes)| bytes);
        self.polled.push((witnesses.scene.now(), before + EVENT_BYTES + bytes.len()));
    }

    fn joined(&mut self) -> &mut Joined {
        self.joined.as_mut().unwrap_or_else(|| fail!("bad-event", "an event of a session comes, and none is open"))
    }

    /// What ends at `end` on egress, which must be for the open session.
    fn sent_at(&mut self, end: Position, cluster: &Cluster) -> Sent {
        let sent = cluster.egress.get(&end).filter(|sent| sent.session == Some(self.joined().era.0));
        *sent.unwrap_or_else(|| fail!("bad-event", "no message for this session ends at {end}"))
    }

    /// The first reply from a leader that the host has not had.
    fn next_reply(&mut self, leader: LeaderIndex, cluster: &Cluster) -> Option<(Position, Sent)> {
        let joined = self.joined();
        let after = joined.positions.get(&leader).map_or(Unbounded, Excluded);
        let of_leader = cluster.egress.range((after, Unbounded)).skip_while(|(_, sent)| sent.leader < leader);
        let is_reply =
            |sent: &Sent| sent.session == Some(joined.era.0) && matches!(sent.content, Content::Reply { .. });
        let next = of_leader.take_while(|(_, sent)| sent.leader == leader).find(|(_, sent)| is_reply(sent));
        next.map(|(&end, &sent)| (end, sent))
    }

    /// The host has had the reply that ends at `end`, or has been told exactly that it is dropped. Gives its number.
    fn pass_reply(&mut self, end: Position, witnesses: &mut Witnesses) -> u64 {
        let sent = self.sent_at(end, witnesses.cluster);
        let Content::Reply { number, .. } = sent.content else { fail!("bad-event", "{sent:?} is given as a reply") };
        let (next, joined) = (self.next_reply(sent.leader, witnesses.cluster), self.joined());
        let is_heard = sent.leader >= joined.era.1 && joined.positions.contains_key(&sent.leader);
        require!(
            is_heard,
            "out-of-order",
            "{number} comes from leader number {}, unannounced or replaced",
            sent.leader
        );
        require!(next.is_some_and(|(next, _)| next == end), "silent-loss", "{number} comes in the place of {next:?}");
        joined.positions.insert(sent.leader, end);
        joined.heard_at = joined.heard_at.max(sent.made_at);
        if number < GREETING {
            let due = self.outstanding(witnesses.sink).next();
            if ID_GIVEN_AGAIN.applies_if(witnesses.cluster.has_lost_its_log && due.is_none_or(|due| number < due)) {
                return number;
            }
            require!(due == Some(number), "silent-loss", "{number} is answered, and {due:?} is not, nor in doubt");
            self.accounted = witnesses.sink.entries().partition_point(|entry| entry.number <= number);
            witnesses.sink.note_worked(witnesses.sink.entries()[self.accounted - 1].accepted_at);
        }
        number
    }

    fn take_message(&mut self, event: &Event, bytes: &[u8], witnesses: &mut Witnesses) {
        let end = Position(event.position);
        let number = self.pass_reply(end, witnesses);
        let (sent, record) = (witnesses.cluster.egress[&end], &witnesses.cluster.records[self.joined().era.0]);
        let is_right = match length(number) > self.max_message {
            true => (event.kind, event.value) == (ACONN_EVENT_MESSAGE_SKIPPED, length(number) as i64),
            false => bytes == payload(number) && sent.content == Content::Reply { number, timestamp: event.value },
        };
        require!(is_right && event.session_id == record.id.0 as i32, "spoilt", "{event:?} is given for {sent:?}");
    }

    /// The service has spoken under a new leader that the session has yet to hear of, so replies may be missing.
    fn take_early_gap(&mut self, end: Position, cluster: &Cluster) {
        let (sent, joined) = (self.sent_at(end, cluster), self.joined());
        let is_first =
            sent.leader > joined.era.1 && joined.positions.insert(sent.leader, end - sent.stream_bytes).is_none();
        require!(is_first, "false-loss", "a GAP comes before {sent:?}, and no leader has changed");
    }

    /// The replies up to `end` did not fit in the cache.
    fn take_overflow(&mut self, end: Position, size: i64, witnesses: &mut Witnesses) {
        let (leader, mut dropped) = (self.sent_at(end, witnesses.cluster).leader, 0);
        while let Some((next, sent)) = self.next_reply(leader, witnesses.cluster).filter(|&(next, _)| next <= end) {
            let number = self.pass_reply(next, witnesses);
            let polled_by =
                |time| self.polled[..self.polled.partition_point(|&(at, _)| at < time)].last().map_or(0, |it| it.1);
            // The GAP itself is waiting too, after the first.
            let waiting = polled_by(Millis::MAX) - polled_by(sent.at) + if dropped > 0 { EVENT_BYTES } else { 0 };
            let is_full = waiting + EVENT_BYTES + length(number) > self.cache_limit;
            require!(is_full, "false-loss", "{number} is dropped, with at most {waiting} bytes waiting");
            dropped += sent.stream_bytes;
        }
        require!(size == dropped && size > 0, "bad-gap", "a GAP of {size} bytes stands for {dropped}");
    }

    fn join(&mut self, end: Position, id: i64, cluster: &Cluster) {
        let opened = cluster.egress.get(&end).filter(|sent| sent.content == Content::Opened);
        let session = opened.and_then(|sent| sent.session).filter(|&index| !cluster.records[index].is_strangers);
        let (Some(sent), Some(session)) = (opened, session.filter(|&index| cluster.records[index].id.0 == id)) else {
            fail!("bad-event", "session {id} is not opened by what ends at {end}")
        };
        require!(self.joined.is_none() && !self.is_disconnected, "bad-event", "session {id} joins out of turn");
        let (era, positions) = ((session, sent.leader), [(sent.leader, end)].into());
        self.joined = Some(Joined { era, subscription: sent.subscription, heard_at: sent.made_at, positions });
    }

    fn follow(&mut self, end: Position, member_id: i64, witnesses: &mut Witnesses) {
        let (news, (session, former)) = (self.sent_at(end, witnesses.cluster), self.joined().era);
        let is_news = matches!(news.content, Content::NewLeader(id) if i64::from(id.0) == member_id);
        require!(is_news && news.leader > former, "bad-event", "NEW_LEADER {member_id} is given for {news:?}");
        // Only what the former leader wrote later is in doubt.
        for leader in [former, news.leader] {
            let missed =
                self.next_reply(leader, witnesses.cluster).filter(|&(at, sent)| sent.at <= news.at && at < end);
            require!(missed.is_none(), "silent-loss", "the host has not had {missed:?}, from before NEW_LEADER");
        }
        self.end_era(witnesses.sink);
        let joined = self.joined();
        (joined.era, joined.heard_at) = ((session, news.leader), news.made_at);
        joined.positions.insert(news.leader, end);
        self.due = Some((ACONN_EVENT_GAP, -1));
    }

    fn end_era(&mut self, sink: &mut SinkJudge) {
        let era = self.joined().era;
        self.ended.insert(era);
        sink.doubt(|entry| self.eras[&entry.place.publication] == era);
    }

    fn leave(&mut self, witnesses: &mut Witnesses) {
        use Trouble::*;
        let &mut Joined { era: (session, leader), subscription, heard_at, .. } = self.joined();
        let (cluster, troubles) = (witnesses.cluster, &witnesses.sink.troubles);
        let has_lasted =
            |length, kinds: &[Trouble]| troubles.longest_since(heard_at, |it| kinds.contains(&it)) + LEEWAY >= length;
        let record = &cluster.records[session];
        let has_cause = record.is_dropped
            || cluster.requests[&record.correlation_id] > 1
            || self.is_disconnected
            || troubles.any_since(heard_at - SESSION_TIMEOUT - LEEWAY, |it| it == Shortage)
            || has_lasted(SESSION_TIMEOUT, &[HostPaused, DriverPaused])
            // A leader that has answered a probe has three seconds to reach the session, once egress has room.
            || (has_lasted(SESSION_TIMEOUT, &[EgressFull]) && troubles.any_since(heard_at, |it| [NoLeader, LeaderPaused].contains(&it)))
            || has_lasted(2 * cluster.heartbeat_timeout, &[NoLeader, LeaderPaused, HostPaused, DriverPaused]);
        require!(has_cause, "false-failure", "session {} ends with no cause", record.id);
        let was_readable = |(_, sent): &(Position, Sent)| {
            let time = sent.at - TIME_TO_READ..=sent.at + TIME_TO_READ;
            witnesses.subscribed_until.get(&subscription) > Some(time.end())
                && !troubles.any_within(time, |it| matches!(it, HostPaused | DriverPaused | DriverDown))
        };
        let missed = self.next_reply(leader, cluster).filter(was_readable);
        require!(missed.is_none(), "silent-loss", "the host has not had {missed:?}, from before SESSION_LEFT");
        self.end_era(witnesses.sink);
        self.joined = None;
    }
}
