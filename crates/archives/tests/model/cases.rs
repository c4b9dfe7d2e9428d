//! Stories of what operators do. Most are told with marks and without, and with few publishers and with so many that a token
//! and a trace no longer name them all.

use crate::consumer::{Consumer, Event};
use crate::world::{Archive, MESSAGE_BYTES, World};
use aconn_archives::checkpoint::{self, Choice, State};
use aconn_archives::token::Token;
use aconn_archives::{Absence, Join, Loss, Origin, Refusal, is_tombstone, replicate};
use aconn_base::ids::{Position, RecordingId};
use std::collections::BTreeSet;

pub const A: usize = 0;
pub const B: usize = 1;
const BOTH: &[usize] = &[A, B];

fn in_each_world(story: impl Fn(World, usize)) {
    for (marks, shorts) in [(true, 20), (false, 20), (true, 400), (false, 400)] {
        println!("marks: {marks}, short publishers: {shorts}");
        story(World::new(2, marks), shorts);
    }
}

fn restart_in_turn(world: &mut World, publisher: usize) {
    for &archive in BOTH {
        world.stop_archive(archive);
        world.send(publisher, 3);
        world.start_archive(archive);
        world.send(publisher, 3);
    }
}

#[track_caller]
pub fn token_after_all(world: &World, archives: &[usize]) -> Token {
    Consumer::resume(world, archives, None).read(world).token()
}

#[track_caller]
pub fn rest(world: &World, archives: &[usize], token: &Token) -> Vec<(usize, i64)> {
    Consumer::resume(world, archives, Some(token)).read(world).messages()
}

#[track_caller]
fn assert_each_once(mut messages: Vec<(usize, i64)>, expected: &BTreeSet<(usize, i64)>) {
    messages.sort();
    assert_eq!(messages, Vec::from_iter(expected.iter().copied()));
}

fn all_messages(world: &World) -> BTreeSet<(usize, i64)> {
    (0..world.archives.len()).flat_map(|archive| world.messages_on(archive)).collect()
}

#[test]
fn a_purge_keeps_the_rest_of_a_long_publisher_that_has_outlived_a_rolling_restart() {
    in_each_world(|mut world, shorts| {
        let long = world.open(BOTH);
        world.send(long, 1001);
        for &archive in BOTH {
            world.stop_archive(archive);
            world.start_archive(archive);
        }
        world.send(long, 1000);
        world.shorts(BOTH, shorts);
        let (expected, mut first) = (all_messages(&world), Consumer::resume(&world, BOTH, None));
        while !first.read_some(&world, 20).messages().contains(&(shorts, 0)) {}
        let token = first.token();
        assert!(first.messages().len() < 1000 + shorts);
        world.close(long);
        BOTH.iter().for_each(|&archive| world.purge(archive, 0, Some(&token)));
        assert!(world.bytes(A) < 2001 * MESSAGE_BYTES);
        for archives in [BOTH, &[A], &[B]] {
            assert_each_once([first.messages(), rest(&world, archives, &token)].concat(), &expected);
        }
    });
}

#[test]
fn an_archive_that_missed_much_repeats_nothing_while_the_other_is_down() {
    in_each_world(|mut world, shorts| {
        world.stop_archive(B);
        let long = world.open(BOTH);
        world.send(long, 200);
        world.shorts(BOTH, shorts);
        world.start_archive(B);
        world.send(long, 200);
        world.close(long);
        let token = token_after_all(&world, BOTH);
        world.stop_archive(A);
        let new = world.run(BOTH, 1);
        let mut consumer = Consumer::resume(&world, BOTH, Some(&token));
        let while_down = consumer.read(&world).token();
        world.start_archive(A);
        consumer.look(&world).unwrap();
        assert_eq!(consumer.read(&world).messages(), [(new, 0)]);
        assert_eq!(rest(&world, BOTH, &while_down), []);
    });
}

#[test]
fn a_token_that_has_read_everything_holds_nothing_back() {
    in_each_world(|mut world, shorts| {
        let long = world.open(BOTH);
        world.send(long, 100);
        restart_in_turn(&mut world, long);
        world.close(long);
        world.shorts(BOTH, shorts);
        let token = token_after_all(&world, BOTH);
        for archives in [BOTH, &[A], &[B]] {
            let lag = checkpoint::measure(&mut world.holdings(archives), Origin::Token(&token)).unwrap();
            assert!(lag.rows.iter().all(|row| row.state == State::Finished) && lag.losses.is_empty(), "{lag:?}");
        }
        for &archive in BOTH {
            world.purge(archive, 0, Some(&token));
            assert_eq!(world.bytes(archive), 0);
        }
        let new = world.run(BOTH, 1);
        [BOTH, &[A], &[B]].iter().for_each(|archives| assert_eq!(rest(&world, archives, &token), [(new, 0)]));
    });
}

