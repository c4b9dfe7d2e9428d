//! Where the evidence leaves a doubt, a source is refused or gives a GAP. It does not guess.

use crate::cases::{A, B, rest, token_after_all};
use crate::consumer::{Consumer, Event};
use crate::tokens::version1;
use crate::world::{MESSAGE_BYTES, World};
use aconn_archives::checkpoint::{self, Choice};
use aconn_archives::token::Token;
use aconn_archives::{Join, Loss, Origin, Refusal};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId};

fn rebased(world: &World, archive: usize, origin: Origin, choice: Choice) -> Token {
    checkpoint::rebase(&mut world.holdings(&[archive]), origin, choice)
}

/// B is refused for `unread`, and a rebase either reads that or gives a GAP.
#[track_caller]
fn assert_in_doubt(world: &World, token: &Token, unread: usize) {
    let refusal = Consumer::start(world, &[B], Origin::Token(token), true).err();
    assert!(matches!(refusal, Some(Refusal::Undecidable(_))), "{refusal:?}");
    assert!(rest(world, &[B], &rebased(world, B, Origin::Token(token), Choice::Repeat)).contains(&(unread, 0)));
    let with_gap = rebased(world, B, Origin::Token(token), Choice::Gap);
    assert_eq!(Consumer::resume(world, &[B], Some(&with_gap)).read(world).events, [Event::Lost(Loss::PassedOver)]);
}

#[test]
fn what_only_a_standby_recorded_is_not_taken_for_read_where_retention_has_left_part_of_a_digest() {
    let mut world = World::new(2, true);
    world.shorts(&[A], 30);
    world.replicate(A, B, false);
    let unread = world.run(&[B], 1);
    world.shorts(&[A], 600);
    world.replicate(A, B, false);
    world.archives[B].recordings.retain(|id, _| id.0 >= 10);
    assert_in_doubt(&world, &token_after_all(&world, &[A]), unread);
}

#[test]
fn what_only_a_standby_recorded_is_not_taken_for_read_where_its_copies_end() {
    let mut world = World::new(2, true);
    world.shorts(&[A], 300);
    world.replicate(A, B, false);
    let unread = world.run(&[B], 1);
    world.shorts(&[A], 300);
    assert_in_doubt(&world, &token_after_all(&world, &[A]), unread);
}

#[test]
fn what_the_tokens_archive_was_down_for_is_not_taken_for_read_on_the_other_recorder() {
    for (marks, purged, later) in [(true, 10, &[A, B][..]), (false, 10, &[A, B]), (true, 0, &[A])] {
        let mut world = World::new(2, marks);
        world.shorts(&[A, B], if purged > 0 { 30 } else { 300 });
        world.stop_archive(A);
        let unread = world.run(&[A, B], 1);
        world.start_archive(A);
        world.shorts(later, 600);
        world.archives[B].recordings.retain(|id, _| id.0 >= purged);
        assert_in_doubt(&world, &token_after_all(&world, &[A]), unread);
    }
}

/// The token has read a second life on A to its end. B has a first life, another publisher, and nothing of the second.
fn token_beyond_the_standby(world: &mut World) -> Token {
    let first = world.open_life(&[A], 1, None);
    world.send(first, 5);
    world.close(first);
    world.run(&[A], 1);
    world.replicate(A, B, false);
    let second = world.open_life(&[A], 2, Some(5));
    world.send(second, 5);
    world.close(second);
    version1(world, A, 2, 5)
}

#[test]
fn a_token_with_no_value_is_refused_though_the_standby_has_no_earlier_life_left() {
    for leaves_trace in [true, false] {
        let mut world = World::new(2, false);
        let token = token_beyond_the_standby(&mut world);
        let third = world.open_life(&[B], 2, Some(5));
        world.send(third, 7);
        world.leaves_trace = leaves_trace;
        world.purge(B, 8 * MESSAGE_BYTES, None);
        let refusal = Consumer::start(&world, &[B], Origin::Token(&token), true).err();
        assert!(matches!(refusal, Some(Refusal::NoValue(_))), "{refusal:?}");
    }
}

#[test]
fn a_token_with_no_value_warns_of_a_producer_that_begins_afresh() {
    let mut world = World::new(2, false);
    let token = token_beyond_the_standby(&mut world);
    world.archives[B].recordings.remove(&RecordingId(0));
    let afresh = world.open_life(&[B], 1, None);
    world.send(afresh, 1);
    let mut consumer = Consumer::resume(&world, &[B], Some(&token));
    assert!(consumer.read(&world).others().contains(&Event::Joined(Join::NewSequence)), "{:?}", consumer.events);
}

#[test]
fn a_token_with_no_value_goes_on_where_its_own_archive_has_purged_what_it_read() {
    let mut world = World::new(1, false);
    for (number, after) in [(1, None), (2, Some(5))] {
        let life = world.open_life(&[A], number, after);
        world.send(life, 5);
        world.close(life);
    }
    let token = version1(&world, A, 1, 0);
    world.archives[A].recordings.remove(&RecordingId(0));
    assert_eq!(Consumer::resume(&world, &[A], Some(&token)).read(&world).values(&world), Vec::from_iter(6..=10));
}

