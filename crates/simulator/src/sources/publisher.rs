//! What writes the stream: real recording sinks, which this scenario does not judge, and a program that extends a recording.

use super::faults::HostFault;
use super::options::{self, PINNED_SESSION_ID, STREAM_ID};
use crate::driver::Origin;
use crate::framework::{Actor, Millis, Setup, World};
use crate::message::payload;
use crate::process::{Life, Process, Turn};
use crate::site::archive::Stored;
use crate::site::{MAIN, Site};
use aconn_base::config::SinkConfig;
use aconn_base::ids::RegistrationId;
use aconn_core::sink::Sink;
use aconn_shm::{Counter, Writer};
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;

/// Gives out the numbers of messages. A message's value is its number, unless a producer sends it.
struct Numbers {
    next: u64,
    /// No burst goes beyond here.
    last: u64,
    /// A burst comes once in about this many steps.
    pause: i64,
}

impl Numbers {
    fn burst(&self, actor: &Actor) -> u64 {
        let burst = if actor.one_in(self.pause) { actor.pick(1..8) as u64 } else { 0 };
        burst.min((self.last + 1).saturating_sub(self.next))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Bursts,
    /// It offers a message, and another after each loss, until a flush succeeds.
    OneMessage {
        is_offered: bool,
    },
    Done,
    Closed,
}

pub struct Publisher {
    actor: Rc<Actor>,
    channel: String,
    /// Its keys other than those of every sink.
    keys: Value,
    archives: Vec<usize>,
    pub life: Life<Sink>,
    down_until: Millis,
    duty: Duty,
    /// A producer's last.
    value: Option<i64>,
}

impl Publisher {
    fn new(world: &Rc<World>, setup: &Setup, name: &str) -> Self {
        let (mut channel, is_first) = (options::channel(setup).to_owned(), name == "publisher-0");
        let archives = Vec::from_iter(0..setup.number("archives", 1) as usize);
        let mut keys = json!({"minArchives": setup.number("min-archives", 1).min(archives.len() as i64)});
        if setup.flag("shared") {
            keys["exclusivePublication"] = json!(false);
        } else if is_first && setup.flag("producer") && archives.len() == 1 {
            keys["producerId"] = json!("producer");
        } else if is_first && setup.flag("pinned-term") {
            channel = options::with_parameter(&channel, "init-term-id=5|term-id=5|term-offset=0");
        }
        if is_first && setup.flag("pinned-session") && !setup.flag("shared") {
            channel = options::with_parameter(&channel, &format!("session-id={PINNED_SESSION_ID}"));
        }
        let (actor, life) = (world.actor(name, MAIN), Life::Down(0));
        Self { actor, channel, keys, archives, life, down_until: 0, duty: Duty::Bursts, value: None }
    }

    pub fn stay_down_until(&mut self, time: Millis, kind: HostFault) {
        if kind == HostFault::Restart {
            self.down_until = time;
        }
    }

    /// None unless that Archive holds some of the last sequence of values. A producer would begin another there.
    pub fn fail_over(&mut self, site: &Site, archive: usize) -> Option<()> {
        let (all, recordings) = (&site.truth.publications, &site.archives[archive].catalogue.recordings);
        let first_life = all.iter().rposition(|it| it.is_of_producer && it.resumes_after.is_none());
        let is_of_sequence = |it: &Stored| all[it.publication].is_of_producer && Some(it.publication) >= first_life;
        let is_ready = first_life.is_none() || recordings.values().any(|it| is_of_sequence(it) && it.frames.len() > 8);
        is_ready.then(|| self.archives = vec![archive])
    }

