//! Small files in the temporary directory, by which one user's Archives and runs of the tool on one host learn of each other.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use xxhash_rust::xxh3::xxh3_64;

/// Opens the file that `command` has for `subject`, and makes it if need be. An error names its path.
pub fn open(command: &str, subject: &[u8]) -> io::Result<File> {
    let user = fs::metadata("/proc/self").map_or(0, |process| process.uid());
    let path = std::env::temp_dir().join(format!("aconn-{command}-{user}-{:x}", xxh3_64(subject)));
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let opened = options.open(&path).and_then(|file| match file.metadata()?.uid() == user {
        true => Ok(file),
        false => Err(io::Error::new(ErrorKind::PermissionDenied, "it is another user's")),
    });
    opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}
