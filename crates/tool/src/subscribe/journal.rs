//! A copy of the write to an output file that is under way. After a kill, it proves which of that file's last bytes are
//! half a record of ours.
//!
//! It holds little-endian 64-bit words: a hash of the rest, the output's inode, where the write begins, how many records
//! it has, and where each of them ends. The bytes of the write follow. It is not synced, so it does not outlast a power cut.

use crate::console::say;
use crate::failure::{Exit, Result};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

const WORD: usize = size_of::<u64>();

pub struct Journal {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

/// One write, as an earlier run noted it.
struct Entry<'a> {
    inode: u64,
    start: u64,
    ends: Vec<u64>,
    bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// None if the earlier run was killed while it noted the write, and so before it began that.
    fn decode(journal: &'a [u8]) -> Option<Self> {
        let mut words = journal.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let [hash, inode, start, count] = [words.next()?, words.next()?, words.next()?, words.next()?];
        let ends = Vec::from_iter(words.take(count as usize));
        let bytes_start = (4 + ends.len()) * WORD;
        let bytes = journal[bytes_start..].get(..*ends.last()? as usize)?;
        (xxh3_64(&journal[WORD..bytes_start + bytes.len()]) == hash).then_some(Self { inode, start, ends, bytes })
    }

    /// How many of its first `length` bytes are whole records.
    fn whole_within(&self, length: u64) -> u64 {
        self.ends.iter().copied().take_while(|&end| end <= length).last().unwrap_or(0)
    }

    /// Removes half a record from the end of `output`, if this write put it there.
    fn mend(&self, mut output: &File) -> io::Result<()> {
        let facts = output.metadata()?;
        let present = facts.len().saturating_sub(self.start);
        if facts.ino() != self.inode || self.whole_within(present) == present {
            return Ok(());
        }
        let found = match read_at(output, self.start, self.bytes.len()) {
            Err(_) if present > self.bytes.len() as u64 => return Ok(()),
            found => found?,
        };
        let ours = found.iter().zip(self.bytes).take_while(|(found, written)| found == written).count() as u64;
        let (half, whole_end) = (ours - self.whole_within(ours), self.start + self.whole_within(ours));
        if half > 0 && self.start + ours == output.metadata()?.len() {
            output.set_len(whole_end)?;
            output.seek(SeekFrom::End(0))?;
            say(format_args!("removed the last {half} bytes of the output, which an earlier run left half written"));
        } else if half > 0 {
            say(format_args!(
                "an earlier run may have left half a message at byte {whole_end} of the output. It stays, since other \
                 bytes follow it"
            ));
        }
        Ok(())
    }
}

/// Reads at most `limit` bytes of `output`. A shell opens an output for writing only, so this opens it again.
pub fn read_at(output: &File, start: u64, limit: usize) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(format!("/proc/self/fd/{}", output.as_raw_fd()))?, Vec::new());
    file.seek(SeekFrom::Start(start))?;
    file.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
}

impl Journal {
    /// First mends `output`, by what an earlier run has left at `path`. The caller holds the checkpoint's lock.
    pub fn open(path: &Path, output: &File) -> Result<Self> {
        let mut options = File::options();
        // The journal holds messages, so only its owner may read it.
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let mut buffer = Vec::new();
        let file = options.open(path).and_then(|mut file| file.read_to_end(&mut buffer).map(|_| file));
        let file = file.map_err(|error| Exit::Failed.because(error).within(path.display()))?;
        Entry::decode(&buffer).map_or(Ok(()), |entry| entry.mend(output)).map_err(|error| {
            Exit::Failed.because(format_args!(
                "the output seems to end in half a message of an earlier run, which cannot be checked or removed: \
                 {error}. Let this user read and truncate it, or mend it yourself and delete {}",
                path.display()
            ))
        })?;
        Ok(Self { path: path.to_owned(), file, buffer })
    }

    /// Notes that `bytes` are about to be written to `output`. `ends` says where each record in them ends.
    pub fn note(&mut self, output: &File, ends: impl ExactSizeIterator<Item = usize>, bytes: &[u8]) -> io::Result<()> {
        let facts = output.metadata()?;
        let words = [0, facts.ino(), facts.len(), ends.len() as u64].into_iter().chain(ends.map(|end| end as u64));
        self.buffer.clear();
        words.for_each(|word| self.buffer.extend_from_slice(&word.to_le_bytes()));
        self.buffer.extend_from_slice(bytes);
        let hash = xxh3_64(&self.buffer[WORD..]);
        self.buffer[..WORD].copy_from_slice(&hash.to_le_bytes());
        self.file.write_all_at(&self.buffer, 0)
    }

    /// Deletes the journal. The output must be known to end in a whole record.
    pub fn remove(self) {
        _ = fs::remove_file(self.path);
    }
}
