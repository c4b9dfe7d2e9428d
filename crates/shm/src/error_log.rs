//! A media driver's distinct errors, which it keeps in the last part of `cnc.dat`.

use super::cnc::Cnc;
use super::headers::{error_log_entry, length};
use super::mapping::Mapping;
use aconn_base::ids::EpochMillis;
use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicI64, Ordering::Acquire};

const ENTRY_LENGTH: usize = error_log_entry::LENGTH;
const COUNT: usize = error_log_entry::OBSERVATION_COUNT;
const LAST_MILLIS: usize = error_log_entry::LAST_OBSERVATION_TIMESTAMP;
const TEXT: usize = error_log_entry::SIZE;
const ALIGNMENT: usize = length::ERROR_LOG_RECORD_ALIGNMENT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverError {
    /// As the driver wrote it: a trace of several lines.
    pub text: String,
    pub count: i32,
    /// When it last happened.
    pub last_seen: EpochMillis,
}

/// In the order in which they first happened. The log only grows, so an error keeps its index.
pub fn read(cnc: &Cnc) -> Vec<DriverError> {
    entries(&cnc.mapping, cnc.errors.clone())
}

fn entries(file: &Mapping, section: Range<usize>) -> Vec<DriverError> {
    let length_at = |offset| file.at::<AtomicI32>(offset).load(Acquire) as u32 as usize;
    let Range { start: mut offset, end } = section;
    let mut errors = Vec::new();
    // Reading a page that a sparse file lacks is a SIGBUS if the file system is full.
    while offset.is_multiple_of(ALIGNMENT)
        && offset + TEXT <= end
        && file.prefault(offset..offset + TEXT, false).is_ok()
    {
        let length = length_at(offset + ENTRY_LENGTH);
        if length < TEXT || length > end - offset {
            break;
        }
        errors.push(DriverError {
            text: String::from_utf8_lossy(&file.copy(offset + TEXT, length - TEXT)).into_owned(),
            count: file.at::<AtomicI32>(offset + COUNT).load(Acquire),
            last_seen: EpochMillis(file.at::<AtomicI64>(offset + LAST_MILLIS).load(Acquire)),
        });
        offset += length.next_multiple_of(ALIGNMENT);
    }
    errors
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
            words in prop::collection::vec(prop_oneof![-8..80, any::<i32>()], 1..64),
        ) {
            let file = Mapping::anonymous(4 * words.len());
            words.iter().enumerate().for_each(|(index, word)| file.at::<AtomicI32>(4 * index).store(*word, Relaxed));
            let read: usize = entries(&file, 0..file.len()).iter().map(|error| TEXT + error.text.chars().count()).sum();
            prop_assert!(read <= 4 * words.len());
        }
    }
}