#[test]
fn no_clock_decides_what_is_read() {
    for (skew, step) in [(60_000, 0), (-60_000, 0), (0, -60_000), (60_000, -120_000)] {
        in_each_world(|mut world, shorts| {
            world.archives[B].skew = skew;
            world.shorts(BOTH, shorts);
            let tokens = [BOTH, &[A], &[B]].map(|archives| token_after_all(&world, archives));
            world.sink_skew = step;
            world.archives.iter_mut().for_each(|archive| archive.skew += step);
            world.shorts(BOTH, 5);
            let new = Vec::from_iter((shorts..shorts + 5).map(|publisher| (publisher, 0)));
            for token in &tokens {
                [BOTH, &[A], &[B]].iter().for_each(|archives| assert_eq!(rest(&world, archives, token), new));
            }
            BOTH.iter().for_each(|&archive| world.purge(archive, 0, Some(&tokens[0])));
            assert_eq!(world.bytes(A) + world.bytes(B), 10 * MESSAGE_BYTES);
            assert_eq!(rest(&world, BOTH, &tokens[0]), new);
        });
    }
}

#[test]
fn what_only_a_silent_archive_holds_comes_late() {
    for (earlier, is_purged) in [(0, false), (3, false), (3, true)] {
        in_each_world(|mut world, shorts| {
            world.shorts(BOTH, earlier);
            let token = token_after_all(&world, BOTH);
            let hidden = world.run(&[A], 1);
            world.stop_archive(A);
            world.shorts(BOTH, shorts);
            let mut consumer = Consumer::resume(&world, BOTH, Some(&token));
            let token = consumer.read(&world).token();
            if is_purged {
                world.purge(B, 0, Some(&token));
            }
            world.start_archive(A);
            assert_eq!(rest(&world, BOTH, &token), [(hidden, 0)]);
            consumer.look(&world).unwrap();
            assert_eq!(consumer.read(&world).messages()[shorts..], [(hidden, 0)]);
        });
    }
}

#[test]
fn a_stopped_consumer_learns_of_whole_recordings_that_were_purged() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], 3);
        let behind = token_after_all(&world, &[A]);
        world.shorts(&[A], shorts);
        let level = token_after_all(&world, &[A]);
        let last = world.run(&[A], 1);
        world.purge(A, MESSAGE_BYTES, None);
        assert!(world.archives[A].recordings.len() <= 8);
        assert_eq!(rest(&world, &[A], &level), [(last, 0)]);
        // A standby that is made afterwards shows the same.
        world.replicate(A, B, false);
        assert_eq!(rest(&world, &[B], &level), [(last, 0)]);
        let mut consumer = Consumer::resume(&world, &[A], Some(&behind));
        let token = consumer.read(&world).token();
        let is_purged =
            |it: &&Event| matches!(it, Event::Missing(_, range, Absence::Purged) if range.end.0 == MESSAGE_BYTES);
        assert_eq!(consumer.events.iter().filter(is_purged).count(), shorts.min(256));
        assert_eq!(consumer.events.contains(&Event::Lost(Loss::Removed)), shorts > 256);
        assert_eq!(rest(&world, &[A], &token), []);
        if shorts < 256 {
            assert_eq!(Consumer::resume(&world, &[B], Some(&behind)).read(&world).events.len(), shorts + 1);
        }
    });
}

#[test]
fn what_a_standby_still_holds_is_not_missing() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], 3);
        let token = token_after_all(&world, BOTH);
        world.shorts(&[A], shorts);
        world.replicate(A, B, false);
        world.purge(A, 0, None);
        assert_eq!(rest(&world, BOTH, &token).len(), shorts);
    });
}

#[test]
fn what_the_other_archive_was_down_for_is_missing_though_the_trace_no_longer_names_it() {
    let mut world = World::new(2, true);
    world.shorts(BOTH, 3);
    let token = token_after_all(&world, BOTH);
    world.shorts(BOTH, 3);
    world.shorts(&[A], 1);
    world.shorts(BOTH, 300);
    world.purge(A, 0, None);
    assert_eq!(Consumer::resume(&world, BOTH, Some(&token)).read(&world).others(), [Event::Lost(Loss::Removed)]);
}

