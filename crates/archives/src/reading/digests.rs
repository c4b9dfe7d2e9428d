//! Solves a bucket's sums for its members, and for how far each was read.

use crate::bytes::LIMIT;
use crate::holdings::Publication;
use crate::token::Tally;
use aconn_base::ids::Position;
use std::ops::Range;

/// A publication that may be in a bucket.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub publication: &'a Publication,
    /// How far a cursor shows it to have been read.
    pub proven: Option<Position>,
}

impl Candidate<'_> {
    /// A copy is listed as empty, and then as active, before it holds what its original does.
    pub fn may_be_arriving(&self) -> bool {
        self.proven.is_none() && (self.publication.is_active() || !self.publication.has_bytes())
    }

    pub fn tally(&self) -> Tally {
        Tally::of(self.publication.id(), self.publication.end())
    }
}

/// The neighbours in `candidates` that make up `wanted`.
pub(super) fn find_run(candidates: &[Candidate], wanted: Tally) -> Option<Range<usize>> {
    let length = usize::try_from(wanted.count).ok().filter(|&length| length <= candidates.len())?;
    let mut run = sum(&candidates[..length]);
    for start in 0.. {
        if run.has_members_of(wanted) {
            return Some(start..start + length);
        }
        run = run + candidates.get(start + length)?.tally() - candidates[start].tally();
    }
    None
}

pub(super) fn sum(candidates: &[Candidate]) -> Tally {
    candidates.iter().map(Candidate::tally).sum()
}

/// Which of `group` make up `tally`. Those that a cursor vouches for do. An outage leaves out a run of neighbours, so of the
/// others it tries all but one run, and one run alone.
pub(super) fn find_members(tally: Tally, group: &[Candidate]) -> Option<Vec<bool>> {
    let unproven = Vec::from_iter(group.iter().copied().filter(|candidate| candidate.proven.is_none()));
    let surplus = sum(group) - tally;
    let (run, is_of_members) = match find_run(&unproven, surplus) {
        Some(run) => (run, false),
        None => (find_run(&unproven, sum(&unproven) - surplus)?, true),
    };
    let mut is_member = (0..).map(|index| run.contains(&index) == is_of_members);
    Some(group.iter().map(|candidate| candidate.proven.is_some() || is_member.next() == Some(true)).collect())
}

/// How far a publication was read.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Exactly(Position),
    AtLeast(Position),
    /// Several of its bucket have grown.
    Unknown,
}

/// Given that `members` make up `tally`.
pub(super) fn find_positions(tally: Tally, members: &[Candidate]) -> Vec<Reach> {
    let ends = Vec::from_iter(members.iter().map(|it| it.publication.end()));
    let proven = Vec::from_iter(members.iter().map(|it| it.proven.unwrap_or(it.publication.end())));
    let shortfall = |positions: &[Position]| {
        tally - members.iter().zip(positions).map(|(it, &position)| Tally::of(it.publication.id(), position)).sum()
    };
    for positions in [&ends, &proven] {
        let Tally { lengths, weighted, .. } = shortfall(positions);
        let explains = |it: &Candidate| Tally::weight(it.publication.id()).wrapping_mul(lengths as u32) == weighted;
        let Some(index) = members.iter().position(explains) else { continue };
        let position = lengths.checked_mul(Tally::UNIT).and_then(|bytes| positions[index].0.checked_add(bytes));
        if let Some(position) = position.filter(|position| (0..LIMIT).contains(position)) {
            let mut positions = Vec::from_iter(positions.iter().copied().map(Reach::Exactly));
            positions[index] = Reach::Exactly(Position(position));
            return positions;
        }
    }
    // Copies that are cut short hold less than was read, which leaves nothing in doubt.
    let has_grown = shortfall(&proven).lengths < 0;
    proven.into_iter().map(|position| if has_grown { Reach::Unknown } else { Reach::AtLeast(position) }).collect()
}
