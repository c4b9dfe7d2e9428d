//! A log of the model driver, and its flow control.

use super::counters::Allocated;
use aconn_base::ids::{ClientId, Position, RegistrationId, SessionId, StreamId, TermId};
use aconn_shm::fixture::TERM_LENGTH;
use aconn_shm::log_buffer::Zeroing;
use aconn_shm::{Counter, LogBuffer};
use std::collections::BTreeMap;

const WINDOW: i64 = TERM_LENGTH as i64 / 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Life {
    Active,
    /// Its publisher has gone, and its subscribers have yet to read it all.
    Draining,
    /// It is deleted at the next timer.
    Lingering,
}

pub struct Publication {
    /// The ids of each registration and of its client. Only a shared publication has several.
    pub(super) users: Vec<(RegistrationId, ClientId)>,
    pub(super) is_shared: bool,
    /// The network carries it to the other driver.
    pub is_udp: bool,
    /// Where a client's channel sends it.
    pub endpoint: Option<String>,
    pub stream_id: StreamId,
    pub session_id: SessionId,
    pub start: Position,
    /// Its index in `Truth::publications`, and that of the one whose recording it extends.
    pub truth: Option<usize>,
    pub extends: Option<usize>,
    pub log: LogBuffer,
    pub limit: Allocated,
    /// Each subscriber's position, by the id of its subscription.
    pub(super) links: BTreeMap<RegistrationId, Allocated>,
    pub(super) consumed: Position,
    pub(super) cleaned: Position,
    pub(super) life: Life,
    /// What lies beyond here was written by a process as it was killed.
    pub written_to: Position,
}

impl Publication {
    /// Each one's position, with the id of its subscription.
    pub fn subscribers(&self) -> impl Iterator<Item = (RegistrationId, &Counter)> {
        self.links.iter().map(|(&id, link)| (id, &link.counter))
    }

    pub fn position_of(&self, subscription_id: RegistrationId) -> Option<&Counter> {
        self.links.get(&subscription_id).map(|link| &link.counter)
    }

    pub(super) fn is_open(&self) -> bool {
        self.life == Life::Active || (self.life == Life::Draining && !self.is_drained())
    }

    pub(super) fn slowest(&self) -> Option<Position> {
        self.links.values().map(|link| link.counter.position()).min()
    }

    pub(super) fn update(&mut self) {
        let slowest = self.slowest();
        self.consumed = self.links.values().map(|link| link.counter.position()).fold(self.consumed, Position::max);
        let (read_by_all, limit) = (slowest.unwrap_or(self.consumed), self.limit.counter.position());
        if self.life == Life::Active && slowest.is_none_or(|slowest| slowest + WINDOW >= limit + WINDOW / 8) {
            // Our driver zeroes again once it has dropped a reader. The library's own readers must not need that.
            if self.log.zeroing() != Zeroing::ByWriter {
                self.log.zero(self.cleaned..read_by_all);
            }
            self.cleaned = self.cleaned.max(read_by_all);
            self.limit.counter.set_position(slowest.map_or(self.consumed, |slowest| slowest + WINDOW));
        }
    }

    pub(super) fn is_drained(&self) -> bool {
        self.log.is_revoked() || self.slowest().is_none_or(|slowest| slowest >= self.log.tail_position())
    }
}

/// Where a publication begins.
#[derive(Clone, Copy)]
pub struct Origin {
    pub initial_term_id: TermId,
    pub position: Position,
}