    fn start(&mut self) {
        let mut config = options::handle_config(&self.actor.name, &self.channel, MAIN, &self.archives);
        (config["record"], config["initialBufferCapacity"]) = (json!(true), json!(8192));
        self.keys.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
        let (handle, finish) = Sink::prepare(SinkConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.life = Life::Up(Box::new(Process::start(&self.actor, handle, finish)));
        self.value = None;
        if let Duty::OneMessage { is_offered } = &mut self.duty {
            *is_offered = false;
        }
    }

    fn step(&mut self, numbers: &mut Numbers) {
        let actor = &self.actor;
        let process = match &mut self.life {
            Life::Down(until) if actor.now() < *until || self.duty == Duty::Closed => return,
            Life::Down(_) => return self.start(),
            Life::Up(process) => process,
        };
        if self.duty == Duty::Closed {
            process.close(actor);
        }
        let sink = match process.step(actor) {
            Turn::Idle | Turn::Created => return,
            Turn::Refused(error) => {
                // An operator has removed the producer's last message, so it can never resume. It goes on as any publisher.
                if error.message.contains("the last message of this producerId has been removed") {
                    self.keys.as_object_mut().unwrap().remove("producerId");
                }
                return self.life = Life::Down(actor.now() + 100);
            }
            Turn::Closed => return self.life = Life::Down(self.down_until),
            Turn::Open(sink) => sink,
        };
        let count = match self.duty {
            Duty::Bursts => numbers.burst(actor),
            Duty::OneMessage { is_offered: false } => 1,
            Duty::OneMessage { is_offered: true } => {
                self.duty = match sink.flush(Duration::ZERO) {
                    Ok(()) => Duty::Done,
                    Err(status) => Duty::OneMessage { is_offered: status.is_retry() },
                };
                0
            }
            Duty::Done | Duty::Closed => 0,
        };
        for _ in 0..count {
            let next_of_producer = || self.value.or(sink.resume_value()).unwrap_or(0) + 1;
            let value = if self.keys["producerId"].is_null() { numbers.next as i64 } else { next_of_producer() };
            match sink.try_offer_with(&payload(numbers.next), Some(value)) {
                Ok(_) => (numbers.next, self.value) = (numbers.next + 1, Some(value)),
                Err(status) if status.is_retry() => return,
                // A producer that has lost its sequence starts again.
                Err(_) => return process.close(actor),
            }
            if let Duty::OneMessage { is_offered } = &mut self.duty {
                *is_offered = true;
            }
        }
    }

    fn is_down(&self) -> bool {
        matches!(self.life, Life::Down(_))
    }
}

struct Extension {
    publication_id: RegistrationId,
    heartbeat: Counter,
    writer: Writer,
    until: Millis,
}

pub struct Publishers {
    /// They are called `publisher-0` and so on.
    lasting: Vec<Publisher>,
    short: Publisher,
    short_ones_left: i64,
    extender: Rc<Actor>,
    extension: Option<Extension>,
    numbers: Numbers,
}

impl Publishers {
    pub fn new(world: &Rc<World>, setup: &Setup) -> Self {
        let names = (0..setup.number("publishers", 1)).map(|index| format!("publisher-{index}"));
        Self {
            lasting: names.map(|name| Publisher::new(world, setup, &name)).collect(),
            short: Publisher { duty: Duty::Closed, ..Publisher::new(world, setup, "short") },
            short_ones_left: 0,
            extender: world.actor("extender", MAIN),
            extension: None,
            numbers: Numbers { next: 1, last: setup.number("messages", 0) as u64, pause: setup.number("pause", 1) },
        }
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Publisher> {
        self.lasting.iter_mut().find(|publisher| publisher.actor.name == name)
    }

    pub fn step(&mut self, site: &mut Site) {
        if self.extension.is_some() {
            return self.step_extension(site);
        }
        match self.short.duty {
            Duty::Done => self.short.duty = Duty::Closed,
            Duty::Closed if self.short.is_down() && self.short_ones_left > 0 => {
                (self.short.duty, self.short_ones_left) =
                    (Duty::OneMessage { is_offered: false }, self.short_ones_left - 1);
            }
            _ => {}
        }
        self.lasting.iter_mut().chain([&mut self.short]).for_each(|publisher| publisher.step(&mut self.numbers));
    }

    pub fn add_short_ones(&mut self, count: i64) {
        self.short_ones_left += count;
    }

    pub fn has_short_ones(&self) -> bool {
        self.short_ones_left > 0 || !self.short.is_down()
    }

    pub fn say_last_words(&mut self) {
        self.lasting.iter_mut().for_each(|publisher| publisher.duty = Duty::OneMessage { is_offered: false });
    }

    pub fn have_said_last_words(&self) -> bool {
        self.lasting.iter().all(|publisher| publisher.duty == Duty::Done)
    }

    pub fn close(&mut self) {
        self.lasting.iter_mut().for_each(|publisher| publisher.duty = Duty::Closed);
    }

    pub fn are_down(&self) -> bool {
        self.lasting.iter().all(Publisher::is_down) && !self.has_short_ones() && self.extension.is_none()
    }

    /// None if it cannot be done as things stand.
    pub fn extend(&mut self, site: &mut Site, archive: &str, until: Millis) -> Option<()> {
        let (run, mut cx) = site.reach_archive(site.archive_index(archive)?).filter(|_| self.are_down())?;
        let (&id, stored) = cx.catalogue.recordings.last_key_value().filter(|(_, it)| !it.is_tombstone())?;
        let is_any_active = cx.catalogue.recordings.values().any(|stored| stored.recording.is_active());
        if is_any_active || cx.truth.publications[stored.publication].ended_at().is_none() {
            return None;
        }
        let (client_id, publication_id) = (cx.driver.next_client_id(), cx.driver.next_id());
        let heartbeat = cx.driver.admit(client_id);
        let origin = Origin { initial_term_id: stored.recording.initial_term_id, position: stored.end };
        cx.driver.publish(publication_id, client_id, STREAM_ID, None, Some(origin));
        let publication = cx.driver.publications.get_mut(&publication_id)?;
        (publication.extends, publication.is_udp) = (Some(stored.publication), self.short.channel != "aeron:ipc");
        self.extension = Some(Extension { publication_id, heartbeat, writer: cx.driver.writer(publication_id), until });
        run.extend(&mut cx, id, publication_id);
        Some(())
    }

    fn step_extension(&mut self, site: &mut Site) {
        let (actor, numbers, Some(extension)) = (&self.extender, &mut self.numbers, &mut self.extension) else {
            return;
        };
        match site.driver(MAIN).filter(|driver| driver.has_client(&extension.heartbeat)) {
            Some(_) if actor.now() < extension.until => {
                extension.heartbeat.set(actor.clock().0);
                for _ in 0..numbers.burst(actor) {
                    numbers.next +=
                        u64::from(extension.writer.write(&payload(numbers.next), numbers.next as i64).is_ok());
                }
                return;
            }
            Some(driver) => driver.close_publication(extension.publication_id),
            None => {}
        }
        self.extension = None;
    }
}
