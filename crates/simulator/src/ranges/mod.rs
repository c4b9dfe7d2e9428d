//! The scenario of ranges: publishers record chosen values, and then a source that is asked for some of them, in some
//! order, must give exactly those while its driver, its Archives and its own process fail.

mod question;

use crate::framework::{Actor, Dice, Fault, FaultKind, Millis, Scenario, Script, World, fail, require};
use crate::message::payload;
use crate::process::{Process, Turn};
use crate::site::{MAIN, Site, SiteFault, archive_config};
use aconn_base::config::{SinkConfig, SourceConfig};
use aconn_base::error::{Error, Status};
use aconn_base::event::*;
use aconn_base::ids::StreamId;
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use question::{Question, Sent, messages_of};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

const STREAM_ID: StreamId = StreamId(1);
/// Once the faults are over, the source has this long for each next message.
const PATIENCE: Millis = 60_000;

#[rustfmt::skip]
pub const SCENARIO: Scenario = Scenario {
    name: "ranges",
    faults: &[SiteFault::NAMES],
    settings: &[
        "archives", "one-replay", "publishers", "messages", "shuffled", "at-once", "in-payload",
        // The source's. It stops after about one poll in `restarts`, and goes on from its token.
        "from", "until", "last", "values-rise", "merged", "many", "restarts",
    ],
    generate,
    play,
};

fn generate(dice: &Dice, script: &mut Script) {
    let (setup, archives) = (&mut script.setup, dice.among(&[1, 1, 2]));
    setup.set("archives", archives);
    setup.set("publishers", dice.pick(1..6));
    setup.set("messages", dice.among(&[3, 60, 300]));
    for (flag, odds) in
        [("shuffled", 4), ("at-once", 2), ("in-payload", 3), ("values-rise", 2), ("merged", 2), ("many", 2)]
    {
        setup.set_flag(flag, dice.one_in(odds));
    }
    setup.set_flag("archive-0.one-replay", dice.one_in(3));
    for (key, highest, odds) in [("from", 400, 2), ("until", 700, 2), ("last", 200, 3), ("restarts", 60, 2)] {
        if dice.one_in(odds) {
            setup.set(key, dice.pick(3..highest));
        }
    }
    use SiteFault::*;
    for _ in 0..dice.pick(0..6) {
        let kind = dice.among(&[KillDriver, KillArchive, PauseArchive, NoReplays, Partition, LateAnswers, StopReplays]);
        let victim = if kind == KillDriver { MAIN.to_owned() } else { format!("archive-{}", dice.pick(0..archives)) };
        let (at, lasts, amount) = (dice.pick(0..dice.among(&[100, 600, 3000])), dice.outage(), dice.pick(1..300));
        script.faults.push(Fault { at, kind: kind.name().to_owned(), victim, lasts, amount });
    }
}

fn config_of(name: &str, site: &Site, keys: Value) -> String {
    let mut config = json!({"name": name, "streamId": STREAM_ID.0, "aeronDirectoryName": "memory"});
    match site.archives.len() {
        1 => config["archive"] = archive_config(0, MAIN, name),
        count => config["archives"] = (0..count).map(|index| archive_config(index, MAIN, name)).collect(),
    }
    keys.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
    config.to_string()
}

fn payload_of(message: Sent) -> Vec<u8> {
    let bytes = payload(message.number);
    [&bytes[..8], &message.value.to_le_bytes(), &bytes[8..]].concat()
}

/// Each publisher begins once the one before has sent its messages. Every Archive records them all.
fn record(site: &mut Site, messages: &[Sent], stays_open: bool, is_in_payload: bool) {
    let (actor, mut sinks) = (site.world.actor("publisher", MAIN), Vec::<Process<Sink>>::new());
    let step = |site: &mut Site, sinks: &mut Vec<Process<Sink>>| {
        require!(site.world.now() < PATIENCE, "stuck", "the publishers have not finished");
        site.world.tick();
        site.step();
        sinks.retain_mut(|sink| !matches!(sink.step(&actor), Turn::Closed));
    };
    for own in messages.chunk_by(|one, next| one.publisher == next.publisher) {
        let keys = json!({"record": true, "initialBufferCapacity": 8192, "minArchives": site.archives.len()});
        let (handle, finish) =
            Sink::prepare(SinkConfig::from_json(config_of("publisher", site, keys)).unwrap()).unwrap();
        sinks.push(Process::start(&actor, handle, finish));
        let mut unsent = own.iter().peekable();
        loop {
            step(site, &mut sinks);
            let Some(sink) = sinks.last_mut().and_then(Process::handle) else { continue };
            let reserved = |message: &Sent| Some(if is_in_payload { -message.value } else { message.value });
            while unsent.next_if(|&&it| sink.try_offer_with(&payload_of(it), reserved(&it)).is_ok()).is_some() {}
            if unsent.peek().is_none() && sink.flush(Duration::ZERO).is_ok() {
                break;
            }
        }
        sinks.iter().filter(|_| !stays_open).for_each(|sink| sink.close(&actor));
    }
    sinks.iter().for_each(|sink| sink.close(&actor));
    while !sinks.is_empty() || site.truth.stretches.iter().any(|stretch| stretch.stopped_at.is_none()) {
        step(site, &mut sinks);
    }
}

