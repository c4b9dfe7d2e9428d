//! A Cluster session and its host, against the model of a cluster.

mod host;
mod judge;
mod leader;
mod model;

use crate::driver::CLIENT_LIVENESS;
use crate::framework::{Dice, Fault, FaultKind, Millis, Scenario, Script, require};
use crate::process::Life;
use crate::sinks::host::{CLOSE_TIMEOUT, HostFault, NEVER, add_host_faults};
use crate::sinks::play::{Cast, Possibilities, play};
use crate::sinks::scene::Scene;
use crate::site::{MAIN, Site, SiteFault};
use host::ClusterHost;
use leader::INGRESS;
use model::{Cluster, ClusterFault, SESSION_TIMEOUT};

/// A leader that was killed holds ingress back until the driver times it out.
const TIME_TO_SERVE: Millis = CLIENT_LIVENESS + 5000;
/// By then the driver has timed out every leader that was killed, and the session has acted on that.
const TIME_TO_SETTLE: Millis = CLIENT_LIVENESS + 5000;

pub const SCENARIO: Scenario = Scenario {
    name: "cluster",
    faults: &[SiteFault::NAMES, HostFault::NAMES, ClusterFault::NAMES],
    settings: &["heartbeat-timeout", "cache-limit", "max-message", "no-reconnect", "hidden-driver"],
    generate,
    play: |world, script| {
        let mut scene = Scene::new(Site::new(world, &script.setup, &[INGRESS], 0, false));
        let cluster =
            Cluster::new(world.actor("cluster", MAIN), script.setup.number("heartbeat-timeout", 10_000).max(1000));
        let host = ClusterHost::new(world.actor("host", MAIN), &script.setup);
        play(script, &mut scene, &mut Session { cluster, host, ending: Ending::Recovering });
    },
};

fn generate(dice: &Dice, script: &mut Script) {
    use ClusterFault::*;
    script.setup.set("heartbeat-timeout", dice.among(&[1000, 10_000]));
    script.setup.set("cache-limit", dice.among(&[0, 4000, 1 << 24]));
    script.setup.set("max-message", dice.among(&[500, 1 << 24, 1 << 24]));
    script.setup.set_flag("no-reconnect", dice.one_in(5));
    script.setup.set_flag("hidden-driver", dice.one_in(2));
    let mut faults = Possibilities::default();
    faults.outages(&[SiteFault::KillDriver, SiteFault::PauseDriver, SiteFault::NoSpace], &[MAIN]);
    faults.outages(
        &[Resignation, KillLeader, PauseCluster, SuspendCluster, RestartCluster, RebuildCluster, Fill],
        &["cluster"],
    );
    faults.add(DeposeLeader, &["cluster"], true, &[0, 50, 300, 1500]);
    faults.add(CloseSessions, &["cluster"], false, &[0]);
    add_host_faults(&mut faults, &["host".to_owned()]);
    faults.draw(dice, script);
}

/// What the host does once the faults are over, in this order.
#[derive(Clone, Copy)]
enum Ending {
    Recovering,
    /// It has just offered, and makes no calls until then. That must cost it nothing, and hold nothing back.
    Stalling {
        until: Millis,
        changes: usize,
    },
    /// It waits for the last echo.
    Listening,
    /// The cluster must end the session long before it would time that out.
    Closing {
        since: Millis,
    },
    Done,
}

struct Session {
    cluster: Cluster,
    host: ClusterHost,
    ending: Ending,
}

impl Session {
    fn next_ending(&mut self, calm_since: Millis, now: Millis) -> Ending {
        let host = &mut self.host;
        match self.ending {
            Ending::Recovering if host.served_at() > calm_since + TIME_TO_SETTLE && host.awaits_echo() => {
                let until = now + 3 * SESSION_TIMEOUT;
                host.life.process().expect("it has been served").stalled_until = until;
                Ending::Stalling { until, changes: host.changes() }
            }
            Ending::Recovering => {
                let is_served = host.served_at() > calm_since || now < calm_since + TIME_TO_SERVE;
                require!(is_served, "stuck", "the session is not served {TIME_TO_SERVE} ms after the last fault");
                Ending::Recovering
            }
            Ending::Stalling { until, changes } if now > until + 500 => {
                require!(host.changes() == changes, "false-failure", "a host that made no calls has lost its session");
                Ending::Listening
            }
            Ending::Stalling { until, .. } if now < until => {
                let is_held_back = self.cluster.backlog() > 0 && now > until - SESSION_TIMEOUT;
                require!(!is_held_back, "stuck", "a host that makes no calls holds the cluster back");
                self.ending
            }
            Ending::Listening if !host.awaits_echo() => {
                host.close(CLOSE_TIMEOUT, NEVER);
                Ending::Closing { since: now }
            }
            Ending::Closing { .. } if matches!(host.life, Life::Down(_)) && self.cluster.open_sessions() == 0 => {
                Ending::Done
            }
            Ending::Closing { since } => {
                require!(now < since + 900, "stuck", "the session is still open after its close");
                self.ending
            }
            ending => ending,
        }
    }
}

impl Cast for Session {
    fn step_models(&mut self, scene: &mut Scene) {
        self.cluster.step(scene.site.driver(MAIN));
    }

    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        match &*fault.victim {
            "host" => self.host.suffer(scene, fault),
            _ => self.cluster.suffer(scene.site.driver(MAIN)?, fault),
        }
    }

    fn step_hosts(&mut self, scene: &mut Scene, calm_since: Option<Millis>) {
        self.host.step(scene, &self.cluster, matches!(self.ending, Ending::Recovering));
        if let Some(calm_since) = calm_since {
            self.ending = self.next_ending(calm_since, scene.now());
        }
    }

    fn unfinished(&self) -> Option<&str> {
        (!matches!(self.ending, Ending::Done)).then_some("host")
    }
}

#[test]
fn a_cluster_session_tells_of_every_loss_and_always_returns() {
    crate::framework::run_seeds(&SCENARIO, 700);
}
