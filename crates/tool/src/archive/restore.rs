//! Tells a directory that has been restored or copied from the one that the Archive last ran on.
//!
//! A backup's catalogue would give out again the ids of all that has been recorded since, and a recording and position
//! from that time would name other messages. So such a directory goes on with ids that no earlier run can have reached.
//!
//! Each start makes a witness file, and notes its inode and the time at which that last changed. No copy can keep those.

use super::catalogue::Catalogue;
use super::settings::Settings;
use crate::console::say;
use aconn_base::ids::{EpochMillis, RecordingId};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const WITNESS_FILE: &str = "aconn.witness";
const NOTE_FILE: &str = "aconn.identity";
/// The new ids go by the clock, so that each restore of one backup has higher ones than the last.
const MILLIS_PER_ID: i64 = 4;
/// In case the clock is behind.
const SHORTEST_LEAP: i64 = 1 << 24;

fn describe(witness: &Metadata) -> String {
    format!("{} {}.{:09}\n", witness.ino(), witness.ctime(), witness.ctime_nsec())
}

/// A directory with no note was last used by an earlier release, or by Aeron alone, and nothing shows that it is a copy.
fn is_copy(directory: &Path) -> io::Result<bool> {
    match fs::read(directory.join(NOTE_FILE)) {
        Ok(note) => Ok(!directory.join(WITNESS_FILE).metadata().is_ok_and(|it| describe(&it).as_bytes() == note)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

pub fn skip_ids_if_copy(directory: &Path, catalogue: &mut Catalogue) -> io::Result<()> {
    if !is_copy(directory)? {
        return Ok(());
    }
    let by_clock = EpochMillis::now().0 / MILLIS_PER_ID;
    catalogue.reserve_ids_through(RecordingId(by_clock.max(catalogue.next_id().0.saturating_add(SHORTEST_LEAP))))?;
    say(format_args!(
        "{} has been restored or copied, so new recordings get ids from {} on, and no id is given out twice",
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
