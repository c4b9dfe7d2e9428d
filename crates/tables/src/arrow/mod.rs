//! Sorts messages into Arrow's batches, with a table for each template.

mod fields;
mod rows;
mod spans;

pub use rows::Origin;

use crate::layout::Schema;
use crate::walk::Undecodable;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use rows::{PayloadRows, TemplateRows};
use std::fmt;
use std::sync::Arc;

/// A table's rows become a batch once they weigh this much.
const BATCH_WEIGHT: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableId {
    /// By its index in the schema.
    Template(usize),
    /// The messages that did not decode, or with no schema all of them.
    Payloads,
}

/// The messages that did not decode.
#[derive(Debug, Default)]
pub struct Undecoded {
    pub count: u64,
    first: Option<(Origin, String)>,
}

impl Undecoded {
    pub fn note(&mut self, origin: Origin, reason: &Undecodable) {
        self.count += 1;
        self.first.get_or_insert_with(|| (origin, reason.to_string()));
    }

    pub fn first(&self) -> Option<Origin> {
        self.first.as_ref().map(|&(origin, _)| origin)
    }
}

impl fmt::Display for Undecoded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some((Origin { position, session, .. }, reason)) = &self.first else { return Ok(()) };
        match self.count {
            1 => write!(out, "the message at position {position} of session {session} does not decode: {reason}"),
            count => write!(
                out,
                "{count} messages do not decode. The first is at position {position} of session {session}: {reason}"
            ),
        }
    }
}

pub struct Decoder {
    schema: Option<Arc<Schema>>,
    /// The one template that is wanted, if not all.
    only: Option<usize>,
    /// By template, once it has had a message.
    rows: Vec<Option<Box<TemplateRows>>>,
    payloads: PayloadRows,
    batches: Vec<(TableId, RecordBatch)>,
    pub undecoded: Undecoded,
}

impl Decoder {
    /// With `only`, the messages of the schema's other templates are passed over.
    pub fn new(schema: Option<Arc<Schema>>, only: Option<usize>) -> Self {
        let rows = schema.iter().flat_map(|schema| &schema.templates).map(|_| None).collect();
        Self { schema, only, rows, payloads: Default::default(), batches: Vec::new(), undecoded: Default::default() }
    }

    /// The indexes of the templates that it decodes.
    pub fn templates(&self) -> std::ops::Range<usize> {
        self.only.map_or(0..self.rows.len(), |only| only..only + 1)
    }

    /// The names and types of a table's columns, which are the same in every batch.
    pub fn columns(&self, table: TableId) -> SchemaRef {
        match (table, &self.schema) {
            (TableId::Template(index), Some(schema)) => {
                let template = &schema.templates[index];
                template.columns.get_or_init(|| TemplateRows::new(template).take_batch(template).schema()).clone()
            }
            _ => PayloadRows::default().take_batch(self.schema.is_some()).schema(),
        }
    }

    /// False if the message was passed over.
    #[inline]
    pub fn push(&mut self, origin: Origin, payload: &[u8]) -> bool {
        let Some(schema) = &self.schema else { return self.keep_payload(origin, None, payload) };
        let (index, heading) = match schema.identify(payload) {
            Ok((index, _)) if self.only.is_some_and(|only| only != index) => return false,
            Ok(identified) => identified,
            Err(reason) => return self.keep_payload(origin, Some(reason), payload),
        };
        let message = match schema.decode_as(index, heading, payload) {
            Ok(message) => message,
            Err(reason) => return self.keep_payload(origin, Some(reason), payload),
        };
        let rows = self.rows[index].get_or_insert_with(|| Box::new(TemplateRows::new(message.template)));
        rows.push(origin, &message);
        if rows.weight >= BATCH_WEIGHT {
            self.batches.push((TableId::Template(index), rows.take_batch(message.template)));
        }
        true
    }

    #[inline(never)]
    fn keep_payload(&mut self, origin: Origin, reason: Option<Undecodable>, payload: &[u8]) -> bool {
        if let Some(reason) = &reason {
            self.undecoded.note(origin, reason);
        }
        self.payloads.push(origin, &reason.map(|it| it.to_string()).unwrap_or_default(), payload);
        if self.payloads.weight >= BATCH_WEIGHT {
            self.batches.push((TableId::Payloads, self.payloads.take_batch(self.schema.is_some())));
        }
        true
    }

    #[inline]
    pub fn has_batches(&self) -> bool {
        !self.batches.is_empty()
    }

    /// The batches that are full. Each table's are in the order of its messages.
    pub fn take_full_batches(&mut self) -> Vec<(TableId, RecordBatch)> {
        std::mem::take(&mut self.batches)
    }

    /// Those, and then all the other rows.
    pub fn take_all_batches(&mut self) -> Vec<(TableId, RecordBatch)> {
        let templates = self.schema.iter().flat_map(|schema| &schema.templates);
        for (index, (template, rows)) in templates.zip(&mut self.rows).enumerate() {
            if let Some(rows) = rows.as_mut().filter(|rows| rows.weight > 0) {
                self.batches.push((TableId::Template(index), rows.take_batch(template)));
            }
        }
        if self.payloads.weight > 0 {
            self.batches.push((TableId::Payloads, self.payloads.take_batch(self.schema.is_some())));
        }
        self.take_full_batches()
    }
}
