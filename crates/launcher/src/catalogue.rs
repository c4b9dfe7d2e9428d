//! Reads and mends `archive.catalog`, while no Archive has it open.

use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId};
use aconn_base::logging::warn;
use aconn_base::os::Access;
use aconn_protocol::sbe::archive::{RecordingState, catalog_header, recording_descriptor, recording_descriptor_header};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

const FILE_NAME: &str = "archive.catalog";
/// `AconnChannels` keeps this while Aeron moves entries: an offset as 8 little-endian bytes, the catalogue's header,
/// and what was at that offset before.
const UNDO_FILE: &str = "aconn.undo";
/// The length of the file's header, and of each entry's.
const HEADER_LENGTH: usize = catalog_header::BLOCK_LENGTH;
const _: () = assert!(recording_descriptor_header::BLOCK_LENGTH == HEADER_LENGTH);

// `CatalogHeader`. The third byte of its version is the major number.
const MAJOR_VERSION: usize = catalog_header::VERSION + 2;
const KNOWN_MAJOR_VERSION: u8 = 3;
/// The version and the alignment with which Aeron 1.49 makes a catalogue.
const NEW_VERSION: i32 = 0x03_01_00;
const NEW_ALIGNMENT: i32 = 64;
const NEXT_RECORDING_ID: usize = catalog_header::NEXT_RECORDING_ID;
const ALIGNMENT: usize = catalog_header::ALIGNMENT;

// `RecordingDescriptorHeader`, and the `RecordingDescriptor` after it.
const LENGTH: usize = recording_descriptor_header::LENGTH;
const STATE: usize = recording_descriptor_header::STATE;
const RECORDING_ID: usize = HEADER_LENGTH + recording_descriptor::RECORDING_ID;
const STOP_TIME: usize = HEADER_LENGTH + recording_descriptor::STOP_TIMESTAMP;
const START_POSITION: usize = HEADER_LENGTH + recording_descriptor::START_POSITION;
const STOP_POSITION: usize = HEADER_LENGTH + recording_descriptor::STOP_POSITION;
const SEGMENT_LENGTH: usize = HEADER_LENGTH + recording_descriptor::SEGMENT_FILE_LENGTH;
const TERM_LENGTH: usize = HEADER_LENGTH + recording_descriptor::TERM_BUFFER_LENGTH;
const SESSION_ID: usize = HEADER_LENGTH + recording_descriptor::SESSION_ID;
const FIXED_LENGTH: usize = HEADER_LENGTH + recording_descriptor::BLOCK_LENGTH;

pub struct Entry {
    offset: usize,
    /// False once the recording has been purged.
    pub is_valid: bool,
    pub id: RecordingId,
    pub start_position: Position,
    pub stop_position: Option<Position>,
    pub segment_length: u64,
    pub term_length: u64,
    /// The session id of the publication that was last recorded into it.
    pub session_id: SessionId,
}

pub struct Catalogue {
    file: File,
    next_id: RecordingId,
    pub entries: Vec<Entry>,
}

