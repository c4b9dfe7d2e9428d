//! A host with a source. It keeps a token, and has each event judged against the order.

use super::client::Client;
use super::model::Cluster;
use super::order::{Counted, Order, SequenceIndex};
use crate::framework::{Fault, Millis, fail, require};
use crate::message::payload;
use crate::process::{Life, Process, Turn};
use crate::sinks::host::{HostFault, RETRY_PAUSE};
use crate::site::Site;
use aconn_base::config::SourceConfig;
use aconn_base::error::{Error, Status};
use aconn_base::event::*;
use aconn_base::ids::{Position, StreamId};
use aconn_core::source::Source;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// What sources have said of messages. All must say the same.
#[derive(Default)]
pub struct Labels {
    positions: BTreeMap<u64, i64>,
    sessions: BTreeMap<SequenceIndex, i32>,
    sequences: BTreeMap<i32, SequenceIndex>,
}

impl Labels {
    fn agree(&mut self, message: &Counted, event: &Event) -> bool {
        *self.positions.entry(message.number).or_insert(event.position) == event.position
            && *self.sessions.entry(message.sequence).or_insert(event.session_id) == event.session_id
            && *self.sequences.entry(event.session_id).or_insert(message.sequence) == message.sequence
    }
}

/// How far a source has read.
#[derive(Clone)]
enum Place {
    /// It has delivered nothing yet, and has begun at one of these, each of which was the oldest that a member kept.
    Beginning(BTreeSet<Position>),
    /// The index in the order of its last message.
    After(usize),
}

pub struct Reader {
    pub client: Client<Source>,
    streams: Vec<StreamId>,
    /// Its mode is `ARCHIVE`, and it starts again at each end.
    ends: bool,
    place: Place,
    stored: Option<(String, Place)>,
    /// How much of the order had been acknowledged when its life began.
    owed: usize,
    last_position: i64,
    /// How long it stays down, once it has asked its source to close.
    pause: Option<Millis>,
}

impl Reader {
    pub fn new(client: Client<Source>, streams: Vec<StreamId>, ends: bool) -> Self {
        let place = Place::Beginning(BTreeSet::new());
        Self { client, streams, ends, place, stored: None, owed: 0, last_position: 0, pause: None }
    }

    /// The lowest position that its token needs, or would if it were taken now.
    pub fn needed(&self, order: &Order) -> Position {
        match self.stored.as_ref().map_or(&self.place, |(_, place)| place) {
            Place::Beginning(starts) => starts.first().copied().unwrap_or(Position::MAX),
            Place::After(index) => order.messages[*index].start,
        }
    }

    /// The index of each message that may come next. That of the order's end stands for none.
    fn next(&self, order: &Order) -> Vec<usize> {
        let messages = &order.messages;
        let wanted_from = |from: usize| {
            (from..messages.len()).find(|&it| self.streams.contains(&messages[it].stream_id)).unwrap_or(messages.len())
        };
        match &self.place {
            Place::After(index) => vec![wanted_from(index + 1)],
            Place::Beginning(starts) => {
                starts.iter().map(|&start| wanted_from(messages.partition_point(|it| it.start < start))).collect()
            }
        }
    }

    /// Whether it has delivered all that it should of the first `count` messages.
    pub fn has_read(&self, order: &Order, count: usize) -> bool {
        self.next(order).into_iter().any(|next| next >= count)
    }

    pub fn suffer(&mut self, site: &mut Site, fault: &Fault) -> Option<()> {
        if !fault.is(HostFault::Restart) {
            return self.client.suffer(site, fault);
        }
        self.client.life.process()?.handle()?;
        self.close(fault.lasts);
        Some(())
    }

    pub fn forget_token(&mut self) -> Option<()> {
        self.client.life.process()?.handle()?;
        self.close(0);
        self.stored = None;
        Some(())
    }

    fn close(&mut self, pause: Millis) {
        self.pause.get_or_insert(pause);
        self.client.life.process().expect("it is open").close(&self.client.actor);
    }

    fn start(&mut self, order: &Order) {
        let mut config = self.client.config("replayChannel");
        (config["streamIds"], config["binaryMode"]) = (json!(self.streams), json!(true));
        config["mode"] = json!(if self.ends { "ARCHIVE" } else { "CATCH_UP" });
        config["checkpoint"] = json!(self.stored.as_ref().map(|(token, _)| token));
        self.place = self.stored.as_ref().map_or(Place::Beginning(BTreeSet::new()), |(_, place)| place.clone());
        (self.owed, self.last_position, self.pause) = (order.acknowledged, 0, None);
        self.client.actor.tell(format_args!("starts, and may next deliver {:?}", self.next(order)));
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.client.life = Life::Up(Box::new(Process::start(&self.client.actor, handle, finish)));
        self.client.started_at = self.client.actor.now();
    }

