//! Tokens that have read what their Archives then lose, or that began after what those are then given.

use crate::cases::{A, B, rest, token_after_all};
use crate::consumer::{Consumer, Event};
use crate::tokens::version1;
use crate::world::{Archive, World};
use aconn_archives::checkpoint::{self, Choice};
use aconn_archives::token::Token;
use aconn_archives::{Loss, Origin};

const CHOICES: [Choice; 2] = [Choice::Gap, Choice::Repeat];
/// A token names at least so many of the last publications.
const NAMED: usize = 96;

fn rebased(world: &World, archive: usize, token: &Token, choice: Choice) -> Token {
    checkpoint::rebase(&mut world.holdings(&[archive]), Origin::Token(token), choice).to_string().parse().unwrap()
}

/// What a source gives from `token`, where a GAP for what was passed over is allowed.
fn after_a_gap(world: &World, archive: usize, token: &Token) -> Consumer {
    let mut consumer = Consumer::resume(world, &[archive], Some(token));
    consumer.read(world).events.retain(|event| *event != Event::Lost(Loss::PassedOver));
    consumer
}

#[test]
fn a_rebased_token_does_not_repeat_what_is_copied_back() {
    for (marks, shorts) in [(true, 4), (false, 4), (true, 130), (false, 130)] {
        for (choice, kept, new) in CHOICES.into_iter().flat_map(|it| [(it, 0, 0), (it, 0, 1), (it, 2, 1)]) {
            println!("marks: {marks}, short publishers: {shorts}, {choice:?}, kept: {kept}, new: {new}");
            let mut world = World::new(2, marks);
            world.shorts(&[A], kept);
            let backup = if kept > 0 { world.backup(A) } else { Archive::default() };
            world.shorts(&[A], shorts);
            let last = world.run(&[A], 5);
            let token = Consumer::resume(&world, &[A], None).read_some(&world, kept + shorts + 3).token();
            world.replicate(A, B, false);
            world.restore(A, backup);
            world.shorts(&[A], new);
            let token = after_a_gap(&world, A, &rebased(&world, A, &token, choice)).token();
            world.replicate(B, A, false);
            let mut messages = rest(&world, &[A], &token);
            // The backup has part of a digest and nothing that is named, which leaves the oldest in doubt.
            if choice == Choice::Repeat && kept > 0 && shorts > NAMED {
                messages.retain(|&(publisher, _)| publisher > last - NAMED);
            }
            assert_eq!(messages, [(last, 3), (last, 4)]);
        }
    }
}

#[test]
fn after_a_gap_was_chosen_a_copy_that_is_under_way_repeats_nothing() {
    let mut world = World::new(2, true);
    world.shorts(&[A], 130);
    let token = token_after_all(&world, &[A]);
    world.shorts(&[B], 1);
    let mut consumer = after_a_gap(&world, B, &rebased(&world, B, &token, Choice::Gap));
    for _ in 0..4 {
        world.replicate_some(A, B, false, 37);
        consumer = Consumer::resume(&world, &[B], Some(&consumer.token()));
        assert_eq!(consumer.read(&world).events, []);
    }
}

/// A holds 1 to 10, and B holds 1 to 5. The last five are of a second life, or else of the first.
fn lagging_standby(marks: bool, has_second_life: bool) -> World {
    let mut world = World::new(2, marks);
    let mut life = world.open_life(&[A], 1, None);
    world.send(life, 5);
    world.replicate(A, B, false);
    if has_second_life {
        world.close(life);
        life = world.open_life(&[A], 2, Some(5));
    }
    world.send(life, 5);
    world.close(life);
    world
}

fn live(world: &mut World, archive: usize, after: i64, last: i64) {
    let life = world.open_life(&[archive], 3, Some(after));
    world.send(life, last - after);
    world.close(life);
}

#[test]
fn a_rebased_token_keeps_a_producers_last_value() {
    for (choice, has_second_life) in CHOICES.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        for (read, others) in [(8, 0), (10, 0), (10, 110)] {
            let mut world = lagging_standby(true, has_second_life);
            world.shorts(&[A, B], others);
            let token = Consumer::resume(&world, &[A], None).read_some(&world, read + others).token();
            live(&mut world, B, 5, 12);
            let values = after_a_gap(&world, B, &rebased(&world, B, &token, choice)).values(&world);
            assert_eq!(values, Vec::from_iter(read as i64 + 1..=12));
        }
    }
}

#[test]
fn a_rebase_makes_a_gap_of_a_producers_missing_values() {
    for choice in CHOICES {
        let mut world = lagging_standby(true, true);
        let token = Consumer::resume(&world, &[A], None).read_some(&world, 8).token();
        live(&mut world, B, 10, 12);
        let mut consumer = Consumer::resume(&world, &[B], Some(&rebased(&world, B, &token, choice)));
        let expected = [Event::Lost(Loss::PassedOver), Event::Message(2, 0), Event::Message(2, 1)];
        assert_eq!(consumer.read(&world).events, expected);
    }
}

#[test]
fn a_token_with_no_value_is_refused_where_a_later_life_may_repeat_what_it_has_read() {
    for has_second_life in [true, false] {
        let mut world = lagging_standby(false, has_second_life);
        let old = version1(&world, A, usize::from(has_second_life), if has_second_life { 5 } else { 10 });
        let mut running = Consumer::resume(&world, &[B], Some(&old));
        let converted = running.read(&world).token();
        live(&mut world, B, 5, 12);
        assert!(running.look(&world).is_err());
        for token in [&old, &converted] {
            let refusal = Consumer::start(&world, &[B], Origin::Token(token), true).err().unwrap();
            assert!(refusal.to_string().contains("last value"), "{refusal}");
            assert!(Consumer::start(&world, &[A, B], Origin::Token(token), true).is_ok());
            let events = |choice| {
                let token = rebased(&world, B, token, choice);
                Consumer::resume(&world, &[B], Some(&token)).read(&world).events.clone()
            };
            assert_eq!(events(Choice::Gap), [Event::Lost(Loss::PassedOver)]);
            assert_eq!(events(Choice::Repeat).iter().filter(|it| matches!(it, Event::Message(..))).count(), 7);
        }
    }
}

#[test]
fn latest_leaves_out_older_publications_that_are_copied_in() {
    for (shorts, is_many) in [(1, false), (1, true), (130, true)] {
        let mut world = World::new(2, true);
        world.shorts(&[A], shorts);
        world.run(&[A, B], 1);
        let mut running = Consumer::start(&world, &[B], Origin::Latest, is_many).unwrap();
        let token = running.read(&world).token();
        let late = world.run(&[A], 1);
        let new = world.run(&[B], 1);
        world.replicate(A, B, false);
        assert_eq!(rest(&world, &[B], &token), [(late, 0), (new, 0)]);
        running.look(&world).unwrap();
        assert_eq!(running.read(&world).messages()[1..], [(late, 0), (new, 0)]);
        assert_eq!(rest(&world, &[B], &running.token()), []);
    }
}
