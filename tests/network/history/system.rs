//! Three members, four gateways and two readers, each on a host of its own, and what can be done to them.

use super::actors::{FENCED, Role};
use super::journal::{self, Delivery, Number, Read, Sent, now};
use crate::lan::{Host, hosts};
use std::ops::Range;
use support::isolation::rerun;
use support::sequencer::Sequencer;
use support::*;

/// The clients' indices.
pub const GATEWAYS: Range<usize> = 0..4;
pub const PRODUCERS: Range<usize> = 1..4;
pub const READERS: Range<usize> = 4..6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Kill,
    Pause,
    /// Its host is unplugged.
    CutOff,
    /// A member and the other members cannot reach each other, while clients can reach all. So a leader goes on taking
    /// messages that it can never commit.
    Split,
    /// A member sends, and hears nothing from the other members. A client hears nothing from any.
    Deafen,
    /// A producer is paused, and goes on once its next life has taken over.
    Supersede,
}

pub struct Client {
    pub name: &'static str,
    pub role: Role,
    /// It is dropped before its host, which has its files.
    process: Option<Process>,
    host: Host,
}

impl Client {
    fn new(name: &'static str, host: Host, members: &str, keys: Value) -> Self {
        let place = json!({"launchEmbeddedDriver": true, "sequencer": members});
        let role = Role { config: with(&place, keys), journal: host.site.file(name), life: 0, began: now() };
        Self { name, role, host, process: None }
    }

    fn start(&mut self) {
        self.role.life += 1;
        // Two lives can run at once, and each has a driver of its own.
        let directory = self.host.site.directory().with_extension((self.role.life % 2).to_string());
        self.role.config["aeronDirectoryName"] = json!(directory);
        // Its lines of log say whose they are.
        let labelled = format!("exec \"$@\" >/dev/null 2> >(exec sed -u 's/^/{}: /' >&2)", self.name);
        let mut command = rerun(&["bash", "-c", &labelled, "bash"], &json!(self.role));
        self.process = Some(self.host.start(|_| Process::spawn(&mut command)));
    }

    fn signal(&self, signal: i32) {
        self.process.as_ref().unwrap().signal(signal);
    }

    #[track_caller]
    fn await_success(&mut self) {
        assert!(self.process.take().unwrap().wait().success(), "{} has failed", self.name);
    }

    fn last_offered(&self) -> Option<Number> {
        let pick = |entry| if let Sent::Offering(number, _) = entry { Some(number) } else { None };
        journal::read_back(&self.role.journal).find_map(pick)
    }

    fn last_acknowledged(&self) -> Option<Number> {
        let pick = |entry| if let Sent::Acknowledged(number, _) = entry { Some(number) } else { None };
        journal::read_back(&self.role.journal).find_map(pick)
    }

    /// Of its present life.
    fn last_delivery(&self) -> Option<Delivery> {
        let entries = journal::read_back(&self.role.journal).take_while(|entry| !matches!(entry, Read::Rewound(_)));
        entries.filter_map(Read::delivery).next()
    }

    pub fn reads(&self, delivery: &Delivery) -> bool {
        self.role.config["streamIds"].as_array().unwrap().contains(&json!(delivery.number.stream_id()))
    }
}

pub struct System {
    pub clients: Vec<Client>,
    /// It reads the whole log, once the gateways have closed.
    auditor: Client,
    sequencer: Sequencer,
    member_hosts: [Host; 3],
}

impl System {
    pub fn start() -> Self {
        let [first, second, third, auditors_host, client_hosts @ ..] = hosts::<10>();
        let member_hosts = [first, second, third];
        let sequencer = Sequencer::at(member_hosts.each_ref().map(|host| format!("{}:9000", host.address)));
        let members = sequencer.members();
        // With short messages a sink has short terms, which are quick to make on a busy machine.
        let limits =
            json!({"initialBufferCapacity": 8192, "offerTimeoutNanos": 5_000_000, "closeTimeoutMillis": 60_000});
        let gateway = |keys| with(&limits, keys);
        let roles = [
            ("plain", gateway(json!({"streamId": 1}))),
            ("producer", gateway(json!({"streamId": 2, "producerId": "gateway"}))),
            ("primary", gateway(json!({"streamId": 3, "producerId": "engine", "replica": "primary"}))),
            ("standby", gateway(json!({"streamId": 3, "producerId": "engine", "replica": "standby"}))),
            ("reader-of-all", json!({"mode": "CATCH_UP", "streamIds": [1, 2, 3]})),
            ("reader-of-two", json!({"mode": "CATCH_UP", "streamIds": [3, 1]})),
        ];
        let clients = roles.into_iter().zip(client_hosts);
        let clients = clients.map(|((name, keys), host)| Client::new(name, host, &members, keys)).collect();
        let auditor =
            Client::new("auditor", auditors_host, &members, json!({"mode": "ARCHIVE", "streamIds": [1, 2, 3]}));
        let mut system = Self { clients, auditor, sequencer, member_hosts };
        (0..3).for_each(|id| system.start_member(id));
        system.await_leader();
        system.clients.iter_mut().for_each(Client::start);
        system.await_progress(None);
        system
    }

    fn start_member(&mut self, id: usize) {
        self.member_hosts[id].enter(|| self.sequencer.spawn(id));
    }