pub fn int(bytes: &[u8], offset: usize) -> i32 {
    i32::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

fn long(bytes: &[u8], offset: usize) -> i64 {
    i64::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

impl Catalogue {
    /// None if there is no catalogue, or it is of a version that only Aeron can judge.
    pub fn open(directory: &Path, has_segments: bool) -> io::Result<Option<Self>> {
        let (path, mut bytes) = (directory.join(FILE_NAME), Vec::new());
        // A new catalogue would give out the same ids again, and its recordings would overwrite those segments.
        let lost = |state| {
            let advice = "Restore it from a backup, or move the .rec files away";
            io::Error::new(ErrorKind::InvalidData, format!("{FILE_NAME} is {state}, but there are segments. {advice}"))
        };
        let mut file = match File::options().read(true).write(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && has_segments => return Err(lost("missing")),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        undo_move(directory, &file)?;
        file.read_to_end(&mut bytes)?;
        if bytes.iter().skip(ALIGNMENT).all(|&byte| byte == 0) {
            if has_segments {
                return Err(lost("blank"));
            }
            // An Archive was killed as it made the catalogue, and Aeron refuses such a file for ever.
            return fs::remove_file(path).map(|()| None);
        }
        if bytes.len() < HEADER_LENGTH || bytes[MAJOR_VERSION] != KNOWN_MAJOR_VERSION || int(&bytes, ALIGNMENT) <= 0 {
            return Ok(None);
        }
        let (mut entries, mut offset) = (Vec::new(), HEADER_LENGTH);
        while let Some(entry) = bytes.get(offset..offset + FIXED_LENGTH).filter(|entry| int(entry, LENGTH) > 0) {
            entries.push(Entry {
                offset,
                is_valid: RecordingState::from(int(entry, STATE)) == RecordingState::Valid,
                id: RecordingId(long(entry, RECORDING_ID)),
                start_position: Position(long(entry, START_POSITION)),
                stop_position: Some(Position(long(entry, STOP_POSITION))).filter(|&stop| stop >= Position::ZERO),
                segment_length: int(entry, SEGMENT_LENGTH).try_into().unwrap_or(0),
                term_length: int(entry, TERM_LENGTH).try_into().unwrap_or(0),
                session_id: SessionId(int(entry, SESSION_ID)),
            });
            offset += (HEADER_LENGTH + int(entry, LENGTH) as usize).next_multiple_of(int(&bytes, ALIGNMENT) as usize);
        }
        Ok(Some(Self { file, next_id: RecordingId(long(&bytes, NEXT_RECORDING_ID)), entries }))
    }

    /// Makes one with no entries, which Aeron lengthens as it starts. None if there is one already.
    pub fn create(directory: &Path, access: Access) -> io::Result<Option<Self>> {
        let file = match File::create_new(directory.join(FILE_NAME)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created?,
        };
        access.apply(&file)?;
        let mut header = [0; HEADER_LENGTH];
        let (version, length) = (catalog_header::VERSION, catalog_header::LENGTH);
        for (offset, value) in [(version, NEW_VERSION), (length, HEADER_LENGTH as i32), (ALIGNMENT, NEW_ALIGNMENT)] {
            header[offset..offset + size_of::<i32>()].copy_from_slice(&value.to_le_bytes());
        }
        file.write_all_at(&header, 0)?;
        Ok(Some(Self { file, next_id: RecordingId::FIRST, entries: Vec::new() }))
    }

    /// Raises the next id above the last entry's. An Archive adds an entry before it raises that id, and does not start
    /// if it was killed in between.
    pub fn count_last_entry(&mut self) -> io::Result<()> {
        self.entries.last().map(|last| last.id).map_or(Ok(()), |id| self.reserve_ids_through(id))
    }

    pub fn next_id(&self) -> RecordingId {
        self.next_id
    }

    /// Makes the Archive give new recordings higher ids than `id`.
    pub fn reserve_ids_through(&mut self, id: RecordingId) -> io::Result<()> {
        if id < self.next_id {
            return Ok(());
        }
        self.next_id = RecordingId(id.0.saturating_add(1));
        self.write(NEXT_RECORDING_ID, self.next_id.0)
    }

    pub fn stop(&mut self, index: usize, position: Position) -> io::Result<()> {
        self.entries[index].stop_position = Some(position);
        let offset = self.entries[index].offset;
        self.write(offset + STOP_TIME, EpochMillis::now().0)?;
        self.write(offset + STOP_POSITION, position.0)
    }

    fn write(&self, offset: usize, value: i64) -> io::Result<()> {
        self.file.write_all_at(&value.to_le_bytes(), offset as u64)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// Puts back the entries that an Archive was moving when it died. The file is of no use once the catalogue has more
/// recordings, as when Aeron has been run on it alone.
fn undo_move(directory: &Path, catalogue: &File) -> io::Result<()> {
    let path = directory.join(UNDO_FILE);
    let undo = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read => read?,
    };
    let mut header = [0; HEADER_LENGTH];
    catalogue.read_at(&mut header, 0)?;
    if let Some((offset, rest)) = undo.split_first_chunk()
        && let Some(entries) = rest.strip_prefix(&header)
    {
        catalogue.write_all_at(entries, u64::from_le_bytes(*offset))?;
        catalogue.sync_data()?;
        warn("the Archive died as it changed a recording's channel. The catalogue is again as it was before that");
    }
    fs::remove_file(path)?;
    File::open(directory)?.sync_all()
}

/// Whether any process that we may look at has the catalogue mapped, as a running Archive has, wherever its mark file
/// is.
pub fn is_mapped(directory: &Path) -> bool {
    let path = directory.join(FILE_NAME);
    let (Ok(facts), Ok(path)) = (path.metadata(), path.canonicalize()) else { return false };
    let device = format!("{:02x}:{:02x}", libc::major(facts.dev()), libc::minor(facts.dev()));
    let (inode, path) = (facts.ino().to_string(), path.to_string_lossy());
    let is_its = |line: &str| {
        let fields = Vec::from_iter(line.splitn(6, ' ').map(str::trim_start));
        let [.., its_device, its_inode, its_path] = fields[..] else { return false };
        // Btrfs and overlays show another device here, and a container another path.
        its_inode == inode && (its_device == device || its_path == path)
    };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut maps = processes.filter_map(|process| fs::read(process.path().join("maps")).ok());
    maps.any(|maps| String::from_utf8_lossy(&maps).lines().filter(|line| line.ends_with(FILE_NAME)).any(is_its))
}
