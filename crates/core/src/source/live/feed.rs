//! LIVE mode on the host's thread: every session of a subscription, read in turn.

use super::departures::{Departures, Return};
use super::notice::Notice;
use crate::runtime::mailbox::Inbox;
use crate::source::batch::Batch;
use crate::source::session::{Lone, Rules, Session};
use crate::source::{Backlog, Feed};
use aconn_base::event::*;
use aconn_base::ids::StreamId;
use aconn_base::memory;
use aconn_shm::Image;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// The last batch may have been spoilt. Nothing is read until the notice that says why, which carries the flag.
    Suspect,
    /// The connection is lost, and the sessions are giving what they still hold.
    Draining,
}

pub(in crate::source) struct LiveFeed {
    sessions: Vec<Session>,
    /// The sessions that have read since the last release.
    dirty: Vec<usize>,
    /// The session that the next poll starts with.
    turn: usize,
    inbox: Inbox<Notice>,
    state: State,
    departures: Departures,
    rules: Rules,
    blank: Event,
}

impl LiveFeed {
    pub fn new(inbox: Inbox<Notice>, rules: Rules, stream_id: StreamId) -> Self {
        let (blank, departures) = (Event { stream_id: stream_id.0, ..Event::default() }, Departures::default());
        Self {
            sessions: Vec::new(),
            dirty: Vec::new(),
            turn: 0,
            inbox,
            state: State::Reading,
            departures,
            rules,
            blank,
        }
    }

    pub fn sessions(&self) -> &[Session] {
        &self.sessions
    }

    /// See `Session::read_lone`. Nothing may be lent.
    #[inline(always)]
    pub fn read_lone(&mut self, event: &mut Event) -> Lone {
        let (false, [session]) = (self.has_notice(), &mut self.sessions[..]) else { return Lone::Other };
        let found = session.read_lone(event);
        if let Lone::Message { .. } = found {
            // Room for it was reserved as the session joined.
            self.dirty.push(0);
        }
        found
    }

    fn join(&mut self, image: Arc<Image>, backlog: &mut Backlog) {
        debug_assert!(self.sessions.iter().all(|it| it.image().id != image.id), "an image joined twice");
        let (session_id, join) = (image.session_id, image.join_position);
        let returned = self.departures.returned((session_id, image.initial_term_id()), image.id, join);
        let (start, is_fresh) = if let Return::At(position) = returned { (position, false) } else { (join, true) };
        let session =
            Session::new(image, Event { session_id: session_id.0, ..self.blank }, self.rules, start, is_fresh);
        backlog.push(session.notice(ACONN_EVENT_SESSION_JOINED, session.boundary, 0));
        if let Return::After(missed) = returned {
            backlog.push(session.notice(ACONN_EVENT_GAP, join, missed));
        }
        self.sessions.push(session);
    }

    /// Gives the events of a session's end. With `is_cut_off` the connection was lost, and then even a session that has
    /// ended may return, since the driver keeps it for slower subscribers.
    fn leave(&mut self, session: &Session, is_cut_off: bool, backlog: &mut Backlog) {
        let (image, boundary) = (session.image(), session.boundary);
        let end = image.end_of_stream();
        let missed = end.map_or(0, |end| end - boundary);
        if missed > 0 {
            backlog.push(session.notice(ACONN_EVENT_GAP, boundary + missed, missed));
        }
        let is_clean = end.is_some() && missed <= 0 && !image.is_revoked();
        if !is_clean || is_cut_off {
            self.departures.left((image.session_id, image.initial_term_id()), image.id, boundary + missed.max(0));
        }
        let flags = match (session.is_suspect && !is_cut_off, is_clean) {
            (true, _) => ACONN_FLAG_UNCLEAN | ACONN_FLAG_BATCH_SUSPECT,
            (false, true) => 0,
            (false, false) => ACONN_FLAG_UNCLEAN,
        };
        backlog.push(Event { flags, ..session.notice(ACONN_EVENT_SESSION_LEFT, boundary, 0) });
    }

