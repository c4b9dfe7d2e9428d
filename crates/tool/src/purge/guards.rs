//! What must stay: what a checkpoint has not read, what a standby does not hold, and a producer's last message.

use super::plan::{Cut, Segments};
use crate::archives::{Archives, Held};
use crate::attach::Attachment;
use crate::checkpoint::file::{self, Point, Saved, refuse};
use crate::failure::{Exit, Failure, Result};
use crate::standby::{Index, find_fork};
use aconn_base::config::{ArchiveConfig, Channel};
use aconn_base::ids::{Position, RecordingId};
use aconn_core::sink::writing_order;
use aconn_protocol::{BlockingArchive, Recording};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// The most that may go of a recording that must not go whole.
pub struct Limit {
    pub cut: Option<Cut>,
    pub reason: String,
}

/// By recording id: the position from which it is kept, and why.
#[derive(Default)]
struct Needs(HashMap<RecordingId, (Position, String)>);

impl Needs {
    fn add(&mut self, recording: &Recording, position: Position, reason: &str) {
        if self.0.get(&recording.id).is_none_or(|(earlier, _)| position < *earlier) {
            self.0.insert(recording.id, (position, reason.to_owned()));
        }
    }
}

struct Standby {
    address: String,
    archive: BlockingArchive,
    copies: Vec<Held>,
}

pub struct Guards<'a> {
    archive: &'a BlockingArchive,
    pub recordings: Vec<Held>,
    standbys: Vec<Standby>,
    needs: Needs,
}

impl<'a> Guards<'a> {
    /// Checkpoints and copies only move on, so they are read before the recordings are.
    pub fn read(
        archives: &Archives,
        attachment: &Attachment,
        archive: &'a BlockingArchive,
        files: &[PathBuf],
    ) -> Result<Self> {
        let load = |path: &PathBuf| file::load(path)?.ok_or_else(|| refuse(path, "there is no such file"));
        let checkpoints = files.iter().map(load).collect::<Result<Vec<_>>>()?;
        let connect = |index| {
            let archive = archives.connect(attachment, index)?;
            Ok(Standby { address: archives.configs[index].address(), copies: archives.list(&archive)?, archive })
        };
        let standbys = (1..archives.configs.len()).map(connect).collect::<Result<Vec<_>>>()?;
        refuse_aliases(archives, attachment, archive, &standbys)?;
        let (recordings, mut needs) = (archives.list(archive)?, Needs::default());
        for (path, saved) in files.iter().zip(checkpoints) {
            let listed = archive.list(RecordingId::FIRST, Some(saved.stream_id))?;
            keep_unread(&mut needs, path, &saved, &listed)?;
        }
        standbys.iter().for_each(|standby| keep_uncopied(&mut needs, standby, &recordings));
        keep_last_messages(&mut needs, archive, recordings.iter().filter(|held| archives.is_chosen(held)))?;
        Ok(Self { archive, recordings, standbys, needs })
    }

    pub fn keep_alive(&self) -> Result<()> {
        self.standbys.iter().try_for_each(|standby| Ok(standby.archive.keep_alive()?))
    }

    /// None if all of it may go.
    pub fn limit(&self, held: &Held) -> Option<Limit> {
        let (position, reason) = self.needs.0.get(&held.recording.id)?;
        Some(Limit { cut: Segments::of(held).cut_before(*position), reason: reason.clone() })
    }

    /// Why a standby's copy of `held` is no copy after all, if it is not.
    pub fn find_fork(&self, held: &Held) -> Result<Option<String>> {
        for Standby { address, archive, copies } in &self.standbys {
            for copy in
                copies.iter().filter(|copy| copy.recording.is_same_publication(&held.recording, &Channel::default()))
            {
                if let Some(fork) = find_fork([self.archive, archive], held, copy)? {
                    return Ok(Some(format!("on {address}, {fork}")));
                }
            }
        }
        Ok(None)
    }
}

pub fn refuse_own_standby(standby: &ArchiveConfig) -> Failure {
    Exit::Usage.because(format_args!("the standby on {} is the Archive that is to be purged", standby.address()))
}

/// An Archive has several addresses, and would seem to hold a copy of all that it has. It numbers its sessions upwards from
/// a random start, so a session that was opened between two of its own, and has a number between theirs, is its own too.
fn refuse_aliases(
    archives: &Archives,
    attachment: &Attachment,
    archive: &BlockingArchive,
    standbys: &[Standby],
) -> Result<()> {
    if standbys.is_empty() {
        return Ok(());
    }
    let own = archive.control_session_id()..archives.connect(attachment, 0)?.control_session_id();
    let is_alias = |standby: &Standby| own.contains(&standby.archive.control_session_id());
    standbys.iter().position(is_alias).map_or(Ok(()), |index| Err(refuse_own_standby(&archives.configs[index + 1])))
}

