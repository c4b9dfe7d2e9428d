//! Random streams and random questions, against a plain filter and sort of all that was sent.

use crate::fixture::*;
use fastrand::Rng;

/// The first fragment of a message ends within a value at this offset.
const ACROSS_FRAGMENTS: usize = 1372;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Message {
    publisher: usize,
    /// It counts all messages as they are sent.
    number: u32,
    value: i64,
}

struct Case {
    stream: Value,
    offset: Option<usize>,
    rises: bool,
    /// By publisher, and then as they were sent.
    messages: Vec<Message>,
}

impl Case {
    fn record(random: &mut Rng, offset: Option<usize>, rises: bool) -> Self {
        let (stream, count, is_concurrent) = (SHARED.stream(SHORT_IPC), random.usize(2..5), random.bool());
        let (mut messages, mut open) = (Vec::new(), Vec::new());
        for publisher in 0..count {
            let (mut sink, mut value) = (recorder(&stream), random.i64(-300..600));
            for _ in 0..[1, 40, 500, 1200][random.usize(..4).max(if publisher == 0 { 2 } else { 0 })] {
                value = if rises { value + random.i64(0..3) } else { random.i64(-300..1500) };
                let (number, least) = (messages.len() as u32, offset.map_or(4, |offset| offset + 8));
                let mut payload = vec![7; least + mixed_length(number.into()) - 8];
                payload[..4].copy_from_slice(&number.to_le_bytes());
                offset.into_iter().for_each(|at| payload[at..at + 8].copy_from_slice(&value.to_le_bytes()));
                sink.offer_value(&payload, if offset.is_some() { -value } else { value }).unwrap();
                messages.push(Message { publisher, number, value });
            }
            sink.flush(PATIENCE).unwrap();
            open.extend(is_concurrent.then_some(sink));
        }
        drop(open);
        await_all_stopped(&stream);
        Self { stream, offset, rises, messages }
    }

    fn ask(&self, random: &mut Rng) {
        let mut bound = || random.bool().then(|| random.i64(-400..1700));
        let (one, other) = (bound(), bound());
        let (from, until) = if one.zip(other).is_some() { (one.min(other), one.max(other)) } else { (one, other) };
        let (is_merged, is_many) = (self.rises && random.bool(), random.bool());
        let last = (random.u8(..3) == 0).then(|| [0, 1, 7, 300, 900, 9000][random.usize(..6)]);
        let keys = json!({
            "from": from, "until": until, "last": last, "valueOffset": self.offset, "recordings": "ALL",
            "valuesRise": self.rises && random.bool(), "order": if is_merged { "VALUE" } else { "PUBLISHER" },
            "publishers": if is_many { "MANY" } else { "ONE" }, "copyPayloads": random.bool(), "binaryMode": true,
        });

        let mut expected = self.messages.clone();
        expected.retain(|it| from.is_none_or(|from| it.value >= from) && until.is_none_or(|until| it.value < until));
        expected.sort_by_key(|it| if is_merged { it.value } else { 0 });
        expected.drain(..last.map_or(0, |last| expected.len().saturating_sub(last)));

        let stride = if random.bool() { usize::MAX } else { expected.len() / 2 + 1 };
        let seen = read_in_runs(&archived(&self.stream, keys.clone()), stride, random);
        assert!(!notices(&seen).contains(&ACONN_EVENT_GAP), "{keys}");
        let sent = |seen: &Seen| self.messages[u32::from_le_bytes(*seen.payload.first_chunk().unwrap()) as usize];
        let mut found = Vec::from_iter(messages(&seen).map(|seen| Message { value: seen.value, ..sent(seen) }));
        // Publishers that ran at once may come in any interleaving.
        found.sort_by_key(|it| if is_many && !is_merged { it.publisher } else { 0 });
        let difference = found.iter().zip(&expected).position(|(found, expected)| found != expected);
        let (count, wanted) = (found.len(), expected.len());
        assert!(found == expected, "{keys}: {count} for {wanted}, and the first difference is at {difference:?}");
    }
}

fn check(seed: u64, rises: bool) {
    let mut random = Rng::with_seed(seed + std::env::var("ACONN_SEED").map_or(0, |it| it.parse().unwrap()));
    for offset in [None, Some(8), Some(ACROSS_FRAGMENTS)] {
        let case = Case::record(&mut random, offset, rises);
        (0..10).for_each(|_| case.ask(&mut random));
    }
}

#[test]
fn rising_values_give_what_a_filter_and_a_sort_give() {
    check(1, true);
}

#[test]
fn shuffled_values_give_what_a_filter_gives() {
    check(2, false);
}

#[test]
fn ten_thousand_shuffled_values_give_exactly_those_of_the_range() {
    let (stream, mut all) = (SHARED.stream(SHORT_IPC), Vec::from_iter(1..=10_000));
    Rng::with_seed(3).shuffle(&mut all);
    record_values(&stream, all.clone());
    let within = |range: std::ops::Range<i64>| Vec::from_iter(all.iter().copied().filter(|it| range.contains(it)));
    assert_eq!(read(&stream, json!({"from": 4000, "until": 5000})), within(4000..5000));
    assert_eq!(read(&stream, json!({"from": 9001})), within(9001..10_001));

    // What such a range has passed over cannot be gone back to.
    let (_, token) = read_some(&archived(&stream, json!({"until": 5000})), 10);
    assert_eq!(read(&stream, json!({"until": 5000, "checkpoint": token})), within(0..5000)[10..]);
    for until in [json!(5001), Value::Null] {
        fails(&stream, json!({"until": until, "checkpoint": token}), Status::BadCheckpoint, &["until 5000"]);
    }
}

#[test]
fn until_alone_reads_every_run() {
    let stream = SHARED.stream(SHORT_IPC);
    let runs = [0; 3].map(|_| record_stamped(&stream, 100));
    assert_eq!(read(&stream, json!({"until": time(runs[2][0])})), runs[..2].concat());
}

#[test]
fn last_goes_by_value_where_those_are_times_and_otherwise_by_publisher() {
    for (first, expected) in [(TIME, [196, 197, 198, 199]), (1, [193, 195, 197, 199])] {
        let stream = SHARED.stream(SHORT_IPC);
        (0..2).for_each(|run| _ = record_values(&stream, (0..100).map(|index| first + 2 * index + run)));
        let mut found = read(&stream, json!({"last": 4}));
        found.sort();
        assert_eq!(found, expected.map(|it| first + it));

        // The token from before the first message already says where that is.
        let start = token(&mut source(&archived(&stream, json!({"last": 4}))), 0);
        assert_eq!(read(&stream, json!({"last": 1, "checkpoint": start})).len(), 4);
    }
}