    fn has_suspect(&self) -> bool {
        self.sessions.iter().any(|session| session.is_suspect)
    }

    /// False if there is no memory for another session, or for the events of all of them leaving.
    fn has_room(&mut self, backlog: &mut Backlog) -> bool {
        let count = self.sessions.len() + 1;
        memory::reserve(&mut self.sessions, 1)
            && memory::reserve(&mut self.dirty, count)
            && backlog.has_room_for(2 * count + 2)
    }

    fn disconnect(&mut self, backlog: &mut Backlog) {
        let flags = if self.has_suspect() { ACONN_FLAG_BATCH_SUSPECT } else { 0 };
        backlog.push(Event { kind: ACONN_EVENT_DISCONNECTED, flags, ..self.blank });
        for session in std::mem::take(&mut self.sessions) {
            self.leave(&session, true, backlog);
        }
    }
}

impl Feed for LiveFeed {
    fn expect_binary(&mut self) {
        self.rules.is_text = false;
        self.sessions.iter_mut().for_each(Session::expect_binary);
    }

    #[inline(always)]
    fn release(&mut self) {
        while let Some(index) = self.dirty.pop() {
            let session = &mut self.sessions[index];
            session.release();
            if session.is_suspect && self.state == State::Reading {
                self.state = State::Suspect;
            }
        }
    }

    #[inline(always)]
    fn has_notice(&self) -> bool {
        self.inbox.has_notice() || self.state != State::Reading
    }

    #[inline(always)]
    fn find_frame(&mut self) -> bool {
        let (earlier, later) = self.sessions.split_at(self.turn.min(self.sessions.len()));
        let found = later.iter().position(Session::has_frame).map(|index| earlier.len() + index);
        found.or_else(|| earlier.iter().position(Session::has_frame)).map(|index| self.turn = index).is_some()
    }

    fn take_notices(&mut self, backlog: &mut Backlog) {
        debug_assert!(self.dirty.is_empty(), "a session could go while its payloads are lent");
        loop {
            match self.state {
                State::Draining if self.sessions.iter().any(Session::has_frame) && !self.has_suspect() => return,
                State::Draining => {
                    self.state = State::Reading;
                    self.disconnect(backlog);
                }
                State::Suspect if !self.has_suspect() => self.state = State::Reading,
                _ => {}
            }
            match self.has_room(backlog).then(|| self.inbox.take()).flatten() {
                None => return,
                Some(Notice::Joined(image, _)) => self.join(image, backlog),
                Some(Notice::Left(id)) => {
                    if let Some(index) = self.sessions.iter().position(|session| session.image().id == id) {
                        let session = self.sessions.remove(index);
                        self.leave(&session, false, backlog);
                    }
                }
                Some(Notice::Missed { session_id, position, bytes }) => {
                    backlog.push(Event {
                        kind: ACONN_EVENT_GAP,
                        position: position.0,
                        value: bytes,
                        session_id: session_id.0,
                        ..self.blank
                    });
                }
                Some(Notice::Disconnected) => self.state = State::Draining,
                Some(Notice::Reconnected { is_new_driver }) => {
                    debug_assert!(self.sessions.is_empty(), "a session joined before RECONNECTED");
                    if is_new_driver {
                        self.departures.forget_logs();
                    }
                    backlog.push(Event { kind: ACONN_EVENT_RECONNECTED, ..self.blank });
                }
                Some(Notice::Failed(error)) => backlog.failure = Some(error),
            }
        }
    }

    #[inline(always)]
    fn read(&mut self, batch: &mut Batch) {
        let count = if self.state == State::Suspect { 0 } else { self.sessions.len() };
        let mut index = self.turn;
        for _ in 0..count {
            index = if index < count { index } else { 0 };
            let session = &mut self.sessions[index];
            index += 1;
            if !session.has_frame() {
                continue;
            }
            if !session.is_dirty {
                self.dirty.push(index - 1);
            }
            session.read(batch);
            self.turn = index;
            if !batch.wants_more() {
                break;
            }
        }
    }
}
