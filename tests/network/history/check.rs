//! Checks the journals of a run against the order that a new reader finds at its end.

use super::journal::{Delivery, Nanos, Number, Read, Sent};
use std::collections::BTreeMap;

macro_rules! require {
    ($condition:expr, $($complaint:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($complaint)+));
        }
    };
}

/// `sent` is the journals of all gateways, in any order.
pub fn check_order(order: &[Delivery], sent: &[Sent]) -> Result<(), String> {
    let offered = first_offers(sent);
    let (mut last_of_sequence, mut index_of) = (BTreeMap::<u64, Delivery>::new(), BTreeMap::new());
    for (index, &delivery @ Delivery { number, .. }) in order.iter().enumerate() {
        require!(offered.contains_key(&number), "{number:x?} was never offered, or was refused");
        require!(index_of.insert(number, index).is_none(), "{number:x?} is delivered twice");
        let offered_before = offered.range(..number).next_back().map(|(&before, _)| before);
        let expected = offered_before.filter(|before| before.sequence() == number.sequence());
        let last = last_of_sequence.insert(number.sequence(), delivery);
        require!(last.map(|last| last.number) == expected, "{number:x?} follows {last:x?}, and not {expected:x?}");
        require!(last.is_none_or(|last| last.session == delivery.session), "{number:x?} has another session");
    }
    for [earlier, later] in order.windows(2).map(|pair| [pair[0], pair[1]]) {
        require!(earlier.position <= later.position && earlier.time <= later.time, "{later:?} is before {earlier:?}");
    }

    // For each place in the order, the latest time at which a message up to there was first offered.
    let latest_offers = Vec::from_iter(order.iter().scan(Nanos::MIN, |latest, delivery| {
        *latest = offered[&delivery.number].max(*latest);
        Some(*latest)
    }));
    for (number, at) in acknowledgements(sent) {
        require!(index_of.contains_key(&number), "{number:x?} was acknowledged, and is lost");
        require!(latest_offers[index_of[&number]] < at, "{number:x?} follows one that was offered after its receipt");
    }
    for &entry in sent {
        let Sent::Resumed(resumed, creating_at) = entry else { continue };
        let is_forgotten = |&(number, at): &(Number, Nanos)| {
            number.sequence() == resumed.sequence() && number > resumed && at < creating_at
        };
        let forgotten = acknowledgements(sent).find(is_forgotten);
        require!(forgotten.is_none(), "a producer resumes after {resumed:x?}, though {forgotten:x?} was acknowledged");
        let is_first = resumed == Number::new(resumed.stream_id(), 0, 0);
        require!(is_first || index_of.contains_key(&resumed), "a producer resumes after {resumed:x?}, which is lost");
    }
    Ok(())
}

fn first_offers(sent: &[Sent]) -> BTreeMap<Number, Nanos> {
    let mut offered = BTreeMap::new();
    for &entry in sent {
        match entry {
            Sent::Offering(number, at) => {
                offered.entry(number).and_modify(|first: &mut Nanos| *first = at.min(*first)).or_insert(at);
            }
            Sent::Refused(number) => _ = offered.remove(&number),
            Sent::Acknowledged(..) | Sent::Resumed(..) => {}
        }
    }
    offered
}

fn acknowledgements(sent: &[Sent]) -> impl Iterator<Item = (Number, Nanos)> {
    sent.iter().filter_map(|entry| if let Sent::Acknowledged(number, at) = *entry { Some((number, at)) } else { None })
}

/// Every life of a reader must go on from its token with exactly the next of `expected`, and the last must reach the end.
pub fn check_reader(expected: &[Delivery], journal: &[Read]) -> Result<(), String> {
    let (mut next, mut next_at_entry) = (0, Vec::new());
    for &entry in journal {
        next_at_entry.push(next);
        match entry {
            Read::Rewound(covered) => next = next_at_entry[covered],
            Read::Message(delivery) => {
                require!(expected.get(next) == Some(&delivery), "it has {delivery:x?} for {:x?}", expected.get(next));
                next += 1;
            }
            Read::Notice(_) => {}
        }
    }
    require!(next == expected.len(), "it has only {next} of {} messages", expected.len());
    Ok(())
}

#[test]
fn each_kind_of_wrong_history_is_found() {
    let [a1, a2, a3, b1] = [(1, 1), (1, 2), (1, 3), (2, 1)].map(|(stream_id, count)| Number::new(stream_id, 0, count));
    let order = |numbers: &[Number]| {
        Vec::from_iter(numbers.iter().map(|&number| Delivery { number, session: 1, position: 0, time: 0 }))
    };
    let sent = [Sent::Offering(a1, 1), Sent::Offering(a2, 2), Sent::Acknowledged(a2, 3), Sent::Offering(b1, 4)];
    assert_eq!(check_order(&order(&[a1, a2, b1]), &sent), Ok(()));
    for (numbers, more, complaint) in [
        (&[a1, a2, a3][..], None, "never offered"),
        (&[a1, a2, b1], Some(Sent::Refused(b1)), "was refused"),
        (&[a1, a2, a2], None, "twice"),
        (&[a2, a1], None, "follows None"),
        (&[a1, b1], None, "is lost"),
        (&[a1, b1, a2], None, "offered after"),
        (&[a1, a2], Some(Sent::Resumed(a1, 5)), "was acknowledged"),
        (&[a1, a2], Some(Sent::Resumed(a3, 5)), "which is lost"),
    ] {
        let sent = Vec::from_iter(sent.into_iter().chain(more));
        support::assert_mentions(&check_order(&order(numbers), &sent).unwrap_err(), &[complaint]);
    }

    let expected = order(&[a1, a2]);
    let [first, second] = [0, 1].map(|index| Read::Message(expected[index]));
    assert_eq!(check_reader(&expected, &[Read::Rewound(0), first, second, Read::Rewound(2), second]), Ok(()));
    for journal in [&[first, second, Read::Rewound(2), second][..], &[first, Read::Rewound(0), second], &[first]] {
        assert!(check_reader(&expected, journal).is_err(), "{journal:?}");
    }
}
