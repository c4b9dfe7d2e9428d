//! Standard output. If that is a file, it is left with whole records only, and with every byte that others wrote.

use super::journal::{Journal, read_at};
use crate::console::{open_stdout, say, was_written};
use crate::failure::{Exit, Result};
use aconn_base::os;
use signal_hook::consts::SIGXFSZ;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

/// Encoded messages and events, one after the other.
#[derive(Default)]
pub struct Records {
    pub bytes: Vec<u8>,
    /// Where each ends, and whether it is a message.
    pub ends: Vec<(usize, bool)>,
}

pub struct Destination {
    /// Standard output. It has no buffer, so a write that returns has happened.
    file: File,
    is_file: bool,
    journal: Option<Journal>,
    /// This run's lines are to follow those of an earlier run, and it has written none yet.
    resumes_lines: bool,
}

impl Destination {
    pub fn open() -> Result<Self> {
        let refuse = |error| Exit::Failed.because(error).within("standard output");
        let file = open_stdout().map_err(refuse)?;
        // Unhandled, a limit on the size of files ends the process in the middle of a record.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(refuse)?;
        Ok(Self { is_file: file.metadata().map_err(refuse)?.is_file(), file, journal: None, resumes_lines: false })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn has_lost_reader(&self) -> bool {
        os::has_lost_reader(&self.file)
    }

    /// Mends what a kill of the last run has left, and lets the next run do the same for this one.
    pub fn keep_journal(&mut self, path: &Path, resumes_lines: bool) -> Result<()> {
        if self.is_file {
            (self.journal, self.resumes_lines) = (Some(Journal::open(path, &self.file)?), resumes_lines);
        }
        Ok(())
    }

    /// Removes the journal. Call it once there will be no more writes.
    pub fn end_journal(&mut self) {
        self.journal.take().map(Journal::remove).unwrap_or_default();
    }

    /// Writes and clears `records`. Gives how many messages were written whole, even if the write then failed, and a
    /// result that is false if the reader has gone.
    pub fn write(&mut self, records: &mut Records) -> (usize, Result<bool>) {
        if records.bytes.is_empty() {
            return (0, Ok(true));
        }
        // An output that cannot be read is taken to end in a newline.
        if std::mem::take(&mut self.resumes_lines) {
            _ = self.fit_to_last_line(records);
        }
        // With no room for the note, the write is still tried: if that fails too, this run mends the file itself.
        if let Some(journal) = &mut self.journal {
            _ = journal.note(&self.file, records.ends.iter().map(|&(end, _)| end), &records.bytes);
        }
        let (mut sent, mut start, mut outcome) = (0, None, Ok(()));
        while sent < records.bytes.len() && outcome.is_ok() {
            match self.file.write(&records.bytes[sent..]) {
                Ok(0) => outcome = Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => sent += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => outcome = Err(error),
            }
            // Only a write shows where a file that others append to has got to.
            if self.is_file && start.is_none() && (1..records.bytes.len()).contains(&sent) {
                start = self.file.stream_position().ok().and_then(|end| end.checked_sub(sent as u64));
            }
        }
        let whole = &records.ends[..records.ends.partition_point(|&(end, _)| end <= sent)];
        let whole_length = whole.last().map_or(0, |&(end, _)| end);
        if let Some(start) = start.filter(|_| whole_length < sent)
            && let Err(error) = self.cut_back(start + sent as u64, start + whole_length as u64)
        {
            say(format_args!("the output holds half a message, which cannot be removed: {error}"));
            // The journal's file stays, for the next run to try again.
            self.journal = None;
        }
        let message_count = whole.iter().filter(|&&(_, is_message)| is_message).count();
        records.bytes.clear();
        records.ends.clear();
        (message_count, was_written(outcome))
    }

    /// Shortens the file from `our_end` to `length`, unless another has written to it since.
    fn cut_back(&mut self, our_end: u64, length: u64) -> io::Result<()> {
        if self.file.metadata()?.len() != our_end {
            return Err(io::Error::other("other bytes follow it"));
        }
        self.file.set_len(length)?;
        // The shell may write next, at the offset that it shares with this process.
        self.file.seek(SeekFrom::Start(length)).map(drop)
    }

    /// Fits `records` to an output that ends in an unfinished line. The journal knew nothing of that line, so it may be
    /// another program's, and stays. If the first record begins with it, only the rest of that record is written.
    /// Otherwise a newline keeps the two apart.
    fn fit_to_last_line(&self, records: &mut Records) -> io::Result<()> {
        let (first_length, _) = records.ends[0];
        let start = self.file.metadata()?.len().saturating_sub(first_length as u64);
        let tail = read_at(&self.file, start, first_length)?;
        let line = tail.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        if records.bytes.starts_with(line) {
            records.bytes.drain(..line.len());
            records.ends.iter_mut().for_each(|(end, _)| *end -= line.len());
        } else {
            say("the output ended in an unfinished line, which is left as a line of its own");
            records.bytes.insert(0, b'\n');
            records.ends.iter_mut().for_each(|(end, _)| *end += 1);
        }
        Ok(())
    }

    /// Puts what was written on the disk, if that is where it goes. Some file systems report a failed write only now.
    pub fn secure(&self) -> Result<()> {
        match self.is_file.then(|| self.file.sync_data()) {
            // A file that cannot be synced at all, such as one in /proc, gives EINVAL.
            Some(Err(error)) if error.kind() != io::ErrorKind::InvalidInput => was_written(Err(error)).map(drop),
            _ => Ok(()),
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.end_journal();
    }
}
