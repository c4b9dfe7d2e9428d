//! The checkpoint file. It is a stored format: every version that was released stays readable.

use crate::failure::{Exit, Failure};
use aconn_archives::log_token::{LogFlaw, LogToken};
use aconn_archives::token::{Flaw, Token};
use aconn_archives::{Holdings, Origin, Scope};
use aconn_base::config::{Bounded, Channel, Members};
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::ids::{Position, RecordingId, SessionId, StreamId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const VERSION: u64 = 2;
const MAX_FILE_BYTES: u64 = 4 * ACONN_CHECKPOINT_MAX as u64;

pub const NOT_OF_A_LOG: &str = "it is of a channel's stream, and not of a sequencer or a cluster's log";

pub enum Stored {
    Stream(Saved),
    Log(SavedLog),
}

/// The checkpoint of a source with `sequencer` or `clusterLog`.
pub struct SavedLog {
    /// As they were when it was saved. A bare token has none.
    pub members: Option<Members>,
    pub token: LogToken,
}

impl SavedLog {
    /// The key that its source names the members with.
    pub fn key(&self) -> &'static str {
        if self.token.stream_ids.is_empty() { "clusterLog" } else { "sequencer" }
    }
}

pub struct Saved {
    /// A bare token has neither a version nor a channel.
    pub version: Option<u64>,
    pub channel: Option<Channel>,
    pub stream_id: StreamId,
    pub point: Point,
}

pub enum Point {
    Token(Token),
    Plain(PlainCheckpoint),
}

impl Saved {
    /// The recordings that its source can have read, as far as the file tells.
    pub fn scope(&self) -> Scope {
        self.channel.as_ref().map_or(Scope::of_stream(self.stream_id), |it| Scope::of_channel(it, self.stream_id))
    }
}

impl Point {
    pub fn origin(&self) -> Origin<'_> {
        match self {
            Self::Token(token) => Origin::Token(token),
            Self::Plain(plain) => Origin::Recording(plain.recording_id, Some(plain.position)),
        }
    }

    /// Refuses a file of version 1 whose recording id is another session's on the first Archive.
    pub fn check_session(&self, holdings: &Holdings) -> Result<(), String> {
        let Self::Plain(plain) = self else { return Ok(()) };
        holdings.piece(0, plain.recording_id).map_or(Ok(()), |piece| plain.check_session(piece.recording.session_id))
    }
}

/// What version 1 holds.
#[derive(Clone, Copy)]
pub struct PlainCheckpoint {
    pub recording_id: RecordingId,
    pub position: Position,
    /// Tells this recording from one that has the same id in another Archive.
    pub session_id: Option<SessionId>,
}

