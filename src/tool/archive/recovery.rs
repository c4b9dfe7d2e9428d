//! Stops the recordings that a dead Archive left active, each at the end of its whole frames.
//!
//! Aeron does that itself as it starts, but gives up if the last frame crosses a page and it cannot prove it whole.
//! That goes for padding and for an unfinished write too, with checksums or without.

use super::catalogue::{Catalogue, Entry};
use super::segment::{Ending, Segment};
use super::settings::Settings;
use crate::tool::console::say;
use crate::tool::failure::{Exit, Result};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// A line for each recording that there was at the last start with checksums: its id, and its stop position then.
/// Nothing in a frame says whether it has a checksum, and one that has none must not be taken for a damaged one. Each
/// start writes it anew, since an Archive without checksums may have had the directory in between.
const UNCHECKED_FILE: &str = "aconn.unchecked";

pub fn recover(settings: &Settings) -> Result<()> {
    let directory = &settings.recordings;
    let failed = |error: io::Error| {
        let advice = "Check the disk, and that this user can write its files";
        Exit::Failed
            .because(format_args!("cannot recover the recordings in {}: {error}. {advice}", directory.display()))
    };
    let unchecked = read_unchecked(directory);
    let last_segments = last_segments(directory).map_err(failed)?;
    let entries = match Catalogue::open(directory, !last_segments.is_empty()).map_err(failed)? {
        Some(mut catalogue) => {
            stop_active(directory, &mut catalogue, &last_segments, unchecked.as_ref()).map_err(failed)?;
            catalogue.entries
        }
        None => Vec::new(),
    };
    let noted = match (settings.has_known_checksum(), unchecked) {
        (true, _) => write_unchecked(settings, &entries),
        (false, Some(_)) => fs::remove_file(directory.join(UNCHECKED_FILE)),
        (false, None) => Ok(()),
    };
    match noted {
        // The next start writes it.
        Err(error) if error.kind() == ErrorKind::StorageFull => {}
        noted => noted.map_err(failed)?,
    }
    sync_way_to(directory).map_err(failed)
}

/// With no `unchecked`, no frame is known to have a checksum.
fn stop_active(
    directory: &Path,
    catalogue: &mut Catalogue,
    last_segments: &HashMap<i64, u64>,
    unchecked: Option<&HashMap<i64, u64>>,
) -> io::Result<()> {
    catalogue.count_last_entry()?;
    for index in 0..catalogue.entries.len() {
        let recording @ &Entry { id, start_position, .. } = &catalogue.entries[index];
        if !recording.is_valid || recording.stop_position.is_some() {
            continue;
        } else if !recording.term_length.is_power_of_two() || recording.segment_length < recording.term_length {
            return Err(io::Error::other(format!("the catalogue's entry for recording {id} is damaged")));
        }
        let (stop, ending) = match last_segments.get(&id) {
            None => (start_position, Ending::Whole),
            Some(&base) => {
                let name = format!("{id}-{base}.rec");
                let checked_from = unchecked.map_or(u64::MAX, |ends| ends.get(&id).copied().unwrap_or(0));
                let finished =
                    Segment::open(&directory.join(&name), base, recording).and_then(|it| it.finish(checked_from));
                finished.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?
            }
        };
        match ending {
            Ending::Whole => {}
            Ending::Cut(bytes) => {
                say(format_args!("recording {id} ends at position {stop}: {bytes} more bytes were not written whole"))
            }
            Ending::Doubtful => say(format_args!(
                "recording {id} keeps its last message, which ends at position {stop}. It has a run of zeros, and no \
                 checksum to show that it was written whole"
            )),
        }
        catalogue.stop(index, stop)?;
    }
    catalogue.sync()
}

/// For each recording id, the position at which its last segment file begins.
fn last_segments(directory: &Path) -> io::Result<HashMap<i64, u64>> {
    let mut bases = HashMap::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        if let Some((id, base)) = name.to_str().and_then(|name| id_and_position(name.strip_suffix(".rec")?, '-')) {
            bases.entry(id).and_modify(|last| *last = base.max(*last)).or_insert(base);
        }
    }
    Ok(bases)
}

fn id_and_position(text: &str, separator: char) -> Option<(i64, u64)> {
    let (id, position) = text.split_once(separator)?;
    Some((id.parse().ok()?, position.parse().ok()?))
}

/// None if it is missing or damaged.
fn read_unchecked(directory: &Path) -> Option<HashMap<i64, u64>> {
    fs::read_to_string(directory.join(UNCHECKED_FILE)).ok()?.lines().map(|line| id_and_position(line, ' ')).collect()
}

fn write_unchecked(settings: &Settings, entries: &[Entry]) -> io::Result<()> {
    let line = |entry: &Entry| Some(format!("{} {}\n", entry.id, entry.stop_position?));
    let text: String = entries.iter().filter(|entry| entry.is_valid).filter_map(line).collect();
    let mut file = tempfile::Builder::new().prefix(UNCHECKED_FILE).tempfile_in(&settings.recordings)?;
    settings.access.apply(file.as_file())?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    file.persist(settings.recordings.join(UNCHECKED_FILE))?;
    Ok(())
}

/// Aeron syncs what is in the directory, but a power cut could still take a new directory itself.
fn sync_way_to(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()?;
    for parent in directory.canonicalize()?.ancestors().skip(1) {
        // One that cannot be read or synced was not made by this tool.
        _ = File::open(parent).and_then(|parent| parent.sync_all());
    }
    Ok(())
}
