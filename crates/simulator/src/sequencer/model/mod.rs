//! A model of a sequencer's three members, and of the network around them. The clients' drivers are the site's.

mod archive;
mod consensus;
mod ingress;
mod links;
mod log;
mod network;
mod service;

pub use log::{Content, Entry, HostIndex};
pub use network::ingress_endpoints;

use crate::framework::{Actor, Fault, Millis, World, fault_kinds};
use crate::site::Site;
use aconn_base::ids::{ClusterSessionId, Position};
use archive::Archive;
use consensus::{Consensus, MEMBERS, Role};
use ingress::Sessions;
use links::Node;
use network::{Arrival, Network, Port};
use service::Service;
use std::rc::Rc;

/// How a script names members.
pub const VICTIMS: [&str; 6] = ["leader", "leader", "leader", "member-0", "member-1", "member-2"];

fault_kinds! {
    /// The victim is `leader` or `member-N`, unless a kind says otherwise.
    pub enum MemberFault {
        KillMember,
        PauseMember,
        /// It starts again with no log, and catches up from its leader.
        WipeMember,
        /// It enters an election at once.
        Resign,
        /// A follower records nothing, though it hears its leader.
        Lag,
        /// It cannot reach the other members, while clients reach it. So a leader gathers a tail that is later truncated.
        Split,
        /// It can reach nobody.
        Isolate,
        /// Other hosts hold every replay of its Archive.
        TakeReplays,
        /// It keeps what the readers' tokens need.
        PurgeLog,
        /// These two part a client from one member, as in `reader-0:leader`, or else from all.
        Part,
        /// What the client sends still arrives.
        Deafen,
        /// The rest befall the `cluster`.
        KillAll,
        TakeSnapshot,
        /// Every member purges all that it can, whatever the readers' tokens need.
        PurgeAll,
        /// The service's answers are dropped, as when egress has no room.
        LoseAnswers,
        /// The amount of messages are dropped on their way into the log.
        LoseMessages,
        EndSessions,
        /// A stranger's message goes into the log: a sink's last envelope, spoilt in the way that the amount chooses.
        Garble,
    }
}

pub struct Cluster {
    actor: Rc<Actor>,
    consensus: Consensus,
    network: Network,
    service: Service,
    /// How many committed frames the service has had.
    applied: usize,
    /// Each member's, while it leads.
    sessions: [Option<Sessions>; MEMBERS],
    archives: [Archive; MEMBERS],
    loses_answers_until: Millis,
    messages_to_lose: i64,
    last_envelope: Vec<u8>,
}

impl Cluster {
    pub fn new(world: &Rc<World>) -> Self {
        let actor = |name: &str| world.actor(name, "cluster");
        Self {
            actor: actor("cluster"),
            consensus: Consensus::new(actor("consensus")),
            network: Network::new(actor("lan")),
            service: Service::default(),
            applied: 0,
            sessions: Default::default(),
            archives: std::array::from_fn(|id| Archive::new(actor(&format!("archive-{id}")), id)),
            loses_answers_until: 0,
            messages_to_lose: 0,
            last_envelope: Vec::new(),
        }
    }

    /// For each member, where a source with no token would begin.
    pub fn oldest_kept(&self) -> [Position; MEMBERS] {
        self.archives.each_ref().map(Archive::oldest)
    }

    /// `on_commit` is given each entry as it is committed.
    pub fn step(&mut self, site: &mut Site, mut on_commit: impl FnMut(&Entry)) {
        self.network.links.heal(self.actor.now());
        self.consensus.step(&self.network.links);
        for entry in self.consensus.committed[self.applied..].iter().filter_map(|frame| frame.entry.as_ref()) {
            on_commit(entry);
            let answer = self.service.apply(entry).filter(|_| self.actor.now() >= self.loses_answers_until);
            // A leader answers nothing of an earlier term, since it applies that during its election.
            let sessions = self.sessions.iter().flatten().find(|sessions| sessions.term == entry.term);
            if let Some((sessions, (session, answer))) = sessions.zip(answer) {
                sessions.reply(session, entry.time, &answer);
            }
        }
        self.applied = self.consensus.committed.len();
        (0..MEMBERS).for_each(|id| self.step_member(id));
        for (route, arrival) in self.network.collect(site, &self.consensus.members) {
            let (id, network) = (route.member, &mut self.network);
            let member = &self.consensus.members[id];
            match (route.port, &mut self.sessions[id], &arrival) {
                (Port::Ingress, Some(sessions), _) => {
                    if let Some(envelope) = ingress::payload_of(&arrival) {
                        envelope.clone_into(&mut self.last_envelope);
                        self.messages_to_lose -= 1;
                        if self.messages_to_lose >= 0 {
                            continue;
                        }
                    }
                    sessions.take(&mut self.consensus, network, route, &arrival);
                }
                (Port::Ingress, None, Arrival::Message(it)) => ingress::redirect(&self.consensus, network, route, it),
                (Port::Consensus, _, Arrival::Message(it)) => {
                    _ = self.archives[id].answer_query(member, network, route, it);
                }
                (Port::Archive, ..) => _ = self.archives[id].serve(member, network, route, &arrival),
                (.., Arrival::EndOfStream) => {}
            }
        }
        self.network.deliver(site, &self.consensus.members);
    }

