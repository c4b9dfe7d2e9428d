//! What was recorded, what a source is asked of it, and the one right answer: a plain filter and sort.

use crate::framework::{Dice, Setup};
use serde_json::{Value, json};

/// A message, whose payload follows from its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sent {
    pub publisher: usize,
    pub number: u64,
    pub value: i64,
}

/// By publisher, and then in the order of sending.
pub fn messages_of(setup: &Setup, dice: &Dice) -> Vec<Sent> {
    let mut messages = Vec::new();
    for publisher in 0..setup.number("publishers", 1) as usize {
        let mut value = dice.pick(1..200);
        for _ in 0..dice.pick(0..setup.number("messages", 1)) + 1 {
            value = if setup.flag("shuffled") { dice.pick(1..500) } else { value + dice.pick(0..4) };
            messages.push(Sent { publisher, number: messages.len() as u64, value });
        }
    }
    messages
}

pub struct Question {
    from: Option<i64>,
    until: Option<i64>,
    last: Option<i64>,
    promises_rise: bool,
    is_merged: bool,
    is_many: bool,
    pub is_in_payload: bool,
}

impl Question {
    /// A setting that the others rule out is ignored, so that shrinking can remove any of them.
    pub fn of(setup: &Setup) -> Self {
        let number = |key| setup.text(key).map(|_| setup.number(key, 0));
        Self {
            from: number("from"),
            until: number("until").map(|until| until.max(setup.number("from", 0))),
            last: number("last"),
            promises_rise: setup.flag("values-rise") && !setup.flag("shuffled"),
            is_merged: setup.flag("merged") && !setup.flag("shuffled"),
            is_many: setup.flag("many"),
            is_in_payload: setup.flag("in-payload"),
        }
    }

    pub fn keys(&self) -> Value {
        json!({
            "mode": "ARCHIVE", "recordings": "ALL", "binaryMode": true, "from": self.from, "until": self.until,
            "last": self.last, "valuesRise": self.promises_rise, "valueOffset": self.is_in_payload.then_some(8),
            "order": if self.is_merged { "VALUE" } else { "PUBLISHER" },
            "publishers": if self.is_many { "MANY" } else { "ONE" },
        })
    }

    /// Whether only the order within each publisher is fixed.
    pub fn is_interleaved(&self) -> bool {
        self.is_many && !self.is_merged
    }

    pub fn answer(&self, mut messages: Vec<Sent>) -> Vec<Sent> {
        messages.retain(|it| (self.from.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)).contains(&it.value));
        messages.sort_by_key(|it| if self.is_merged { it.value } else { 0 });
        messages.split_off(self.last.map_or(0, |last| messages.len().saturating_sub(last as usize)))
    }
}
