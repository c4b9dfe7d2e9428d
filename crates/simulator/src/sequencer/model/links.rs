//! Who can reach whom.

use super::log::HostIndex;
use crate::framework::Millis;

#[derive(Clone, Copy, PartialEq)]
pub enum Node {
    Member(usize),
    Host(HostIndex),
}

/// Each is a way that is cut, with the time at which it heals.
#[derive(Default)]
pub struct Links(Vec<(Node, Node, Millis)>);

impl Links {
    pub fn cut(&mut self, from: Node, to: Node, until: Millis) {
        self.0.push((from, to, until));
    }

    pub fn cut_both_ways(&mut self, one: Node, other: Node, until: Millis) {
        self.cut(one, other, until);
        self.cut(other, one, until);
    }

    pub fn heal(&mut self, now: Millis) {
        self.0.retain(|&(.., until)| now < until);
    }

    pub fn reaches(&self, from: Node, to: Node) -> bool {
        !self.0.iter().any(|cut| (cut.0, cut.1) == (from, to))
    }

    pub fn connects(&self, one: Node, other: Node) -> bool {
        self.reaches(one, other) && self.reaches(other, one)
    }
}
