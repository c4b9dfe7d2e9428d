//! One stream, with its Archives, its publishers and its consumers.

use super::archive::{Catalogue, Context, Run};
use super::consumer::{Checkpoint, Consumer};
use super::driver::Driver;
use super::history::History;
use super::publisher::Publisher;
use crate::framework::{Actor, Millis};
use serde_json::{Value, json};
use std::rc::Rc;

pub enum ArchiveLife {
    Down(Millis),
    Up(Run),
}

pub struct Keeper {
    pub catalogue: Catalogue,
    pub life: ArchiveLife,
}

pub struct Stream {
    pub id: i32,
    pub history: History,
    pub archives: Vec<Keeper>,
    pub publishers: Vec<Publisher>,
    pub consumers: Vec<Consumer>,
    /// Once the faults are over, each publisher goes on until a flush vouches for a message from this one on.
    pub last_words: Option<u64>,
}

fn control_id(stream_id: i32, index: usize) -> i32 {
    stream_id + 100 * (index as i32 + 1)
}

pub fn source_config(stream_id: i32, archives: usize) -> Value {
    let archive =
        |index| json!({"controlRequestChannel": "aeron:ipc", "controlRequestStreamId": control_id(stream_id, index)});
    let (key, value) =
        if archives == 1 { ("archive", archive(0)) } else { ("archives", (0..archives).map(archive).collect()) };
    json!({"channel": "aeron:ipc", "streamId": stream_id, "aeronDirectoryName": "memory", key: value})
}

pub fn sink_config(stream_id: i32, archives: usize) -> Value {
    let mut config = source_config(stream_id, archives);
    (config["record"], config["initialBufferCapacity"]) = (json!(true), json!(8192));
    config
}

/// `publishers` is 0 for a relay's output, where only what is recorded is protected.
fn consumer(world: &Actor, stream_id: i32, mode: &str, publishers: i64, archives: usize) -> Consumer {
    let (is_many, is_recorded) = (publishers > 1 || world.one_in(4), publishers == 0 || world.one_in(5));
    let has_token = is_many || archives > 1 || world.one_in(2);
    let mut config = source_config(stream_id, archives);
    let name = format!("{mode}{}{}", if is_many { " MANY" } else { "" }, if has_token { " token" } else { "" });
    (config["name"], config["mode"]) = (json!(format!("{name} {stream_id}.{}", world.pick(0..1000))), json!(mode));
    (config["binaryMode"], config["copyPayloads"]) = (json!(true), json!(world.one_in(4)));
    if mode == "LIVE" {
        config["archives"] = Value::Null;
        return Consumer::new(config, Checkpoint::Plain(None));
    }
    (config["recordings"], config["skipMissing"]) = (json!("ALL"), json!(world.one_in(2)));
    config["publishers"] = json!(if is_many { "MANY" } else { "ONE" });
    config["deliver"] = json!(if is_recorded { "RECORDED" } else { "RECEIVED" });
    config["awaitRecording"] = json!(world.one_in(2));
    Consumer::new(config, if has_token { Checkpoint::Token(None) } else { Checkpoint::Plain(None) })
}

impl Stream {
    pub fn new(world: &Actor, id: i32, publishers: i64, archives: usize) -> Self {
        let mut sink = sink_config(id, archives);
        sink["minArchives"] = json!(if world.one_in(3) { archives.min(2) } else { 1 });
        let other_mode = world
            .choose(["CATCH_UP", "ARCHIVE", "ARCHIVE", "LIVE"].into_iter().take(if publishers == 0 { 3 } else { 4 }));
        Self {
            id,
            history: History { pieces: (archives > 1).then(Default::default), ..History::default() },
            archives: (0..archives)
                .map(|_| Keeper { catalogue: Catalogue::default(), life: ArchiveLife::Down(0) })
                .collect(),
            consumers: ["CATCH_UP", other_mode.unwrap()]
                .map(|mode| consumer(world, id, mode, publishers, archives))
                .into(),
            publishers: (0..publishers).map(|_| Publisher::new(world, sink.clone(), publishers)).collect(),
            last_words: None,
        }
    }

    pub fn step(&mut self, world: &Rc<Actor>, mut driver: Option<&mut Driver>) {
        if let Some(driver) = driver.as_deref_mut() {
            (0..self.archives.len()).for_each(|index| self.step_archive(world, driver, index));
        }
        for publisher in &mut self.publishers {
            let may_offer =
                self.last_words.is_none() || (publisher.vouched < self.last_words && publisher.is_flushed());
            publisher.step(world, driver.as_deref_mut(), &mut self.history, may_offer);
        }
        for consumer in &mut self.consumers {
            if let (ArchiveLife::Up(run), true) = (&self.archives[0].life, world.one_in(16)) {
                let sessions = run.sessions.values().filter(|session| session.name == consumer.audit.name);
                let knows_to = sessions.filter_map(|session| session.knows_to()).max();
                knows_to.into_iter().for_each(|time| consumer.audit.learn(time));
            }
            consumer.step(world, &self.history);
        }
    }

    fn step_archive(&mut self, world: &Actor, driver: &mut Driver, index: usize) {
        let Keeper { catalogue, life } = &mut self.archives[index];
        let mut cx = Context { world, driver, catalogue, history: &mut self.history };
        match life {
            ArchiveLife::Down(until) if world.now() < *until || cx.driver.is_paused() || cx.driver.lacks_counters() => {
            }
            ArchiveLife::Down(_) => {
                world.tell(format_args!("Archive {index} of stream {} starts", self.id));
                *life = ArchiveLife::Up(Run::start(&mut cx, control_id(self.id, index)));
            }
            ArchiveLife::Up(run) => {
                if !run.step(&mut cx) {
                    *life = ArchiveLife::Down(world.now() + 100);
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
        let has_all = |consumer: &Consumer| {
            // A killed publisher's recording, or one on an Archive that is back late, may be the last to be read.
            numbers.iter().all(|&number| consumer.audit.has_had(&self.history, number))
                && !consumer.audit.is_owed_more(&self.history)
        };
        self.consumers.iter().all(has_all)
    }
}
