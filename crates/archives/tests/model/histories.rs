//! Random histories of two Archives that record one stream, and a standby. The judge knows every message.

use crate::consumer::{Consumer, Event};
use crate::world::{Archive, MESSAGE_BYTES, World};
use aconn_archives::token::Token;
use aconn_archives::{Absence, Listed, Loss, Origin};
use aconn_base::ids::Position;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

const RECORDERS: &[usize] = &[0, 1];
const STANDBY: usize = 2;

pub fn cases() -> u32 {
    std::env::var("ACONN_MODEL_CASES").map_or(48, |count| count.parse().unwrap())
}

#[derive(Clone, Debug)]
enum Act {
    Open,
    Send(usize, i64),
    Close(usize),
    Shorts(usize),
    /// Stops one of the Archives that record, or starts the one that is down.
    Toggle(usize),
    SetClock(usize, i64),
    Replicate {
        from: usize,
        to: usize,
        again: bool,
        most: usize,
    },
    Purge {
        archive: usize,
        messages: i64,
        steps: usize,
    },
    Backup(usize),
    /// From its backup, or wiped if it has none.
    Restore(usize),
    /// Sinks begin to mark their publications.
    Upgrade,
    Read(usize),
    Restart,
}

fn acts() -> impl Strategy<Value = Vec<Act>> {
    let most = || prop_oneof![0..20usize, Just(usize::MAX), Just(usize::MAX)];
    let act = prop_oneof![
            2 => Just(Act::Open),
            3 => (0..4usize, 1..40i64).prop_map(|(index, count)| Act::Send(index, count)),
            2 => (0..4usize).prop_map(Act::Close),
            4 => prop_oneof![1..10usize, 1..10usize, 100..200usize].prop_map(Act::Shorts),
            4 => (0..2usize).prop_map(Act::Toggle),
            1 => (0..3usize, -2..3i64).prop_map(|(archive, minutes)| Act::SetClock(archive, minutes * 60_000)),
            3 => (0..3usize, 1..3usize, any::<bool>(), most())
                .prop_map(|(from, step, again, most)| Act::Replicate { from, to: (from + step) % 3, again, most }),
            3 => (0..3usize, 0..60i64, most()).prop_map(|(archive, messages, steps)| Act::Purge { archive, messages, steps }),
            1 => (0..2usize).prop_map(Act::Backup),
            1 => (0..2usize).prop_map(Act::Restore),
            5 => most().prop_map(Act::Read),
            4 => Just(Act::Restart),
    1 => Just(Act::Upgrade),
        ];
    prop::collection::vec(act, 1..40)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Purges {
    WithCheckpoint,
    Blindly,
}

struct Run {
    world: World,
    archives: Vec<usize>,
    consumer: Consumer,
    purges: Purges,
    backups: [Archive; 2],
    /// All that the consumer's Archives have held.
    recorded: BTreeSet<(usize, i64)>,
    /// For each publisher, the number of the message at which the first recording that they had began.
    first_seen: BTreeMap<usize, i64>,
    events: Vec<Event>,
}

impl Run {
    fn new(marks: bool, archives: &[usize], purges: Purges) -> Self {
        let world = World::new(3, marks);
        let (consumer, archives) = (Consumer::resume(&world, archives, None), archives.to_vec());
        Self {
            world,
            archives,
            consumer,
            purges,
            backups: Default::default(),
            recorded: BTreeSet::new(),
            first_seen: BTreeMap::new(),
            events: Vec::new(),
        }
    }

    fn token(&mut self) -> Token {
        assert!(self.consumer.text().len() < 4096);
        self.consumer.token()
    }

    fn restart(&mut self) {
        let token = self.token();
        self.events.append(&mut self.consumer.events);
        self.consumer = Consumer::start(&self.world, &self.archives, Origin::Token(&token), true).unwrap();
    }

    fn act(&mut self, act: &Act) {
        let (open, world) = (self.world.open_publishers(), &mut self.world);
        let is_up = |archive: usize| !world.archives[archive].is_down;
        match *act {
            Act::Open if open.len() < 4 => _ = world.open(RECORDERS),
            Act::Send(index, count) if !open.is_empty() => world.send(open[index % open.len()], count),
            Act::Close(index) if !open.is_empty() => world.close(open[index % open.len()]),
            Act::Shorts(count) => world.shorts(RECORDERS, count),
            Act::Toggle(archive) if is_up(0) && is_up(1) => world.stop_archive(archive),
            Act::Toggle(_) => RECORDERS.iter().for_each(|&archive| world.start_archive(archive)),
            Act::SetClock(archive, skew) => (world.archives[archive].skew, world.sink_skew) = (skew, skew / 2),
            Act::Replicate { from, to, again, most } if is_up(from) && is_up(to) => {
                world.replicate_some(from, to, again, most)
            }
            Act::Purge { archive, messages, steps } if is_up(archive) => {
                let token = (self.purges == Purges::WithCheckpoint).then(|| self.token());
                let plan = self.world.plan_purge(archive, messages * MESSAGE_BYTES, token.as_ref(), None);
                plan.into_iter().flatten().take(steps).for_each(|step| self.world.take_step(archive, step));
            }
            Act::Backup(archive) if is_up(0) && is_up(1) => self.backups[archive] = world.backup(archive),
            // Nothing shows what a restore has lost, so the other Archive is given that first.
            Act::Restore(archive)
                if is_up(0) && is_up(1) && self.archives.len() > 1 && self.purges != Purges::Blindly =>
            {
                world.replicate(archive, 1 - archive, true);
                world.restore(archive, self.backups[archive].clone());
            }
            Act::Upgrade => world.marks = true,
            Act::Read(most) => {
                self.consumer.look(world).unwrap();
                self.consumer.read_some(world, most);
            }
            Act::Restart if self.archives.iter().any(|&archive| is_up(archive)) => self.restart(),
            _ => {}
        }
        for Listed { recording, .. } in self.archives.iter().flat_map(|&it| self.world.archives[it].recordings.values())
        {
            let number = recording.start_position.0 / MESSAGE_BYTES;
            self.first_seen.entry(self.world.publisher_of(recording)).or_insert(number);
        }
        self.recorded.extend(self.archives.iter().flat_map(|&archive| self.world.messages_on(archive)));
    }

    fn end(&mut self) {
        RECORDERS.iter().for_each(|&archive| self.world.start_archive(archive));
        self.world.open_publishers().into_iter().for_each(|index| self.world.close(index));
        [Act::Read(usize::MAX), Act::Restart, Act::Read(usize::MAX)].iter().for_each(|act| self.act(act));
        assert_eq!(self.consumer.events, [], "a token that had read everything gave more");
    }

    /// Returns the messages that were not delivered.
    fn judge_order(&self) -> Vec<(usize, i64)> {
        let (mut delivered, mut last) = (BTreeSet::new(), vec![-1; self.world.publishers.len()]);
        for event in &self.events {
            if let &Event::Message(publisher, number) = event {
                assert!(number > std::mem::replace(&mut last[publisher], number), "{event:?} is a repeat");
                delivered.insert((publisher, number));
            }
        }
        self.recorded.difference(&delivered).copied().collect()
    }

    fn reports(&self) -> Vec<&Event> {
        self.events
            .iter()
            .filter(|it| !matches!(it, Event::Message(..) | Event::Missing(.., Absence::Unrecorded)))
            .collect()
    }
}

proptest! {
    #![proptest_config(seeded::cases(cases()))]

    #[test]
    fn each_message_comes_once_if_purges_are_given_the_checkpoint(marks: bool, with_standby: bool, acts in acts()) {
        let mut run = Run::new(marks, if with_standby { &[0, 1, STANDBY] } else { RECORDERS }, Purges::WithCheckpoint);
        acts.iter().for_each(|act| run.act(act));
        run.end();
        prop_assert_eq!(run.judge_order(), []);
        prop_assert_eq!(run.reports(), Vec::<&Event>::new());
    }

    #[test]
    fn a_blind_purge_is_reported_if_and_only_if_it_took_something_unread(marks: bool, acts in acts()) {
        let mut run = Run::new(marks, RECORDERS, Purges::Blindly);
        acts.iter().for_each(|act| run.act(act));
        run.end();
        let (lost, reports) = (run.judge_order(), run.reports());
        prop_assert!(lost.is_empty() || !reports.is_empty(), "{:?}", lost);
        // A trace is written first, and cannot show which of the recordings that it does not name are still there.
        let is_cut_short = acts.iter().any(|act| matches!(act, Act::Purge { steps: ..usize::MAX, .. }));
        let is_announced = is_cut_short && reports.iter().all(|&event| *event == Event::Lost(Loss::Removed));
        prop_assert!(reports.is_empty() || !lost.is_empty() || is_announced, "{:?}", reports);
        let bytes = |event: &&Event| if let Event::Missing(_, range, _) = event { Some(range.end - range.start) } else { None };
        if let Some(bytes) = reports.iter().map(bytes).sum::<Option<i64>>() {
            prop_assert!(bytes >= lost.len() as i64 * MESSAGE_BYTES, "{:?} {:?}", lost, reports);
        }
    }

    #[test]
    fn one_archive_alone_repeats_nothing_and_is_never_refused(marks: bool, acts in acts()) {
        let mut run = Run::new(marks, &[0], Purges::WithCheckpoint);
        acts.iter().for_each(|act| run.act(act));
        run.end();
        // What is copied in behind a source is not delivered, so only whole publications and their ends are judged.
        let delivered = |event: &Event| if let &Event::Message(publisher, number) = event { Some((publisher, number)) } else { None };
        let last = BTreeMap::from_iter(run.events.iter().filter_map(delivered));
        let is_ahead = |&(publisher, number): &(usize, i64)| run.first_seen[&publisher] <= number && last.get(&publisher) < Some(&number);
        let is_reported = |&(_, number): &(usize, i64)| run.events.iter().any(|it| matches!(it, Event::Missing(_, range, _) if range.contains(&Position(number * MESSAGE_BYTES))));
        let lost = run.judge_order().into_iter().filter(|it| is_ahead(it) && !is_reported(it));
        prop_assert_eq!(Vec::from_iter(lost), []);
    }

    #[test]
    fn a_level_standby_takes_over_at_any_point(marks: bool, acts in acts()) {
        let mut run = Run::new(marks, RECORDERS, Purges::WithCheckpoint);
        acts.iter().for_each(|act| run.act(act));
        RECORDERS.iter().for_each(|&archive| run.world.start_archive(archive));
        run.world.open_publishers().into_iter().for_each(|index| run.world.close(index));
        RECORDERS.iter().for_each(|&archive| run.world.replicate(archive, STANDBY, false));
        run.archives = vec![STANDBY];
        run.restart();
        run.end();
        prop_assert_eq!(run.judge_order(), []);
        prop_assert_eq!(run.reports(), Vec::<&Event>::new());
    }
}
