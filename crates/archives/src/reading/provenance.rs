//! Whether an Archive that a token does not know may hold a publication that the token's own Archives never had.
//!
//! Where it has only part of a bucket, no digest can match. Copies of what the token's Archives held were read all the same,
//! but nothing shows that of what it recorded itself.

use crate::holdings::{Holdings, Piece, Publication};
use crate::identity::PublicationId;

/// So many members of each digest that matches are looked at.
pub(super) const SAMPLE: usize = 32;
/// How far below a recording the one that its mark names is looked for.
const PREDECESSOR_SEARCH: usize = 256;
/// Two Archives can begin a few recordings in the same millisecond by chance, but few of so many.
const FEWEST_COMPARED: usize = 8;

/// What is known of one Archive's recordings of publications that the token is shown to have read.
#[derive(Clone, Copy, Debug, Default)]
struct Findings {
    count: usize,
    /// Those of them that it recorded itself, and alone.
    original_count: usize,
    /// It recorded the stream beside the token's only Archive, or has copies from one that did.
    has_other_start_times: bool,
}

#[derive(Debug)]
pub(super) struct Provenance {
    /// As the token has them, each with a hash of the start time that its Archive gave.
    names: Vec<PublicationId>,
    /// How many Archives the token knows.
    known_count: usize,
    findings: Vec<Findings>,
}

impl Provenance {
    pub fn new(names: Vec<PublicationId>, known_count: usize, archive_count: usize) -> Self {
        Self { names, known_count, findings: vec![Findings::default(); archive_count] }
    }

    /// `archive` has answered for the first time, and no cursor is anchored there.
    pub fn meet(&mut self, holdings: &Holdings, archive: usize) {
        let held = self.names.iter().filter_map(|&name| Some((name, holdings.publication(holdings.find(name)?))));
        let held = Vec::from_iter(held.filter(|(_, it)| it.pieces_on(archive).next().is_some()));
        let is_other = |(name, publication): &&(PublicationId, &Publication)| {
            publication.pieces_on(archive).all(|piece| piece.name != *name)
        };
        self.findings[archive].has_other_start_times = self.known_count == 1
            && held.len() >= FEWEST_COMPARED
            && held.iter().filter(is_other).count() > held.len() / 2;
        held.iter().for_each(|(_, publication)| self.note_read(holdings, publication));
    }

    /// The token is shown to have read `publication`.
    pub fn note_read(&mut self, holdings: &Holdings, publication: &Publication) {
        for piece in publication.pieces() {
            let findings = &mut self.findings[piece.archive];
            findings.count += 1;
            findings.original_count += usize::from(is_sole_original(holdings, publication, piece));
        }
    }

    /// For one that is on no Archive that the token knows.
    pub fn may_be_unseen(&self, holdings: &Holdings, publication: &Publication) -> bool {
        let sink_count = publication.mark.as_ref().and_then(|mark| mark.sole_recorder).map(|it| it.archive_count);
        // The token knows as many Archives as the sink had, so this is one of them, restored.
        let knows_recorders = sink_count.is_some_and(|count| (2..=self.known_count).contains(&count.into()));
        publication.pieces().iter().any(|piece| {
            let Findings { count, original_count, has_other_start_times } = self.findings[piece.archive];
            // One that recorded most of what was read is the token's own, restored from a backup.
            let is_another = 2 * original_count < count && !knows_recorders;
            has_other_start_times || (is_another && is_sole_original(holdings, publication, piece))
        })
    }
}

/// Whether its mark shows that `piece` is no copy, and that no other Archive answered its sink.
fn is_sole_original(holdings: &Holdings, publication: &Publication, piece: &Piece) -> bool {
    let Some(recorder) = publication.mark.as_ref().and_then(|mark| mark.sole_recorder) else { return false };
    let earlier = holdings.catalogues[piece.archive].entries.range(..piece.recording.id);
    earlier.rev().take(PREDECESSOR_SEARCH).any(|(_, entry)| entry.stamp == Some(recorder.last_stopped))
}
