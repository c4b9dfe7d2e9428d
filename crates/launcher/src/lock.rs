//! A lock on a directory, which is made if need be, and removed again if the start is refused.

use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::os::{Access, Unforked};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Lock {
    // `made` is dropped before `file`, so that no directory is removed from under the lock's next holder.
    made: Made,
    file: Unforked<File>,
}

/// The directories that were made for a lock, the innermost first. Those that are still empty go with it.
struct Made(Vec<PathBuf>);

impl Drop for Made {
    fn drop(&mut self) {
        self.0.iter().for_each(|directory| _ = fs::remove_dir(directory));
    }
}

impl Lock {
    /// With `access`, a directory that is missing is made. None if another process keeps the lock.
    pub fn take(path: &Path, access: Option<Access>, patience: Duration) -> io::Result<Option<Self>> {
        let (path, mut made) = (&std::path::absolute(path)?, Vec::new());
        let mut backoff = Backoff::sleeping_until(Deadline::after(patience));
        loop {
            let file = match (Unforked::new(|| File::open(path)), access) {
                (Err(error), Some(access)) if error.kind() == ErrorKind::NotFound => {
                    made = path.ancestors().take_while(|step| !step.exists()).map(Path::to_owned).collect();
                    Unforked::new(|| access.make_directory(path))?
                }
                (opened, _) => opened?,
            };
            match file.try_lock() {
                // A driver removes its directory as it stops.
                Ok(()) if is_at(&file, path) => return Ok(Some(Self { made: Made(made), file })),
                Err(fs::TryLockError::Error(error)) => return Err(error),
                _ if !backoff.pause() => return Ok(None),
                _ => {}
            }
        }
    }

    /// The file that holds the lock, and the directories that were made, which now stay.
    pub fn keep(mut self) -> (Unforked<File>, Vec<PathBuf>) {
        (self.file, std::mem::take(&mut self.made.0))
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |facts: io::Result<fs::Metadata>| facts.ok().map(|facts| (facts.dev(), facts.ino()));
    identity(file.metadata()) == identity(path.metadata())
}