struct Reader {
    actor: Rc<Actor>,
    question: Question,
    restarts: Option<i64>,
    process: Option<Process<Source>>,
    is_closing: bool,
    token: Option<String>,
    owed: VecDeque<Sent>,
    has_ended: bool,
}

impl Reader {
    fn step(&mut self, site: &Site) {
        let process = self.process.get_or_insert_with(|| {
            let mut keys = self.question.keys();
            keys["checkpoint"] = json!(self.token);
            let config = SourceConfig::from_json(config_of("consumer", site, keys)).unwrap();
            let (handle, finish) = Source::prepare(config).unwrap();
            self.is_closing = false;
            self.actor.tell("starts");
            Process::start(&self.actor, handle, finish)
        });
        let source = match process.step(&self.actor) {
            Turn::Open(source) if !self.is_closing => source,
            Turn::Refused(error) => {
                self.process = None;
                return judge_failure(site, &error);
            }
            Turn::Closed => return self.process = None,
            _ => return,
        };
        let mut events = [Event::default(); 32];
        let count = source.poll(&mut events[..self.actor.pick(1..33) as usize]).unwrap_or_else(|status| {
            judge_failure(site, &status.because(source.report().last_error()));
            self.is_closing = true;
            0
        });
        let stops = count > 0 && self.restarts.is_some_and(|odds| self.actor.one_in(odds));
        let done = if stops { self.actor.pick(0..count as i64 + 1) as usize } else { count };
        for event in &events[..done] {
            self.has_ended |= judge_event(&self.question, &mut self.owed, event);
        }
        if count > 0 {
            let mut text = [0; ACONN_CHECKPOINT_MAX];
            let length = source.checkpoint(done, &mut text).unwrap();
            self.token = String::from_utf8(text[..length].to_vec()).ok();
        }
        self.is_closing |= stops;
        if self.is_closing {
            process.close(&self.actor);
        }
    }
}

/// Nothing is ever removed, so only a lost connection is a cause.
fn judge_failure(site: &Site, error: &Error) {
    site.world.tell(format_args!("consumer: fails: {error}"));
    let has_cause =
        matches!(error.status, Status::DriverLost | Status::ArchiveFailed) && !site.world.inflicted().is_empty();
    require!(has_cause, "no-cause", "the source failed with no cause in the history: {error}");
}

/// True at the end of the replay.
fn judge_event(question: &Question, owed: &mut VecDeque<Sent>, event: &Event) -> bool {
    require!(!event.is_loss(), "false-gap", "the source gave {}", event.kind_name());
    if event.kind == ACONN_EVENT_MESSAGE {
        // SAFETY: it is lent until the next poll.
        let bytes = unsafe { std::slice::from_raw_parts(event.data, event.length as usize) };
        let Some(index) = owed.iter().position(|it| bytes.starts_with(&it.number.to_le_bytes())) else {
            fail!("not-asked-for", "the source gave a message with the value {} that is not owed", event.value)
        };
        let message = owed.remove(index).unwrap();
        let may_come_later = |it: &Sent| question.is_interleaved() && it.publisher != message.publisher;
        require!(owed.range(..index).all(may_come_later), "out-of-order", "{message:?} came before {:?}", owed[0]);
        require!(bytes == payload_of(message) && event.value == message.value, "spoilt", "{message:?} has changed");
    }
    let has_ended = event.kind == ACONN_EVENT_REPLAY_ENDED;
    require!(!has_ended || owed.is_empty(), "early-end", "the replay ended without {:?}", owed[0]);
    has_ended
}

fn play(world: &Rc<World>, script: &Script) {
    let (setup, question) = (&script.setup, Question::of(&script.setup));
    let mut site = Site::new(world, setup, &[STREAM_ID], setup.number("archives", 1) as usize, false);
    let messages = messages_of(setup, &Dice::new(script.seed, "messages"));
    record(&mut site, &messages, setup.flag("at-once"), question.is_in_payload);
    let (actor, owed) = (world.actor("consumer", MAIN), question.answer(messages).into());
    let restarts = setup.text("restarts").map(|_| setup.number("restarts", 0).max(3));
    let mut reader =
        Reader { actor, question, restarts, process: None, is_closing: false, token: None, owed, has_ended: false };
    // The times of faults count from here.
    let start = world.now();
    let (mut progress_at, mut owed_count) = (start + script.calm_at(), usize::MAX);
    while !reader.has_ended {
        let last_step = world.tick();
        site.step();
        script.due(last_step - start, world.now() - start).iter().for_each(|fault| _ = site.inflict(fault));
        reader.step(&site);
        if std::mem::replace(&mut owed_count, reader.owed.len()) != owed_count {
            progress_at = progress_at.max(world.now());
        }
        require!(world.now() < progress_at + PATIENCE, "never-told", "{:?} is still owed", reader.owed.front());
    }
}

#[test]
fn ranges_are_exact_under_faults() {
    crate::framework::run_seeds(&SCENARIO, 400);
}
