//! A source's sessions with its Archives.

use super::archive_set::ArchiveSet;
use super::entry::Entry;
use aconn_base::config::{ArchiveConfig, Channel, Connection, invalid};
use aconn_base::report::{AnyReport, Topic};
use aconn_protocol::{Archive, Client, Fault, Outcome};

pub(super) enum Archives {
    /// With `archive`. Its faults are the source's, and its catalogue is the one that the lanes read.
    One(Option<Archive>),
    Set(Box<ArchiveSet>),
}

/// One recording on an Archive that answers.
#[derive(Clone, Copy)]
pub(super) struct RecordingCopy<'a> {
    /// The Archive's place in `archives`.
    pub index: usize,
    pub archive: &'a Archive,
    pub entry: &'a Entry,
}

impl Archives {
    pub fn new(connection: &Connection) -> Self {
        if connection.archives.is_empty() { Self::One(None) } else { Self::Set(Box::new(ArchiveSet::new(connection))) }
    }

    pub fn only(&self) -> Option<&Archive> {
        if let Self::One(session) = self { session.as_ref() } else { None }
    }

    pub fn set(&mut self) -> Option<&mut ArchiveSet> {
        if let Self::Set(set) = self { Some(set) } else { None }
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Archive> {
        let set = if let Self::Set(set) = self { Some(set.sessions()) } else { None };
        self.only().into_iter().chain(set.into_iter().flatten())
    }

    /// False once the session has been given up.
    pub fn holds(&self, session: &Archive) -> bool {
        self.sessions().any(|open| open.is_same_session(session))
    }

    /// Whether one of several may hold what the others lack.
    pub fn has_silent(&self) -> bool {
        matches!(self, Self::Set(set) if set.silent().next().is_some())
    }

    pub fn close(&mut self) {
        match self {
            Self::One(session) => *session = None,
            Self::Set(set) => set.close(),
        }
    }
}

/// True once `session` is open.
pub(super) fn poll_session(session: &Archive, report: &AnyReport) -> Outcome<bool> {
    let is_open = session.poll()?;
    if let Some(complaint) = session.take_complaint() {
        report.warn(Topic::Replay, format_args!("the Archive said: {complaint}"));
    }
    Ok(is_open)
}

/// The session with a source's only Archive, once it is open. It checks the source's `replay_channel` if given one.
pub(super) fn connect_only(
    session: &mut Option<Archive>,
    client: &Client,
    connection: &Connection,
    replay_channel: Option<&Channel>,
    report: &AnyReport,
) -> Outcome<Option<Archive>> {
    let ArchiveConfig { replay_channel: own_channel, .. } = &connection.archive;
    let archive = session.get_or_insert_with(|| Archive::connect(client, &connection.archive));
    if !poll_session(archive, report)? {
        return Ok(None);
    }
    if let Some(channel) = replay_channel {
        check_usable(archive, connection, Some(own_channel.as_ref().unwrap_or(channel)))?;
    }
    Ok(Some(archive.clone()))
}

pub(super) fn check_usable(archive: &Archive, connection: &Connection, replay_channel: Option<&Channel>) -> Outcome {
    archive.check_room_for(&connection.channel, connection.stream_id)?;
    if replay_channel.is_some_and(Channel::is_ipc) && !archive.is_local() {
        return Err(Fault::Handle(invalid(
            "the Archive is on another media driver, so it cannot replay over IPC. Set replayChannel to an address of \
             this host that it can reach, such as aeron:udp?endpoint=127.0.0.1:0",
        )));
    }
    Ok(())
}
