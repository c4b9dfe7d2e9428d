//! Three members, which elect a leader and replicate its log a frame at a time. So a commit can fall inside a message.

use super::links::{Links, Node};
use super::log::{self, Content, Frames, position_after};
use crate::framework::{Actor, Millis};
use aconn_base::ids::{LeadershipTermId, Position};
use std::rc::Rc;

pub const MEMBERS: usize = 3;
const HEARTBEAT_TIMEOUT: Millis = 1500;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Down {
        until: Millis,
    },
    /// It votes or joins from that time on.
    Electing {
        ready_at: Millis,
    },
    /// It is still in its election until it has reached the commit.
    Joining,
    Follower,
    /// It is still in its election until its log is committed.
    Elected,
    Leader,
}

pub struct Member {
    pub role: Role,
    pub term: LeadershipTermId,
    /// Of its term.
    pub leader: usize,
    pub log: Frames,
    /// How many frames its commit counter covers.
    pub commit: usize,
    /// Counts its process's starts, its elections, and the truncations of its log.
    pub run: usize,
    pub elections: usize,
    pub truncations: usize,
    pub paused_until: Millis,
    /// It hears its leader, and takes no frames.
    pub lags_until: Millis,
    /// It has been in no term since it started.
    pub is_starting: bool,
    /// A member that was wiped does not vote until its commit covers this many frames.
    owed: usize,
    heard_at: Millis,
}

impl Member {
    pub fn is_up(&self) -> bool {
        !matches!(self.role, Role::Down { .. })
    }

    pub fn is_responsive(&self, now: Millis) -> bool {
        self.is_up() && now >= self.paused_until
    }

    pub fn is_in_election(&self) -> bool {
        !matches!(self.role, Role::Leader | Role::Follower)
    }

    pub fn commit_position(&self) -> Position {
        position_after(&self.log, self.commit)
    }

    pub fn end(&self) -> Position {
        position_after(&self.log, self.log.len())
    }

    fn merit(&self) -> (Option<LeadershipTermId>, usize) {
        (self.log.last().map(|frame| frame.term), self.log.len())
    }
}

pub struct Consensus {
    actor: Rc<Actor>,
    pub members: [Member; MEMBERS],
    /// All that any leader has committed.
    pub committed: Frames,
    last_term: LeadershipTermId,
    last_time: i64,
}

impl Consensus {
    pub fn new(actor: Rc<Actor>) -> Self {
        let last_term = LeadershipTermId(-1);
        let member = |_| Member {
            role: Role::Down { until: 0 },
            term: last_term,
            leader: 0,
            log: Vec::new(),
            commit: 0,
            run: 0,
            elections: 0,
            truncations: 0,
            paused_until: 0,
            lags_until: 0,
            is_starting: true,
            owed: 0,
            heard_at: 0,
        };
        Self { actor, members: std::array::from_fn(member), committed: Vec::new(), last_term, last_time: 0 }
    }

    /// That of the newest term, if there are two.
    pub fn leader(&self) -> Option<usize> {
        (0..MEMBERS).filter(|&id| self.members[id].role == Role::Leader).max_by_key(|&id| self.members[id].term)
    }

    pub fn append(&mut self, leader: usize, content: Content) {
        self.last_time = (self.actor.clock().0 * 1_000_000).max(self.last_time + self.actor.pick(0..2));
        let member = &mut self.members[leader];
        log::append(&mut member.log, member.term, self.last_time, content);
    }

    pub fn kill(&mut self, id: usize, until: Millis) -> Option<()> {
        let member = Some(&mut self.members[id]).filter(|member| member.is_up())?;
        (member.role, member.paused_until) = (Role::Down { until }, 0);
        Some(())
    }

    /// None while another member has yet to recover from that, since a majority would then have forgotten.
    pub fn wipe(&mut self, id: usize, until: Millis) -> Option<()> {
        self.members.iter().all(|member| member.owed == 0).then_some(())?;
        self.kill(id, until)?;
        let member = &mut self.members[id];
        (member.log, member.commit, member.owed) = (Vec::new(), 0, self.committed.len());
        Some(())
    }

    pub fn enter_election(&mut self, id: usize) {
        let member = &mut self.members[id];
        member.role = Role::Electing { ready_at: self.actor.now() + self.actor.pick(20..400) };
        member.elections += 1;
    }