    /// Fails if a process has ended with no cause.
    fn supervise(&mut self) {
        for id in 0..3 {
            let is_killed = self.sequencer.members[id].process.is_none();
            assert!(is_killed || !self.sequencer.has_exited(id), "member {id} has exited");
        }
        for Client { name, process, .. } in &mut self.clients {
            let status = process.as_mut().and_then(|process| process.0.try_wait().unwrap());
            assert_eq!(status, None, "{name} has ended");
        }
    }

    #[track_caller]
    fn await_that<T>(&mut self, what: &str, ready: impl Fn(&Self) -> Option<T>) -> T {
        wait_for(what, || {
            std::thread::sleep(Duration::from_millis(20));
            self.supervise();
            ready(self)
        })
    }

    /// Waits until one member leads, and both others follow it.
    pub fn await_leader(&mut self) -> usize {
        self.await_that("a leader with two followers", |Self { sequencer, .. }| {
            let leader = (0..3).find(|&id| sequencer.leads(id))?;
            let is_in_its_term = |id| sequencer.figure(id, "term") == sequencer.figure(leader, "term");
            (0..3).all(|id| sequencer.serves(id) && is_in_its_term(id)).then_some(leader)
        })
    }

    /// Waits until each gateway has had a new message acknowledged, and each reader has read a new one.
    pub fn await_progress(&mut self, except: Option<usize>) {
        let since = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
        let offered = Vec::from_iter(self.clients[GATEWAYS].iter().map(Client::last_offered));
        for index in (0..self.clients.len()).filter(|&index| Some(index) != except) {
            let has_got_on = |client: &Client| match offered.get(index) {
                Some(&offered) => client.last_acknowledged() > offered,
                None => client.last_delivery().is_some_and(|delivery| delivery.time > since),
            };
            let what = format!("{} to get on", self.clients[index].name);
            self.await_that(&what, |system| has_got_on(&system.clients[index]).then_some(()));
        }
    }

    pub fn harm_member(&mut self, id: usize, harm: Harm) {
        let host = &self.member_hosts[id];
        let others = [1, 2].map(|step| &self.member_hosts[(id + step) % 3]);
        match harm {
            Harm::Kill => self.sequencer.kill(id),
            Harm::Pause => self.sequencer.pause(id),
            Harm::CutOff => host.unplug(),
            Harm::Deafen => others.into_iter().for_each(|other| host.ignore(other)),
            Harm::Split => {
                for other in others {
                    host.ignore(other);
                    other.ignore(host);
                }
            }
            Harm::Supersede => unreachable!("only a producer has lives that overlap"),
        }
    }

    pub fn heal_member(&mut self, id: usize, harm: Harm) {
        match harm {
            Harm::Kill => self.start_member(id),
            Harm::Pause => self.sequencer.resume(id),
            Harm::CutOff => self.member_hosts[id].plug_in(),
            Harm::Deafen | Harm::Split | Harm::Supersede => self.member_hosts.iter().for_each(Host::heal),
        }
    }

    pub fn harm_client(&mut self, index: usize, harm: Harm) {
        let client = &mut self.clients[index];
        match harm {
            Harm::Kill => client.process = None,
            Harm::Pause | Harm::Supersede => client.signal(libc::SIGSTOP),
            Harm::CutOff => client.host.unplug(),
            Harm::Deafen | Harm::Split => self.member_hosts.iter().for_each(|member| client.host.ignore(member)),
        }
    }

    pub fn heal_client(&mut self, index: usize, harm: Harm) {
        let client = &mut self.clients[index];
        match harm {
            Harm::Kill => client.start(),
            Harm::Pause => client.signal(libc::SIGCONT),
            Harm::CutOff => client.host.plug_in(),
            Harm::Deafen | Harm::Split => client.host.heal(),
            Harm::Supersede => {
                let mut older = client.process.take().unwrap();
                client.start();
                self.await_progress(None);
                older.signal(libc::SIGCONT);
                assert_eq!(older.wait().code(), Some(FENCED), "the older life of {}", self.clients[index].name);
            }
        }
    }

    /// Closes the gateways, lets the readers finish, and gives the order that a new reader finds.
    pub fn finish(&mut self) -> Vec<Delivery> {
        for gateway in &mut self.clients[GATEWAYS] {
            std::fs::write(gateway.role.closing_file(), "").unwrap();
            gateway.await_success();
        }
        self.auditor.start();
        let audit = self.auditor.process.as_mut().unwrap();
        // A long run's log takes longer to read than any one wait may.
        let mut read = 0;
        while !audit.has_ended() {
            let length = || std::fs::metadata(&self.auditor.role.journal).map_or(0, |file| file.len());
            wait_until("the auditor to get on", || audit.has_ended() || length() > read);
            read = length();
            std::thread::sleep(Duration::from_millis(20));
        }
        self.auditor.await_success();
        let order = Vec::from_iter(journal::read(&self.auditor.role.journal).into_iter().filter_map(Read::delivery));
        for index in READERS {
            let last = order.iter().rfind(|delivery| self.clients[index].reads(delivery)).unwrap();
            let is_level = |delivery: Delivery| delivery == *last || delivery.position > last.position;
            self.await_that("a reader to finish", |system| {
                system.clients[index].last_delivery().filter(|&it| is_level(it))
            });
        }
        order
    }
}
