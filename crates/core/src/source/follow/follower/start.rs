//! Has the model say where a source starts, once that can be known, and refuses a checkpoint that cannot be right.

use super::fault::{FollowFault, Misplacement};
use super::lane::Provenance;
use crate::source::range::suitability;
use aconn_archives::token::Token;
use aconn_archives::watched::Catalogue;
use aconn_archives::{Next, Options, Origin, Reading, Refusal, Start, Tail};
use aconn_base::config::{Connection, Publishers, SourceConfig};
use aconn_base::error::Status;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::Supplier;
use aconn_protocol::{Fault, Outcome};

pub(super) struct Search<'a> {
    pub config: &'a SourceConfig,
    pub connection: &'a Connection,
    pub catalogue: &'a mut Catalogue,
    /// Why the Archives that are silent are so.
    pub faults: Fault,
    /// It has waited for `archive.timeoutMillis` since the catalogue was first known.
    pub is_overdue: bool,
    /// With `last`, once it has all its answers.
    pub tail: Option<&'a Tail>,
}

impl Search<'_> {
    /// None while it must wait.
    pub fn run(&mut self, token: Option<&Token>) -> Outcome<Option<(Start, Provenance)>> {
        let wanted_id = self.config.recording_id.map(|id| RecordingId(id.0));
        let position = self.config.start_position.map(|position| Position(position.0));
        let may_wait = self.config.await_recording && self.config.follows();
        let (selection, starts) =
            (self.config.selection(), self.tail.and_then(|it| it.starts(&self.catalogue.holdings)));
        suitability::check_token(token.and_then(Token::filtered_from), &selection)?;
        let (origin, provenance) = match (token, wanted_id) {
            (Some(token), _) => (Origin::Token(token), Provenance::Token),
            (None, Some(id)) => match self.check_position(id, position)? {
                Some(provenance) => (Origin::Recording(id, position), provenance),
                None => return Ok(None),
            },
            _ if !self.catalogue.has_recordings() && !may_wait => return Err(self.absence(None)),
            _ if !self.config.starts_with_latest() => {
                let whole = if selection.is_range() { Origin::Values(&selection) } else { Origin::All };
                (starts.as_deref().map_or(whole, Origin::Tail), Provenance::Model)
            }
            _ if !self.is_latest_settled()? => return Ok(None),
            _ => (Origin::Latest, Provenance::Model),
        };
        let options =
            Options { is_many: self.config.publishers() == Publishers::Many, skips_missing: self.config.skip_missing };
        let mut start = match Reading::start(&mut self.catalogue.holdings, origin, options) {
            Err(Refusal::NoRecording(id)) => return Err(self.absence(Some(id))),
            start => start.map_err(FollowFault::Refused)?,
        };
        let is_mixed = starts.is_some() && self.tail.is_some_and(Tail::is_mixed);
        selection.until.filter(|_| is_mixed).into_iter().for_each(|it| start.reading.note_filtered_from(it.value));
        let holdings = &self.catalogue.holdings;
        if selection.is_range() {
            for publication in start.reading.unread(holdings).filter(|it| it.held_from() < it.end()) {
                suitability::check_marks(self.catalogue.view(publication.id()), &selection)?;
            }
            // No lane comes to a publication that `last` has passed over.
            for (id, seen) in self.tail.iter().filter(|_| starts.is_some()).flat_map(|tail| tail.seen()) {
                suitability::check_counted(self.catalogue.view(id), &selection, seen)?;
            }
            // A range in a recording that is named must not pass over its removed segments in silence.
            for bookmark in start.bookmarks.iter_mut().filter(|_| token.is_none() && position.is_none()) {
                let publication = holdings.publication(bookmark.publication);
                if bookmark.position == publication.held_from() {
                    bookmark.position = publication.recorded_from();
                }
            }
        }
        let mut bookmarks = start.bookmarks.iter().filter(|_| !self.config.skip_missing);
        match bookmarks.find(|it| start.reading.next(holdings, it.publication, it.position) == Next::Gone) {
            Some(gone) => Err(FollowFault::Removed(*gone).into()),
            None => Ok(Some((start, provenance))),
        }
    }

    /// With one publisher, which is the latest is not settled while an earlier one may yet be the only one alive.
    fn is_latest_settled(&mut self) -> Outcome<bool> {
        if self.config.publishers() == Publishers::Many || !self.config.follows() {
            return Ok(true);
        }
        let Some(latest) = Reading::latest(&mut self.catalogue.holdings) else { return Ok(true) };
        match self.catalogue.rivals_of(latest) {
            Some(rivals) if self.is_overdue => Err(FollowFault::Ambiguous(rivals).into()),
            rivals => Ok(rivals.is_none()),
        }
    }

    /// None while the position is ahead of a recording that may yet reach it.
    fn check_position(&self, recording_id: RecordingId, position: Option<Position>) -> Outcome<Option<Provenance>> {
        let entry = self.catalogue.entry(Supplier { archive: 0, recording_id });
        let (Some(entry), Some(position)) = (entry, position) else { return Ok(Some(Provenance::Model)) };
        let publication = self.catalogue.holdings.publication_of(0, recording_id).expect("an entry has a publication");
        let view = self.catalogue.view(publication.id());
        let start = entry.recording.start_position;
        // A host that is live can read on into the next recording of its publication before it is told of that.
        let is_in_later =
            publication.held().iter().any(|held| position > start && (held.start..=held.end).contains(&position));
        // Nothing shows where an abandoned recording ends. Its lane reports it.
        let is_held = position >= start && (position <= entry.recorded || entry.is_abandoned() || is_in_later);
        // A checkpoint taken from the live stream can be a little ahead of its recording.
        let is_ahead = position > view.recorded() && view.is_being_recorded();
        let may_skip = self.config.skip_missing && position >= Position::ZERO && !is_ahead;
        match (position.is_aligned(), is_held) {
            (true, true) if position == start => Ok(Some(Provenance::Model)),
            (true, true) => Ok(Some(Provenance::Checkpoint)),
            (true, false) if is_ahead && !self.is_overdue => Ok(None),
            (true, false) if may_skip => Ok(Some(Provenance::Checkpoint)),
            (false, true) => Err(FollowFault::BadCheckpoint(entry, position, Misplacement::MidFrame).into()),
            (_, false) => Err(FollowFault::BadCheckpoint(entry, position, Misplacement::Outside).into()),
        }
    }

    /// Says why there is no recording to start with.
    fn absence(&self, wanted_id: Option<RecordingId>) -> Fault {
        if self.catalogue.holdings.has_silent() {
            let Connection { channel, stream_id, .. } = self.connection;
            let absent = format!("no Archive that answers has a recording of {channel} stream {stream_id}");
            return Status::ArchiveFailed.because(format!("{absent}, and {}", self.faults)).into();
        }
        match self.catalogue.strangers.iter().find(|recording| Some(recording.id) == wanted_id) {
            Some(stranger) => FollowFault::OtherStream(stranger, self.connection).into(),
            None => FollowFault::NotFound(wanted_id, self.connection, self.catalogue.held()).into(),
        }
    }
}
