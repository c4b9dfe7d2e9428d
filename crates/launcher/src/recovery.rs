//! Stops the recordings that a dead Archive left active, each at the end of its whole frames.
//!
//! Aeron does that itself as it starts, but gives up if the last frame crosses a page and it cannot prove it whole.
//! That goes for padding and for an unfinished write too, with checksums or without.

use crate::catalogue::{Catalogue, Entry};
use crate::failure::{Cause, Result};
use crate::restore::{self, Tally};
use crate::segment::{self, Ending, Segment};
use crate::settings::Settings;
use aconn_base::ids::{Position, RecordingId};
use aconn_base::logging::warn;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// A line for each recording that there was at the last start with checksums: its id, and its stop position then.
/// Nothing in a frame says whether it has a checksum, and one that has none must not be taken for a damaged one. Each
/// start writes it anew, since an Archive without checksums may have had the directory in between.
const UNCHECKED_FILE: &str = "aconn.unchecked";

/// For each recording id, the positions at which its segment files begin, in order.
type Segments = HashMap<RecordingId, Vec<Position>>;

pub fn recover(settings: &Settings, tally: &Tally) -> Result<()> {
    let directory = &settings.recordings;
    let failed = |error: io::Error| {
        let has_advice = error.kind() == ErrorKind::InvalidData;
        let advice = if has_advice { "" } else { ". Check the disk, and that this user can write its files" };
        Cause::Machine
            .because(format_args!("cannot recover the recordings in {}: {error}{advice}", directory.display()))
    };
    let unchecked = read_unchecked(directory);
    let segments = list_segments(directory).map_err(failed)?;
    let catalogue = match Catalogue::open(directory, !segments.is_empty()).map_err(failed)? {
        None if tally.has_counted_ids() => Catalogue::create(directory, settings.access).map_err(failed)?,
        opened => opened,
    };
    let (next_id, entries) = match catalogue {
        Some(mut catalogue) => {
            reserve_used_ids(&mut catalogue, &segments).map_err(failed)?;
            restore::skip_ids_in_doubt(directory, &mut catalogue, tally, !segments.is_empty()).map_err(failed)?;
            stop_active(directory, &mut catalogue, &segments, unchecked.as_ref()).map_err(failed)?;
            (catalogue.next_id(), catalogue.entries)
        }
        None => (RecordingId::FIRST, Vec::new()),
    };
    tally.write(next_id);
    let noted = match (settings.has_known_checksum(), unchecked) {
        (true, _) => write_unchecked(settings, &entries),
        (false, Some(_)) => fs::remove_file(directory.join(UNCHECKED_FILE)),
        (false, None) => Ok(()),
    };
    match noted.and_then(|()| restore::note_directory(settings)) {
        // On a full disk the files are left for the next start to write.
        Err(error) if error.kind() == ErrorKind::StorageFull => {}
        noted => noted.map_err(failed)?,
    }
    sync_way_to(directory).map_err(failed)
}

/// Keeps the Archive from giving out an id that segment files have. A new recording would overwrite or adopt those.
fn reserve_used_ids(catalogue: &mut Catalogue, segments: &Segments) -> io::Result<()> {
    catalogue.count_last_entry()?;
    let Some(&id) = segments.keys().max().filter(|&&id| id >= catalogue.next_id()) else { return Ok(()) };
    warn(format_args!(
        "archive.catalog is older than the segments: it ends before recording {id}. The files of recordings that it \
         lacks are kept, but only a newer catalogue can replay them"
    ));
    catalogue.reserve_ids_through(id)
}

