//! The rule, case by case. The cases also make `vectors.txt`, which holds the service's Java to the same results.

use super::table::{MAX_NAMED, MAX_SEATS, MAX_UNNAMED};
use super::*;
use Verdict::{Accepted, Contested, Fenced, Full, Gap, Unknown};
use aconn_base::ids::{SessionId, StreamId};
use proptest::prelude::*;
use std::fmt::Write;

const MAX_ENVELOPE: usize = 1_048_544;

fn hex(bytes: &[u8]) -> String {
    if bytes.is_empty() { "-".to_owned() } else { bytes.iter().map(|byte| format!("{byte:02x}")).collect() }
}

fn claim_on(stream_id: i32, life: u64, expected: u64, name: &str, replica: &str) -> Vec<u8> {
    let (life, expected_owner, stream_id) = (Life(life), Life(expected), StreamId(stream_id));
    let (name, replica) = (name.as_bytes(), replica.as_bytes());
    Envelope::Claim(Claim { life, stream_id, attempt: 0, expected_owner, name, replica }).encode()
}

fn claim(life: u64, expected: u64, name: &str, replica: &str) -> Vec<u8> {
    claim_on(1, life, expected, name, replica)
}

fn sender(life: u64, id: i32) -> Sender {
    Sender { life: Life(life), session_id: SessionId(id), attempt: 0xF000_0003 }
}

/// Each message's payload is its value in digits.
fn data(life: u64, id: i32, previous: i64, values: &[i64]) -> Vec<u8> {
    let mut bytes = Data::header(sender(life, id), previous).to_vec();
    values.iter().for_each(|&value| Record { value, payload: value.to_string().as_bytes() }.append_to(&mut bytes));
    bytes
}

fn release(life: u64, id: i32) -> Vec<u8> {
    Envelope::Release(sender(life, id)).encode()
}

/// A table, and the vectors of what has been done to it.
#[derive(Default)]
struct Run {
    table: Table,
    vectors: String,
}

impl Run {
    fn begin(&mut self, title: &str) {
        self.table = Table::default();
        writeln!(self.vectors, "# {title}\nreset").unwrap();
    }

    fn apply(&mut self, payload: &[u8]) -> Option<(Answer, Vec<i64>)> {
        let applied = self.table.apply(payload);
        let answer = applied.map_or(Vec::new(), |applied| applied.answer.encode(MAX_ENVELOPE).to_vec());
        assert_eq!(Reply::decode(&answer), applied.map(|applied| Reply::Answer(applied.answer)));
        let count = applied.map_or(0, |applied| applied.messages.count());
        writeln!(self.vectors, "apply {} {} {count}", hex(payload), hex(&answer)).unwrap();
        applied.map(|applied| (applied.answer, applied.messages.map(|record| record.value).collect()))
    }

    #[track_caller]
    fn expect(&mut self, payload: Vec<u8>, verdict: Verdict, delivered: &[i64]) -> Answer {
        let (answer, values) = self.apply(&payload).expect("it is well formed");
        assert_eq!((answer.verdict, &values[..]), (verdict, delivered));
        answer
    }

    fn crowd(&mut self, is_named: bool, count: usize) {
        for index in 1..=count as u64 {
            let name = if is_named { index.to_string() } else { String::new() };
            self.table.apply(&claim(1_000_000 + index, 0, &name, ""));
        }
        writeln!(self.vectors, "crowd {} {count}", if is_named { "named" } else { "unnamed" }).unwrap();
    }

    /// Goes on from a snapshot of the table.
    fn restart(&mut self) {
        let snapshot = self.table.snapshot();
        let parts = Vec::from_iter(snapshot_parts(&snapshot));
        let joined = Vec::from_iter(parts.iter().flat_map(|part| snapshot_part(part).unwrap()).copied());
        assert_eq!(Table::restore(&joined).as_ref(), Some(&self.table));
        assert!((0..snapshot.len()).all(|length| Table::restore(&snapshot[..length]).is_none()));
        writeln!(self.vectors, "table {0}\nrestore {0}", hex(&snapshot)).unwrap();
    }
}

