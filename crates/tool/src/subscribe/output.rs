//! Messages on their way to standard output.

use super::decoded::Decoded;
use super::destination::{Destination, Records};
use super::format::{Format, Style};
use super::jsonl;
use crate::failure::Result;
use crate::framing::length_prefix;
use aconn_base::event::Event;
use aconn_base::report::printable;
use std::io::Write;

pub struct Output {
    pub(super) destination: Destination,
    pub(super) decoded: Option<Decoded>,
    format: Format,
    is_terminal: bool,
    pending: Records,
    /// Messages that came out as more than one line.
    pub split_count: u64,
}

impl Output {
    pub fn new(format: Format) -> Result<Self> {
        let destination = Destination::open()?;
        Ok(Self {
            is_terminal: destination.is_terminal(),
            destination,
            decoded: None,
            format,
            pending: Records::default(),
            split_count: 0,
        })
    }

    pub fn add(&mut self, event: &Event, payload: &[u8]) {
        self.encode(event, payload);
        self.pending.ends.push((self.pending.bytes.len(), true));
    }

    pub fn add_notice(&mut self, event: &Event) {
        if self.format.style == Some(Style::Jsonl) {
            jsonl::write(&mut self.pending.bytes, event, &[]);
            self.pending.ends.push((self.pending.bytes.len(), false));
        }
    }

    fn encode(&mut self, event: &Event, payload: &[u8]) {
        let bytes = &mut self.pending.bytes;
        if let Some(decoded) = &mut self.decoded {
            return decoded.write(bytes, event, payload, self.format.style == Some(Style::Jsonl));
        } else if self.format.style == Some(Style::Jsonl) {
            return jsonl::write(bytes, event, payload);
        } else if self.format.binary {
            bytes.extend(length_prefix(payload));
            return bytes.extend(payload);
        }
        if self.format.show_session {
            _ = write!(bytes, "{}\t", event.session_id);
        }
        if self.format.show_position {
            _ = write!(bytes, "{}\t{}\t", event.recording_id, event.position);
        }
        if self.is_terminal {
            bytes.extend(printable(&String::from_utf8_lossy(payload)).bytes());
        } else {
            self.split_count += u64::from(payload.contains(&b'\n'));
            bytes.extend(payload);
        }
        bytes.push(b'\n');
    }

    /// Writes what has been added. The result is as that of `Destination::write`.
    pub fn write(&mut self) -> (usize, Result<bool>) {
        self.destination.write(&mut self.pending)
    }
}
