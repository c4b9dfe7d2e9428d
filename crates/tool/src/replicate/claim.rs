//! The right to have a standby make or extend a copy. That shows in its catalogue only some time later, and until then
//! another run of this tool on this host, or the same one restarted, would ask again. That would only make a second copy,
//! which sources read once, but it would take up room.

use crate::failure::{Exit, Result};
use aconn_base::config::ArchiveConfig;
use aconn_launcher::host_file;
use std::fs::{File, TryLockError};
use std::time::Duration;

/// By default an Archive gives up connecting to another after 10 seconds.
pub const LONGEST_START: Duration = Duration::from_secs(12);

/// A locked file, which is not empty while a request is under way.
pub struct Claim(File);

impl Claim {
    /// None while another run has it, or a request of one that was killed may yet be carried out.
    pub fn take(standby: &ArchiveConfig) -> Result<Option<Self>> {
        let refuse = |error| Exit::Failed.because(error).within("the file that guards against a second copy");
        let file = host_file::open("replicate", standby.address().as_bytes()).map_err(refuse)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(refuse(error)),
        }
        let facts = file.metadata().map_err(refuse)?;
        let age = facts.modified().map_err(refuse)?.elapsed().unwrap_or(Duration::MAX);
        Ok((facts.len() == 0 || age > LONGEST_START).then_some(Self(file)))
    }

    pub fn mark(&self, is_under_way: bool) -> Result<()> {
        let marked = self.0.set_len(0).and_then(|()| self.0.set_len(is_under_way.into()));
        marked.map_err(|error| Exit::Failed.because(error).within("the file that guards against a second copy"))
    }
}
