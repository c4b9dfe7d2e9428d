//! Decides which member to read, from what each holds. It does no I/O and reads no clock.

use super::fault;
use super::notice::End;
use aconn_base::error::Error;
use aconn_base::ids::{LeadershipTermId, Position};
use std::time::Instant;

/// What matters of a member that has answered.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub member: usize,
    pub is_leader: bool,
    pub term: LeadershipTermId,
    pub cluster_size: usize,
    /// It holds the log from `start` to `recorded`.
    pub start: Position,
    pub recorded: Position,
    /// When reading it last failed, if that was lately.
    pub failed_at: Option<Instant>,
}

/// How long the members that have not answered have been waited for.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Waited {
    Little,
    /// Long enough to make do with a member that is not the best.
    Some,
    /// Long enough to give up what only they might have. So it is when all have answered.
    Enough,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    /// The log has been read to here. None if it has not been read at all.
    pub reached: Option<Position>,
    /// The further back a member's log goes, the better: the source has yet to find where it starts.
    pub wants_oldest: bool,
}

#[derive(Debug)]
pub(super) enum Choice {
    Wait,
    Read(usize),
    /// No member holds the next entry any more. This one's log goes back furthest.
    Purged(usize),
    Refuse(Error),
}

fn is_majority(candidates: &[&Candidate]) -> bool {
    candidates.first().is_some_and(|first| 2 * candidates.len() > first.cluster_size)
}

/// A position that no committed entry lies beyond. A follower may lack some, but the leader has them all, and so has one
/// of any majority. With `makes_do`, the furthest of fewer is taken too.
pub(super) fn find_end(candidates: &[Candidate], makes_do: bool) -> Option<End> {
    let term = candidates.iter().map(|it| it.term).max()?;
    let leader = candidates.iter().find(|it| it.is_leader && it.term == term);
    // A member of an earlier term may hold a tail that has been rolled back.
    let current = Vec::from_iter(candidates.iter().filter(|it| it.term == term));
    let furthest = current.iter().map(|it| it.recorded).max().filter(|_| is_majority(&current) || makes_do);
    leader.map(|leader| leader.recorded).or(furthest).map(|position| End { position, term })
}

pub(super) fn choose(candidates: &[Candidate], wish: Wish, waited: Waited) -> Choice {
    let (short, long): (Vec<&Candidate>, Vec<&Candidate>) =
        candidates.iter().partition(|it| Some(it.recorded) < wish.reached);
    let Some(oldest) = long.iter().map(|it| it.start).min() else {
        // What was read had been committed, so the leader of the same cluster would have it, as would one of any majority.
        let is_proved = waited == Waited::Enough && (is_majority(&short) || short.iter().any(|it| it.is_leader));
        return match (wish.reached, short.iter().map(|it| it.recorded).max()) {
            (Some(reached), Some(end)) if is_proved => Choice::Refuse(fault::shorter_log(reached, end)),
            _ => Choice::Wait,
        };
    };
    let is_purged = wish.reached.is_some_and(|reached| reached < oldest);
    let is_sound = |it: &&&Candidate| it.failed_at.is_none() && wish.reached.is_none_or(|reached| it.start <= reached);
    let latest_start = match wish.reached {
        Some(reached) if !wish.wants_oldest && !is_purged => reached,
        _ => long.iter().filter(is_sound).map(|it| it.start).min().unwrap_or(oldest),
    };
    // The leader's replays are kept for the members that catch up from it.
    let able = long.into_iter().filter(|it| it.start <= latest_start);
    let Some(best) = able.min_by_key(|it| (it.failed_at, it.is_leader)) else { return Choice::Wait };
    let is_ideal = !best.is_leader && best.failed_at.is_none() && (!wish.wants_oldest || best.start == Position::ZERO);
    match waited {
        Waited::Enough if is_purged => Choice::Purged(best.member),
        _ if !is_purged && (is_ideal || waited >= Waited::Some) => Choice::Read(best.member),
        _ => Choice::Wait,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::error::Status;

    /// Member 0 leads three.
    fn holding(member: usize, log: std::ops::Range<i64>) -> Candidate {
        let (start, recorded, term) = (Position(log.start), Position(log.end), LeadershipTermId(1));
        Candidate { member, is_leader: member == 0, term, cluster_size: 3, start, recorded, failed_at: None }
    }

    fn after(position: i64) -> Wish {
        Wish { reached: Some(Position(position)), wants_oldest: false }
    }

    #[test]
    fn a_follower_is_preferred_unless_it_lacks_the_next_entry_or_has_just_failed() {
        let (leader, follower) = (holding(0, 0..900), holding(1, 0..800));
        assert!(matches!(choose(&[leader, follower], after(500), Waited::Little), Choice::Read(1)));
        assert!(matches!(choose(&[leader], after(500), Waited::Little), Choice::Wait));
        let failed = Candidate { failed_at: Some(Instant::now()), ..follower };
        for follower in [holding(1, 600..900), holding(1, 0..400), failed] {
            assert!(matches!(choose(&[leader, follower], after(500), Waited::Some), Choice::Read(0)));
        }
    }

    #[test]
    fn a_fresh_source_reads_the_member_that_has_kept_the_most() {
        let (fresh, members) =
            (Wish { reached: None, wants_oldest: true }, [holding(0, 100..900), holding(1, 600..900)]);
        assert!(matches!(choose(&members[1..], fresh, Waited::Little), Choice::Wait));
        assert!(matches!(choose(&members, fresh, Waited::Some), Choice::Read(0)));
    }

    #[test]
    fn nothing_is_given_up_while_a_silent_member_may_have_it() {
        let purged = [holding(0, 600..900), holding(1, 700..900)];
        assert!(matches!(choose(&purged, after(500), Waited::Some), Choice::Wait));
        assert!(matches!(choose(&purged, after(500), Waited::Enough), Choice::Purged(0)));
        let short = [holding(1, 0..300), holding(2, 0..300)];
        assert!(matches!(choose(&short, after(500), Waited::Some), Choice::Wait));
        assert!(matches!(choose(&short[..1], after(500), Waited::Enough), Choice::Wait));
        let verdict = choose(&short, after(500), Waited::Enough);
        assert!(matches!(verdict, Choice::Refuse(error) if error.status == Status::BadCheckpoint));
    }

    #[test]
    fn the_end_is_not_taken_from_a_lone_follower_or_a_deposed_leader() {
        let end = |members: &[Candidate]| find_end(members, false).map(|end| end.position.0);
        assert_eq!(end(&[holding(1, 0..300)]), None);
        assert_eq!(end(&[holding(1, 0..300), holding(2, 0..400)]), Some(400));
        assert_eq!(end(&[holding(0, 0..500)]), Some(500));
        assert_eq!(end(&[holding(0, 0..500), Candidate { term: LeadershipTermId(2), ..holding(1, 0..300) }]), None);
    }
}
