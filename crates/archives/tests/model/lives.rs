//! Random histories of one producer that moves between two Archives, which are copied to each other now and then.

use crate::consumer::Consumer;
use crate::world::{MESSAGE_BYTES, World};
use aconn_archives::Origin;
use proptest::prelude::*;

const BOTH: &[usize] = &[0, 1];

#[derive(Clone, Debug)]
enum Act {
    /// A new life on this Archive, which resumes after what that holds.
    Life(usize),
    Send(i64),
    Replicate {
        from: usize,
        most: usize,
    },
    Others(usize),
    Read(usize),
    Restart,
}

fn acts() -> impl Strategy<Value = Vec<Act>> {
    let act = prop_oneof![
        3 => (0..2usize).prop_map(Act::Life),
        5 => (1..20i64).prop_map(Act::Send),
        3 => (0..2usize, 1..6usize).prop_map(|(from, most)| Act::Replicate { from, most }),
        1 => prop_oneof![Just(3), Just(120)].prop_map(Act::Others),
        4 => prop_oneof![0..30usize, Just(usize::MAX)].prop_map(Act::Read),
        3 => Just(Act::Restart),
    ];
    prop::collection::vec(act, 1..30)
}

fn value(world: &World, (publisher, number): (usize, i64)) -> Option<i64> {
    world.publishers[publisher].after.map(|after| after + number + 1)
}

proptest! {
    #![proptest_config(seeded::cases(crate::histories::cases()))]

    #[test]
    fn each_recorded_value_comes_once_and_in_order(marks: bool, is_many: bool, only_one: bool, acts in acts()) {
        let mut world = World::new(2, marks);
        let (mut life, mut lives) = (world.open_life(&[0], 1, None), 1);
        world.send(life, 1);
        world.replicate(0, 1, false);
        let archives = if only_one { &[1] } else { BOTH };
        let (mut consumer, mut delivered) = (Consumer::start(&world, archives, Origin::All, is_many).unwrap(), Vec::new());
        for act in acts {
            match act {
                Act::Life(archive) => {
                    world.close(life);
                    let after = world.messages_on(archive).into_iter().filter_map(|it| value(&world, it)).max();
                    lives += 1;
                    life = world.open_life(&[archive], lives, after);
                }
                Act::Send(count) => world.send(life, count),
                Act::Replicate { from, most } => world.replicate_some(from, 1 - from, false, most),
                Act::Others(count) => world.shorts(BOTH, count),
                Act::Read(most) => {
                    consumer.look(&world).unwrap();
                    consumer.read_some(&world, most);
                }
                Act::Restart => {
                    delivered.extend(consumer.messages());
                    consumer = Consumer::start(&world, archives, Origin::Token(&consumer.token()), is_many).unwrap();
                }
            }
        }
        world.close(life);
        world.replicate(0, 1, false);
        consumer.look(&world).unwrap();
        delivered.extend(consumer.read(&world).messages());
        let last = world.publishers.iter().filter_map(|it| Some(it.after? + it.position.0 / MESSAGE_BYTES)).max();
        let values = Vec::from_iter(delivered.into_iter().filter_map(|message| value(&world, message)));
        prop_assert_eq!(values, Vec::from_iter(1..=last.unwrap()));
    }
}
