//! The sinks and sources of a sequencer, each on a host of its own, against a model of its members.

mod client;
mod gateway;
mod model;
mod order;
mod reader;

use crate::framework::{Dice, Fault, FaultKind, Millis, Scenario, Script, Setup, World, fault_kinds};
use crate::process::Life;
use crate::sinks::host::{HostFault, NEVER, add_host_faults};
use crate::sinks::play::{Cast, Possibilities, names, play};
use crate::sinks::scene::Scene;
use crate::site::{Site, SiteFault};
use aconn_base::ids::{Position, StreamId};
use client::Client;
use gateway::{Gateway, Producer};
use model::{Cluster, MemberFault, VICTIMS};
use order::Order;
use reader::{Labels, Reader};
use std::rc::Rc;

const ORDERS: StreamId = StreamId(1);
const FILLS: StreamId = StreamId(2);

fault_kinds! {
    enum ClientFault {
        /// A producer's host that is down starts a life, whether or not another is running.
        StartLife,
        /// A reader starts again from the oldest that is kept.
        ForgetToken,
    }
}

pub const SCENARIO: Scenario = Scenario {
    name: "sequencer",
    faults: &[SiteFault::NAMES, HostFault::NAMES, MemberFault::NAMES, ClientFault::NAMES],
    settings: &["gateways", "engines", "replicas", "readers", "pace", "ends", "fills-only"],
    generate,
    play: |world, script| {
        let mut site = Site::new(world, &script.setup, &[], 0, false);
        let mut cast = Hosts::new(world, &mut site, &script.setup);
        play(script, &mut Scene::new(site), &mut cast);
    },
};

fn generate(dice: &Dice, script: &mut Script) {
    use MemberFault::*;
    let (gateways, engines) = dice.among(&[(1, 0), (2, 0), (0, 1), (0, 2), (0, 2), (1, 2), (1, 3)]);
    let readers = dice.pick(1..3);
    for (key, count) in [("gateways", gateways), ("engines", engines), ("readers", readers)] {
        script.setup.set(key, count);
    }
    script.setup.set("pace", dice.among(&[4, 15, 60]));
    script.setup.set_flag("replicas", engines > 1 && dice.one_in(2));
    let (engines, readers) = (names("engine", engines), names("reader", readers));
    for reader in &readers {
        script.setup.set_flag(format!("{reader}.ends"), dice.one_in(4));
        script.setup.set_flag(format!("{reader}.fills-only"), dice.one_in(4));
    }
    let clients = [names("gateway", gateways), engines.clone(), readers.clone()].concat();
    let ends = ["", ":leader", ":member-0", ":member-1", ":member-2"];
    let ways = Vec::from_iter(clients.iter().flat_map(|client| ends.map(|end| format!("{client}{end}"))));

    let mut faults = Possibilities::default();
    faults
        .outages(&[KillMember, KillMember, PauseMember, WipeMember, Lag, Split, Split, Isolate, TakeReplays], &VICTIMS);
    faults.add(Resign, &VICTIMS, false, &[0]);
    faults.outages(&[Part, Deafen], &ways);
    faults.outages(&[KillAll, LoseAnswers], &["cluster"]);
    faults.add(LoseMessages, &["cluster"], false, &[1, 1, 3]);
    faults.add(EndSessions, &["cluster"], false, &[0]);
    faults.add(Garble, &["cluster"], false, &[0, 1, 2]);
    faults.outages(&[SiteFault::KillDriver, SiteFault::PauseDriver, SiteFault::NoSpace], &clients);
    add_host_faults(&mut faults, &clients);
    add_host_faults(&mut faults, &readers);
    faults.add(ClientFault::ForgetToken, &readers, false, &[0]);
    // So that many scripts have lives that overlap.
    (0..3).for_each(|_| faults.add(ClientFault::StartLife, &engines, false, &[0]));
    faults.draw(dice, script);

    if dice.one_in(2) {
        let (end, heeds_tokens) = (script.calm_at().max(3000), !dice.one_in(3));
        for at in (0..6).map(|_| dice.pick(0..end)) {
            script.faults.push(Fault::new(at, TakeSnapshot, "cluster", 0, 0));
            let (kind, victim) = if heeds_tokens { (PurgeLog, dice.among(&VICTIMS)) } else { (PurgeAll, "cluster") };
            script.faults.push(Fault::new(at + dice.pick(100..1000), kind, victim, 0, 0));
        }
    }
}