/// How many publications are gone, and due all the same.
fn missing_of(world: &World, from: i64, until: i64) -> usize {
    let [from, until] = [from, until].map(|value| Some(aconn_base::config::Moment::number(value)));
    let selection = aconn_base::config::Selection { from, until, ..Default::default() };
    Consumer::start(world, &[A], Origin::Values(&selection), false).unwrap().read(world).others().len()
}

#[test]
fn a_range_is_missing_data_only_if_it_may_reach_into_what_was_purged_whole() {
    for skew in [0, -60_000] {
        let mut world = World::new(1, true);
        world.archives[A].skew = skew;
        let times = [0; 3].map(|_| {
            let (publisher, time) = world.open_stamped(&[A]);
            world.send(publisher, 1);
            world.wait(100);
            world.close(publisher);
            world.wait(100);
            time
        });
        world.purge(A, MESSAGE_BYTES, None);
        let missing = |from, until| missing_of(&world, from, until);
        let (within_second, never) = (times[1] + 50_000_000, i64::MAX);
        assert_eq!([missing(0, never), missing(within_second, never), missing(times[2], never)], [2, 1, 0]);
    }
    let mut world = World::new(1, true);
    for (number, after) in [(1, None), (2, Some(5))] {
        let life = world.open_life(&[A], number, after);
        world.send(life, 5);
        world.close(life);
    }
    world.purge(A, 5 * MESSAGE_BYTES, None);
    let missing = |from| missing_of(&world, from, 99);
    assert_eq!([missing(5), missing(6)], [1, 0]);
}

#[test]
fn a_trace_stays_small_and_a_purge_can_be_cut_short_anywhere() {
    let mut world = World::new(1, true);
    let mut token = None;
    for round in 0..60 {
        world.shorts(&[A], 15);
        let behind = token.replace(Consumer::resume(&world, &[A], token.as_ref()).read(&world).token());
        let steps = world.plan_purge(A, 0, None, None).unwrap();
        steps.into_iter().take(round % 20).for_each(|step| world.take_step(A, step));
        assert_eq!(rest(&world, &[A], token.as_ref().unwrap()), []);
        world.purge(A, 0, None);
        if let Some(behind) = behind {
            assert_eq!(Consumer::resume(&world, &[A], Some(&behind)).read(&world).others().len(), 15);
        }
        assert!(world.archives[A].recordings.values().all(|listed| is_tombstone(&listed.recording)));
        assert!(world.archives[A].recordings.len() <= 6, "{}", world.archives[A].recordings.len());
    }
}

#[test]
fn an_archive_that_leaves_no_trace_keeps_the_checkpoints_last_recording() {
    in_each_world(|mut world, shorts| {
        world.leaves_trace = false;
        world.shorts(&[A], shorts);
        let token = token_after_all(&world, &[A]);
        world.purge(A, 0, Some(&token));
        assert_eq!(world.archives[A].recordings.len(), 1);
        let new = world.run(&[A], 1);
        assert_eq!(rest(&world, &[A], &token), [(new, 0)]);
    });
}

#[test]
fn level_means_every_byte() {
    in_each_world(|mut world, shorts| {
        world.stop_archive(B);
        let long = world.open(BOTH);
        world.send(long, 5);
        world.start_archive(B);
        restart_in_turn(&mut world, long);
        world.stop_archive(A);
        world.send(long, 5);
        world.close(long);
        world.start_archive(A);
        world.shorts(BOTH, shorts);
        let (all, on_both, on_a) = (all_messages(&world), token_after_all(&world, BOTH), token_after_all(&world, &[A]));
        let lacking = |world: &World| {
            let rows = replicate::plan(&world.listing(A), &world.listing(B), replicate::Options::default());
            rows.iter().map(|row| row.lacking_bytes).sum::<i64>()
        };
        assert_eq!(lacking(&world), 8 * MESSAGE_BYTES);
        world.replicate(A, B, false);
        world.replicate(B, A, false);
        assert!(world.messages_on(A) == all && world.messages_on(B) == all && lacking(&world) == 0);
        assert_eq!(world.bytes(A), all.len() as i64 * MESSAGE_BYTES);
        [BOTH, &[A], &[B]].iter().for_each(|archives| assert_eq!(rest(&world, archives, &on_both), []));
        assert_eq!(rest(&world, &[A], &on_a), Vec::from_iter((17..22).map(|number| (long, number))));
    });
}

