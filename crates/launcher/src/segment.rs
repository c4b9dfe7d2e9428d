//! The last segment of a recording whose Archive died: where its whole frames end.

use crate::catalogue::{Entry, int};
use crate::checksum;
use aconn_base::ids::Position;
use aconn_shm::frame;
use aconn_shm::headers::frame_type;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The length of a frame's header. Frames are aligned to it too.
const HEADER_LENGTH: u64 = frame::HEADER_LENGTH as u64;
const TYPE: usize = frame::offset::TYPE;
const PADDING: [u8; 2] = frame_type::PAD.to_le_bytes();
/// Where a frame has its session id. A recording with checksums has the checksum there instead.
const SESSION_ID: usize = frame::offset::SESSION_ID;

/// The most that an Archive writes before it syncs, by default. Only the last such write can be unfinished.
const LONGEST_WRITE: u64 = 1 << 20;
/// A disk writes this much whole or not at all.
const SECTOR: u64 = 512;

pub enum Ending {
    Whole,
    /// An unfinished write was erased, and this is its length.
    Cut(u64),
    /// The last frame has no checksum, and zeros where an unfinished write would have left them.
    Doubtful,
}

pub struct Segment<'a> {
    file: File,
    /// The position of the file's first byte.
    base: Position,
    recording: &'a Entry,
}

impl<'a> Segment<'a> {
    pub fn open(path: &Path, base: Position, recording: &'a Entry) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        // An Archive makes the file first, and gives it its length afterwards.
        if file.metadata()?.len() < recording.segment_length {
            file.set_len(recording.segment_length)?;
        }
        Ok(Self { file, base, recording })
    }

    /// Gives the stop position, once all before it is on disk. Frames below `checked_from` have no checksums.
    pub fn finish(&self, checked_from: Position) -> io::Result<(Position, Ending)> {
        let (frames, written) = self.last_frames()?;
        let (mut stop, mut ending) = (written, Ending::Whole);
        for offsets in frames {
            let mut frame = vec![0; (offsets.end - offsets.start) as usize];
            self.file.read_exact_at(&mut frame, offsets.start)?;
            let (stamp, is_last) = (int(&frame, SESSION_ID), offsets.end == written);
            if checksum::matches(stamp as u32, &frame[HEADER_LENGTH as usize..]) {
                continue;
            }
            let has_checksum = self.base + offsets.start as i64 >= checked_from && stamp != self.recording.session_id.0;
            let has_hole = has_empty_sector(&frame, offsets.start);
            // Other damage is no unfinished write, so what follows it may have been acknowledged.
            if has_checksum && (is_last || has_hole) {
                (stop, ending) = (offsets.start, Ending::Cut(written - offsets.start));
                break;
            } else if is_last && has_hole {
                ending = Ending::Doubtful;
            }
        }
        // After an extension and another kill, what lies here would be taken for frames.
        self.erase(stop..(written + LONGEST_WRITE).min(self.recording.segment_length))?;
        self.file.sync_data()?;
        Ok((self.base + stop as i64, ending))
    }

    pub fn is_full(&self) -> io::Result<bool> {
        Ok(self.last_frames()?.1 >= self.recording.segment_length)
    }

    /// The offsets of the data frames that the last write may have held, and the offset at which all frames end.
    fn last_frames(&self) -> io::Result<(VecDeque<Range<u64>>, u64)> {
        let &Entry { start_position, segment_length, term_length, .. } = self.recording;
        let (mut frames, mut offset) = (VecDeque::<Range<u64>>::new(), (start_position - self.base).max(0) as u64);
        let (mut reader, mut header) = (BufReader::with_capacity(1 << 20, &self.file), [0; HEADER_LENGTH as usize]);
        reader.seek(SeekFrom::Start(offset))?;
        while offset < segment_length {
            reader.read_exact(&mut header)?;
            let length = u64::try_from(int(&header, frame::offset::LENGTH)).unwrap_or(0);
            let end = offset + length.next_multiple_of(HEADER_LENGTH);
            if length < HEADER_LENGTH || end > (offset + 1).next_multiple_of(term_length) {
                break;
            }
            // Of padding, only the header is written.
            if header[TYPE..TYPE + 2] != PADDING {
                frames.push_back(offset..end);
            }
            while frames.front().is_some_and(|first| first.start + LONGEST_WRITE < end) {
                frames.pop_front();
            }
            reader.seek_relative((end - offset - HEADER_LENGTH) as i64)?;
            offset = end;
        }
        Ok((frames, offset))
    }

    /// Zeroes these bytes of the file. It writes only sectors that are not zero already, and so needs no room on a full
    /// disk.
    fn erase(&self, offsets: Range<u64>) -> io::Result<()> {
        let mut bytes = vec![0; offsets.end.saturating_sub(offsets.start) as usize];
        self.file.read_exact_at(&mut bytes, offsets.start)?;
        let mut used = sectors(&bytes, offsets.start).filter(|(_, sector)| !is_zero(sector));
        used.try_for_each(|(offset, sector)| self.file.write_all_at(&[0; SECTOR as usize][..sector.len()], offset))
    }
}

/// Whether nothing has been written to the file.
pub fn is_blank(path: &Path) -> io::Result<bool> {
    // Slices are compared much faster than bytes are.
    let (mut file, mut bytes, zeros) = (File::open(path)?, vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        match file.read(&mut bytes)? {
            0 => return Ok(true),
            length if bytes[..length] != zeros[..length] => return Ok(false),
            _ => {}
        }
    }
}

/// The parts of `bytes` that lie in each sector, with their offsets, if they are at `offset` of a file.
fn sectors(bytes: &[u8], offset: u64) -> impl Iterator<Item = (u64, &[u8])> {
    let boundary = (offset + 1).next_multiple_of(SECTOR);
    let (first, rest) = bytes.split_at(bytes.len().min((boundary - offset) as usize));
    std::iter::once((offset, first)).chain((boundary..).step_by(SECTOR as usize).zip(rest.chunks(SECTOR as usize)))
}

fn has_empty_sector(frame: &[u8], offset: u64) -> bool {
    sectors(frame, offset).any(|(_, sector)| is_zero(sector))
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