/// Gives each active recording a stop position. `unchecked` is what `UNCHECKED_FILE` holds. Without it, no frame is
/// known to have a checksum.
fn stop_active(
    directory: &Path,
    catalogue: &mut Catalogue,
    segments: &Segments,
    unchecked: Option<&HashMap<RecordingId, Position>>,
) -> io::Result<()> {
    for index in 0..catalogue.entries.len() {
        let recording @ &Entry { id, start_position, .. } = &catalogue.entries[index];
        let bases = segments.get(&id).map_or(&[][..], Vec::as_slice);
        if !recording.is_valid {
            continue;
        } else if let Some(stop) = recording.stop_position {
            if let Some(base) = base_of(recording, stop - 1).filter(|base| !bases.contains(base)) {
                warn(format_args!("the last segment of recording {id}, {id}-{base}.rec, is missing. Put it back"));
            }
            continue;
        } else if start_position < Position::ZERO
            || !recording.term_length.is_power_of_two()
            || recording.segment_length < recording.term_length
        {
            return Err(io::Error::other(format!("the catalogue's entry for recording {id} is damaged")));
        }
        let last = last_segment(directory, recording, bases)
            .map_err(|error| io::Error::new(error.kind(), format!("a segment of recording {id}: {error}")))?;
        let (stop, ending) = match last {
            None => (start_position, Ending::Whole),
            Some(base) => {
                let name = format!("{id}-{base}.rec");
                let checked_from =
                    unchecked.map_or(Position::MAX, |ends| ends.get(&id).copied().unwrap_or(Position::ZERO));
                let finished =
                    Segment::open(&directory.join(&name), base, recording).and_then(|it| it.finish(checked_from));
                finished.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?
            }
        };
        match ending {
            Ending::Whole => {}
            Ending::Cut(bytes) => {
                warn(format_args!("recording {id} ends at position {stop}: {bytes} more bytes were not written whole"))
            }
            Ending::Doubtful => warn(format_args!(
                "recording {id} keeps its last message, which ends at position {stop}. It has a run of zeros, and no \
                 checksum to show that it was written whole"
            )),
        }
        // An Archive makes the next segment as soon as one is full.
        if let Some(base) = base_of(recording, stop).filter(|base| !bases.contains(base)) {
            warn(format_args!(
                "recording {id} ends at position {stop}, since there is no {id}-{base}.rec. That file has been \
                 removed, unless the Archive died just before it made it"
            ));
        }
        catalogue.stop(index, stop)?;
    }
    catalogue.sync()
}

/// Where the segment that holds `position` begins. None before the recording's start.
fn base_of(recording: &Entry, position: Position) -> Option<Position> {
    let start = recording.start_position;
    let is_empty = recording.stop_position == Some(start);
    if is_empty || !(Position::ZERO..=position).contains(&start) {
        return None;
    }
    let first = start - start.0.checked_rem(recording.term_length as i64)?;
    Some(position - (position - first).checked_rem(recording.segment_length as i64)?)
}

/// The segment that an active recording had reached. Blank ones after it are removed, since they stop an extension.
fn last_segment(directory: &Path, recording: &Entry, bases: &[Position]) -> io::Result<Option<Position>> {
    let path = |base: Position| directory.join(format!("{}-{base}.rec", recording.id));
    let is_detached = |&base: &Position| recording.start_position - base >= recording.segment_length as i64;
    let bases = &bases[bases.partition_point(is_detached)..];
    let Some(mut last) = bases.len().checked_sub(1) else { return Ok(None) };
    while last > 0 && segment::is_blank(&path(bases[last]))? {
        if Segment::open(&path(bases[last - 1]), bases[last - 1], recording)?.is_full()? {
            break;
        }
        fs::remove_file(path(bases[last]))?;
        last -= 1;
    }
    Ok(Some(bases[last]))
}

fn list_segments(directory: &Path) -> io::Result<Segments> {
    let mut segments = Segments::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        if let Some((id, base)) = name.to_str().and_then(|name| id_and_position(name.strip_suffix(".rec")?, '-')) {
            segments.entry(id).or_default().push(base);
        }
    }
    segments.values_mut().for_each(|bases| bases.sort_unstable());
    Ok(segments)
}

fn id_and_position(text: &str, separator: char) -> Option<(RecordingId, Position)> {
    let (id, position) = text.split_once(separator)?;
    Some((id.parse().ok()?, position.parse().ok().filter(|&position| position >= Position::ZERO)?))
}

/// What `UNCHECKED_FILE` holds. None if it is missing or damaged.
fn read_unchecked(directory: &Path) -> Option<HashMap<RecordingId, Position>> {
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

/// Syncs `directory` and its parents. Aeron syncs what is in the directory, but a power cut could still take a new
/// directory itself.
fn sync_way_to(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()?;
    for parent in directory.canonicalize()?.ancestors().skip(1) {
        // A parent that cannot be read or synced was not made by this tool.
        _ = File::open(parent).and_then(|parent| parent.sync_all());
    }
    Ok(())
}
