//! The checkpoint file of `aconn sub`.

use super::identity::{self, Identity};
use crate::failure::{Exit, Failure, Result};
use aeron_connector::config::{Bounded, Channel, Connection, SourceConfig};
use aeron_connector::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_MESSAGE_SKIPPED, Event};
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
const MAX_FILE_BYTES: u64 = 16 * 1024;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Checkpoint {
    version: u64,
    channel: Channel,
    stream_id: i32,
    recording_id: Bounded<0, { i64::MAX }>,
    start_position: i64,
    /// Tells this recording from one that has the same id in another Archive.
    session_id: Option<i32>,
    /// These do so where the publisher chooses its session id. A file may lack them.
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_term_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_timestamp: Option<i64>,
}

pub struct CheckpointFile {
    path: PathBuf,
    connection: Connection,
    saved: Option<Checkpoint>,
    /// The last event that was written out.
    reached: Option<Event>,
    _lock: File,
}

fn refuse(path: &Path, cause: impl Display) -> Failure {
    Exit::Checkpoint.because(format_args!("checkpoint {}: {cause}", path.display()))
}

impl CheckpointFile {
    /// Takes the file for this process, and points `config` at what it holds, if it exists.
    pub fn resume(path: &Path, config: &mut SourceConfig) -> Result<Self> {
        if !config.uses_archive() {
            return Err(Exit::Usage.because("--checkpoint needs the Archive: add --mode archive or --mode catch_up"));
        }
        // Saving replaces the file, and should not replace a link to it.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| refuse(path, error))?;
        let lock = File::create(beside(&path, ".lock"));
        let lock = lock.map_err(|error| refuse(&path, format_args!("cannot write in its directory: {error}")))?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => refuse(&path, "another aconn sub is using it"),
            fs::TryLockError::Error(error) => refuse(&path, error),
        })?;
        let saved = load(&path).map_err(|cause| refuse(&path, cause))?;
        let (channel, stream_id) = (config.channel.clone(), config.stream_id.int());
        if let Some(saved) = &saved {
            if saved.stream_id != stream_id || !saved.channel.same_route(&channel) {
                let (its, ours) = (format!("{} stream {}", saved.channel, saved.stream_id), &channel);
                return Err(refuse(&path, format_args!("it is of {its}, not {ours} stream {stream_id}")));
            }
            config.recording_id = Some(saved.recording_id);
            config.start_position = Some(Bounded(saved.start_position));
        }
        Ok(Self { path, connection: config.connection(), saved, reached: None, _lock: lock })
    }

    /// Refuses a checkpoint of another Archive, whose position means nothing here. No message need follow it.
    pub fn verify_recording(&self) -> Result<()> {
        let Some(saved) = &self.saved else { return Ok(()) };
        // The source decides what a recording that has gone means.
        let Some(found) = identity::look_up(&self.connection, saved.recording_id.0)? else { return Ok(()) };
        self.compare(saved, "sessionId", saved.session_id, found.session_id)?;
        self.compare(saved, "initialTermId", saved.initial_term_id, found.initial_term_id)?;
        self.compare(saved, "startTimestamp", saved.start_timestamp, found.start_timestamp)
    }

    /// The Archive may also be replaced while it is being read.
    pub fn verify(&self, event: &Event) -> Result<()> {
        match &self.saved {
            Some(saved) if saved.recording_id.0 == event.recording_id && event.kind == ACONN_EVENT_MESSAGE => {
                self.compare(saved, "sessionId", saved.session_id, event.session_id)
            }
            _ => Ok(()),
        }
    }

    fn compare<T: Display + PartialEq>(&self, saved: &Checkpoint, key: &str, kept: Option<T>, found: T) -> Result<()> {
        let Some(kept) = kept.filter(|kept| *kept != found) else { return Ok(()) };
        let id = saved.recording_id.0;
        Err(refuse(
            &self.path,
            format_args!(
                "it is of another publisher: its {key} is {kept}, but that of recording {id} is {found}. If the \
                 Archive was replaced, delete the file; if the recording was extended, take {key} out of it"
            ),
        ))
    }

    /// What the file keeps of a recording besides its session id. The Archive is asked once for each.
    fn marks_of(&self, recording_id: i64) -> (Option<i32>, Option<i64>) {
        if let Some(saved) = self.saved.as_ref().filter(|saved| saved.recording_id.0 == recording_id) {
            return (saved.initial_term_id, saved.start_timestamp);
        }
        // A checkpoint without them is better than none.
        let found = identity::look_up(&self.connection, recording_id).ok().flatten();
        let marks = |found: Identity| (Some(found.initial_term_id), found.is_pinned.then_some(found.start_timestamp));
        found.map_or((None, None), marks)
    }

    /// Call it once the event has been written out.
    pub fn advance(&mut self, event: &Event) {
        // The first notice says where reading began. Kept, it stops a later run from beginning at a later recording.
        let is_start = self.saved.is_none() && self.reached.is_none() && event.kind != ACONN_EVENT_MESSAGE_SKIPPED;
        if event.recording_id >= 0 && (event.kind == ACONN_EVENT_MESSAGE || is_start) {
            self.reached = Some(*event);
        }
    }

    /// `secure_output` runs first, so that after a power cut the checkpoint is not ahead of the output.
    pub fn save(&mut self, secure_output: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(event) = self.reached.take() else { return Ok(()) };
        secure_output()?;
        let (initial_term_id, start_timestamp) = self.marks_of(event.recording_id);
        let checkpoint = Checkpoint {
            version: VERSION,
            channel: self.connection.channel.clone(),
            stream_id: self.connection.stream_id,
            recording_id: Bounded(event.recording_id),
            start_position: event.position,
            session_id: Some(event.session_id),
            initial_term_id,
            start_timestamp,
        };
        store(&self.path, &checkpoint).map_err(|error| refuse(&self.path, format_args!("cannot save it: {error}")))?;
        self.saved = Some(checkpoint);
        Ok(())
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn load(path: &Path) -> Result<Option<Checkpoint>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
        Ok(_) => {}
        // A link to nowhere is more likely a missing volume than a first run.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        Err(error) => return Err(format!("cannot read it: {error}")),
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let damaged = |cause: &dyn Display| format!("it is damaged ({cause}). Restore it, or delete it to start afresh");
    let document: serde_json::Value = serde_json::from_slice(json).map_err(|error| damaged(&error))?;
    match document["version"].as_u64() {
        Some(VERSION) => serde_json::from_slice(json).map(Some).map_err(|error| damaged(&error)),
        Some(newer @ VERSION..) => Err(format!("it is version {newer}, and this aconn reads {VERSION}: upgrade aconn")),
        _ => Err(damaged(&"it has no valid version")),
    }
}

fn store(path: &Path, checkpoint: &Checkpoint) -> io::Result<()> {
    let draft_path = beside(path, ".tmp");
    let mut draft = File::create(&draft_path)?;
    draft.write_all((serde_json::to_string(checkpoint)? + "\n").as_bytes())?;
    draft.sync_all()?;
    fs::rename(draft_path, path)?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}