fn lives(run: &mut Run) {
    run.begin("A newer life fences an older one, and resumes after its last value");
    let first = run.expect(claim(11, 0, "gw", ""), Accepted, &[]);
    assert_eq!((first.sender.session_id, first.last, first.identity), (SessionId(1), NO_VALUE, Life(11)));
    run.expect(claim(11, 0, "gw", ""), Accepted, &[]);
    run.expect(data(11, 1, NO_VALUE, &[-5, 10, 12_345_678]), Accepted, &[-5, 10, 12_345_678]);
    assert_eq!(run.expect(claim(u64::MAX, 0, "gw", ""), Contested, &[]).owner, Life(11));
    run.restart();
    let second = run.expect(claim(u64::MAX, 11, "gw", ""), Accepted, &[]);
    assert_eq!((second.sender.session_id, second.last, second.identity), (SessionId(1), 12_345_678, Life(11)));
    run.expect(data(11, 1, 12_345_678, &[12_345_679]), Fenced, &[]);
    run.expect(claim(11, 0, "gw", ""), Contested, &[]);
    run.expect(release(u64::MAX, 1), Unknown, &[]);
    run.expect(data(u64::MAX, 1, 12_345_678, &[i64::MAX]), Accepted, &[i64::MAX]);
    assert_eq!(run.expect(claim_on(-2, 13, 0, "gw", ""), Accepted, &[]).sender.session_id, SessionId(2));
    run.expect(claim(14, 99, "new", ""), Contested, &[]);
    run.restart();
}

fn resends(run: &mut Run) {
    run.begin("A batch behind a hole is refused, and one that is sent again counts once");
    run.expect(data(21, 1, NO_VALUE, &[1]), Unknown, &[]);
    run.expect(claim(21, 77, "", ""), Accepted, &[]);
    run.expect(data(21, 1, NO_VALUE, &[1, 2]), Accepted, &[1, 2]);
    assert_eq!(run.expect(data(21, 1, 4, &[5]), Gap, &[]).last, 2);
    run.expect(data(21, 1, NO_VALUE, &[1, 2, 4, 5]), Accepted, &[4, 5]);
    assert_eq!(run.expect(data(21, 1, 1, &[2]), Accepted, &[]).last, 5);
    assert_eq!(run.expect(data(21, 1, 5, &[]), Accepted, &[]).last, 5);
    run.expect(data(22, 1, 5, &[6]), Unknown, &[]);
    run.expect(release(22, 1), Unknown, &[]);
    run.restart();
    run.expect(release(21, 1), Accepted, &[]);
    assert_eq!(run.table.producer_count(), 0);
    assert_eq!(run.expect(claim(21, 0, "", ""), Accepted, &[]).sender.session_id, SessionId(2));
    run.expect(data(21, 1, NO_VALUE, &[1, 2]), Unknown, &[]);
}

fn replicas(run: &mut Run) {
    run.begin("Replicas run side by side, and each value counts from whichever is first");
    run.expect(claim(31, 0, "engine", "a"), Accepted, &[]);
    assert_eq!(run.expect(claim(32, 0, "engine", "b"), Accepted, &[]).sender.session_id, SessionId(1));
    run.expect(data(31, 1, NO_VALUE, &[10, 20]), Accepted, &[10, 20]);
    run.expect(data(32, 1, NO_VALUE, &[10, 20, 30]), Accepted, &[30]);
    run.expect(data(31, 1, 20, &[30]), Accepted, &[]);
    run.expect(claim(33, 31, "engine", "a"), Accepted, &[]);
    run.expect(data(31, 1, 30, &[40]), Fenced, &[]);
    run.expect(data(32, 1, 30, &[40]), Accepted, &[40]);
    for seat in 2..=MAX_SEATS as u64 {
        run.expect(claim(40 + seat, 0, "engine", &format!("é{seat}")), Accepted, &[]);
    }
    run.expect(data(33, 1, 40, &[50]), Fenced, &[]);
    run.expect(data(32, 1, 40, &[50]), Accepted, &[50]);
    run.restart();
}

