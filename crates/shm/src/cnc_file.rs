//! Opens a driver's `cnc.dat`, which may be unfinished or have holes.

use super::cnc::{Cnc, FILE_NAME, VERSION, unready};
use super::counters::{DESCRIPTION_LENGTH, VALUE_LENGTH};
use super::mapping::Mapping;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

impl Cnc {
    /// Fails unless a driver has finished writing the file. That driver may have died since.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(directory.join(FILE_NAME))?;
        // A driver that starts on a full file system leaves holes in the file, and to touch one there is a SIGBUS.
        let mut version = [0; 4];
        file.read_at(&mut version, VERSION as u64)?;
        if version == [0; 4] {
            return Err(unready());
        }
        let (cnc, facts) = (Self::over(Mapping::of(&file)?, directory)?, file.metadata()?);
        if facts.blocks() * 512 < facts.len() {
            cnc.prefault_what_is_in_use().map_err(|error| match error.raw_os_error() {
                Some(libc::EFAULT) => io::Error::from_raw_os_error(libc::ENOSPC),
                _ => error,
            })?;
        }
        Ok(cnc)
    }

    /// The commands, the responses, and the counters up to the first that is unused. Most of the file lies beyond that.
    fn prefault_what_is_in_use(&self) -> io::Result<()> {
        self.mapping.prefault(0..self.counter_descriptions.start, false)?;
        let mut counters = self.counters();
        for id in 0..self.counter_capacity() {
            for (section, length) in
                [(&self.counter_descriptions, DESCRIPTION_LENGTH), (&self.counter_values, VALUE_LENGTH)]
            {
                let start = section.start + id * length;
                self.mapping.prefault(start..start + length, false)?;
            }
            if counters.next().is_none() {
                break;
            }
        }
        Ok(())
    }
}
