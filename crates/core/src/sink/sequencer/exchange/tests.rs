//! An exchange against the producers' table, over a link that loses and delays what it likes.

use super::*;
use aconn_protocol::sequencer::Table;
use aconn_shm::Writer;
use proptest::prelude::*;
use std::collections::VecDeque;

const MAX_ENVELOPE: usize = 8160;

/// The sequencer, and the numbers of the messages that it has committed.
#[derive(Default)]
struct Log {
    table: Table,
    committed: Vec<i64>,
}

impl Log {
    fn apply(&mut self, envelope: &[u8]) -> Answer {
        let applied = self.table.apply(envelope).expect("a sink's envelopes are well formed");
        self.committed
            .extend(applied.messages.map(|record| i64::from_le_bytes(*record.payload.first_chunk().unwrap())));
        applied.answer
    }
}

struct Host {
    exchange: Exchange,
    backlog: Backlog,
    writer: Writer,
    now: Instant,
    /// Where each message ends. Its number is its index, and its value thrice that.
    ends: Vec<Position>,
    doubted: Vec<i64>,
    envelopes: VecDeque<Vec<u8>>,
    answers: VecDeque<Answer>,
}

impl Host {
    fn new(keys: &str, life: u64, log: &mut Log) -> Self {
        let config = SinkConfig::from_json(format!(r#"{{"sequencer": "0=a:9000"{keys}}}"#)).unwrap();
        let (now, backlog) = (Instant::now(), Backlog::new(1 << 16).unwrap());
        let (exchange, writer) = (Exchange::new(&config, Life(life), now), Writer::new(backlog.publication().clone()));
        let (envelopes, answers) = (VecDeque::new(), VecDeque::new());
        let mut host = Self { exchange, backlog, writer, now, ends: vec![], doubted: vec![], envelopes, answers };
        host.finish(log).unwrap();
        host
    }

    fn offer(&mut self, padding: usize) {
        let number = self.ends.len() as i64;
        let payload = [&number.to_le_bytes()[..], &vec![1; padding]].concat();
        self.ends.extend(self.writer.write(&payload, 3 * number));
    }

    fn send(&mut self) {
        let mut envelope = Vec::new();
        while self.exchange.write_next(&mut envelope, Some(&mut self.backlog), MAX_ENVELOPE, self.now) {
            assert!(envelope.len() <= MAX_ENVELOPE);
            self.envelopes.push_back(std::mem::take(&mut envelope));
        }
    }

    fn commit_one(&mut self, log: &mut Log) {
        self.answers.extend(self.envelopes.pop_front().map(|envelope| log.apply(&envelope)));
    }

    fn hear_one(&mut self) -> Result<(), SequencerFault> {
        let Some(answer) = self.answers.pop_front().filter(|it| self.exchange.is_for_this_attempt(it)) else {
            return Ok(());
        };
        if let Finding::Forgotten { doubted_through, .. } = self.exchange.take(&answer, self.now)? {
            let settled = self.exchange.release(&mut self.backlog);
            let is_doubted = |&number: &i64| (settled + 1..=doubted_through).contains(&self.ends[number as usize]);
            self.doubted.extend((0..self.ends.len() as i64).filter(is_doubted));
            self.backlog.release_while(|frame| frame.end <= doubted_through);
            self.exchange.begin_life(Life(self.exchange.life.0 + 1), self.now);
        }
        Ok(())
    }

    /// The numbers that a receipt would vouch for.
    fn acknowledged(&mut self) -> Vec<i64> {
        let settled = self.exchange.release(&mut self.backlog);
        let count = self.ends.partition_point(|&end| end <= settled) as i64;
        (0..count).filter(|number| !self.doubted.contains(number)).collect()
    }

    /// Goes on with no more faults until nothing is awaited.
    fn finish(&mut self, log: &mut Log) -> Result<(), SequencerFault> {
        for _ in 0..10 {
            self.now += ASK_PERIOD;
            self.send();
            while !self.envelopes.is_empty() || !self.answers.is_empty() {
                self.commit_one(log);
                self.hear_one()?;
            }
        }
        assert!(!self.exchange.awaits_answer() && !self.backlog.has_unread());
        Ok(())
    }

    fn step(&mut self, action: u8, amount: usize, log: &mut Log) {
        match action {
            0..=3 => self.offer(if amount.is_multiple_of(4) { amount } else { amount % 16 }),
            4..=6 => self.send(),
            7..=9 => self.commit_one(log),
            10..=12 => self.hear_one().unwrap(),
            13 => _ = self.envelopes.pop_front(),
            14 => _ = self.answers.pop_front(),
            15 => self.exchange.begin_attempt(self.now),
            _ => self.now += ASK_PERIOD,
        }
    }
}

proptest! {
    #![proptest_config(seeded::cases(128))]

    #[test]
    fn a_sink_that_is_forgotten_repeats_nothing_and_vouches_only_for_what_is_committed(
        steps in prop::collection::vec((0..18u8, 0..8000usize), 0..300),
    ) {
        let mut log = Log::default();
        let (mut host, mut was_forgotten) = (Host::new("", 1, &mut log), false);
        for (action, amount) in steps {
            match host.exchange.farewell().filter(|_| action == 17 && amount < 2000) {
                // The table drops a stale producer just as it does one that has left.
                Some(farewell) => was_forgotten |= log.apply(&farewell).verdict == Verdict::Accepted,
                None => host.step(action, amount, &mut log),
            }
            prop_assert!(host.acknowledged().iter().all(|number| log.committed.contains(number)));
        }
        host.finish(&mut log).unwrap();
        prop_assert!(log.committed.is_sorted_by(|earlier, later| earlier < later), "{:?}", log.committed);
        let acknowledged = host.acknowledged();
        prop_assert!(acknowledged.iter().all(|number| log.committed.contains(number)));
        prop_assert_eq!(acknowledged.len() + host.doubted.len(), host.ends.len());
        prop_assert!(was_forgotten || host.doubted.is_empty());
    }

    #[test]
    fn two_replicas_commit_each_value_once(steps in prop::collection::vec((0..2usize, 0..17u8, 0..8000usize), 0..400)) {
        let mut log = Log::default();
        let replica = |life| Host::new(&format!(r#", "producerId": "p", "replica": "{life}""#), life, &mut log);
        let mut hosts = [1, 2].map(replica);
        for (index, action, amount) in steps {
            hosts[index].step(action, amount, &mut log);
            prop_assert!(hosts[index].acknowledged().len() <= log.committed.len());
        }
        for host in &mut hosts {
            host.finish(&mut log).unwrap();
            prop_assert_eq!(host.acknowledged().len(), host.ends.len());
        }
        prop_assert_eq!(log.committed, Vec::from_iter(0..hosts[0].ends.len().max(hosts[1].ends.len()) as i64));
    }
}

#[test]
fn an_idle_sink_that_is_dropped_from_the_table_loses_nothing() {
    let mut log = Log::default();
    let mut host = Host::new("", 1, &mut log);
    for _ in 0..2 {
        host.offer(0);
        host.finish(&mut log).unwrap();
        log.apply(&host.exchange.farewell().unwrap());
    }
    assert_eq!((host.acknowledged(), log.committed), (vec![0, 1], vec![0, 1]));
}

#[test]
fn a_producer_ends_if_the_log_is_restored_or_rebuilt() {
    for is_rebuilt in [false, true] {
        let mut log = Log::default();
        let mut host = Host::new(r#", "producerId": "p""#, 1, &mut log);
        let backup = log.table.clone();
        host.offer(0);
        host.finish(&mut log).unwrap();
        log.table = if is_rebuilt { Table::default() } else { backup };
        // On the rebuilt one, this life gets the id that the first has.
        Host::new(r#", "producerId": "p", "replica": "other""#, 2, &mut log);
        host.exchange.begin_attempt(host.now);
        assert!(matches!(host.finish(&mut log), Err(SequencerFault::Forgotten)));
    }
}

#[test]
fn a_sink_goes_on_when_a_restored_table_has_given_its_id_to_a_producer() {
    let mut log = Log::default();
    Host::new("", 1, &mut log);
    let backup = log.table.clone();
    let mut host = Host::new("", 2, &mut log);
    log.table = backup;
    Host::new(r#", "producerId": "p""#, 9, &mut log);
    host.offer(0);
    host.finish(&mut log).unwrap();
    assert_eq!((host.acknowledged(), log.committed), (vec![0], vec![0]));
}

#[test]
fn messages_go_at_once_until_many_are_unanswered_and_then_together() {
    let mut log = Log::default();
    let mut host = Host::new("", 1, &mut log);
    for count in 1..100 {
        host.offer(0);
        host.send();
        assert_eq!(host.envelopes.len(), count.min(CROWD as usize));
    }
    host.commit_one(&mut log);
    host.hear_one().unwrap();
    host.send();
    (0..CROWD).for_each(|_| host.commit_one(&mut log));
    assert_eq!(log.committed, Vec::from_iter(0..99));
}