#[test]
fn what_was_purged_returns_only_again_and_is_not_repeated() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts);
        world.replicate(A, B, false);
        let token = token_after_all(&world, &[A]);
        world.purge(A, 5 * MESSAGE_BYTES, None);
        world.replicate(B, A, false);
        assert_eq!(world.bytes(A), 5 * MESSAGE_BYTES);
        let mut running = Consumer::resume(&world, &[A], Some(&token));
        world.replicate(B, A, true);
        assert_eq!(world.messages_on(A).len(), shorts);
        running.look(&world).unwrap();
        assert_eq!(running.read(&world).messages(), []);
        [BOTH, &[A], &[B]].iter().for_each(|archives| assert_eq!(rest(&world, archives, &token), []));
        let mut latest = Consumer::start(&world, &[A], Origin::Latest, false).unwrap();
        assert_eq!(latest.read(&world).messages(), [(shorts - 1, 0)]);
    });
}

#[test]
fn purged_segments_return_only_again() {
    let mut world = World::new(2, true);
    world.run(&[A], 100);
    world.replicate(A, B, false);
    world.purge(A, 40 * MESSAGE_BYTES, None);
    let left = world.messages_on(A);
    world.replicate(B, A, false);
    assert!(left.len() < 100 && world.messages_on(A) == left);
    world.replicate(B, A, true);
    assert_eq!(world.bytes(A), 100 * MESSAGE_BYTES);
}

#[test]
fn a_standby_gives_the_primarys_order() {
    for (marks, pins) in [(true, false), (false, false), (true, true), (false, true)] {
        let mut world = World::new(2, marks);
        world.pins = pins;
        (0..5).for_each(|_| _ = world.run(&[A], 4));
        world.wait(60_000);
        for original in world.listing(A) {
            world.copy(
                original,
                B,
                replicate::Task { extends: None, from: Position::ZERO, stop_position: None, trim_to: None },
            );
        }
        let in_order = Vec::from_iter(world.messages_on(A));
        assert_eq!(Consumer::resume(&world, &[B], None).read(&world).messages(), in_order);
        let token = Consumer::resume(&world, &[A], None).read_some(&world, 6).token();
        assert_eq!(rest(&world, &[B], &token), in_order[6..]);
        let mut latest = Consumer::start(&world, &[B], Origin::Latest, true).unwrap();
        // With no marks, copies that were made together look like publishers that ended together.
        assert_eq!(latest.events.drain(..).count(), usize::from(!marks));
        assert_eq!(latest.read(&world).messages(), in_order[16..]);
    }
}

#[test]
fn a_standby_that_lags_or_has_another_retention_is_never_refused() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts);
        world.purge(A, shorts as i64 / 2 * MESSAGE_BYTES, None);
        let mut consumer = Consumer::resume(&world, &[A], None);
        world.shorts(&[A], shorts);
        consumer.look(&world).unwrap();
        consumer.read(&world);
        world.purge(A, shorts as i64 * 4 / 3 * MESSAGE_BYTES, None);
        world.replicate(A, B, false);
        let uncopied = world.open(&[A]);
        world.send(uncopied, 2);
        consumer.look(&world).unwrap();
        let token = consumer.read(&world).token();
        world.send(uncopied, 1);
        world.stop_archive(A);
        world.close(uncopied);
        let new = world.run(&[B], 1);
        let mut consumer = Consumer::resume(&world, &[B], Some(&token));
        assert_eq!(consumer.read(&world).messages(), [(new, 0)]);
        world.start_archive(A);
        world.replicate(A, B, false);
        assert_eq!(rest(&world, &[B], &consumer.token()), [(uncopied, 2)]);
    });
}

#[test]
fn a_purge_keeps_each_byte_that_its_standby_lacks() {
    let mut world = World::new(2, true);
    let long = world.open(BOTH);
    world.send(long, 100);
    restart_in_turn(&mut world, long);
    world.close(long);
    world.shorts(BOTH, 3);
    world.shorts(&[A], 1);
    let all = all_messages(&world);
    world.plan_purge(A, 0, None, Some(B)).unwrap().into_iter().for_each(|step| world.take_step(A, step));
    assert!(all_messages(&world) == all && world.bytes(A) < 20 * MESSAGE_BYTES);
    assert_eq!(replicate::doubtful_copies(&world.listing(A), &world.listing(B)), []);
}

#[test]
fn an_archive_that_is_named_twice_repeats_nothing() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts);
        let mut consumer = Consumer::resume(&world, &[A, A], None);
        assert_eq!(consumer.read(&world).messages().len(), shorts);
        [&[A][..], &[A, A]].iter().for_each(|archives| assert_eq!(rest(&world, archives, &consumer.token()), []));
    });
}

