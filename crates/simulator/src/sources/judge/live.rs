//! The account of a LIVE consumer: each session from where it was joined, with an exact GAP for each hole.

use super::evidence::{Evidence, MessageId};
use super::rules::Rule;
use crate::framework::{Millis, fail, require};
use crate::site::MAIN;
use crate::site::truth::Frame;
use aconn_base::event::*;
use aconn_base::ids::{Position, SessionId};
use std::collections::{BTreeMap, BTreeSet};

/// A session, by indexes in `Truth::publications` and `Publication::branches`.
type Session = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Joined,
    /// It has returned at that position, and its GAP must come next.
    Returned(Position),
    Left,
}

#[derive(Default)]
pub struct LiveAccount {
    /// All that is written from then on is owed. None while it is disconnected.
    connected_at: Option<Millis>,
    /// With the position before which all has been delivered or reported.
    sessions: BTreeMap<Session, (Presence, Position)>,
    /// Those that a GAP of -1 has said that it cannot read.
    missed: BTreeSet<Session>,
}

fn all_sessions(evidence: &Evidence) -> Vec<Session> {
    let publications = evidence.truth.publications.iter().enumerate();
    publications.flat_map(|(index, it)| (0..it.branches.len()).map(move |branch| (index, branch))).collect()
}

fn frames<'a>(evidence: &Evidence<'a>, (publication, branch): Session) -> impl Iterator<Item = &'a Frame> + use<'a> {
    evidence.publication(publication).frames.iter().filter(move |frame| frame.branch == branch)
}

/// The first message of a session that begins at `position` or later.
fn next_message(evidence: &Evidence, (publication, branch): Session, position: Position) -> Option<MessageId> {
    let whole = evidence.publication(publication);
    let place = |first: &Frame| (first.branch, first.start);
    let index = whole.messages.partition_point(|it| place(&whole.frames[it.frames.start]) < (branch, position));
    Some(MessageId { publication, index })
        .filter(|&id| index < whole.messages.len() && evidence.last_frame(id).branch == branch)
}

impl LiveAccount {
    pub fn connect(&mut self, evidence: &Evidence) {
        self.connected_at = Some(evidence.now);
    }

    /// Why a source that has not joined a session need not know of a frame of it.
    fn excuse(&self, evidence: &Evidence, frame: &Frame) -> Option<Rule> {
        // An image begins where the sender has got to when the receiver first hears of it.
        let is_near = evidence.options.host == MAIN;
        (!is_near || self.connected_at.is_none_or(|time| frame.written_at <= time + 24)).then_some(Rule::NotJoined)
    }

    pub fn message(&mut self, evidence: &Evidence, id: MessageId) {
        let (name, last_frame) = (&evidence.options.name, evidence.last_frame(id));
        let session = (id.publication, last_frame.branch);
        let Some((Presence::Joined, position)) = self.sessions.get_mut(&session) else {
            fail!("silent-loss", "{name} got {} of a session that has not joined whole", evidence.describe(id))
        };
        require!(evidence.frames(id)[0].start >= *position, "repeat", "{name} got {} again", evidence.describe(id));
        let next = next_message(evidence, session, *position).unwrap_or(id);
        require!(next == id, "silent-loss", "{name} passed {} in silence", evidence.describe(next));
        *position = last_frame.end;
    }

    pub fn notice(&mut self, evidence: &Evidence, event: &Event) {
        let (name, position) = (&evidence.options.name, Position(event.position));
        let is_named = |&(index, branch): &Session| {
            evidence.publication(index).branches[branch].session_id == SessionId(event.session_id)
        };
        let session = all_sessions(evidence).into_iter().find(is_named);
        if event.is_loss() {
            require!(evidence.was_disturbed(), "false-alarm", "{name} was told of a loss with no cause");
        }
        match (event.kind, session) {
            (ACONN_EVENT_DISCONNECTED, _) => self.connected_at = None,
            (ACONN_EVENT_RECONNECTED, _) => self.connect(evidence),
            (ACONN_EVENT_GAP, None) if event.value == -1 => self.missed.extend(all_sessions(evidence)),
            (ACONN_EVENT_GAP, Some(session)) if event.value == -1 => {
                let is_read = matches!(self.sessions.get(&session), Some((Presence::Joined, _)));
                require!(!is_read, "false-gap", "{name} got a GAP of -1 for a session that it is reading");
                self.missed.insert(session);
            }
            (ACONN_EVENT_GAP, Some(session)) => self.sized_gap(evidence, session, position, event.value),
            (ACONN_EVENT_SESSION_JOINED, Some(session)) => self.join(evidence, session, position),
            (ACONN_EVENT_SESSION_LEFT, Some(session)) => self.leave(evidence, session, event.flags),
            _ => fail!("wrong-label", "{name} got {event:?}"),
        }
    }