fn malformed(run: &mut Run) {
    run.begin("What is malformed changes nothing");
    run.expect(claim(51, 0, "gw", ""), Accepted, &[]);
    let (before, good) = (run.table.clone(), data(51, 1, NO_VALUE, &[1, 2]));
    let with = |offset: usize, bytes: &[u8]| [&good[..offset], bytes, &good[offset + bytes.len()..]].concat();
    let mut cases = vec![with(0, b"B"), with(4, &[2]), with(5, &[0]), with(5, &[4]), with(5, &[17]), with(7, &[1])];
    cases.extend([with(8, &[0]), with(68, &[1]), with(71, &[128])]);
    cases.extend([-1, 9, i32::MAX, i32::MAX - 20, i32::MIN].map(|length| with(64, &length.to_le_bytes())));
    cases.extend([0, 7, 31, 33, 47, 49, 73, 79].map(|length| good[..length].to_vec()));
    cases.extend([data(51, 1, NO_VALUE, &[2, 2]), data(51, 1, 1, &[1]), data(51, 1, NO_VALUE, &[NO_VALUE])]);
    cases.extend([claim(52, 0, "", "a"), claim(52, 0, "gw", "a")[..36].to_vec(), claim(52, 0, "", "")[..33].to_vec()]);
    cases.extend([claim(52, 0, "gw", ""), release(51, 1), good.clone()].map(|whole| [&whole[..], &[0]].concat()));
    for case in cases {
        assert_eq!(run.apply(&case), None, "{}", hex(&case));
    }
    assert_eq!(run.table, before);
    run.expect(with(79, &[0xFF]), Accepted, &[1, 2]);
    run.expect([&Data::header(sender(51, 1), 2)[..], &Record::header(3, 0)].concat(), Accepted, &[3]);
    run.restart();
}

fn bounds(run: &mut Run) {
    run.begin("The table is bounded");
    run.expect(claim(61, 0, "", ""), Accepted, &[]);
    run.expect(claim(62, 0, "", ""), Accepted, &[]);
    run.crowd(false, MAX_UNNAMED - 2);
    run.expect(data(61, 1, NO_VALUE, &[1]), Accepted, &[1]);
    run.expect(claim(63, 0, "", ""), Accepted, &[]);
    run.expect(data(62, 2, NO_VALUE, &[1]), Unknown, &[]);
    run.expect(data(61, 1, 1, &[2]), Accepted, &[2]);
    run.crowd(true, MAX_NAMED);
    run.expect(claim(64, 0, "one more", ""), Full, &[]);
    run.expect(claim(64, 1_000_007, "7", ""), Accepted, &[]);
    assert_eq!(run.table.producer_count(), MAX_NAMED + MAX_UNNAMED);

    run.begin("Ids wrap around, and pass over those in use");
    run.expect(claim(71, 0, "gw", ""), Accepted, &[]);
    run.table.next_id = SessionId::MAX;
    writeln!(run.vectors, "restore {}", hex(&run.table.snapshot())).unwrap();
    let ids = [72, 73].map(|life| run.expect(claim(life, 0, "", ""), Accepted, &[]).sender.session_id);
    assert_eq!(ids, [SessionId::MAX, SessionId(2)]);
    run.restart();
}

#[test]
fn the_rule_gives_each_case_its_verdict_and_the_vectors_say_so() {
    let mut run = Run::default();
    run.vectors += "# Written by tests.rs, when that is run with ACONN_WRITE_VECTORS=1.\n";
    [lives, resends, replicas, malformed, bounds].iter().for_each(|cases| cases(&mut run));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/sequencer/vectors.txt");
    if std::env::var_os("ACONN_WRITE_VECTORS").is_some() {
        std::fs::write(path, &run.vectors).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == run.vectors, "the stored format or the rule has changed");
}

#[test]
fn only_a_sequencer_of_a_known_version_is_read() {
    let checks = [APP_VERSION, APP_VERSION + 1, APP_VERSION + 256, 1].map(check_app_version);
    assert_eq!(checks, [Ok(()), Ok(()), Err(VersionFault::Newer(2)), Err(VersionFault::NotASequencer)]);
}

proptest! {
    #![proptest_config(seeded::cases(256))]

    #[test]
    fn batches_of_two_replicas_in_any_order_deliver_a_prefix_of_their_sequence(
        batches in prop::collection::vec((1..3u64, 0..12usize, 0..5usize), 0..60),
    ) {
        let sequence = Vec::from_iter((0..16).map(|index| index * index));
        let (mut table, mut delivered) = (Table::default(), Vec::new());
        table.apply(&claim(1, 0, "engine", "a"));
        table.apply(&claim(2, 0, "engine", "b"));
        for (life, start, count) in batches {
            let previous = start.checked_sub(1).map_or(NO_VALUE, |before| sequence[before]);
            let batch = data(life, 1, previous, &sequence[start..start + count]);
            let applied = table.apply(&batch).unwrap();
            prop_assert_eq!(applied.answer.verdict == Accepted, start <= delivered.len());
            delivered.extend(applied.messages.map(|record| String::from_utf8_lossy(record.payload).parse::<i64>().unwrap()));
            prop_assert_eq!(&delivered[..], &sequence[..delivered.len()]);
            prop_assert_eq!(applied.answer.last, delivered.last().copied().unwrap_or(NO_VALUE));
        }
    }
}