/// The standby has 100 of the first life's 150, and a second life there sends up to `last`. The primary is down.
fn fail_over(world: &mut World, last: i64, before: impl FnOnce(&World)) {
    let first = world.open_life(&[A], 1, None);
    world.send(first, 100);
    world.replicate(A, B, false);
    world.send(first, 50);
    before(world);
    world.stop_archive(A);
    world.close(first);
    let second = world.open_life(&[B], 2, Some(100));
    world.send(second, last - 100);
    world.close(second);
}

#[test]
fn a_value_that_two_lives_recorded_is_delivered_once() {
    for (marks, last) in [(true, 200), (false, 200), (true, 120), (false, 120)] {
        let (mut world, all) = (World::new(2, marks), Vec::from_iter(1..=last.max(150)));
        let mut tokens = Vec::new();
        let mut take = |world: &World, archives: &[usize], count| {
            let mut consumer = Consumer::resume(world, archives, None);
            tokens.push((consumer.read_some(world, count).token(), consumer.values(world)));
        };
        fail_over(&mut world, last, |world| [50, 100, 130, 150].into_iter().for_each(|count| take(world, &[A], count)));
        [100, 110, 200].into_iter().for_each(|count| take(&world, &[B], count));
        world.start_archive(A);
        world.replicate(A, B, false);
        world.replicate(B, A, false);
        [0, 149, 150, 160].into_iter().for_each(|count| take(&world, BOTH, count));
        for (token, first) in tokens {
            for archives in [BOTH, &[A], &[B]] {
                let later = Consumer::resume(&world, archives, Some(&token)).read(&world).values(&world);
                assert_eq!([&first[..], &later].concat(), all, "after {}", first.len());
            }
        }
    }
}

#[test]
fn a_producers_last_value_outlasts_other_publishers() {
    let mut world = World::new(2, true);
    let first = world.open_life(&[A], 1, None);
    world.send(first, 150);
    world.close(first);
    world.shorts(&[A], 400);
    let token = token_after_all(&world, &[A]);
    let second = world.open_life(&[A], 2, Some(100));
    world.send(second, 51);
    assert_eq!(rest(&world, &[A], &token), [(second, 50)]);
}

#[test]
fn a_life_joins_on_only_by_its_mark() {
    for (after, expected) in
        [(Some(5), None), (Some(9), Some(Join::Missing { delivered: 5, after: 9 })), (None, Some(Join::NewSequence))]
    {
        let mut world = World::new(1, true);
        for (number, after) in [(1, None), (2, after)] {
            let life = world.open_life(&[A], number, after);
            world.send(life, 5);
            world.close(life);
        }
        let mut consumer = Consumer::resume(&world, &[A], None);
        assert_eq!(consumer.read(&world).others(), Vec::from_iter(expected.map(Event::Joined)));
        assert_eq!(consumer.events.len() - consumer.others().len(), 10);
    }
}

#[test]
fn a_new_sequence_is_remembered_when_its_first_life_has_gone() {
    let mut world = World::new(1, true);
    for count in [93, 63] {
        let life = world.open_life(&[A], 1, None);
        world.send(life, count);
        world.close(life);
    }
    let token = Consumer::resume(&world, &[A], None).read(&world).token();
    let next = world.open_life(&[A], 2, Some(63));
    world.send(next, 1);
    world.archives[A].recordings.remove(&RecordingId(1));
    assert_eq!(rest(&world, &[A], &token), [(next, 0)]);
}

#[test]
fn copies_that_are_seen_while_they_are_being_made_are_not_repeated() {
    let mut world = World::new(2, true);
    world.shorts(&[A], 700);
    world.replicate(A, B, false);
    let token = token_after_all(&world, &[A]);
    world.purge(A, MESSAGE_BYTES, None);
    let mut running = Consumer::resume(&world, &[A], Some(&token));
    for original in world.listing(B) {
        let stop_position = Some(Position::ZERO);
        world.copy(original, A, replicate::Task { extends: None, from: Position::ZERO, stop_position, trim_to: None });
    }
    for _ in 0..2 {
        running.look(&world).unwrap();
        assert_eq!(running.read(&world).messages(), []);
        world.replicate(B, A, true);
    }
}

#[test]
fn what_a_later_life_sends_again_is_not_missing() {
    let (mut world, mut token) = (World::new(2, true), None);
    fail_over(&mut world, 200, |world| token = Some(Consumer::resume(world, &[A], None).read_some(world, 110).token()));
    world.start_archive(A);
    world.purge(A, 0, None);
    let values = Consumer::resume(&world, BOTH, token.as_ref()).read(&world).values(&world);
    assert_eq!(values, Vec::from_iter(111..=200));
}

