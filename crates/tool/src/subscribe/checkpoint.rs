//! Keeps the checkpoint file of `aconn sub` in step with its output.

use crate::checkpoint::file::{self, PlainCheckpoint, Point, Stored, beside, refuse};
use crate::failure::{Exit, Failure, Result};
use aconn_archives::token::Token;
use aconn_base::config::{Bounded, Channel, Members, Publishers, SourceConfig};
use aconn_base::error::{Error, Status};
use aconn_base::event::{ACONN_CHECKPOINT_MAX, ACONN_EVENT_MESSAGE, ACONN_EVENT_MESSAGE_SKIPPED, Event};
use aconn_base::ids::StreamId;
use aconn_core::source::Source;
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct CheckpointFile {
    path: PathBuf,
    channel: Channel,
    stream_id: StreamId,
    /// Those of a source that reads a Cluster's log, which has no channel.
    members: Option<Members>,
    /// What a file of version 1 held.
    old_position: Option<PlainCheckpoint>,
    /// The token in the file, and the one that covers what has been written out. Either is empty if there is none.
    saved: String,
    reached: String,
    /// No message has been written since one was skipped. A run with a higher limit can still get that one.
    is_at_skip: bool,
    buffer: Vec<u8>,
    _lock: File,
}

impl CheckpointFile {
    /// Takes the file for this process, and points `config` at what it holds, if it exists.
    pub fn resume(path: &Path, config: &mut SourceConfig) -> Result<Self> {
        if !config.uses_archive() {
            return Err(Exit::Usage.because("--checkpoint needs the Archive: add --mode archive or --mode catch_up"));
        }
        // Saving replaces the file, and should not replace a link to it.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| refuse(path, error))?;
        let lock = file::lock(&path)?;
        let (channel, stream_id) = (config.channel.clone(), config.stream_id.id());
        let (mut saved, mut old_position) = (String::new(), None);
        let members = config.sequencer.clone().or(config.cluster_log.clone());
        let found = match (file::load(&path)?, &members) {
            (None, _) => None,
            (Some(Stored::Stream(found)), None) => Some(found),
            // Members move, so the token alone shows whether this is the same cluster.
            (Some(Stored::Log(found)), Some(_)) => {
                saved = found.token.to_string();
                config.checkpoint = Some(saved.clone());
                None
            }
            (Some(Stored::Stream(_)), Some(_)) => return Err(refuse(&path, file::NOT_OF_A_LOG)),
            (Some(Stored::Log(found)), None) => {
                return Err(refuse(&path, format_args!("it is of a source with {}, and this has none", found.key())));
            }
        };
        if let Some(found) = found {
            let its = found.channel.as_ref().unwrap_or(&channel);
            if found.stream_id != stream_id || !its.same_route(&channel) {
                let its = format!("{its} stream {}", found.stream_id);
                return Err(refuse(&path, format_args!("it is of {its}, not {channel} stream {stream_id}")));
            }
            match found.point {
                Point::Token(token) => saved = token.to_string(),
                Point::Plain(_) if config.publishers() == Publishers::Many => {
                    let advice = "To convert it, run once with --publishers one --count 0";
                    return Err(refuse(&path, format_args!("it is version 1, which is of one publisher. {advice}")));
                }
                Point::Plain(position) => old_position = Some(position),
            }
            config.checkpoint = old_position.is_none().then(|| saved.clone());
            config.recording_id = old_position.map(|it| Bounded(it.recording_id.0));
            config.start_position = old_position.map(|it| Bounded(it.position.0));
        }
        let (reached, buffer) = (saved.clone(), vec![0; ACONN_CHECKPOINT_MAX]);
        Ok(Self {
            path,
            channel,
            stream_id,
            members,
            old_position,
            saved,
            reached,
            is_at_skip: false,
            buffer,
            _lock: lock,
        })
    }

    /// Whether an earlier run had saved the file. Ask before the first save.
    pub fn existed(&self) -> bool {
        !self.saved.is_empty() || self.old_position.is_some()
    }

    pub fn journal_path(&self) -> PathBuf {
        beside(&self.path, ".writing")
    }

    /// The failure for a source that could not be created. It names the file if that is the cause.
    pub fn explain(&self, error: Error) -> Failure {
        if error.status != Status::BadCheckpoint || self.saved.is_empty() {
            return error.into();
        }
        let server = if self.members.is_some() { "cluster" } else { "Archive" };
        refuse(&self.path, format_args!("{error}. If the {server} was replaced, delete the file"))
    }

    /// Refuses a version 1 file of another Archive, whose position means nothing here. No message need follow it.
    pub fn verify(&mut self, source: &mut Source) -> Result<()> {
        let Some(old) = self.old_position else { return Ok(()) };
        let start = token(source, 0, &mut self.buffer)?.parse::<Token>().map_err(|flaw| refuse(&self.path, flaw))?;
        // A recording that has gone without a trace has no bookmark, and no session to compare.
        let found = start.bookmarks().into_iter().find(|it| it.recording_id == old.recording_id);
        found.map_or(Ok(()), |found| old.check_session(found.session_id)).map_err(|cause| refuse(&self.path, cause))
    }

    /// `events` are the first of the last poll, and have been written out.
    pub fn advance(&mut self, source: &mut Source, events: &[Event]) -> Result<()> {
        let written = events.iter().rposition(|event| event.kind == ACONN_EVENT_MESSAGE).map_or(0, |last| last + 1);
        if written == 0 && self.is_at_skip {
            return Ok(());
        }
        let skip = (written..events.len()).find(|&index| events[index].kind == ACONN_EVENT_MESSAGE_SKIPPED);
        self.is_at_skip = skip.is_some();
        token(source, skip.unwrap_or(events.len()), &mut self.buffer)?.clone_into(&mut self.reached);
        Ok(())
    }

    /// Moves on over the entries of a Cluster's log that gave no event, so that a quiet stream holds up no purge. All of
    /// the last poll has been written out.
    pub fn pass_quiet_entries(&mut self, source: &mut Source) -> Result<()> {
        if self.members.is_some() && !self.is_at_skip {
            token(source, usize::MAX, &mut self.buffer)?.clone_into(&mut self.reached);
        }
        Ok(())
    }

    /// `secure_output` runs first, so that after a power cut the checkpoint is not ahead of the output.
    pub fn save(&mut self, secure_output: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.reached == self.saved {
            return Ok(());
        }
        // A second sync can succeed though what the first failed to write is lost, so the checkpoint goes back.
        secure_output().inspect_err(|_| self.reached.clone_from(&self.saved))?;
        let stored = match &self.members {
            Some(members) => file::store_of_log(&self.path, members, &self.reached),
            None => file::store(&self.path, &self.channel, self.stream_id, &self.reached),
        };
        stored.map_err(|error| refuse(&self.path, format_args!("cannot save it: {error}")))?;
        self.saved.clone_from(&self.reached);
        Ok(())
    }
}

fn token<'a>(source: &mut Source, done: usize, buffer: &'a mut [u8]) -> Result<&'a str> {
    let length = source.checkpoint(done, buffer).map_err(|status| status.because(source.report().last_error()))?;
    Ok(str::from_utf8(&buffer[..length]).expect("a token is ASCII"))
}
