//! Keeps the Archive from giving out a recording id twice, however its directory has been restored.
//!
//! An older catalogue would give out again the ids of all that has been recorded since, and a recording and position from
//! that time would name other messages. So ids go on from the catalogue's only if two things show that it is the one that
//! was last run on. Otherwise they leap to where no earlier run can have got.
//!
//! - Each start makes a witness file, and notes its inode and the time at which that last changed. No copy can keep those.
//! - A snapshot does keep them, so the host has a tally of the ids, outside the directory. It vouches for them only until the
//!   host is booted again, since the host's own disk can be rolled back too.

use crate::catalogue::Catalogue;
use crate::host_file;
use crate::settings::Settings;
use aconn_base::ids::{EpochMillis, RecordingId};
use aconn_base::logging::warn;
use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

const WITNESS_FILE: &str = "aconn.witness";
const NOTE_FILE: &str = "aconn.identity";
/// The bindings' test fixtures put this in a directory that they will delete. Its tally would be left behind.
const DISPOSABLE_FILE: &str = "aconn.disposable";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// The new ids go by the clock, so that each restore of one backup has higher ones than the last.
const MILLIS_PER_ID: i64 = 4;
/// Where the clock is behind the ids, they leap by between one and two times this, at random.
const BLIND_LEAP: i64 = 1 << 26;

/// The host's file for one directory: the next id as 8 little-endian bytes, which `AconnTally` keeps up, and then the id of
/// the host's boot.
pub struct Tally {
    /// None if it cannot be opened or the directory is disposable, so that each start leaps.
    pub file: Option<File>,
    next_id: RecordingId,
    is_of_this_boot: bool,
}

impl Tally {
    pub fn read(directory: &Path) -> Self {
        let lasting = directory.canonicalize().ok().filter(|path| !path.join(DISPOSABLE_FILE).exists());
        let file = lasting.and_then(|path| host_file::open("archive", path.as_os_str().as_bytes()).ok());
        let mut bytes = Vec::new();
        _ = file.as_ref().map(|mut file| file.read_to_end(&mut bytes));
        let (next_id, boot_id) = bytes.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let is_of_this_boot = fs::read(BOOT_ID).is_ok_and(|own| own == boot_id);
        Self { file, next_id: RecordingId(i64::from_le_bytes(*next_id)), is_of_this_boot }
    }

    pub fn has_counted_ids(&self) -> bool {
        self.next_id > RecordingId::FIRST
    }

    /// Call it once the catalogue has been synced. If it fails, the next start only skips some ids.
    pub fn write(&self, next_id: RecordingId) {
        if let (Some(file), Ok(boot_id)) = (&self.file, fs::read(BOOT_ID)) {
            _ = file.write_all_at(&[&next_id.max(self.next_id).0.to_le_bytes()[..], &boot_id].concat(), 0);
        }
    }
}

fn describe(witness: &Metadata) -> String {
    format!("{} {}.{:09}\n", witness.ino(), witness.ctime(), witness.ctime_nsec())
}

/// Whether the directory is a copy of the one that was last run on. None for one that was last used by an earlier release, or by Aeron alone.
pub fn is_copy(directory: &Path) -> io::Result<Option<bool>> {
    match fs::read(directory.join(NOTE_FILE)) {
        Ok(note) => Ok(Some(!directory.join(WITNESS_FILE).metadata().is_ok_and(|it| describe(&it).as_bytes() == note))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Where ids go on, given the lowest that is not known to have been used.
fn leap_from(next_id: RecordingId, now: EpochMillis) -> RecordingId {
    let by_clock = RecordingId(now.0 / MILLIS_PER_ID);
    let chance = (RandomState::new().hash_one(now.0) % BLIND_LEAP as u64) as i64;
    if by_clock > next_id { by_clock } else { RecordingId(next_id.0.saturating_add(BLIND_LEAP + chance)) }
}

pub fn skip_ids_in_doubt(
    directory: &Path,
    catalogue: &mut Catalogue,
    tally: &Tally,
    has_segments: bool,
) -> io::Result<()> {
    let cause = match is_copy(directory)? {
        Some(true) => "has been restored or copied",
        _ if catalogue.next_id() < tally.next_id => "has been restored, rolled back or emptied",
        Some(false) if tally.is_of_this_boot => return Ok(()),
        // A directory that holds no message is no backup.
        None if !has_segments => return Ok(()),
        _ if catalogue.next_id() == RecordingId::FIRST => return Ok(()),
        _ => "was last used before this host was booted, or by another program, and may have been restored since",
    };
    catalogue.reserve_ids_through(leap_from(catalogue.next_id().max(tally.next_id), EpochMillis::now()))?;
    warn(format_args!(
        "{} {cause}, so new recordings get ids from {} on, and no id is given out twice",
        directory.display(),
        catalogue.next_id()
    ));
    catalogue.sync()
}

/// Call it once the catalogue has been synced. If it is cut short, the next start only skips some ids.
pub fn note_directory(settings: &Settings) -> io::Result<()> {
    let draft = |name: &str, text: &str| {
        let mut file = tempfile::Builder::new().prefix(name).tempfile_in(&settings.recordings)?;
        settings.access.apply(file.as_file())?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data().map(|()| file)
    };
    // Its text differs at each start, so that a restore which passes over equal files does not pass over this one.
    let witness = draft(WITNESS_FILE, &format!("{}\n", jiff::Timestamp::now()))?;
    // On a full disk this fails while the old witness and its note still agree.
    let mut note = draft(NOTE_FILE, " ")?;
    let witness = witness.persist(settings.recordings.join(WITNESS_FILE))?;
    witness.sync_all()?;
    io::Seek::rewind(&mut note)?;
    note.write_all(describe(&witness.metadata()?).as_bytes())?;
    note.as_file().sync_data()?;
    note.persist(settings.recordings.join(NOTE_FILE))?;
    Ok(())
}