/// The first publisher sends 2, the second begins, and the first sends `more`.
fn overlap(more: i64) -> World {
    let mut world = World::new(1, true);
    let first = world.open(&[A]);
    world.send(first, 2);
    let second = world.open(&[A]);
    world.send(first, more);
    world.send(second, 2);
    world.close(second);
    world.wait(10_000);
    world.close(first);
    world
}

#[test]
fn a_recording_and_position_after_an_overlap_come_with_a_gap() {
    for (more, expected) in [(1, vec![Event::Lost(Loss::Overlapped(RecordingId(0)))]), (0, Vec::new())] {
        let (world, origin) = (overlap(more), Origin::Recording(RecordingId(1), Some(Position(MESSAGE_BYTES))));
        let events = Consumer::start(&world, &[A], origin, false).unwrap().read(&world).events.clone();
        assert_eq!(events, [expected, vec![Event::Message(1, 1)]].concat());
    }
}

#[test]
fn with_no_marks_only_an_overlap_that_a_kill_explains_gives_no_gap() {
    for (millis, has_gap) in [(Some(100), true), (Some(10_000), false), (Some(60_000), true), (None, true)] {
        let mut world = World::new(1, false);
        let first = world.open(&[A]);
        world.send(first, 1);
        world.run(&[A], 1);
        if let Some(millis) = millis {
            world.wait(millis);
            world.close(first);
        }
        let origin = Origin::Recording(RecordingId(1), Some(Position::ZERO));
        let consumer = Consumer::start(&world, &[A], origin, false).unwrap();
        assert_eq!(consumer.others().len(), usize::from(has_gap), "{millis:?}");
    }
}

#[test]
fn a_recording_and_position_outlive_a_purge_of_what_they_have_read() {
    let mut world = World::new(1, true);
    (0..3).for_each(|_| _ = world.run(&[A], 2));
    world.purge(A, 2 * MESSAGE_BYTES, None);
    let others = |id, position| {
        let origin = Origin::Recording(RecordingId(id), Some(Position(position)));
        Consumer::start(&world, &[A], origin, false).map(|mut consumer| consumer.read(&world).others().len())
    };
    assert_eq!([others(1, 128), others(1, 64), others(0, 128), others(0, 64)], [0, 1, 1, 2].map(Ok));
    assert_eq!(others(9, 0), Err(Refusal::NoRecording(RecordingId(9))));
}

#[test]
fn a_token_is_exact_after_a_restore_has_given_its_ids_out_again() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts);
        let backup = world.backup(A);
        world.shorts(&[A], 10);
        let mut running = Consumer::resume(&world, &[A], None);
        let token = running.read(&world).token();
        world.restore(A, backup);
        world.shorts(&[A], 15);
        let new = Vec::from_iter((shorts + 10..shorts + 25).map(|publisher| (publisher, 0)));
        assert_eq!(rest(&world, &[A], &token), new);
        running.look(&world).unwrap();
        assert_eq!(running.read(&world).messages()[shorts + 10..], new);
        assert_eq!(rest(&world, &[A], &running.token()), []);
    });
}

#[test]
fn a_token_is_exact_on_a_much_older_backup_that_skips_ids() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts + 3);
        let backup = world.backup(A);
        world.shorts(&[A], shorts);
        let token = token_after_all(&world, &[A]);
        world.restore(A, Archive { next_id: RecordingId(1 << 38), ..backup });
        let new = world.run(&[A], 1);
        assert_eq!(rest(&world, &[A], &token), [(new, 0)]);
    });
}

#[test]
fn what_another_program_purges_of_the_read_ones_is_harmless() {
    for (oldest, newest) in [(0, 1000), (3, 0), (0, 3), (3, 3)] {
        in_each_world(|mut world, shorts| {
            world.shorts(&[A], shorts);
            let token = token_after_all(&world, &[A]);
            world.archives[A].recordings.retain(|id, _| (oldest..shorts as i64 - newest).contains(&id.0));
            let new = world.run(&[A], 1);
            assert_eq!(rest(&world, &[A], &token), [(new, 0)], "without {oldest} and {newest}");
        });
    }
}

