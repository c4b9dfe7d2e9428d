//! A media driver's `loss-report.dat`: the UDP data that it found missing, whether or not it was sent again.

use super::mapping::Mapping;
use super::names::LOSS_REPORT_FILE;
use aconn_base::ids::{SessionId, StreamId};
use rusteron_client::bindings::{AERON_LOSS_REPORTER_ENTRY_ALIGNMENT, aeron_loss_reporter_entry_t};
use std::mem::offset_of;
use std::path::Path;
use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::Acquire};

const OBSERVATIONS: usize = offset_of!(aeron_loss_reporter_entry_t, observation_count);
const BYTES: usize = offset_of!(aeron_loss_reporter_entry_t, total_bytes_lost);
const SESSION_ID: usize = offset_of!(aeron_loss_reporter_entry_t, session_id);
const STREAM_ID: usize = offset_of!(aeron_loss_reporter_entry_t, stream_id);
/// The channel and then the source, each after its length.
const TEXTS: usize = size_of::<aeron_loss_reporter_entry_t>();
const LENGTH_BYTES: usize = size_of::<i32>();
const ALIGNMENT: usize = AERON_LOSS_REPORTER_ENTRY_ALIGNMENT as usize;

/// All that one image has missed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub session_id: SessionId,
    pub stream_id: StreamId,
    pub channel: String,
    /// The sender's address.
    pub source: String,
    pub observations: i64,
    pub bytes: i64,
}

/// Oldest first. The report only grows, so an entry keeps its index. Empty if there is no file that can be read.
pub fn read(directory: &Path) -> Vec<Loss> {
    Mapping::open(&directory.join(LOSS_REPORT_FILE)).map_or(Vec::new(), |file| entries(&file))
}

fn entries(file: &Mapping) -> Vec<Loss> {
    let (mut losses, mut offset) = (Vec::new(), 0);
    while let Some((loss, end)) = entry(file, offset) {
        losses.push(loss);
        offset = end.next_multiple_of(ALIGNMENT);
    }
    losses
}

/// The entry at `offset`, and where it ends.
fn entry(file: &Mapping, offset: usize) -> Option<(Loss, usize)> {
    // Reading a page that a sparse file lacks is a SIGBUS if the file system is full.
    if offset + TEXTS > file.len() || file.prefault(offset..offset + TEXTS, false).is_err() {
        return None;
    }
    // The driver writes this last.
    let observations = Some(file.at::<AtomicI64>(offset + OBSERVATIONS).load(Acquire)).filter(|&count| count > 0)?;
    let (channel, end) = text(file, offset + TEXTS)?;
    let (source, end) = text(file, end.next_multiple_of(LENGTH_BYTES))?;
    let [session_id, stream_id] = [SESSION_ID, STREAM_ID].map(|at| file.at::<AtomicI32>(offset + at).load(Acquire));
    let bytes = file.at::<AtomicI64>(offset + BYTES).load(Acquire);
    Some((
        Loss {
            session_id: SessionId(session_id),
            stream_id: StreamId(stream_id),
            channel,
            source,
            observations,
            bytes,
        },
        end,
    ))
}

fn text(file: &Mapping, offset: usize) -> Option<(String, usize)> {
    let start = offset + LENGTH_BYTES;
    let room = file.len().checked_sub(start)?;
    let length = usize::try_from(file.at::<AtomicI32>(offset).load(Acquire)).ok().filter(|&length| length <= room)?;
    Some((String::from_utf8_lossy(&file.copy(start, length)).into_owned(), start + length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::sync::atomic::Ordering::Relaxed;

    proptest! {
        #![proptest_config(seeded::cases(2000))]
        #[test]
        fn any_bytes_give_no_more_than_the_file_holds(
            words in prop::collection::vec(prop_oneof![4 => -2..30, 1 => any::<i32>()], 1..96),
            spare in 0..4usize,
        ) {
            let file = Mapping::anonymous(4 * words.len() + spare);
            words.iter().enumerate().for_each(|(index, word)| file.at::<AtomicI32>(4 * index).store(*word, Relaxed));
            let length = |loss: &Loss| TEXTS + loss.channel.chars().count() + loss.source.chars().count();
            prop_assert!(entries(&file).iter().map(length).sum::<usize>() <= file.len());
        }
    }
}