    pub fn step(&mut self, links: &Links) {
        let now = self.actor.now();
        for id in 0..MEMBERS {
            let member = &mut self.members[id];
            match member.role {
                Role::Down { until } if now >= until => {
                    (member.run, member.commit, member.is_starting) = (member.run + 1, 0, true);
                    self.enter_election(id);
                }
                _ if !member.is_responsive(now) => {}
                Role::Down { .. } | Role::Electing { .. } => {}
                _ if now > member.heard_at + HEARTBEAT_TIMEOUT => {
                    self.actor.tell(format_args!("member {id} enters an election"));
                    self.enter_election(id);
                }
                Role::Elected | Role::Leader => self.lead(id, links),
                Role::Joining | Role::Follower => {}
            }
        }
        self.elect(links);
    }

    fn can_talk(&self, one: usize, other: usize, links: &Links) -> bool {
        let is_responsive = |id: usize| self.members[id].is_responsive(self.actor.now());
        one != other
            && is_responsive(one)
            && is_responsive(other)
            && links.connects(Node::Member(one), Node::Member(other))
    }

    fn is_ready(&self, id: usize) -> bool {
        matches!(self.members[id].role, Role::Electing { ready_at } if self.actor.now() >= ready_at)
    }

    fn elect(&mut self, links: &Links) {
        let pairs = (0..MEMBERS).flat_map(|one| (0..MEMBERS).map(move |other| (one, other)));
        let votes = |id: usize| self.is_ready(id) && self.members[id].owed == 0;
        let mut pairs = pairs.filter(|&(winner, voter)| {
            votes(winner)
                && votes(voter)
                && self.can_talk(winner, voter, links)
                && self.members[winner].merit() >= self.members[voter].merit()
        });
        let Some(first) = pairs.next() else { return };
        let (winner, voter) = self.actor.choose(pairs.chain([first])).unwrap();
        self.last_term.0 += 1;
        self.actor.tell(format_args!(
            "member {winner} leads term {} from {}",
            self.last_term,
            self.members[winner].end()
        ));
        let member = &mut self.members[winner];
        (member.role, member.term, member.leader) = (Role::Elected, self.last_term, winner);
        member.heard_at = self.actor.now();
        self.append(winner, Content::NewTerm { leader: winner });
        self.join(voter, winner);
    }

    fn join(&mut self, id: usize, leader_id: usize) {
        let [member, leader] = self.members.get_disjoint_mut([id, leader_id]).unwrap();
        let shared = member.log.iter().zip(&leader.log).take_while(|(own, its)| Rc::ptr_eq(own, its)).count();
        if shared < member.log.len() {
            assert!(shared >= member.commit, "the model has lost a commit");
            let (end, kept) = (member.end(), position_after(&member.log, shared));
            self.actor.tell(format_args!("member {id} truncates its log from {end} to {kept}"));
            member.log.truncate(shared);
            member.truncations += 1;
        }
        (member.role, member.term, member.leader) = (Role::Joining, leader.term, leader_id);
        (member.heard_at, member.is_starting) = (self.actor.now(), false);
    }

    fn lead(&mut self, id: usize, links: &Links) {
        let (now, term, mut quorum) = (self.actor.now(), self.members[id].term, 0);
        for peer in 0..MEMBERS {
            if !self.can_talk(id, peer, links) {
                continue;
            }
            match self.members[peer].role {
                _ if self.members[peer].term > term => return self.enter_election(id),
                Role::Electing { .. } if self.is_ready(peer) => self.join(peer, id),
                Role::Electing { .. } => {}
                _ if self.members[peer].term < term => self.enter_election(peer),
                _ => {
                    let [leader, follower] = self.members.get_disjoint_mut([id, peer]).unwrap();
                    (leader.heard_at, follower.heard_at) = (now, now);
                    quorum = quorum.max(follower.log.len());
                    let most = match follower.role {
                        _ if now < follower.lags_until => 0,
                        Role::Joining => self.actor.pick(0..400),
                        _ => self.actor.pick(0..self.actor.among(&[3, 100])),
                    };
                    follower.log.extend(leader.log[follower.log.len()..].iter().take(most as usize).cloned());
                    follower.commit = follower.commit.max(leader.commit.min(follower.log.len()));
                    if leader.role == Role::Leader && follower.commit == leader.commit {
                        (follower.role, follower.owed) = (Role::Follower, 0);
                    }
                }
            }
        }
        let leader = &mut self.members[id];
        if quorum > leader.commit && leader.log[quorum - 1].term == term {
            (leader.commit, leader.role) = (quorum, Role::Leader);
            let known = self.committed.len().min(quorum);
            assert!(
                known == 0 || Rc::ptr_eq(&self.committed[known - 1], &leader.log[known - 1]),
                "the model has forked"
            );
            self.committed.extend(leader.log[known..quorum].iter().cloned());
        }
    }
}