#[test]
fn a_wiped_archive_is_refused_until_the_token_is_rebased() {
    in_each_world(|mut world, shorts| {
        world.shorts(BOTH, shorts);
        let token = token_after_all(&world, BOTH);
        world.restore(A, Archive::default());
        let new = world.run(BOTH, 1);
        assert_eq!(rest(&world, BOTH, &token), [(new, 0)]);
        assert_eq!(Consumer::start(&world, &[A], Origin::Token(&token), true).err(), Some(Refusal::Unrelated));
        for (choice, expected) in
            [(Choice::Repeat, Event::Message(new, 0)), (Choice::Gap, Event::Lost(Loss::PassedOver))]
        {
            let rebased = checkpoint::rebase(&mut world.holdings(&[A]), Origin::Token(&token), choice);
            let mut consumer = Consumer::resume(&world, &[A], Some(&rebased.to_string().parse().unwrap()));
            assert_eq!(consumer.read(&world).events, [expected]);
            assert_eq!(rest(&world, &[A], &consumer.token()), []);
        }
    });
}

#[test]
fn where_the_evidence_is_gone_the_operator_chooses() {
    let mut world = World::new(2, true);
    world.shorts(BOTH, 300);
    for archive in [A, B, A, B, B] {
        world.shorts(&[archive], 1);
        world.shorts(BOTH, 1);
    }
    world.shorts(BOTH, 300);
    let token = token_after_all(&world, &[A]);
    let refusal = Consumer::start(&world, &[B], Origin::Token(&token), true).err();
    assert!(matches!(refusal, Some(Refusal::Undecidable(_))), "{refusal:?}");
    let new = world.run(BOTH, 1);
    let rebased = |choice| checkpoint::rebase(&mut world.holdings(&[B]), Origin::Token(&token), choice);
    let repeated = rest(&world, &[B], &rebased(Choice::Repeat));
    assert!([302, 306, 308, new].iter().all(|&publisher| repeated.contains(&(publisher, 0))) && repeated.len() < 300);
    let events = Consumer::resume(&world, &[B], Some(&rebased(Choice::Gap))).read(&world).events.clone();
    assert_eq!(events, [Event::Lost(Loss::PassedOver), Event::Message(new, 0)]);
}

#[test]
fn latest_has_what_was_published_beside_it() {
    let events = |more, is_many| {
        let world = overlap(more);
        let mut consumer = Consumer::start(&world, &[A], Origin::Latest, is_many).unwrap();
        let token = consumer.read(&world).token();
        assert_eq!(rest(&world, &[A], &token), []);
        consumer.events
    };
    let later = [Event::Message(1, 0), Event::Message(1, 1)];
    assert_eq!(events(1, true).len(), 5);
    assert!(
        matches!(&events(1, false)[..], [Event::Lost(loss), rest @ ..] if loss.bytes() == MESSAGE_BYTES && rest == later)
    );
    // As a killed publisher does, the first sends nothing once the second has begun.
    assert!(events(0, true) == later && events(0, false) == later);
}

#[test]
fn latest_reads_or_reports_a_publisher_that_was_first_recorded_after_later_ones() {
    for (shorts, is_overlapped) in [(1, false), (20, false), (1, true), (20, true)] {
        let mut world = World::new(2, true);
        let late = world.open_unrecorded(A);
        world.wait(10);
        let other = world.open(&[A]);
        world.send(other, 1);
        if !is_overlapped {
            world.close(other);
        }
        world.shorts(&[A], shorts);
        world.wait(5000);
        world.start_archive(A);
        world.send(late, 2);
        world.open_publishers().into_iter().for_each(|publisher| world.close(publisher));
        world.replicate(A, B, false);
        for archive in [A, B] {
            let mut consumer = Consumer::start(&world, &[archive], Origin::Latest, false).unwrap();
            let token = consumer.read(&world).token();
            assert_eq!(rest(&world, &[archive], &token), []);
            match &consumer.events[..] {
                [Event::Lost(loss), Event::Message(..)] => {
                    assert!(loss.bytes() == 2 * MESSAGE_BYTES && (is_overlapped || archive == B))
                }
                events => assert!(
                    events == [Event::Message(late, 0), Event::Message(late, 1)] && !is_overlapped,
                    "{events:?}"
                ),
            }
        }
    }
}

#[test]
fn latest_has_all_that_began_at_once_however_many() {
    for pairs in [1, 16] {
        let mut world = World::new(2, true);
        world.shorts(&[A], 3);
        let publishers = Vec::from_iter((0..pairs).flat_map(|_| world.open_two(A)));
        publishers.iter().for_each(|&publisher| world.send(publisher, 1));
        publishers.iter().for_each(|&publisher| world.close(publisher));
        world.replicate(A, B, false);
        for archive in [A, B] {
            let mut consumer = Consumer::start(&world, &[archive], Origin::Latest, true).unwrap();
            assert_eq!(consumer.read(&world).messages().len(), 2 * pairs);
        }
    }
}