    fn join(&mut self, evidence: &Evidence, session: Session, position: Position) {
        let name = &evidence.options.name;
        let state = match self.sessions.get(&session) {
            Some(&(Presence::Left, left_at)) if position > left_at => (Presence::Returned(position), left_at),
            Some(&(Presence::Left, left_at)) if position == left_at => (Presence::Joined, position),
            Some(_) => fail!("repeat", "{name} joined {session:?} again at {position}"),
            None => {
                let passed = frames(evidence, session).take_while(|frame| frame.start < position).last();
                let is_excused = passed.is_none_or(|frame| self.excuse(evidence, frame).is_some());
                require!(is_excused || self.missed.contains(&session), "silent-loss", "{name} joined {session:?} late");
                (Presence::Joined, position)
            }
        };
        self.sessions.insert(session, state);
    }

    fn sized_gap(&mut self, evidence: &Evidence, session: Session, end: Position, bytes: i64) {
        let is_last = frames(evidence, session).last().is_some_and(|frame| frame.end == end);
        let is_true = self.sessions.get(&session).is_some_and(|&(presence, position)| {
            let is_placed = presence == Presence::Returned(end) || (presence == Presence::Joined && is_last);
            let start = end - bytes;
            is_placed
                && start >= position
                && next_message(evidence, session, position).is_none_or(|id| evidence.frames(id)[0].start >= start)
        });
        require!(
            is_true && bytes > 0,
            "false-gap",
            "{} has not missed {bytes} bytes before {end}",
            evidence.options.name
        );
        self.sessions.insert(session, (Presence::Joined, end));
    }

    fn leave(&mut self, evidence: &Evidence, session: Session, flags: u32) {
        let name = &evidence.options.name;
        let Some((presence @ Presence::Joined, position)) = self.sessions.get_mut(&session) else {
            fail!("wrong-label", "{name} left {session:?}, which had not joined whole")
        };
        let has_ended = evidence.publication(session.0).branches[session.1].ended_at.is_some();
        let is_whole = has_ended && next_message(evidence, session, *position).is_none();
        require!(
            is_whole || flags & ACONN_FLAG_UNCLEAN != 0,
            "silent-loss",
            "{name} left {session:?} cleanly before its end"
        );
        *presence = Presence::Left;
    }

    pub fn awaited(&self, evidence: &Evidence, have_closed: bool) -> Option<String> {
        if self.connected_at.is_none() {
            return Some("RECONNECTED".to_owned());
        }
        all_sessions(evidence).into_iter().find_map(|session| match self.sessions.get(&session) {
            Some(&(Presence::Joined | Presence::Returned(_), position)) => {
                match next_message(evidence, session, position) {
                    Some(id) => Some(evidence.describe(id)),
                    None => have_closed.then(|| format!("SESSION_LEFT for {session:?}")),
                }
            }
            _ if self.missed.contains(&session) => None,
            // A session that is still open reaches another driver too.
            left => {
                let is_unread = |frame: &&Frame| {
                    frame.message.is_some() && left.is_none_or(|&(_, position)| frame.start >= position)
                };
                let is_open = evidence.publication(session.0).branches[session.1].ended_at.is_none();
                let is_owed = frames(evidence, session).filter(is_unread).any(|it| self.excuse(evidence, it).is_none());
                (is_open || is_owed).then(|| format!("SESSION_JOINED for {session:?}"))
            }
        })
    }
}