struct Hosts {
    cluster: Cluster,
    order: Order,
    labels: Labels,
    /// The engines too.
    gateways: Vec<Gateway>,
    readers: Vec<Reader>,
    is_calm: bool,
}

impl Hosts {
    fn new(world: &Rc<World>, site: &mut Site, setup: &Setup) -> Self {
        let (mut order, mut gateways, mut readers) = (Order::default(), Vec::new(), Vec::new());
        let (sequence, pace) = (order.add_sequence(FILLS), setup.number("pace", 15).max(1));
        for name in names("gateway", setup.number("gateways", 0)) {
            gateways.push(Gateway::new(Client::new(world, site, &name), ORDERS, None, pace));
        }
        for (index, name) in names("engine", setup.number("engines", 0)).iter().enumerate() {
            // An engine that would take another's seat waits for `StartLife`.
            let replica = setup.flag("replicas").then(|| ["a", "b"][index % 2]);
            let mut client = Client::new(world, site, name);
            if index > usize::from(replica.is_some()) {
                client.life = Life::Down(NEVER);
            }
            gateways.push(Gateway::new(client, FILLS, Some(Producer { sequence, replica }), pace));
        }
        for name in names("reader", setup.number("readers", 0)) {
            let streams = if setup.flag(&format!("{name}.fills-only")) { vec![FILLS] } else { vec![ORDERS, FILLS] };
            readers.push(Reader::new(Client::new(world, site, &name), streams, setup.flag(&format!("{name}.ends"))));
        }
        Self { cluster: Cluster::new(world), order, labels: Labels::default(), gateways, readers, is_calm: false }
    }
}

impl Cast for Hosts {
    fn step_models(&mut self, scene: &mut Scene) {
        self.cluster.step(&mut scene.site, |entry| self.order.commit(entry));
    }

    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        let site = &mut scene.site;
        if fault.kind::<MemberFault>().is_some() {
            let needed = self.readers.iter().map(|reader| reader.needed(&self.order)).min();
            return self.cluster.suffer(site, fault, needed.unwrap_or(Position::MAX));
        }
        let host = site.host_index(&fault.victim)?;
        let gateway = self.gateways.iter_mut().find(|gateway| gateway.client.host == host);
        let reader = self.readers.iter_mut().find(|reader| reader.client.host == host);
        match (fault.kind(), gateway) {
            (Some(ClientFault::StartLife), gateway) => {
                gateway.filter(|it| it.producer.is_some() && it.is_down_for_good())?.client.life = Life::Down(0);
                Some(())
            }
            (Some(ClientFault::ForgetToken), _) => reader?.forget_token(),
            (None, Some(gateway)) => gateway.suffer(site, fault),
            (None, None) => reader?.suffer(site, fault),
        }
    }

    fn step_hosts(&mut self, _: &mut Scene, calm_since: Option<Millis>) {
        self.gateways.iter_mut().for_each(|gateway| gateway.step(&mut self.order, calm_since));
        self.readers.iter_mut().for_each(|reader| reader.step(&self.order, &self.cluster, &mut self.labels));
        self.is_calm = calm_since.is_some();
    }

    fn unfinished(&self) -> Option<&str> {
        let gateway = self.gateways.iter().find(|gateway| !gateway.is_down_for_good()).map(|it| &it.client.actor);
        let reader = self.readers.iter().find(|reader| !reader.has_read(&self.order, self.order.messages.len()));
        let actor = gateway.or(reader.map(|reader| &reader.client.actor));
        actor.map(|actor| actor.name.as_str()).or((!self.is_calm).then_some("the script"))
    }
}

#[test]
fn a_sequencer_gives_every_source_each_acknowledged_message_once_in_one_order() {
    crate::framework::run_seeds(&SCENARIO, 300);
}
