//! What must stay: what a checkpoint has not read, what a standby does not hold, and a producer's last message.

use crate::archives::{Archives, find, list};
use crate::attach::Attachment;
use crate::checkpoint::file::{self, Saved, refuse};
use crate::failure::{Exit, Failure, Result};
use crate::standby::find_fork;
use aconn_archives::purge::Plan;
use aconn_archives::{Holdings, Listed, replicate};
use aconn_base::config::ArchiveConfig;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::BlockingArchive;
use aconn_protocol::archive::Alias;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

struct Standby {
    address: String,
    archive: BlockingArchive,
    listing: Vec<Listed>,
    /// The ids of each recording and copy that are to be compared before the copy is relied on.
    doubtful: BTreeSet<(RecordingId, RecordingId)>,
}

pub struct Guards<'a> {
    archives: &'a Archives,
    archive: &'a BlockingArchive,
    /// The recordings of the streams that are purged, and of the checkpoints' streams, in the order of their ids.
    pub listing: Vec<Listed>,
    checkpoints: Vec<(&'a PathBuf, Saved)>,
    standbys: Vec<Standby>,
}

impl<'a> Guards<'a> {
    /// Checkpoints and copies only move on, so they are read before the recordings are.
    pub fn read(
        archives: &'a Archives,
        attachment: &Attachment,
        archive: &'a BlockingArchive,
        files: &'a [PathBuf],
    ) -> Result<Self> {
        let checkpoints =
            files.iter().map(|path| Ok((path, file::load_existing(path)?))).collect::<Result<Vec<_>>>()?;
        let connect = |index| {
            let (archive, address) = (archives.connect(attachment, index)?, archives.configs[index].address());
            Ok(Standby { address, listing: list(&archive, archives.stream_id())?, archive, doubtful: BTreeSet::new() })
        };
        let mut standbys = (1..archives.configs.len()).map(connect).collect::<Result<Vec<_>>>()?;
        let sessions = Vec::from_iter([archive].into_iter().chain(standbys.iter().map(|standby| &standby.archive)));
        match BlockingArchive::find_alias(&sessions)? {
            None => {}
            Some(Alias(0, second)) => return Err(refuse_own_standby(&archives.configs[second])),
            Some(Alias(first, second)) => {
                let [first, second] = [first, second].map(|index| archives.configs[index].address());
                return Err(Exit::Usage.because(format_args!("the standbys on {first} and {second} are one Archive")));
            }
        }
        let mut listing = list(archive, archives.stream_id())?;
        if let Some(purged) = archives.stream_id() {
            let streams = BTreeSet::from_iter(checkpoints.iter().map(|(_, saved)| saved.stream_id));
            for stream_id in streams.into_iter().filter(|&stream_id| stream_id != purged) {
                listing.extend(list(archive, Some(stream_id))?);
            }
            listing.sort_by_key(|listed| listed.recording.id);
        }
        for standby in &mut standbys {
            standby.doubtful.extend(replicate::doubtful_copies(&listing, &standby.listing));
        }
        Ok(Self { archives, archive, listing, checkpoints, standbys })
    }

    /// A plan that keeps all that must stay.
    pub fn plan(&self) -> Result<Plan<'_>> {
        let mut plan = Plan::new(&self.listing, self.archive.can_update_channels());
        for (path, saved) in &self.checkpoints {
            if let file::Point::Plain(_) = saved.point {
                let holdings = Holdings::of(saved.scope(), [Some(&self.listing[..])]);
                saved.point.check_session(&holdings).map_err(|cause| refuse(path, cause))?;
            }
            let reason = format!("{} has not read it", path.display());
            plan.keep_unread(saved.scope(), saved.point.origin(), &reason).map_err(|refusal| refuse(path, refusal))?;
        }
        for Standby { address, listing, .. } in &self.standbys {
            plan.keep_uncopied(listing, &format!("the standby on {address} does not hold it"));
        }
        for recordings in plan.producers().iter().filter(|all| all.iter().any(|it| self.archives.is_chosen(it))) {
            for listed in recordings {
                let last_term = last_term_with_message(self.archive, listed)?;
                let reason = "it has a producer's last message, or came after that";
                plan.keep(listed.recording.id, last_term.unwrap_or(Position::ZERO), reason);
                self.keep_alive()?;
                if last_term.is_some() {
                    break;
                }
            }
        }
        Ok(plan)
    }

    pub fn keep_alive(&self) -> Result<()> {
        self.standbys.iter().try_for_each(|standby| Ok(standby.archive.keep_alive()?))
    }

    /// Why a standby's copy of `original` is no copy after all, if it is not.
    pub fn find_fork(&self, original: &Listed) -> Result<Option<String>> {
        let id = original.recording.id;
        for Standby { address, archive, listing, doubtful } in &self.standbys {
            let pairs = doubtful.range((id, RecordingId::MIN)..=(id, RecordingId::MAX));
            for copy in pairs.filter_map(|&(_, copy_id)| find(listing, copy_id)) {
                if let Some(fork) = find_fork([self.archive, archive], original, copy)? {
                    return Ok(Some(format!("on {address}, {fork}")));
                }
            }
        }
        Ok(None)
    }
}

fn refuse_own_standby(standby: &ArchiveConfig) -> Failure {
    Exit::Usage.because(format_args!("the standby on {} is the Archive that is to be purged", standby.address()))
}

/// Where the term of its last whole message starts.
fn last_term_with_message(archive: &BlockingArchive, listed: &Listed) -> Result<Option<Position>> {
    let mut end = listed.end;
    while end > listed.recording.start_position {
        let (start, mut has_message) = (listed.recording.term_start(end - 1), false);
        archive.scan(listed.recording.id, start..end, |frame| {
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