fn keep_unread(needs: &mut Needs, path: &Path, saved: &Saved, listed: &[Recording]) -> Result<()> {
    let reason = format!("{} has not read it", path.display());
    // A source with a manual channel also reads the recordings of its destinations, which the file does not name.
    let channel = saved.channel.as_ref().filter(|channel| !channel.has_control_mode("manual"));
    let is_its = |it: &&Recording| channel.is_none_or(|channel| it.is_of(channel, saved.stream_id));
    let recordings = Vec::from_iter(listed.iter().filter(is_its));
    let token = match &saved.point {
        Point::Token(token) => token,
        Point::Plain(point) => {
            let found = recordings.iter().find(|recording| recording.id == point.recording_id);
            let found = found
                .ok_or_else(|| refuse(path, format_args!("the Archive has no recording {}", point.recording_id)))?;
            point.check_session(found.session_id).map_err(|cause| refuse(path, cause))?;
            needs.add(found, point.position, &reason);
            recordings.iter().filter(|it| it.id > found.id).for_each(|later| needs.add(later, Position::ZERO, &reason));
            return Ok(());
        }
    };
    let next_id = listed.last().map_or(RecordingId::FIRST, |last| last.id.next());
    let placement = token.place(&recordings, &saved.channel.clone().unwrap_or_default(), next_id);
    let placement = placement.map_err(|misfit| refuse(path, misfit))?;
    let (read, newest_id) = (HashSet::<&RecordingId>::from_iter(&placement.read), placement.found.keys().next_back());
    if placement.found.is_empty() && token.bookmarks.iter().any(|bookmark| bookmark.finished.is_none()) {
        return Err(refuse(path, "the Archive has none of the recordings that it is reading"));
    }
    for recording in recordings {
        let end = recording.stop_position.unwrap_or(Position::MAX);
        match placement.found.get(&recording.id) {
            // The newest recording that the token names is kept even if it is read: it shows that this is the token's Archive.
            Some(found) if found.finished.is_some() && found.position >= end && newest_id != Some(&recording.id) => {}
            Some(found) => needs.add(recording, found.last_frame.map_or(found.position, |frame| frame.start), &reason),
            None if read.contains(&recording.id) && !recording.is_active() => {}
            None => needs.add(recording, Position::ZERO, &reason),
        }
    }
    Ok(())
}

fn keep_uncopied(needs: &mut Needs, standby: &Standby, recordings: &[Held]) {
    let (copies, reason) =
        (Index::new(&standby.copies), format!("the standby on {} does not hold it", standby.address));
    for held in recordings {
        let mut ranges = Vec::from_iter(copies.of_same_publication(held).map(Held::positions));
        ranges.sort_by_key(|range| range.start);
        let extend = |end: Position, range: &std::ops::Range<Position>| {
            if range.start <= end { end.max(range.end) } else { end }
        };
        let copied_to = ranges.iter().fold(held.recording.start_position, extend);
        if copied_to < held.end || held.recording.is_active() {
            // Its last term is what the two are compared by, before the copy is extended.
            needs.add(&held.recording, held.recording.term_start(copied_to - 1), &reason);
        }
    }
}

fn keep_last_messages<'a>(
    needs: &mut Needs,
    archive: &BlockingArchive,
    recordings: impl Iterator<Item = &'a Held>,
) -> Result<()> {
    let mut newest_first = Vec::from_iter(recordings.filter(|held| held.recording.producer().is_some()));
    newest_first.sort_by_cached_key(|held| std::cmp::Reverse(writing_order(&held.recording)));
    let mut settled: Vec<&Recording> = Vec::new();
    for held @ Held { recording, .. } in newest_first {
        let channel = recording.channel.parse::<Channel>().unwrap_or_default().without(&["session-id"]);
        if settled
            .iter()
            .any(|other| other.producer() == recording.producer() && other.is_of(&channel, recording.stream_id))
        {
            continue;
        }
        let last_term = last_term_with_message(archive, held)?;
        needs.add(
            recording,
            last_term.unwrap_or(Position::ZERO),
            "it has a producer's last message, or came after that",
        );
        settled.extend(last_term.map(|_| recording));
    }
    Ok(())
}

/// Where the term of its last whole message starts.
fn last_term_with_message(archive: &BlockingArchive, held: &Held) -> Result<Option<Position>> {
    let mut end = held.end;
    while end > held.recording.start_position {
        let (start, mut has_message) = (held.recording.term_start(end - 1), false);
        archive.scan(held.recording.id, start..end, |frame| {
            has_message = frame.ends();
            if has_message { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if has_message {
            return Ok(Some(start));
        }
        end = start;
    }
    Ok(None)
}
