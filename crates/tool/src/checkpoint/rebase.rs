//! `aconn checkpoint --rebase`: a checkpoint that the Archives take, in the place of one that they do not.

use super::file::{self, Saved, beside, refuse};
use crate::console::say;
use crate::failure::Result;
use aconn_archives::checkpoint::{self, Choice};
use aconn_archives::{Holdings, Origin};
use aconn_base::ids::RecordingId;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Rebase {
    /// Read all that the checkpoint does not show to be read, which may repeat messages
    #[value(alias = "repeats")]
    Repeat,
    /// Pass over all that it does not show to be unread, with a GAP
    Gap,
}

pub struct Target {
    choice: Choice,
    /// The file to replace, and its lock. None if the checkpoint comes on standard input or by another pipe.
    file: Option<(PathBuf, File)>,
}

impl Target {
    /// Call it before the file is read, so that no `aconn sub` can move the checkpoint on in between.
    pub fn take(path: &Path, choice: Rebase) -> Result<Self> {
        let choice = match choice {
            Rebase::Repeat => Choice::Repeat,
            Rebase::Gap => Choice::Gap,
        };
        let is_descriptor = ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name));
        // A link stays, and the file that it leads to is replaced.
        let path = path.canonicalize().ok().filter(|path| path.is_file() && !is_descriptor);
        Ok(Self { choice, file: path.map(|path| file::lock(&path).map(|lock| (path, lock))).transpose()? })
    }

    /// Gives the new token.
    pub fn rebase(self, saved: &Saved, mut holdings: Holdings) -> Result<String> {
        // An id that is now another session's shows nothing, just as one that the Archive has never had.
        let origin = match saved.point.check_session(&holdings) {
            Ok(()) => saved.point.origin(),
            Err(_) => Origin::Recording(RecordingId::MAX, None),
        };
        let token = checkpoint::rebase(&mut holdings, origin, self.choice).to_string();
        if self.choice == Choice::Repeat {
            say(
                "the new token may repeat messages: those that are in doubt now, and old ones that are copied back later",
            );
        }
        let Some((path, _lock)) = self.file else { return Ok(token) };
        let old = beside(&path, ".before-rebase");
        let stored = fs::copy(&path, &old).and_then(|_| match &saved.channel {
            Some(channel) => file::store(&path, channel, saved.stream_id, &token),
            None => file::replace(&path, &token),
        });
        let stored = stored.and_then(|()| fs::set_permissions(&path, old.metadata()?.permissions()));
        stored.map_err(|error| refuse(&path, format_args!("cannot save it: {error}")))?;
        say(format_args!("{} is rebased. What it held is in {}", path.display(), old.display()));
        Ok(token)
    }
}
