//! Failing over with a token that has finished more publications than it can name.

use crate::cases::{A, B, rest, token_after_all};
use crate::consumer::Consumer;
use crate::world::{MESSAGE_BYTES, World};
use aconn_archives::{Listed, Origin, Reading, replicate};
use aconn_base::ids::{Position, RecordingId};

#[test]
fn what_is_recorded_on_a_lagging_standby_is_read_though_the_clocks_there_are_behind() {
    for (marks, copied) in [(true, 150), (false, 290)] {
        let mut world = World::new(2, marks);
        world.shorts(&[A], copied);
        world.replicate(A, B, false);
        world.shorts(&[A], 500 - copied);
        let token = token_after_all(&world, &[A]);
        world.wait(5000);
        (world.sink_skew, world.archives[B].skew) = (-60_000, -60_000);
        let (mut running, mut new) = (Consumer::resume(&world, &[B], Some(&token)), Vec::new());
        for _ in 0..40 {
            new.push((world.run(&[B], 1), 0));
            running.look(&world).unwrap();
        }
        assert_eq!(rest(&world, &[B], &token), new, "marks: {marks}, copied: {copied}");
        assert_eq!(running.read(&world).messages(), new);
        world.replicate(A, B, false);
        assert_eq!(rest(&world, &[B], &running.token()), []);
    }
}

#[test]
fn a_standby_that_was_made_after_a_purge_kept_an_old_publication_is_not_refused() {
    for (marks, copied) in [(true, 1500), (false, 1200)] {
        let mut world = World::new(2, marks);
        let long = world.open(&[A]);
        world.send(long, 1);
        let mut consumer = Consumer::resume(&world, &[A], None);
        world.shorts(&[A], 1000);
        consumer.look(&world).unwrap();
        world.purge(A, 0, Some(&consumer.read(&world).token()));
        assert_eq!(world.bytes(A), MESSAGE_BYTES);
        world.close(long);
        world.shorts(&[A], copied - 1000);
        world.replicate(A, B, false);
        world.shorts(&[A], 1500 - copied);
        consumer.look(&world).unwrap();
        let (token, new) = (consumer.read(&world).token(), world.run(&[B], 1));
        assert_eq!(rest(&world, &[B], &token), [(new, 0)], "marks: {marks}, copied: {copied}");
    }
}

#[test]
fn a_standby_that_lacks_some_from_the_middle_is_not_refused() {
    for marks in [true, false] {
        let mut world = World::new(2, marks);
        world.shorts(&[A], 500);
        world.replicate(A, B, false);
        world.archives[B].recordings.retain(|id, _| id.0 % 50 != 7);
        let (token, new) = (token_after_all(&world, &[A]), world.run(&[B], 1));
        assert_eq!(rest(&world, &[B], &token), [(new, 0)]);
    }
}

#[test]
fn a_standby_that_has_purged_much_is_given_what_follows_a_clock_being_set_back() {
    let mut world = World::new(2, false);
    world.shorts(&[A], 300);
    world.replicate(A, B, false);
    world.purge(B, 0, None);
    world.archives[A].skew = -60_000;
    let new = world.run(&[A], 1);
    world.replicate(A, B, false);
    assert_eq!(Vec::from_iter(world.messages_on(B)), [(new, 0)]);
}

#[test]
fn a_mark_with_an_impossible_rank_is_no_mark() {
    for rank in ["ffffffffffff", "7fffffffffffffff", "-1"] {
        let mut world = World::new(2, true);
        world.shorts(&[A], 1);
        let garbled = &mut world.archives[A].recordings.get_mut(&RecordingId(0)).unwrap().recording.channel;
        let (head, mark) = garbled.split_once("aconn-publication=").unwrap();
        *garbled = format!("{head}aconn-publication={rank}.{}", mark.split_once('.').unwrap().1);
        world.shorts(&[A], 300);
        world.replicate(A, B, false);
        world.purge(B, 0, None);
        let (token, new) = (token_after_all(&world, &[A]), world.run(&[A], 1));
        world.replicate(A, B, false);
        assert_eq!(rest(&world, &[B], &token), [(new, 0)], "{rank}");
    }
}

