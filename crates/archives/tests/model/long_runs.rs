//! A source that runs on while thousands of publishers come, go and are purged.

use crate::cases::{A, B};
use crate::consumer::{Consumer, Event};
use crate::world::World;
use aconn_archives::Loss;

const BATCH: usize = 400;

/// Returns how long the description of all that the source then holds is.
fn read_and_purge(world: &mut World, consumer: &mut Consumer, batches: usize) -> usize {
    for _ in 0..batches {
        world.shorts(&[A], BATCH);
        consumer.look(world).unwrap();
        assert_eq!((consumer.read(world).messages().len(), consumer.others()), (BATCH, vec![]));
        consumer.events.clear();
        world.purge(A, 0, None);
        consumer.look(world).unwrap();
    }
    format!("{:?} {:?}", consumer.holdings, consumer.reading).len()
}

#[test]
fn its_memory_is_flat_and_nothing_that_returns_is_repeated_or_passed_in_silence() {
    let mut world = World::new(2, true);
    world.run(&[A, B], 3);
    let mut consumer = Consumer::resume(&world, &[A], None);
    consumer.read(&world).events.clear();
    let full = read_and_purge(&mut world, &mut consumer, 13);
    let later = read_and_purge(&mut world, &mut consumer, 5);
    assert!(later < full + full / 50, "it has grown from {full} to {later}");

    world.replicate(B, A, true);
    consumer.look(&world).unwrap();
    assert_eq!(consumer.read(&world).events, [Event::Lost(Loss::Forgotten)]);
    consumer.events.clear();
    let publisher = world.run(&[A], 1);
    consumer.look(&world).unwrap();
    assert_eq!((consumer.read(&world).messages(), consumer.others()), (vec![(publisher, 0)], vec![]));
    assert_eq!(Consumer::resume(&world, &[A], Some(&consumer.token())).read(&world).events, []);
}
