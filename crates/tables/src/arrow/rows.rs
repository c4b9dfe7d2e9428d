//! The rows of a table that are not yet a batch.
//!
//! A message's blocks are only copied as it comes. They become columns once there is a batch of them, which is small
//! enough to be in the processor's cache still, by a tight loop for each column.

use super::fields::{Blocks, structure};
use super::spans::Spans;
use crate::layout::{Body, Data, Group, Template, Version};
use crate::message::Message;
use crate::walk::{Result, Visitor};
use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use std::sync::Arc;

/// Where a message came from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub position: i64,
    pub session: i32,
    pub value: i64,
}

/// The columns that every table begins with.
#[derive(Default)]
pub struct Origins {
    positions: Vec<i64>,
    sessions: Vec<i32>,
    values: Vec<i64>,
}

impl Origins {
    pub const WEIGHT: usize = 20;

    #[inline(always)]
    pub fn push(&mut self, Origin { position, session, value }: Origin) {
        self.positions.push(position);
        self.sessions.push(session);
        self.values.push(value);
    }

    /// Puts these columns before the others, and leaves none of its rows.
    pub fn take_batch(&mut self, others: Vec<(&str, ArrayRef)>) -> RecordBatch {
        // A field keeps its name. SQL does not tell names apart by case.
        let unused = |name: &str| {
            let mut name = name.to_owned();
            while others.iter().any(|(other, _)| other.eq_ignore_ascii_case(&name)) {
                name.insert(0, '_');
            }
            name
        };
        let ours: [(String, ArrayRef, bool); 3] = [
            (unused("position"), Arc::new(Int64Array::from(self.positions.clone())), false),
            (unused("session"), Arc::new(Int32Array::from(self.sessions.clone())), false),
            (unused("value"), Arc::new(Int64Array::from(self.values.clone())), false),
        ];
        self.positions.clear();
        self.sessions.clear();
        self.values.clear();
        let others = others.into_iter().map(|(name, column)| (name.to_owned(), column, true));
        RecordBatch::try_from_iter_with_nullable(ours.into_iter().chain(others)).expect("each column has every row")
    }
}

#[derive(Default)]
struct BodyRows {
    blocks: Vec<u8>,
    versions: Vec<Version>,
    /// For the entries of a group, how many each of its parents has.
    lists: Spans,
}

pub struct TemplateRows {
    origins: Origins,
    /// These two are by the indexes of the template's bodies and data.
    bodies: Vec<BodyRows>,
    data: Vec<Spans>,
    /// Of the message that is being added.
    version: Version,
    pub weight: usize,
}

impl TemplateRows {
    pub fn new(template: &Template) -> Self {
        Self {
            origins: Origins::default(),
            bodies: (0..template.body_count).map(|_| BodyRows::default()).collect(),
            data: (0..template.data_count).map(|_| Spans::default()).collect(),
            version: Version(0),
            weight: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, origin: Origin, message: &Message) {
        self.origins.push(origin);
        self.version = message.version;
        self.weight += Origins::WEIGHT + message.weight;
        message.visit(self);
    }

    pub fn take_batch(&mut self, template: &Template) -> RecordBatch {
        let columns = self.take_columns(&template.body);
        self.weight = 0;
        self.origins.take_batch(columns)
    }

    fn take_columns<'a>(&mut self, body: &'a Body) -> Vec<(&'a str, ArrayRef)> {
        let BodyRows { blocks: bytes, versions, .. } = &mut self.bodies[body.index];
        let oldest = versions.iter().copied().min().unwrap_or_default();
        let blocks = Blocks { bytes, length: body.block_length, versions, oldest };
        let mut columns: Vec<_> = body.fields.iter().map(|it| (it.name.as_str(), blocks.column(it, None))).collect();
        bytes.clear();
        versions.clear();
        for Group { name, entry, .. } in &body.groups {
            let count = self.bodies[entry.index].versions.len();
            let entries = structure(self.take_columns(entry), count, None);
            columns.push((name, self.bodies[entry.index].lists.take_lists(entries)));
        }
        for data in &body.data {
            let spans = &mut self.data[data.index];
            columns.push((&data.name, if data.charset.is_some() { spans.take_texts() } else { spans.take_bytes() }));
        }
        columns
    }
}

impl Visitor for TemplateRows {
    #[inline(always)]
    fn begin_body(&mut self, body: &Body, block: &[u8]) -> Result {
        let rows = &mut self.bodies[body.index];
        rows.versions.push(self.version);
        rows.blocks.extend_from_slice(&block[..block.len().min(body.block_length)]);
        if block.len() < body.block_length {
            rows.blocks.resize(rows.versions.len() * body.block_length, 0);
        }
        Ok(())
    }

    fn begin_group(&mut self, group: &Group, count: Option<usize>) {
        self.bodies[group.entry.index].lists.push_length(count);
    }

    fn data(&mut self, data: &Data, bytes: Option<&[u8]>) -> Result {
        match data.charset {
            Some(charset) => self.data[data.index].push_text(charset, bytes),
            None => self.data[data.index].push_bytes(bytes),
        }
        Ok(())
    }
}

/// Messages as they came, each with the reason why it did not decode if it was meant to.
#[derive(Default)]
pub struct PayloadRows {
    origins: Origins,
    reasons: Spans,
    payloads: Spans,
    pub weight: usize,
}

impl PayloadRows {
    pub fn push(&mut self, origin: Origin, reason: &str, payload: &[u8]) {
        self.origins.push(origin);
        self.reasons.push_bytes(Some(reason.as_bytes()));
        self.payloads.push_bytes(Some(payload));
        self.weight += Origins::WEIGHT + reason.len() + payload.len();
    }

    pub fn take_batch(&mut self, has_reasons: bool) -> RecordBatch {
        let reasons = Some(("error", self.reasons.take_texts())).filter(|_| has_reasons);
        self.weight = 0;
        self.origins.take_batch(reasons.into_iter().chain([("payload", self.payloads.take_bytes())]).collect())
    }
}