#[test]
fn a_copy_from_an_archive_with_another_clock_is_not_repeated() {
    for read in [2, 3] {
        let mut world = World::new(3, false);
        world.archives[A].skew = 120_000;
        world.shorts(&[A, B], 105);
        let mut consumer = Consumer::resume(&world, &[A, B], None);
        let steps = world.plan_purge(A, 0, Some(&consumer.read_some(&world, read).token()), None).unwrap();
        steps.into_iter().for_each(|step| world.take_step(A, step));
        world.archives[A].skew = 0;
        if read == 2 {
            world.replicate(A, 2, false);
        }
        let earlier = (read > 2).then(|| world.open(&[A, B]));
        consumer.look(&world).unwrap();
        let (token, empty) = (consumer.read(&world).token(), world.open(&[A, B]));
        earlier.into_iter().chain([empty]).for_each(|publisher| world.close(publisher));
        [A, B].into_iter().for_each(|archive| world.replicate(archive, 2, false));
        let mut consumer = Consumer::resume(&world, &[2], Some(&token));
        assert_eq!(consumer.read(&world).messages(), []);
        assert_eq!(rest(&world, &[2], &consumer.token()), []);
    }
}

#[test]
fn new_publications_that_a_stepped_clock_puts_among_old_ones_are_found_there() {
    let mut world = World::new(3, false);
    world.shorts(&[A, B], 9);
    world.archives[A].skew = 60_000;
    let long = world.open(&[A, B]);
    world.stop_archive(A);
    world.shorts(&[A, B], 105);
    let token = token_after_all(&world, &[A, B]);
    let new = [0; 2].map(|_| world.open(&[A, B]));
    world.start_archive(A);
    new.iter().for_each(|&publisher| world.send(publisher, 1));
    new.into_iter().chain([long]).for_each(|publisher| world.close(publisher));
    [A, B].into_iter().for_each(|archive| world.replicate(archive, 2, false));
    assert_eq!(rest(&world, &[2], &token), new.map(|publisher| (publisher, 0)));
}

#[test]
fn what_is_purged_while_the_standby_is_listed_is_not_copied_back() {
    let mut world = World::new(2, true);
    world.shorts(&[A], 10);
    world.replicate(A, B, false);
    world.purge(B, 8 * MESSAGE_BYTES, None);
    let (before, middle) = (world.listing(B), RecordingId(3));
    world.purge(B, 2 * MESSAGE_BYTES, None);
    let after = world.listing(B).into_iter().filter(|it| it.recording.id >= middle);
    let mut listing = Vec::from_iter(before.into_iter().filter(|it| it.recording.id < middle).chain(after));
    let has_task = |listing: &[Listed]| {
        replicate::plan(&world.listing(A), listing, Default::default()).iter().any(|it| it.task.is_some())
    };
    assert!(has_task(&listing), "the listing has missed the trace");
    replicate::add_later_traces(&mut listing, world.listing(B));
    assert!(!has_task(&listing));
}

#[test]
fn what_is_copied_in_before_an_empty_recording_is_read() {
    let mut world = World::new(2, true);
    world.stop_archive(B);
    let missed = world.open(&[A, B]);
    world.send(missed, 1);
    world.start_archive(B);
    world.close(missed);
    world.run(&[A, B], 1);
    let mut holdings = world.holdings(&[B]);
    let mut reading = Reading::start(&mut holdings, Origin::All, Default::default()).unwrap().reading;
    let empty = holdings.in_order()[0].id();
    reading.finish_empty(&holdings, empty);
    assert!(reading.unread(&holdings).all(|it| it.id() != empty));
    world.replicate(A, B, false);
    holdings.list(0, world.listing(B));
    reading.update(&mut holdings).unwrap();
    assert!(reading.unread(&holdings).any(|it| it.id() == empty));
    assert_eq!(reading.position(&holdings, empty), Some(Position::ZERO));
}

#[test]
fn two_that_began_at_once_are_known_as_such_though_the_later_was_copied_first() {
    let mut world = World::new(2, true);
    let [earlier, later] = world.open_two(A);
    world.send(later, 1);
    world.replicate(A, B, false);
    world.send(earlier, 2);
    world.replicate(A, B, false);
    let start = Reading::start(&mut world.holdings(&[B]), Origin::Latest, Default::default());
    let losses = start.unwrap().reading.take_losses();
    assert_eq!(Vec::from_iter(losses.iter().map(|loss| loss.bytes())), [2 * MESSAGE_BYTES]);
}
