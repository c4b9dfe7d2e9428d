//! What a limit on size removes first, where some recordings are copies that were made late.

use crate::cases::{A, B};
use crate::world::World;

/// Enough for several segments.
const LONG: i64 = 3000;

/// Lowers the limit in steps, and checks at each that what is left is the end of the stream.
#[track_caller]
fn assert_oldest_go_first(mut world: World) {
    let (all, bytes) = (Vec::from_iter(world.messages_on(A)), world.bytes(A));
    for twentieths in (0..20).rev() {
        world.purge(A, bytes * twentieths / 20, None);
        let left = Vec::from_iter(world.messages_on(A));
        assert!(all.ends_with(&left), "at {twentieths}/20, from {:?} to {:?} is left", left.first(), left.last());
    }
}

#[test]
fn older_publications_that_were_copied_in_later_go_first() {
    for marks in [true, false] {
        let mut world = World::new(2, marks);
        world.run(&[B], LONG);
        world.run(&[A, B], LONG);
        world.wait(60_000);
        world.replicate(B, A, false);
        assert_oldest_go_first(world);
    }
}

#[test]
fn a_standby_that_was_filled_at_once_loses_its_publications_in_their_order() {
    let mut world = World::new(2, true);
    (0..3).for_each(|_| _ = world.run(&[B], LONG));
    world.wait(60_000);
    world.replicate(B, A, false);
    assert_oldest_go_first(world);
}

#[test]
fn a_beginning_that_was_copied_back_goes_before_the_end() {
    for marks in [true, false] {
        let mut world = World::new(2, marks);
        world.run(&[A, B], LONG);
        let bytes = world.bytes(A);
        world.purge(A, bytes / 2, None);
        assert!(world.bytes(A) < bytes);
        world.wait(60_000);
        world.replicate(B, A, true);
        assert_eq!(world.bytes(A), bytes);
        assert_oldest_go_first(world);
    }
}

#[test]
fn two_that_began_just_after_each_other_on_two_archives_keep_their_order_when_both_are_copied_in() {
    let mut world = World::new(2, true);
    world.run(&[B], LONG);
    world.run(&[A], LONG);
    world.replicate(A, B, false);
    world.purge(A, world.bytes(A) / 2, None);
    world.wait(60_000);
    world.replicate(B, A, true);
    assert_oldest_go_first(world);
}
