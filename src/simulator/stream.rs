//! One stream, with its Archive, its publisher and its consumers.

use super::archive::{Catalogue, Context, Run};
use super::consumer::Consumer;
use super::driver::Driver;
use super::history::History;
use super::publisher::Publisher;
use super::world::{Millis, World};
use serde_json::json;
use std::rc::Rc;

pub enum ArchiveLife {
    Down(Millis),
    Up(Run),
}

pub struct Stream {
    pub id: i32,
    pub history: History,
    pub catalogue: Catalogue,
    pub archive: ArchiveLife,
    pub publisher: Publisher,
    pub consumers: Vec<Consumer>,
    /// Once the faults are over, the publisher goes on until a flush vouches for a message from this one on.
    pub last_words: Option<u64>,
}

impl Stream {
    pub fn new(world: &World, id: i32) -> Self {
        let archive = json!({"controlRequestChannel": "aeron:ipc", "controlRequestStreamId": Self::control_id(id)});
        let base = json!({"channel": "aeron:ipc", "streamId": id, "aeronDirectoryName": "memory"});
        let mut sink = base.clone();
        (sink["record"], sink["archive"], sink["initialBufferCapacity"]) = (json!(true), archive.clone(), json!(8192));
        let consumer = |(index, mode): (usize, &str)| {
            let mut config = base.clone();
            (config["name"], config["mode"]) = (json!(format!("{mode} {id}.{index}")), json!(mode));
            (config["binaryMode"], config["copyPayloads"]) = (json!(true), json!(world.one_in(4)));
            if mode != "LIVE" {
                (config["archive"], config["skipMissing"]) = (archive.clone(), json!(world.one_in(2)));
            }
            Consumer::new(config)
        };
        let modes = ["CATCH_UP", world.choose(["CATCH_UP", "ARCHIVE", "ARCHIVE", "LIVE"]).unwrap()];
        Self {
            id,
            history: History::default(),
            catalogue: Catalogue::default(),
            archive: ArchiveLife::Down(0),
            consumers: modes.into_iter().enumerate().map(consumer).collect(),
            publisher: Publisher::new(world, sink),
            last_words: None,
        }
    }

    fn control_id(id: i32) -> i32 {
        id + 100
    }

    fn has_last_words(&self) -> bool {
        self.last_words.is_some() && self.publisher.vouched >= self.last_words
    }

    pub fn step(&mut self, world: &Rc<World>, mut driver: Option<&mut Driver>) {
        if let Some(driver) = driver.as_deref_mut() {
            self.step_archive(world, driver);
        }
        let may_offer =
            self.last_words.is_none() || (!self.has_last_words() && self.publisher.is_flushed(&self.history));
        self.publisher.step(world, driver, &mut self.history, may_offer);
        for consumer in &mut self.consumers {
            if let (ArchiveLife::Up(run), true) = (&self.archive, world.one_in(16)) {
                let sessions = run.sessions.values().filter(|session| session.name == consumer.name);
                sessions.filter_map(|session| session.knows_to()).for_each(|time| consumer.audit.learn(time));
            }
            consumer.step(world, &self.history);
        }
    }

    fn step_archive(&mut self, world: &World, driver: &mut Driver) {
        let mut cx = Context { world, driver, catalogue: &mut self.catalogue, history: &mut self.history };
        match &mut self.archive {
            ArchiveLife::Down(until) if world.now() < *until || cx.driver.is_paused() => {}
            ArchiveLife::Down(_) => {
                world.tell(format_args!("Archive {} starts", self.id));
                self.archive = ArchiveLife::Up(Run::start(&mut cx, Self::control_id(self.id)));
            }
            ArchiveLife::Up(run) => {
                if !run.step(&mut cx) {
                    self.archive = ArchiveLife::Down(world.now() + 100);
                }
            }
        }
    }

    /// A LIVE source is owed nothing from before it joined.
    pub fn has_caught_up(&self) -> bool {
        let has_all = |consumer: &Consumer| consumer.is_live() || consumer.audit.next == self.history.accepted;
        self.has_last_words() && self.consumers.iter().all(has_all)
    }
}
