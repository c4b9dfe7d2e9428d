//! Holds the journals against each other, and against what the Archive has at the end.

use super::actors::{BATCH, life_of};
use super::faults::History;
use super::journal::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use support::*;

/// What the sink said of an accepted message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Recorded,
    MaybeLost,
    /// Its publisher was killed before any flush had an answer.
    None,
}

pub fn verdicts(publisher: &[Entry]) -> BTreeMap<u64, Verdict> {
    let (mut verdicts, mut open) = (BTreeMap::new(), Vec::new());
    for &entry in publisher.iter().chain([&Entry::Started]) {
        let verdict = match entry {
            Entry::Flushed(_) => Verdict::Recorded,
            Entry::Lost(_) => Verdict::MaybeLost,
            Entry::Started => Verdict::None,
            Entry::Accepted(number) => {
                open.push(number);
                continue;
            }
            _ => continue,
        };
        verdicts.extend(open.drain(..).map(|number| (number, verdict)));
    }
    verdicts
}

/// `recorded` has the session of each message that the Archive still holds.
pub fn check_catch_up(
    journal: &[Entry],
    verdicts: &BTreeMap<u64, Verdict>,
    recorded: &HashMap<u64, i32>,
    history: &History,
) {
    assert!(!journal.contains(&Entry::Corrupt), "CATCH_UP gave a corrupt message");
    let was_recorded = |number| recorded.contains_key(number) || history.removed.contains(number);
    let unrecorded = verdicts.iter().find(|&(number, &verdict)| verdict == Verdict::Recorded && !was_recorded(number));
    assert_eq!(unrecorded, None, "a flush succeeded without it");

    let delivered: Vec<_> = journal.iter().enumerate().filter_map(|(at, entry)| Some((entry.number()?, at))).collect();
    assert_eq!(delivered.windows(2).find(|pair| pair[0].0 >= pair[1].0), None, "CATCH_UP repeated or reordered");
    // A publisher can be killed between an offer and its note.
    for number in verdicts.keys().chain(recorded.keys()) {
        let Err(next) = delivered.binary_search_by_key(number, |&(number, _)| number) else { continue };
        assert!(!recorded.contains_key(number), "CATCH_UP missed message {number}, which is recorded");
        let from = next.checked_sub(1).map_or(0, |last| delivered[last].1 + 1);
        let between = &journal[from..delivered.get(next).map_or(journal.len(), |&(_, at)| at)];
        let has = |wanted, flag| {
            let is_it = |entry: &Entry| matches!(*entry, Entry::Notice { kind, flags, .. } if kind == wanted && flags & flag == flag);
            between.iter().any(is_it)
        };
        if history.removed.contains(number) {
            assert!(has(ACONN_EVENT_GAP, 0), "message {number} was removed, with only {between:?}");
        } else if history.outages.iter().any(|outage| outage.contains(number)) {
            assert_eq!(verdicts[number], Verdict::MaybeLost, "the sink said nothing of message {number}");
            let is_reported = has(ACONN_EVENT_GAP, 0) && has(ACONN_EVENT_SESSION_LEFT, ACONN_FLAG_UNCLEAN);
            assert!(is_reported, "message {number} was never recorded, with only {between:?}");
        }
    }
}

/// With MANY, order holds only within one life of one publisher.
pub fn check_many(journal: &[Entry], verdicts: &BTreeMap<u64, Verdict>, recorded: &HashMap<u64, i32>) {
    let mut kept: Vec<(usize, Entry)> = Vec::new();
    for (at, &entry) in journal.iter().enumerate() {
        match entry {
            Entry::Rewound(covered) => kept.retain(|&(at, _)| at < covered),
            _ => kept.push((at, entry)),
        }
    }
    for life in BTreeSet::from_iter(verdicts.keys().chain(recorded.keys()).map(|&number| life_of(number))) {
        let is_its = |number: u64| life_of(number) == life;
        let journal = Vec::from_iter(kept.iter().map(|it| it.1).filter(|entry| entry.number().is_none_or(is_its)));
        let verdicts = verdicts.iter().map(|(&number, &it)| (number, it)).filter(|it| is_its(it.0)).collect();
        let recorded = recorded.iter().map(|(&number, &it)| (number, it)).filter(|it| is_its(it.0)).collect();
        check_catch_up(&journal, &verdicts, &recorded, &History::default());
    }
}

pub fn check_live(journal: &[Entry], recorded: &HashMap<u64, i32>) {
    let (mut last_of_session, mut after_gap) = (HashMap::new(), HashSet::new());
    for (at, &entry) in journal.iter().enumerate() {
        match entry {
            Entry::Started => last_of_session.clear(),
            Entry::Corrupt => {
                // The rest of a spoilt batch may be intact. Then comes the flag, unless the consumer is killed first.
                let is_excuse = |entry: &Entry| match *entry {
                    Entry::Notice { flags, .. } => flags & ACONN_FLAG_BATCH_SUSPECT != 0,
                    entry => entry == Entry::Started,
                };
                let next = &journal[at..journal.len().min(at + BATCH + 2)];
                assert!(next.iter().any(is_excuse), "a corrupt message was not flagged: {next:?}");
                after_gap.extend(last_of_session.keys());
            }
            Entry::Notice { kind: ACONN_EVENT_GAP, session, .. } => _ = after_gap.insert(session),
            Entry::Notice { kind: ACONN_EVENT_SESSION_LEFT, flags: 0, session } if !after_gap.contains(&session) => {
                let next = last_of_session.get(&session).map(|last| last + 1);
                let missed = next.filter(|next| recorded.get(next) == Some(&session));
                assert_eq!(missed, None, "LIVE: a session ended cleanly before this message");
            }
            Entry::Message { number, session, .. } => {
                let is_hole_reported = after_gap.remove(&session);
                if let Some(last) = last_of_session.insert(session, number) {
                    assert!(number == last + 1 || (number > last && is_hole_reported), "LIVE: {number} after {last}");
                }
            }
            _ => {}
        }
    }
}