#[test]
fn with_no_marks_latest_gives_a_gap_for_one_that_ended_together_with_it() {
    // How long both are recorded, and whether that is more than a close or a kill explains.
    for (millis, has_gap) in [(3000, true), (60_000, true), (500, false), (10_000, false)] {
        for (is_many, closed) in [(false, &[0, 1][..]), (true, &[0, 1]), (false, &[1, 0]), (false, &[0])] {
            let mut world = World::new(1, false);
            [0, 1].map(|_| world.open(&[A])).into_iter().for_each(|publisher| world.send(publisher, 1));
            world.wait(millis);
            closed.iter().for_each(|&publisher| world.close(publisher));
            let mut consumer = Consumer::start(&world, &[A], Origin::Latest, is_many).unwrap();
            assert_eq!(consumer.others().len(), usize::from(has_gap), "{millis} {closed:?}");
            assert_eq!(rest(&world, &[A], &consumer.read(&world).token()), []);
        }
    }
}

#[test]
fn with_no_marks_latest_gives_a_gap_for_one_that_is_still_recorded_after_a_kill_would_have_shown() {
    for (millis, has_gap) in [(60_000, true), (3000, false)] {
        let mut world = World::new(1, false);
        [0, 1].map(|_| world.open(&[A])).into_iter().for_each(|publisher| world.send(publisher, 1));
        world.wait(millis);
        world.close(1);
        assert_eq!(Consumer::start(&world, &[A], Origin::Latest, false).unwrap().others().len(), usize::from(has_gap));
    }
}

/// Recording 0 has two messages, and gets two more after recording 1 has ended.
fn extended(marks: bool, by_another_session: bool) -> World {
    let mut world = World::new(1, marks);
    (0..2).for_each(|_| _ = world.run(&[A], 2));
    let listed = world.archives[A].recordings.get_mut(&RecordingId(0)).unwrap();
    listed.end = Position(4 * MESSAGE_BYTES);
    listed.recording.stop_position = Some(listed.end);
    listed.recording.stop_time = Some(EpochMillis(listed.recording.start_time.0 + 10_000));
    if by_another_session {
        listed.recording.session_id = SessionId(77);
    }
    world
}

#[test]
fn a_position_in_what_was_added_to_an_earlier_recording_does_not_read_later_ones_again() {
    for (marks, by_another_session) in [(true, true), (false, true), (true, false)] {
        let world = extended(marks, by_another_session);
        let origin = Origin::Recording(RecordingId(0), Some(Position(3 * MESSAGE_BYTES)));
        let refusal = Consumer::start(&world, &[A], origin, false).err().unwrap();
        assert!(refusal.to_string().contains("has been added to"), "{refusal}");
        let events = |choice| {
            let token = rebased(&world, A, origin, choice);
            Consumer::start(&world, &[A], Origin::Token(&token), false).unwrap().read(&world).events.clone()
        };
        assert_eq!(events(Choice::Gap), [Event::Lost(Loss::PassedOver), Event::Message(0, 3)]);
        assert_eq!(events(Choice::Repeat), [Event::Message(0, 3), Event::Message(1, 0), Event::Message(1, 1)]);
        let mut from_its_start = Consumer::start(&world, &[A], Origin::Recording(RecordingId(0), None), false).unwrap();
        assert_eq!(from_its_start.read(&world).messages().len(), 6);
    }
}

#[test]
fn a_position_in_a_later_recording_does_not_pass_an_extension_in_silence() {
    for (marks, by_another_session) in [(true, true), (false, true), (true, false)] {
        let world = extended(marks, by_another_session);
        let origin = Origin::Recording(RecordingId(1), Some(Position(MESSAGE_BYTES)));
        let consumer = Consumer::start(&world, &[A], origin, false).unwrap();
        assert_eq!(consumer.others(), [Event::Lost(Loss::Overlapped(RecordingId(0)))]);
    }
}

#[test]
fn a_position_in_a_publication_that_was_copied_in_late_does_not_read_later_ones_again() {
    let mut world = World::new(2, true);
    world.run(&[B], 2);
    world.run(&[A], 2);
    world.replicate(B, A, false);
    let origin = Origin::Recording(RecordingId(1), Some(Position(MESSAGE_BYTES)));
    assert!(Consumer::start(&world, &[A], origin, false).is_err());
}

#[test]
fn a_clock_that_is_set_back_is_not_taken_for_an_extension() {
    for millis in [0, 3_600_000] {
        let mut world = World::new(1, true);
        let first = world.open(&[A]);
        world.send(first, 2);
        world.wait(millis);
        world.close(first);
        world.archives[A].skew = -60_000;
        world.shorts(&[A], 2);
        for (id, count) in [(0, 3), (1, 1)] {
            let origin = Origin::Recording(RecordingId(id), Some(Position(MESSAGE_BYTES)));
            assert_eq!(Consumer::start(&world, &[A], origin, false).unwrap().read(&world).messages().len(), count);
        }
    }
}
