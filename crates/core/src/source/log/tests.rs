//! The host's half, on logs that a real cluster cannot be made to write on demand.

use super::feed::LogFeed;
use super::notice::{End, Notice, Progress, Start};
use crate::runtime::mailbox::{Outbox, mailbox};
use crate::source::batch::{Batch, Caching, Copies, Tally};
use crate::source::feed::{Backlog, Feed, fill};
use aconn_archives::log_token::{LogToken, Place};
use aconn_base::config::{ClusterLogConfig, SourceConfig};
use aconn_base::error::Status;
use aconn_base::event::*;
use aconn_base::ids::{LeadershipTermId, Position, SessionId, StreamId};
use aconn_base::report::Report;
use aconn_protocol::sbe::cluster::{ClusterTimeUnit, NewLeadershipTermEvent, SessionMessageHeader};
use aconn_protocol::sequencer::{Claim, Data, Envelope, Life, NO_VALUE, Record, Records, Sender};
use aconn_shm::Image;
use proptest::prelude::*;
use std::sync::Arc;

const FRAGMENT_BYTES: usize = 96;
const CLUSTER: &str = r#""clusterLog": "0=a:1""#;
const SEQUENCER: &str = r#""sequencer": "0=a:1", "streamId": 1"#;

#[derive(Clone, Default)]
struct Log(Vec<u8>);

impl Log {
    /// An orphan lacks its last fragment.
    fn append(&mut self, entry: &[u8], is_orphan: bool) {
        let count = entry.len().div_ceil(FRAGMENT_BYTES);
        for (index, fragment) in entry.chunks(FRAGMENT_BYTES).enumerate().take(count - usize::from(is_orphan)) {
            let mut header = [0; 32];
            header[..4].copy_from_slice(&(32 + fragment.len() as i32).to_le_bytes());
            (header[5], header[6]) = (u8::from(index == 0) << 7 | u8::from(index + 1 == count) << 6, 1);
            self.0.extend(header.iter().chain(fragment));
            self.0.resize(self.0.len().next_multiple_of(32), 0);
        }
    }

    fn send(&mut self, cluster_session_id: i64, timestamp: i64, payload: &[u8], is_orphan: bool) {
        let header = SessionMessageHeader { leadership_term_id: 0, cluster_session_id, timestamp }.encode();
        self.append(&[&header, payload].concat(), is_orphan);
    }

    fn elect(&mut self, leadership_term_id: i64, time_unit: ClusterTimeUnit) {
        let event = NewLeadershipTermEvent {
            leadership_term_id,
            log_position: 0,
            timestamp: 0,
            term_base_log_position: 0,
            leader_member_id: 0,
            log_session_id: 0,
            time_unit,
            app_version: None,
        };
        self.append(&event.encode(), false);
    }
}

struct Host {
    feed: LogFeed,
    outbox: Outbox<Notice>,
    progress: Arc<Progress>,
    backlog: Backlog,
    copies: Copies,
}

impl Host {
    /// It begins at position 0 in term 0, whatever its `place`.
    fn new(keys: &str, place: Place, end: Position) -> Self {
        let json = format!(r#"{{{keys}, "mode": "ARCHIVE", "egressChannel": "aeron:udp?endpoint=b:0"}}"#);
        let (source, (mut outbox, inbox)) = (SourceConfig::from_json(json).unwrap(), mailbox());
        let (config, progress) = (ClusterLogConfig::of(&source).unwrap(), Arc::<Progress>::default());
        let report = Arc::new(Report::new(String::new()));
        let mut feed = LogFeed::new(inbox, &source, config, place, progress.clone(), report).unwrap();
        let start = Start { position: Position::ZERO, snapshot: Box::default(), is_after_gap: false };
        outbox.send(Notice::Begin(start, End { position: end, term: LeadershipTermId(0) }));
        feed.start();
        Self { feed, outbox, progress, backlog: Backlog::default(), copies: Copies::new(Caching::Off).unwrap() }
    }

    /// A new replay, from the log's start.
    fn supply(&mut self, log: &Log) {
        self.outbox.send(Notice::Read(Image::holding(&log.0, 0, false, true), StreamId(-2)));
    }

    fn poll(&mut self, capacity: usize) -> Vec<Event> {
        let mut events = vec![Event::default(); capacity];
        self.feed.marks().settle();
        self.feed.release();
        let (tally, copies) = (Tally::default(), &mut self.copies);
        let mut batch = Batch { events: &mut events, tally, fragments: capacity, is_keeping_up: true, copies };
        fill(&mut batch, &mut self.feed, &mut self.backlog, true);
        let count = batch.tally.events;
        self.feed.marks().lend(count);
        events[..count].to_vec()
    }

    fn read(mut self, log: &Log) -> (Vec<Event>, Option<Status>) {
        self.supply(log);
        (self.poll(10_000), self.progress.failure.get().map(|error| error.status))
    }

    fn place_after(&self, done: usize) -> Place {
        let mut text = [0; 200];
        let length = self.feed.write_token(done, &mut text).unwrap();
        str::from_utf8(&text[..length]).unwrap().parse::<LogToken>().unwrap().place
    }
}

fn read(keys: &str, log: &Log) -> (Vec<Event>, Option<Status>) {
    Host::new(keys, Place::default(), Position::MAX).read(log)
}

fn values(events: &[Event]) -> Vec<i64> {
    events.iter().map(|event| event.value).collect()
}

#[test]
fn times_are_in_the_unit_that_the_leader_named_and_a_services_messages_have_no_clients_session() {
    let mut log = Log::default();
    for (term, unit) in
        [ClusterTimeUnit::Nanos, ClusterTimeUnit::Micros, ClusterTimeUnit::Millis].into_iter().enumerate()
    {
        log.elect(term as i64 - 9, unit);
        log.send([1, i64::MIN + 1, 2][term], 7, b"", false);
    }
    let (events, _) = read(CLUSTER, &log);
    assert_eq!(values(&events), [7, 7000, 7_000_000]);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.session_id)), [1, -1, 2]);
}

