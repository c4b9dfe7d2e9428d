//! `order: VALUE`: what the conductor and the host's thread agree on, and the order of the lanes' next messages.

use crate::source::token::Slot;
use aconn_base::memory;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A message's place in the merged order. Within a publication, equal values go by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::source) struct Turn {
    pub value: i64,
    /// Its publication's place among all, by `Publication::precedence`.
    pub precedence: u32,
}

impl Turn {
    /// The highest value that comes before it in a publication of this `precedence`, which is another's.
    #[inline(always)]
    pub fn ceiling_for(self, precedence: u32) -> Option<i64> {
        if precedence <= self.precedence { Some(self.value) } else { self.value.checked_sub(1) }
    }
}

/// Says when the host may deliver a message: once it knows the next of each of `lanes`, and if that comes before `frontier`.
#[derive(Debug, Default)]
pub(in crate::source) struct Gate {
    /// Each with its precedence.
    pub lanes: Vec<(Slot, u32)>,
    /// No message comes sooner of any publication that has no lane yet.
    pub frontier: Option<Turn>,
    is_reached: AtomicBool,
}

impl Gate {
    pub fn new(lanes: Vec<(Slot, u32)>, frontier: Option<Turn>) -> Self {
        Self { lanes, frontier, is_reached: AtomicBool::new(false) }
    }

    /// The host can deliver nothing until the next publication has a lane. True the first time.
    pub fn reach(&self) -> bool {
        !self.is_reached.swap(true, Relaxed)
    }

    pub fn is_reached(&self) -> bool {
        self.is_reached.load(Relaxed)
    }
}

/// Whose next message a turn is of: a lane's, by its index among those that are being read, or else the frontier's.
pub(in crate::source) type Head = (Turn, Option<u16>);

/// The next message of each lane, the earliest first.
#[derive(Default)]
pub(in crate::source) struct Heads(VecDeque<Head>);

impl Heads {
    /// False if there is no memory for `count` of them.
    pub fn clear_for(&mut self, count: usize) -> bool {
        self.0.clear();
        memory::reserve(&mut self.0, count)
    }

    #[inline(always)]
    pub fn add(&mut self, head: Head) {
        let mut index = self.0.len();
        self.0.push_back(head);
        while index > 0 && self.0[index - 1].0 > head.0 {
            self.0[index] = self.0[index - 1];
            index -= 1;
        }
        self.0[index] = head;
    }

    pub fn iter(&self) -> impl Iterator<Item = Head> {
        self.0.iter().copied()
    }

    /// Takes the earliest, and gives the highest value that its lane may deliver before another's turn comes.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Head, i64)> {
        let head @ (turn, _) = self.0.pop_front()?;
        let ceiling = self.0.front().map_or(Some(i64::MAX), |(next, _)| next.ceiling_for(turn.precedence))?;
        Some((head, ceiling))
    }
}
