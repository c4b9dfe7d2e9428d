//! Directories that are removed however a run ends.
//!
//! Every process that uses one holds its lock. The run removes it, or else a sweeper that has been waiting for that
//! lock. If both are killed, the next run does.

use aconn_base::os::this_user;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "aconn-bench-";
/// Tells a scratch directory from one that a user has given such a name. It is made once the lock is held.
const MARKER: &str = ".aconn-bench-scratch";

pub struct Scratch {
    pub path: PathBuf,
    pub lock: File,
}

impl Scratch {
    pub fn make_in(parent: &Path) -> io::Result<Self> {
        remove_abandoned(parent);
        let private = fs::Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        let lock = File::open(directory.path())?;
        lock.lock()?;
        File::create(directory.path().join(MARKER))?;
        Ok(Self { path: directory.keep(), lock })
    }

    pub fn remove(&self) -> io::Result<()> {
        remove(&self.path)
    }
}

/// Waits until no process uses the directory, and removes it.
pub fn sweep(path: &Path) -> io::Result<()> {
    let lock = File::open(path)?;
    lock.lock()?;
    remove(path)
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|facts| facts.is_dir() && facts.uid() == this_user())
            && entry.path().join(MARKER).exists();
        if is_ours && File::open(entry.path()).is_ok_and(|lock| lock.try_lock().is_ok()) {
            _ = remove(&entry.path());
        }
    }
}

/// Refuses a directory with no marker. The marker goes last, so that another process can finish what this one began.
fn remove(path: &Path) -> io::Result<()> {
    path.join(MARKER).symlink_metadata()?;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else if entry.file_name() != MARKER {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_file(path.join(MARKER))?;
    fs::remove_dir(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_scratch_directories_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let users = parent.path().join("aconn-bench-results");
        fs::create_dir(&users).unwrap();
        fs::write(users.join("monday.json"), "{}").unwrap();
        let [in_use, abandoned] = [(); 2].map(|()| Scratch::make_in(parent.path()).unwrap());
        fs::create_dir_all(abandoned.path.join("driver/images")).unwrap();
        abandoned.lock.unlock().unwrap();

        Scratch::make_in(parent.path()).unwrap().remove().unwrap();
        assert!(sweep(&users).is_err());
        assert!(!abandoned.path.exists() && in_use.path.exists() && users.join("monday.json").exists());
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 2);
    }
}