    fn step_member(&mut self, id: usize) {
        let member = &self.consensus.members[id];
        self.archives[id].step(member, &self.service.snapshots);
        if member.role != Role::Leader {
            self.sessions[id] = None;
        } else if member.is_responsive(self.actor.now()) {
            let (consensus, network) = (&mut self.consensus, &mut self.network);
            let take_over = || Sessions::take_over(self.actor.clone(), id, consensus, network, &self.service);
            self.sessions[id].get_or_insert_with(take_over).step(consensus, network);
        }
    }

    fn member_named(&self, name: &str) -> Option<usize> {
        match name.strip_prefix("member-") {
            Some(id) => id.parse().ok().filter(|&id| id < MEMBERS),
            None => self.consensus.leader().filter(|_| name == "leader"),
        }
    }

    /// `needed` is the lowest position that a reader's token needs. None if the fault cannot happen as things stand.
    pub fn suffer(&mut self, site: &Site, fault: &Fault, needed: Position) -> Option<()> {
        use MemberFault::*;
        let (kind, now) = (fault.kind()?, self.actor.now());
        let until = now + fault.lasts;
        let leader = self.consensus.leader().filter(|&id| self.consensus.members[id].is_responsive(now));
        match kind {
            Part | Deafen => {
                let (client, member) = fault.victim.split_once(':').unwrap_or((&fault.victim, ""));
                let host = Node::Host(site.host_index(client)?);
                let only = if member.is_empty() { None } else { Some(self.member_named(member)?) };
                for member in (0..MEMBERS).filter(|&id| only.is_none_or(|only| only == id)).map(Node::Member) {
                    self.network.links.cut(member, host, until);
                    if kind == Part {
                        self.network.links.cut(host, member, until);
                    }
                }
            }
            KillAll => (0..MEMBERS).for_each(|id| _ = self.consensus.kill(id, until + self.actor.pick(-99..1))),
            TakeSnapshot => self.consensus.append(leader?, Content::Snapshot),
            PurgeAll => (0..MEMBERS).filter_map(|id| self.purge(id, Position::MAX)).last()?,
            LoseAnswers => self.loses_answers_until = until,
            LoseMessages => self.messages_to_lose = fault.amount,
            EndSessions => self.sessions[leader?].as_mut()?.close_all(&mut self.consensus),
            Garble => {
                let payload = garbled(&self.last_envelope, fault.amount)?;
                self.consensus.append(leader?, Content::Message { session: ClusterSessionId(0), host: 0, payload });
            }
            _ => self.befall_member(site, kind, self.member_named(&fault.victim)?, until, needed)?,
        }
        Some(())
    }

    /// No member purges what another has yet to commit.
    fn purge(&mut self, id: usize, needed: Position) -> Option<()> {
        let members = &self.consensus.members;
        members[id].is_responsive(self.actor.now()).then_some(())?;
        self.archives[id].purge(members.iter().map(|member| member.commit_position()).fold(needed, Position::min))
    }

    fn befall_member(
        &mut self,
        site: &Site,
        kind: MemberFault,
        id: usize,
        until: Millis,
        needed: Position,
    ) -> Option<()> {
        use MemberFault::*;
        let member = Some(&mut self.consensus.members[id]).filter(|member| member.is_up())?;
        match kind {
            KillMember => self.consensus.kill(id, until)?,
            PauseMember => member.paused_until = until,
            WipeMember => {
                // After a purge it could not catch up unaided.
                self.archives.iter().all(|archive| archive.start == Position::ZERO).then_some(())?;
                self.consensus.wipe(id, until)?;
                self.archives[id].wipe();
            }
            Resign => self.consensus.enter_election(id),
            Lag => member.lags_until = until,
            TakeReplays => self.archives[id].no_replays_until = until,
            PurgeLog => self.purge(id, needed)?,
            _ => {
                let hosts = (0..site.drivers.len()).filter(|_| kind == Isolate).map(Node::Host);
                for other in (0..MEMBERS).map(Node::Member).chain(hosts) {
                    self.network.links.cut_both_ways(Node::Member(id), other, until);
                }
            }
        }
        Some(())
    }
}

/// Each of these is malformed as a whole, though most of its bytes would count.
fn garbled(envelope: &[u8], way: i64) -> Option<Vec<u8>> {
    let mut bytes = envelope.get(..envelope.len().checked_sub(1)?)?.to_vec();
    match way {
        0 => {}
        1 => bytes.truncate(7),
        _ => bytes = [&envelope[..4], &[2], &envelope[5..]].concat(),
    }
    Some(bytes)
}
