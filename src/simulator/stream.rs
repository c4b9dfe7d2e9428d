//! One stream, with its Archive, its publishers and its consumers.

use super::archive::{Catalogue, Context, Run};
use super::consumer::{Checkpoint, Consumer};
use super::driver::Driver;
use super::history::History;
use super::publisher::Publisher;
use super::world::{Millis, World};
use serde_json::{Value, json};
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
    pub publishers: Vec<Publisher>,
    pub consumers: Vec<Consumer>,
    /// Once the faults are over, each publisher goes on until a flush vouches for a message from this one on.
    pub last_words: Option<u64>,
}

fn control_id(stream_id: i32) -> i32 {
    stream_id + 100
}

pub fn source_config(stream_id: i32) -> Value {
    let archive = json!({"controlRequestChannel": "aeron:ipc", "controlRequestStreamId": control_id(stream_id)});
    json!({"channel": "aeron:ipc", "streamId": stream_id, "aeronDirectoryName": "memory", "archive": archive})
}

pub fn sink_config(stream_id: i32) -> Value {
    let mut config = source_config(stream_id);
    (config["record"], config["initialBufferCapacity"]) = (json!(true), json!(8192));
    config
}

/// `publishers` is 0 for a relay's output, where only what is recorded is protected.
fn consumer(world: &World, stream_id: i32, mode: &str, publishers: i64) -> Consumer {
    let (is_many, is_recorded) = (publishers > 1 || world.one_in(4), publishers == 0 || world.one_in(5));
    let has_token = is_many || world.one_in(2);
    let mut config = source_config(stream_id);
    let name = format!("{mode}{}{}", if is_many { " MANY" } else { "" }, if has_token { " token" } else { "" });
    (config["name"], config["mode"]) = (json!(format!("{name} {stream_id}.{}", world.pick(0..1000))), json!(mode));
    (config["binaryMode"], config["copyPayloads"]) = (json!(true), json!(world.one_in(4)));
    if mode == "LIVE" {
        return Consumer::new(config, Checkpoint::Plain(None));
    }
    (config["recordings"], config["skipMissing"]) = (json!("ALL"), json!(world.one_in(2)));
    config["publishers"] = json!(if is_many { "MANY" } else { "ONE" });
    config["deliver"] = json!(if is_recorded { "RECORDED" } else { "RECEIVED" });
    config["awaitRecording"] = json!(world.one_in(2));
    Consumer::new(config, if has_token { Checkpoint::Token(None) } else { Checkpoint::Plain(None) })
}

impl Stream {
    pub fn new(world: &World, id: i32, publishers: i64) -> Self {
        let other_mode = world
            .choose(["CATCH_UP", "ARCHIVE", "ARCHIVE", "LIVE"].into_iter().take(if publishers == 0 { 3 } else { 4 }));
        Self {
            id,
            history: History::default(),
            catalogue: Catalogue::default(),
            archive: ArchiveLife::Down(0),
            consumers: ["CATCH_UP", other_mode.unwrap()].map(|mode| consumer(world, id, mode, publishers)).into(),
            publishers: (0..publishers).map(|_| Publisher::new(world, sink_config(id), publishers)).collect(),
            last_words: None,
        }
    }

    pub fn step(&mut self, world: &Rc<World>, mut driver: Option<&mut Driver>) {
        if let Some(driver) = driver.as_deref_mut() {
            self.step_archive(world, driver);
        }
        for publisher in &mut self.publishers {
            let may_offer =
                self.last_words.is_none() || (publisher.vouched < self.last_words && publisher.is_flushed());
            publisher.step(world, driver.as_deref_mut(), &mut self.history, may_offer);
        }
        for consumer in &mut self.consumers {
            if let (ArchiveLife::Up(run), true) = (&self.archive, world.one_in(16)) {
                let sessions = run.sessions.values().filter(|session| session.name == consumer.audit.name);
                let knows_to = sessions.filter_map(|session| session.knows_to()).max();
                knows_to.into_iter().for_each(|time| consumer.audit.learn(time));
            }
            consumer.step(world, &self.history);
        }
    }

    fn step_archive(&mut self, world: &World, driver: &mut Driver) {
        let mut cx = Context { world, driver, catalogue: &mut self.catalogue, history: &mut self.history };
        match &mut self.archive {
            ArchiveLife::Down(until) if world.now() < *until || cx.driver.is_paused() || cx.driver.lacks_counters() => {
            }
            ArchiveLife::Down(_) => {
                world.tell(format_args!("Archive {} starts", self.id));
                self.archive = ArchiveLife::Up(Run::start(&mut cx, control_id(self.id)));
            }
            ArchiveLife::Up(run) => {
                if !run.step(&mut cx) {
                    self.archive = ArchiveLife::Down(world.now() + 100);
                }
            }
        }
    }

    /// The last message of each publisher, once all have said their last words.
    pub fn last_messages(&self) -> Option<Vec<u64>> {
        self.publishers
            .iter()
            .map(|publisher| publisher.vouched.filter(|_| publisher.vouched >= self.last_words))
            .collect()
    }

    pub fn has_delivered(&self, numbers: &[u64]) -> bool {
        self.consumers
            .iter()
            .all(|consumer| numbers.iter().all(|&number| consumer.audit.has_had(&self.history, number)))
    }
}
