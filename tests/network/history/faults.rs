//! The faults, and their seeded order. Each step of a run has one of the members and one of a client, at once.

use super::system::{GATEWAYS, Harm, PRODUCERS, READERS, System};
use fastrand::Rng;
use support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Members {
    Leader,
    Follower,
    BothFollowers,
    LeaderAndFollower,
    All,
}

#[derive(Clone, Copy, Debug)]
pub enum Lasting {
    /// Until all who are unharmed have got on, which shows that the harmed are not needed.
    UntilOthersGetOn,
    For(Duration),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    members: (Harm, Members),
    /// With the client's index.
    client: (Harm, usize),
    /// How long after the members the client is harmed.
    delay: Duration,
    lasting: Lasting,
}

pub const FAULTS_PER_STEP: usize = 2;
/// These steps have each usual harm once for the leader, a gateway and a reader.
pub const FIRST_STEPS: usize = 6;

/// Longer than a session's timeout, and than a driver's for a silent client or sender.
const BEYOND_TIMEOUTS: Duration = Duration::from_secs(13);

pub fn steps(random: &mut Rng, count: usize) -> Vec<Step> {
    use {Harm::*, Members::*};
    let mut members: [_; FIRST_STEPS] =
        [(Kill, Leader), (Pause, Leader), (Split, Leader), (CutOff, Leader), (Kill, Follower), (Pause, BothFollowers)];
    let mut clients = Vec::new();
    for harm in [Kill, Pause, CutOff] {
        clients.extend([(harm, random.usize(GATEWAYS)), (harm, random.usize(READERS))]);
    }
    random.shuffle(&mut members);
    random.shuffle(&mut clients);
    let mut steps = Vec::new();
    for (members, client) in members.into_iter().zip(clients) {
        steps.push(Step::new(random, members, client, Lasting::UntilOthersGetOn));
    }
    while steps.len() < count {
        let whom = random.choice([Leader, Leader, Leader, Leader, Follower, BothFollowers, LeaderAndFollower, All]);
        let members = (random.choice([Kill, Kill, Pause, CutOff, Split, Deafen]).unwrap(), whom.unwrap());
        let client = match random.choice([Kill, Kill, Pause, CutOff, Deafen, Supersede]).unwrap() {
            Supersede => (Supersede, random.choice(PRODUCERS).unwrap()),
            harm => (harm, random.usize(GATEWAYS.start..READERS.end)),
        };
        let lasting = match random.u32(..30) {
            0 => Lasting::For(BEYOND_TIMEOUTS),
            1..12 => Lasting::For(Duration::from_millis(random.u64(..3000))),
            _ => Lasting::UntilOthersGetOn,
        };
        steps.push(Step::new(random, members, client, lasting));
    }
    steps.truncate(count);
    steps
}

impl Step {
    fn new(random: &mut Rng, members: (Harm, Members), client: (Harm, usize), lasting: Lasting) -> Self {
        let keeps_majority = matches!(members.1, Members::Leader | Members::Follower);
        let lasting = match lasting {
            Lasting::UntilOthersGetOn if !keeps_majority => Lasting::For(Duration::from_millis(random.u64(500..2500))),
            lasting => lasting,
        };
        Self { members, client, delay: Duration::from_millis(random.u64(..400)), lasting }
    }

    /// Returns once all have recovered.
    pub fn inflict(self, system: &mut System, random: &mut Rng) {
        let ((member_harm, whom), (client_harm, client)) = (self.members, self.client);
        let leader = system.await_leader();
        let mut followers = [(leader + 1) % 3, (leader + 2) % 3];
        random.shuffle(&mut followers);
        let ids = match whom {
            Members::Leader => vec![leader],
            Members::Follower => vec![followers[0]],
            Members::BothFollowers => followers.to_vec(),
            Members::LeaderAndFollower => vec![leader, followers[0]],
            Members::All => vec![leader, followers[0], followers[1]],
        };
        eprintln!("member {leader} leads, and {ids:?} are harmed");
        ids.iter().for_each(|&id| system.harm_member(id, member_harm));
        std::thread::sleep(self.delay);
        system.harm_client(client, client_harm);
        match self.lasting {
            Lasting::UntilOthersGetOn => system.await_progress(Some(client)),
            Lasting::For(length) => std::thread::sleep(length),
        }
        ids.iter().for_each(|&id| system.heal_member(id, member_harm));
        system.heal_client(client, client_harm);
        system.await_progress(None);
    }
}
