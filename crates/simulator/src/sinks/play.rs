//! Draws the faults of a script, and plays it. The scenarios of sinks and of the Cluster differ only in their actors.

use super::scene::Scene;
use crate::framework::{Dice, Fault, FaultKind, Millis, Script, require};
use crate::site::{MAIN, SiteFault};

/// A host starts once the driver and the Archives have.
pub const HOSTS_START: Millis = 30;
const FAULTS_PER_SCRIPT: usize = 20;
/// Even a script with no faults sends a few terms.
const SHORTEST_RUN: Millis = 3000;
/// After the last fault. It leaves room for the longest timeout, three times in a row.
const TIME_TO_RECOVER: Millis = 60_000;

/// The actors of a scenario, other than its site.
pub trait Cast {
    /// Those that the sinks write to.
    fn step_models(&mut self, _scene: &mut Scene) {}
    /// None if it is not a fault of theirs, or cannot happen as things stand.
    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()>;
    /// With `calm_since` the faults are over, and each host shows that it works and then closes.
    fn step_hosts(&mut self, scene: &mut Scene, calm_since: Option<Millis>);
    /// Who has yet to do so.
    fn unfinished(&self) -> Option<&str>;
}

pub fn play(script: &Script, scene: &mut Scene, cast: &mut impl Cast) {
    let (world, calm_at) = (scene.site.world.clone(), script.calm_at().max(SHORTEST_RUN));
    while let Some(name) = cast.unfinished() {
        require!(world.now() < calm_at + TIME_TO_RECOVER, "stuck", "{name} has not recovered from the faults");
        let last_step = world.tick();
        scene.site.step();
        cast.step_models(scene);
        scene.watch();
        for fault in script.due(last_step, world.now()) {
            if scene.site.inflict(fault).is_none() && cast.inflict(scene, fault).is_some() {
                world.record(fault);
            }
            scene.watch();
        }
        cast.step_hosts(scene, (last_step >= calm_at).then_some(calm_at));
    }
}

struct Possibility {
    kind: &'static str,
    victims: Vec<String>,
    has_length: bool,
    amounts: &'static [i64],
}

/// The faults that can befall a scenario's actors.
#[derive(Default)]
pub struct Possibilities(Vec<Possibility>);

impl Possibilities {
    /// Faults that last for a while.
    pub fn outages(&mut self, kinds: &[impl FaultKind], victims: &[impl ToString]) {
        kinds.iter().for_each(|&kind| self.add(kind, victims, true, &[0]));
    }

    pub fn add(&mut self, kind: impl FaultKind, victims: &[impl ToString], has_length: bool, amounts: &'static [i64]) {
        let victims = Vec::from_iter(victims.iter().map(ToString::to_string));
        self.0.extend((!victims.is_empty()).then(|| Possibility { kind: kind.name(), victims, has_length, amounts }));
    }

    pub fn add_driver(&mut self) {
        use SiteFault::*;
        self.outages(&[KillDriver, PauseDriver, NoCounters, NoSpace], &[MAIN]);
    }

    /// All that befalls Archives, but for removals. `clients` are the names of their sessions.
    pub fn add_archives(&mut self, archives: &[String], clients: &[String]) {
        use SiteFault::*;
        let of_archive = |archive: &String| Vec::from_iter(clients.iter().map(|client| format!("{archive}:{client}")));
        let sessions = Vec::from_iter(archives.iter().flat_map(of_archive));
        self.outages(&[KillArchive, PauseArchive], archives);
        self.outages(&[Partition], &sessions);
        self.add(LateAnswers, &sessions, true, &[10, 50, 150, 300]);
        self.add(LostAnswer, &sessions, false, &[0]);
        self.add(StopRecording, archives, false, &[0]);
    }

    /// Each script has only some kinds of fault. So those meet each other often, and the judge has few causes to allow for.
    pub fn draw(mut self, dice: &Dice, script: &mut Script) {
        let (share, spacing, mut at) = (dice.pick(2..8), dice.among(&[100, 400, 1000, 3000]), HOSTS_START);
        let certain = self.0.swap_remove(dice.pick(0..self.0.len() as i64) as usize);
        self.0.retain(|_| dice.one_in(share));
        self.0.push(certain);
        for _ in 0..FAULTS_PER_SCRIPT {
            let Possibility { kind, victims, has_length, amounts } = dice.choose(&self.0).expect("one is certain");
            at += dice.pick(0..2 * spacing);
            script.faults.push(Fault {
                at,
                kind: (*kind).to_owned(),
                victim: dice.choose(victims).expect("it has a victim").clone(),
                lasts: if *has_length { dice.outage() } else { 0 },
                amount: dice.among(amounts),
            });
        }
    }
}

/// `archive-0`, `archive-1` and so on.
pub fn names(role: &str, count: i64) -> Vec<String> {
    (0..count).map(|index| format!("{role}-{index}")).collect()
}
