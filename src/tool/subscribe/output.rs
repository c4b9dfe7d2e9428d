//! Messages on their way to standard output.

use super::{Format, Style, jsonl};
use crate::event::Event;
use crate::os;
use crate::report::printable;
use crate::tool::console::was_written;
use crate::tool::failure::{Exit, Result};
use crate::tool::framing::length_prefix;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

pub struct Output {
    /// Standard output with no buffer of its own, so that a write that returns has happened.
    file: File,
    format: Format,
    is_terminal: bool,
    pending: Vec<u8>,
    /// Where each pending message ends.
    ends: Vec<usize>,
    /// Messages that came out as more than one line.
    pub split_count: u64,
}

impl Output {
    pub fn new(format: Format) -> Result<Self> {
        let descriptor = io::stdout().as_fd().try_clone_to_owned();
        let file = File::from(descriptor.map_err(|error| Exit::Failed.because(error).within("standard output"))?);
        Ok(Self {
            is_terminal: file.is_terminal(),
            file,
            format,
            pending: Vec::new(),
            ends: Vec::new(),
            split_count: 0,
        })
    }

    pub fn add(&mut self, event: &Event, payload: &[u8]) {
        self.encode(event, payload);
        self.ends.push(self.pending.len());
    }

    pub fn add_notice(&mut self, event: &Event) {
        if self.format.style == Some(Style::Jsonl) {
            jsonl::write(&mut self.pending, event, &[]);
        }
    }

    fn encode(&mut self, event: &Event, payload: &[u8]) {
        if self.format.style == Some(Style::Jsonl) {
            return jsonl::write(&mut self.pending, event, payload);
        } else if self.format.binary {
            self.pending.extend(length_prefix(payload));
            return self.pending.extend(payload);
        }
        if self.format.show_session {
            _ = write!(self.pending, "{}\t", event.session_id);
        }
        if self.format.show_position {
            _ = write!(self.pending, "{}\t{}\t", event.recording_id, event.position);
        }
        if self.is_terminal {
            self.pending.extend(printable(&String::from_utf8_lossy(payload)).bytes());
        } else {
            self.split_count += u64::from(payload.contains(&b'\n'));
            self.pending.extend(payload);
        }
        self.pending.push(b'\n');
    }

    /// How many messages were written whole, even if it then failed; and false if the reader has gone.
    pub fn write(&mut self) -> (usize, Result<bool>) {
        let (mut sent, mut outcome) = (0, Ok(()));
        while sent < self.pending.len() && outcome.is_ok() {
            match self.file.write(&self.pending[sent..]) {
                Ok(0) => outcome = Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => sent += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome = Err(error),
            }
        }
        self.pending.clear();
        (self.ends.drain(..).take_while(|&end| end <= sent).count(), was_written(outcome))
    }

    pub fn has_lost_reader(&self) -> bool {
        os::has_lost_reader(&self.file)
    }

    /// Puts what was written on the disk, if that is where it goes.
    pub fn secure(&self) -> Result<()> {
        let synced =
            self.file.metadata().and_then(|facts| if facts.is_file() { self.file.sync_data() } else { Ok(()) });
        was_written(synced).map(drop)
    }
}
