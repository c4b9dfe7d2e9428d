//! Finds two names for one Archive, which would seem to hold a second copy of all that it has.
//!
//! Addresses prove nothing, and a backup copies any id that an Archive stores. But a running Archive numbers its sessions
//! upwards from a random start. So if a session by one name gets a number between those of two sessions by another, opened
//! just before and just after it, both names lead to one Archive.

use super::Archive;
use crate::Outcome;
use aconn_base::config::invalid;
use aconn_base::error::Error;
use aconn_base::ids::ControlSessionId;
use std::task::Poll;

/// Open sessions whose numbers are further apart than this are of two Archives. About one pair of Archives in a
/// thousand is closer by chance, and is then told apart by new sessions.
const FURTHEST_APART: u64 = 1 << 20;

/// The places in a list of two names for one Archive, the lower first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias(pub usize, pub usize);

impl From<Alias> for Error {
    fn from(Alias(first, second): Alias) -> Self {
        invalid(format_args!("archives[{first}] and archives[{second}] are two names for one Archive. List each once"))
    }
}

/// The numbers of two open sessions.
type Pair = [ControlSessionId; 2];

/// Opens three sessions in turn: by the first name, by the second, and by the first again.
struct Probe {
    pair: Pair,
    opening: Archive,
    numbers: Vec<ControlSessionId>,
}

#[derive(Default)]
pub struct AliasCheck {
    /// Whether each pair that has been probed is of one Archive.
    verdicts: Vec<(Pair, bool)>,
    probe: Option<Probe>,
}

impl AliasCheck {
    /// `sessions` has each name's session, or None if that is not open. Call it again whenever one has opened. It is nearly
    /// always ready at once, with no request. After a fault, the next call starts afresh.
    pub fn poll(&mut self, sessions: &[Option<&Archive>]) -> Outcome<Poll<Option<Alias>>> {
        let numbered = |(place, session): (usize, &Option<_>)| {
            session.and_then(|session: &Archive| Some((place, session.clone(), session.control_session_id()?)))
        };
        let open = Vec::from_iter(sessions.iter().enumerate().filter_map(numbered));
        self.verdicts.retain(|(pair, _)| pair.iter().all(|number| open.iter().any(|(_, _, its)| its == number)));
        let mut probe = self.probe.take();
        for (index, (first_place, first, first_number)) in open.iter().enumerate() {
            for (second_place, second, second_number) in &open[index + 1..] {
                let pair = [*first_number, *second_number];
                if pair[0].0.abs_diff(pair[1].0) > FURTHEST_APART {
                    continue;
                }
                let known = self.verdicts.iter().find(|(its, _)| *its == pair).map(|&(_, is_alias)| is_alias);
                let is_alias = match known {
                    Some(is_alias) => is_alias,
                    None => {
                        let start = || Probe { pair, opening: first.connect_again(), numbers: Vec::new() };
                        let mut probe = probe.take_if(|probe| probe.pair == pair).unwrap_or_else(start);
                        let Poll::Ready(is_alias) = probe.poll(first, second)? else {
                            self.probe = Some(probe);
                            return Ok(Poll::Pending);
                        };
                        self.verdicts.push((pair, is_alias));
                        is_alias
                    }
                };
                if is_alias {
                    return Ok(Poll::Ready(Some(Alias(*first_place, *second_place))));
                }
            }
        }
        Ok(Poll::Ready(None))
    }
}

impl Probe {
    fn poll(&mut self, first: &Archive, second: &Archive) -> Outcome<Poll<bool>> {
        while self.opening.poll()? {
            self.numbers.extend(self.opening.control_session_id());
            self.opening = match self.numbers[..] {
                [before, between, after] => return Ok(Poll::Ready(before < between && between < after)),
                [_] => second.connect_again(),
                _ => first.connect_again(),
            };
        }
        Ok(Poll::Pending)
    }
}