#[test]
fn a_publisher_that_the_standby_never_saw_did_not_run_beside_its_successor() {
    let mut world = World::new(2, true);
    world.run(&[A], 2);
    let successor = world.run(&[B], 1);
    world.replicate(A, B, false);
    world.replicate(B, A, false);
    for archives in [BOTH, &[A], &[B]] {
        let mut consumer = Consumer::start(&world, archives, Origin::Latest, false).unwrap();
        assert_eq!(consumer.read(&world).messages(), [(successor, 0)]);
    }
}

#[test]
fn latest_leaves_out_what_a_silent_archive_holds_from_before() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[B], shorts);
        world.stop_archive(B);
        world.run(BOTH, 1);
        let token = Consumer::start(&world, BOTH, Origin::Latest, true).unwrap().read(&world).token();
        world.start_archive(B);
        let new = world.run(&[B], 1);
        let mut consumer = Consumer::resume(&world, BOTH, Some(&token));
        assert_eq!(consumer.read(&world).messages(), [(new, 0)]);
        assert_eq!(rest(&world, BOTH, &consumer.token()), []);
    });
}

#[test]
fn a_publication_that_is_put_back_stays_unread() {
    in_each_world(|mut world, shorts| {
        world.shorts(&[A], shorts);
        let mut consumer = Consumer::resume(&world, &[A], None);
        let first = consumer.reading.unread(&consumer.holdings).next().unwrap().id();
        consumer.reading.begin(&consumer.holdings, first);
        consumer.token();
        assert!(consumer.reading.put_back(&consumer.holdings, first));
        let token = consumer.read(&world).token();
        assert_eq!(rest(&world, &[A], &token), [(0, 0)]);
    });
}

#[test]
fn with_no_marks_latest_has_one_that_outlasted_it_unless_a_kill_or_a_copy_explains_that() {
    // How much longer the first is recorded, how much it sends, and whether that shows it to have been alive.
    for (millis, count, is_shown) in
        [(3000, 1, true), (60_000, 1, true), (500, 1, false), (10_000, 1, false), (3000, 1_000_000, false)]
    {
        let mut world = World::new(1, false);
        let first = world.open(&[A]);
        world.send(first, count);
        world.run(&[A], 1);
        world.wait(millis);
        world.close(first);
        let start = |is_many| Consumer::start(&world, &[A], Origin::Latest, is_many).unwrap();
        // One that a copy can explain may still have been alive.
        let is_in_doubt = count > 1;
        assert_eq!(start(false).others().len(), usize::from(is_shown || is_in_doubt), "{millis}");
        assert_eq!(start(true).others().len(), usize::from(is_in_doubt), "{millis}");
        assert_eq!(start(true).read(&world).events.len(), 1 + usize::from(is_shown || is_in_doubt), "{millis}");
    }
}

#[test]
fn a_running_source_lets_go_of_what_is_read_and_purged_and_does_not_repeat_it() {
    for marks in [true, false] {
        let mut world = World::new(2, marks);
        let mut consumer = Consumer::resume(&world, &[A], None);
        for _ in 0..4 {
            world.shorts(&[A], 250);
            world.replicate(A, B, false);
            consumer.look(&world).unwrap();
            world.purge(A, 0, Some(&consumer.read(&world).token()));
        }
        consumer.look(&world).unwrap();
        assert!(consumer.holdings.in_order().len() < 600, "{}", consumer.holdings.in_order().len());
        let new = world.run(&[A], 1);
        assert_eq!(rest(&world, &[A], &consumer.token()), [(new, 0)]);
        world.replicate(B, A, true);
        consumer.look(&world).unwrap();
        assert_eq!(consumer.read(&world).messages()[1000..], [(new, 0)]);
        assert_eq!(rest(&world, &[A], &consumer.token()), []);
    }
}

#[test]
fn what_was_truncated_counts_as_purged_once_its_recording_has_been() {
    let mut world = World::new(1, true);
    world.run(&[A], 4);
    let mut consumer = Consumer::resume(&world, &[A], None);
    let listed = world.archives[A].recordings.get_mut(&RecordingId(0)).unwrap();
    (listed.end, listed.recording.stop_position) = (Position(MESSAGE_BYTES), Some(Position(MESSAGE_BYTES)));
    consumer.look(&world).unwrap();
    world.archives[A].recordings.clear();
    consumer.look(&world).unwrap();
    assert!(matches!(consumer.read(&world).events[..], [Event::Missing(.., Absence::Purged)]), "{:?}", consumer.events);
}