impl PlainCheckpoint {
    /// `found` is the session of the recording that has its id.
    pub fn check_session(&self, found: SessionId) -> Result<(), String> {
        let Some(kept) = self.session_id.filter(|&kept| kept != found) else { return Ok(()) };
        Err(format!(
            "it is of session {kept}, but recording {} is of session {found}. If the Archive was replaced, delete the \
             file; if the recording was extended, take sessionId out of it",
            self.recording_id
        ))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Version1 {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    channel: Channel,
    stream_id: StreamId,
    recording_id: Bounded<0, { i64::MAX }>,
    start_position: Position,
    session_id: Option<SessionId>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Version2 {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    channel: Channel,
    stream_id: StreamId,
    token: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OfLog {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    members: Members,
    token: String,
}

pub fn refuse(path: &Path, cause: impl Display) -> Failure {
    Exit::Checkpoint.because(format_args!("checkpoint {}: {cause}", path.display()))
}

pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Takes the file for this process, for as long as the result is kept.
pub fn lock(path: &Path) -> Result<File, Failure> {
    let lock = File::create(beside(path, ".lock"));
    let lock = lock.map_err(|error| refuse(path, format_args!("cannot write in its directory: {error}")))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(fs::TryLockError::WouldBlock) => Err(refuse(path, "another aconn sub is using it")),
        Err(fs::TryLockError::Error(error)) => Err(refuse(path, error)),
    }
}

pub fn load_existing(path: &Path) -> Result<Saved, Failure> {
    match load_any_existing(path)? {
        Stored::Stream(saved) => Ok(saved),
        Stored::Log(saved) => Err(refuse(path, format_args!("it is of a source with {}", saved.key()))),
    }
}

pub fn load_any_existing(path: &Path) -> Result<Stored, Failure> {
    load(path)?.ok_or_else(|| refuse(path, "there is no such file"))
}

/// None if there is no such file.
pub fn load(path: &Path) -> Result<Option<Stored>, Failure> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
        Ok(_) => parse(&bytes).map(Some).map_err(|cause| refuse(path, cause)),
        // A link to nowhere is more likely a missing volume than a first run.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(refuse(path, format_args!("cannot read it: {error}"))),
    }
}

fn damaged(cause: impl Display) -> String {
    format!("it is damaged ({cause}). Restore it, or delete it to start afresh")
}

fn parse(bytes: &[u8]) -> Result<Stored, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text: save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    let file = serde_json::from_str::<OfLog>(text).ok();
    let (members, token) = file.map_or((None, text.to_owned()), |file| (Some(file.members), file.token));
    match token.parse() {
        Err(LogFlaw::NoToken) if members.is_none() => parse_of_stream(text).map(Stored::Stream),
        Err(flaw @ LogFlaw::Version(_)) => Err(flaw.to_string()),
        token => Ok(Stored::Log(SavedLog { members, token: token.map_err(damaged)? })),
    }
}

fn parse_of_stream(text: &str) -> Result<Saved, String> {
    let token = |text: &str| match text.parse::<Token>() {
        Err(flaw @ Flaw::Version(_)) => Err(flaw.to_string()),
        parsed => parsed.map_err(damaged),
    };
    if !text.starts_with('{') {
        let token = token(text)?;
        return Ok(Saved { version: None, channel: None, stream_id: token.stream_id, point: Point::Token(token) });
    }
    let version = serde_json::from_str::<serde_json::Value>(text).map_err(damaged)?["version"].as_u64();
    let (channel, stream_id, point) = match version {
        Some(1) => {
            let Version1 { channel, stream_id, recording_id, start_position: position, session_id, .. } =
                serde_json::from_str(text).map_err(damaged)?;
            (
                channel,
                stream_id,
                Point::Plain(PlainCheckpoint { recording_id: RecordingId(recording_id.0), position, session_id }),
            )
        }
        Some(VERSION) => {
            let file: Version2 = serde_json::from_str(text).map_err(damaged)?;
            (file.channel, file.stream_id, Point::Token(token(&file.token)?))
        }
        Some(newer @ VERSION..) => {
            return Err(format!("it is version {newer}, and this aconn reads up to {VERSION}: upgrade aconn"));
        }
        _ => return Err(damaged("it has no valid version")),
    };
    Ok(Saved { version, channel: Some(channel), stream_id, point })
}

pub fn store(path: &Path, channel: &Channel, stream_id: StreamId, token: &str) -> io::Result<()> {
    let contents = serde_json::json!({"version": VERSION, "channel": channel, "streamId": stream_id, "token": token});
    replace(path, contents)
}

pub fn store_of_log(path: &Path, members: &Members, token: &str) -> io::Result<()> {
    replace(path, serde_json::json!({"version": VERSION, "members": members, "token": token}))
}

/// Makes `contents` the file's one line, atomically.
pub fn replace(path: &Path, contents: impl Display) -> io::Result<()> {
    let draft_path = beside(path, ".tmp");
    let mut draft = File::create(&draft_path)?;
    draft.write_all(format!("{contents}\n").as_bytes())?;
    draft.sync_all()?;
    fs::rename(draft_path, path)?;
    path.parent().map_or(Ok(()), |directory| File::open(directory)?.sync_all())
}