    pub fn step(&mut self, order: &Order, cluster: &Cluster, labels: &mut Labels) {
        let (actor, now) = (self.client.actor.clone(), self.client.actor.now());
        if matches!(self.client.life, Life::Down(until) if now >= until) {
            self.start(order);
        }
        if let (Place::Beginning(starts), None) = (&mut self.place, &self.stored) {
            starts.extend(cluster.oldest_kept());
        }
        let Some(process) = self.client.life.process() else { return };
        let source = match process.step(&actor) {
            Turn::Idle => return,
            Turn::Created => return actor.tell("is created"),
            Turn::Refused(error) => {
                self.client.life = Life::Down(now + RETRY_PAUSE);
                if !self.is_purged(order, cluster, &error) {
                    self.client.judge_refusal(&error);
                }
                return;
            }
            Turn::Closed => return self.client.life = Life::Down(now + self.pause.expect("only the host closes")),
            Turn::Open(_) if self.pause.is_some() => return,
            Turn::Open(source) => source,
        };
        let mut events = [Event::default(); 32];
        let batch = source.receive(&mut events[..actor.pick(1..33) as usize]);
        let batch = match batch.map(|batch| Vec::from_iter(batch.map(|lent| (*lent.event, lent.payload.to_vec())))) {
            Ok(batch) => batch,
            Err(status) => {
                let error = status.because(source.report().last_error());
                require!(self.is_purged(order, cluster, &error), "false-failure", "{} fails with {error}", actor.name);
                return self.close(RETRY_PAUSE);
            }
        };
        // Most tokens are from part-way through a batch.
        let done = (!batch.is_empty() && actor.one_in(3)).then(|| actor.pick(0..batch.len() as i64 + 1) as usize);
        let mut token = done.map(|done| {
            let mut text = [0; ACONN_CHECKPOINT_MAX];
            let length = source.checkpoint(done, &mut text).unwrap();
            String::from_utf8(text[..length].to_vec()).unwrap()
        });
        for index in 0..=batch.len() {
            if let Some(token) = token.take_if(|_| done == Some(index)) {
                self.stored = Some((token, self.place.clone()));
            }
            if let Some((event, bytes)) = batch.get(index) {
                self.judge(order, labels, event, bytes);
            }
        }
    }

    /// Whether the failure says that data is missing, and every member has indeed purged it. The host then starts afresh.
    fn is_purged(&mut self, order: &Order, cluster: &Cluster, error: &Error) -> bool {
        let is_gone = cluster.oldest_kept().into_iter().all(|oldest| oldest > self.needed(order));
        let is_purged = is_gone && matches!(error.status, Status::NoRecording | Status::BadCheckpoint);
        if is_purged {
            self.client.actor.tell(format_args!("gives its token up: {error}"));
            self.stored = None;
        }
        is_purged
    }

    fn judge(&mut self, order: &Order, labels: &mut Labels, event: &Event, bytes: &[u8]) {
        let name = &self.client.actor.name;
        match event.kind {
            ACONN_EVENT_MESSAGE => {
                let next = self.next(order);
                let is_it = |&&index: &&usize| order.messages.get(index).is_some_and(|it| payload(it.number) == bytes);
                let Some(&index) = next.iter().find(is_it) else {
                    let numbers = Vec::from_iter(next.iter().filter_map(|&it| Some(order.messages.get(it)?.number)));
                    fail!(
                        "out-of-order",
                        "{name} delivers {:x?}, and not one of {numbers:x?}",
                        bytes.first_chunk().map(|it| u64::from_le_bytes(*it))
                    )
                };
                let message = &order.messages[index];
                let is_labelled = (event.stream_id, event.value) == (message.stream_id.0, message.time)
                    && (message.start.0.max(self.last_position) + 1..=message.end.0).contains(&event.position)
                    && labels.agree(message, event);
                require!(is_labelled, "mislabelled", "{name} delivers {:x} as {event:?}", message.number);
                (self.place, self.last_position) = (Place::After(index), event.position);
            }
            ACONN_EVENT_CAUGHT_UP | ACONN_EVENT_REPLAY_ENDED => {
                let (next, owed) = (self.next(order), self.owed);
                require!(self.has_read(order, owed), "early-end", "{name} is done at {next:?}, of {owed} acknowledged");
                if event.kind == ACONN_EVENT_REPLAY_ENDED {
                    self.close(self.client.actor.pick(0..1500));
                }
            }
            ACONN_EVENT_ARCHIVE_CHANGED | ACONN_EVENT_DISCONNECTED | ACONN_EVENT_RECONNECTED => {
                self.client.actor.tell(format_args!("has {} {}", event.kind_name(), event.value));
            }
            _ => fail!("false-report", "{name} gives {event:?}"),
        }
    }
}
