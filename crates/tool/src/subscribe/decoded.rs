//! Messages as JSON, by their SBE schema.

use super::jsonl;
use crate::failure::{Exit, Result};
use aconn_base::event::Event;
use aconn_tables::{Origin, Schema, Undecoded};
use base64::Engine;
use serde_json::Value;
use std::io::Write;
use std::path::Path;

pub fn read_schema(path: &Path) -> Result<Schema> {
    Schema::read(path).map_err(|error| Exit::Usage.because(error))
}

pub fn origin(event: &Event) -> Origin {
    Origin { position: event.position, session: event.session_id, value: event.value }
}

pub struct Decoded {
    schema: Schema,
    undecoded: Undecoded,
}

impl Decoded {
    pub fn new(schema: Schema) -> Self {
        Self { schema, undecoded: Undecoded::default() }
    }

    /// With `is_jsonl`, the line has all that `--format jsonl` writes too, so that it can be published again.
    pub fn write(&mut self, out: &mut Vec<u8>, event: &Event, payload: &[u8], is_jsonl: bool) {
        let Event { session_id, position, value, .. } = event;
        if is_jsonl {
            jsonl::write(out, event, payload);
            out.truncate(out.len() - "}\n".len());
        } else {
            _ = write!(out, r#"{{"sessionId":{session_id},"position":{position},"value":{value}"#);
        }
        match self.schema.decode(payload) {
            Ok(message) => {
                _ = write!(out, r#","template":{},"fields":"#, Value::from(message.template_name()));
                message.write_json(out);
            }
            Err(reason) => {
                self.undecoded.note(origin(event), &reason);
                _ = write!(out, r#","error":{}"#, Value::from(reason.to_string()));
                if !is_jsonl {
                    _ = write!(out, r#","base64":"{}""#, base64::engine::general_purpose::STANDARD.encode(payload));
                }
            }
        }
        out.extend(b"}\n");
    }

    pub fn verdict(&self) -> Result<()> {
        if self.undecoded.count == 0 { Ok(()) } else { Err(Exit::Lost.because(&self.undecoded)) }
    }
}