#[test]
fn a_time_that_falls_is_filtered_unless_it_was_promised_to_rise() {
    const SECOND: i64 = 1_772_460_120_000_000_000;
    let mut log = Log::default();
    [1, 5, 2, 6].into_iter().for_each(|nanos| log.send(1, SECOND + nanos, b"", false));
    let (events, failure) = read(&format!(r#"{CLUSTER}, "until": {}"#, SECOND + 3), &log);
    assert_eq!((values(&events), failure), (vec![SECOND + 1, SECOND + 2], None));
    let (events, failure) = read(&format!(r#"{CLUSTER}, "valuesRise": true"#), &log);
    assert_eq!((events.len(), failure), (2, Some(Status::BadCheckpoint)));
}

#[test]
fn a_replay_ends_at_the_next_term_if_its_end_was_rolled_back() {
    let mut log = Log::default();
    log.send(1, 0, b"committed", false);
    log.elect(1, ClusterTimeUnit::Millis);
    log.send(1, 0, b"later", false);
    let (events, _) = Host::new(CLUSTER, Place::default(), Position(1 << 20)).read(&log);
    assert_eq!(Vec::from_iter(events.iter().map(|it| it.kind)), [ACONN_EVENT_MESSAGE, ACONN_EVENT_REPLAY_ENDED]);
}

#[test]
fn a_replay_of_another_log_fails_the_source_before_it_gives_anything() {
    let [first, rebuilt] = [1, 2].map(|timestamp| {
        let mut log = Log::default();
        (0..2 * timestamp).for_each(|_| log.send(1, timestamp, b"the same", false));
        log
    });
    let mut host = Host::new(CLUSTER, Place::default(), Position::MAX);
    host.supply(&first);
    assert_eq!(host.poll(9).len(), 2);
    let (events, failure) = host.read(&rebuilt);
    assert_eq!((events.len(), failure), (0, Some(Status::BadCheckpoint)));
}

/// Each batch is of producer 1 or 2, on the stream of that number. It repeats some values, and then has new ones. Each
/// message is as long as its value. Gives the lengths of those that count on stream 1.
fn sequenced_log(batches: &[(usize, i64, i64, bool)]) -> (Log, Vec<u32>) {
    let (mut log, mut lasts, mut expected) = (Log::default(), [0; 3], Vec::new());
    for id in [1, 2] {
        let (life, stream_id) = (Life(id as u64), StreamId(id));
        let claim = Claim { life, stream_id, attempt: 0, expected_owner: Life::NONE, name: b"", replica: b"" };
        log.send(1, 0, &Envelope::Claim(claim).encode(), false);
    }
    for (timestamp, &(id, repeats, news, is_orphan)) in batches.iter().enumerate() {
        let (first, mut records) = ((lasts[id] - repeats).max(0) + 1, Vec::new());
        (first..=lasts[id] + news)
            .for_each(|value| Record { value, payload: &vec![0; value as usize] }.append_to(&mut records));
        let sender = Sender { life: Life(id as u64), session_id: SessionId(id as i32), attempt: 0 };
        let data = Data { sender, previous: if first == 1 { NO_VALUE } else { first - 1 }, records: Records(&records) };
        log.send(1, timestamp as i64, &Envelope::Data(data).encode(), is_orphan);
        if !is_orphan {
            expected.extend((lasts[id] + 1..=lasts[id] + news).filter(|_| id == 1).map(|value| value as u32));
            lasts[id] += news;
        }
    }
    (log, expected)
}

proptest! {
    #![proptest_config(seeded::cases(128))]

    #[test]
    fn each_message_comes_once_whatever_the_polls_the_moves_and_the_token(
        batches in prop::collection::vec((1..3usize, 0..3i64, 0..6i64, prop::bool::weighted(0.15)), 1..25),
        polls in prop::collection::vec((1..5usize, any::<bool>()), 1..12),
        done in 0..5usize,
    ) {
        let (log, expected) = sequenced_log(&batches);
        let (mut host, mut seen, mut before_last) = (Host::new(SEQUENCER, Place::default(), Position::MAX), Vec::new(), 0);
        for (index, &(capacity, moves)) in polls.iter().enumerate() {
            if moves || index == 0 {
                host.supply(&log);
            }
            before_last = seen.len();
            seen.extend(host.poll(capacity));
        }
        let (place, handled) = (host.place_after(done), seen.len().min(before_last + done));
        let (resumed, _) = Host::new(SEQUENCER, place, Position::MAX).read(&log);
        seen.extend(host.poll(10_000));

        prop_assert_eq!(Vec::from_iter(seen.iter().map(|event| event.length)), expected);
        prop_assert!(seen.is_sorted_by(|one, next| one.position < next.position));
        let facts = |events: &[Event]| Vec::from_iter(events.iter().map(|it| (it.position, it.length, it.value)));
        prop_assert_eq!(facts(&resumed), facts(&seen[handled..]));
    }
}
