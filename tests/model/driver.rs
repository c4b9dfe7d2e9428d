//! The rules of `crates/simulator/src/driver`.

use crate::fixture::*;
use aconn_base::ids::{EpochMillis, Position, SessionId};
use aconn_protocol::client::NewCounter;
use aconn_shm::headers::{command, response};
use aconn_shm::system_counter;

/// The limit moves only when it can move this far.
const STEP: i64 = WINDOW / 8;

fn epoch_millis(peer: &Peer) -> EpochMillis {
    peer.client.driver().environment().epoch_millis()
}

fn add_counter(peer: &Peer) -> Result<Counter, Refusal> {
    let mut counter = NewCounter::add(&peer.client, 9999, Vec::new(), "a test's");
    peer.outcome(|| counter.poll())
}

fn has_log(peer: &Peer, publisher: &Publisher) -> bool {
    LogBuffer::open(peer.cnc().directory(), Folder::Publications, publisher.id).is_ok()
}

fn changes(subscription: &mut Subscription) -> Vec<ImageChange> {
    let mut changes = Vec::new();
    subscription.poll_changes(|change| changes.push(change)).unwrap();
    changes
}

#[test]
fn the_driver_stamps_its_heartbeat_with_the_time() {
    on_each_driver(|peer| {
        let start = epoch_millis(peer);
        let beat = peer.wait_for("a heartbeat", || peer.cnc().heartbeat().filter(|&beat| beat > start));
        assert!(beat <= epoch_millis(peer));
    });
}

#[test]
fn a_client_gets_a_heartbeat_counter_with_its_first_request() {
    on_each_driver(|peer| {
        peer.another().settle();
        assert!(peer.heartbeat().is_none());
        let _subscription = Subscription::add(&peer.client, &channel(IPC), peer.stream_id, &[]);
        // The client is not polled, so the value is the driver's.
        let beat = wait_for("the counter", || peer.heartbeat().map(|it| it.get()).filter(|&beat| beat != 0));
        assert!((0..PATIENCE.as_millis() as i64).contains(&(epoch_millis(peer) - EpochMillis(beat))));
    });
}

/// `end` gets a client with a publication, a subscription and a counter, all of which must then go.
fn assert_frees_everything(end: impl Fn(&Peer, &Peer, &Counter)) {
    on_each_driver(|peer| {
        let other = peer.another();
        let (own, theirs) = (peer.publish(), other.publish());
        let _subscription = other.subscribe(&own.channel());
        peer.wait_until("the subscriber", || own.log.is_connected());
        let (counter, heartbeat) = (add_counter(&other).unwrap(), other.heartbeat().unwrap());
        end(peer, &other, &heartbeat);
        peer.wait_until("its counters to go", || !counter.is_allocated() && !heartbeat.is_allocated());
        peer.wait_until("its subscription to go", || !own.log.is_connected());
        peer.wait_until("its publication to go", || {
            theirs.log.end_of_stream() == Some(Position::ZERO) && !has_log(peer, &theirs)
        });
    });
}

#[test]
fn a_client_whose_heartbeat_is_too_old_is_told_and_loses_everything() {
    assert_frees_everything(|peer, silent, heartbeat| {
        let (due, mut position) = (epoch_millis(peer) + 300, peer.cnc().response_position());
        heartbeat.set((due - peer.cnc().client_liveness().as_millis() as i64).0);
        let notice = (response::ON_CLIENT_TIMEOUT, silent.client.id().0.to_le_bytes().to_vec());
        peer.wait_until("the notice", || {
            let next = || (position < peer.cnc().response_position()).then(|| peer.cnc().read_response(&mut position));
            std::iter::from_fn(next).any(|response| response.unwrap() == notice)
        });
        assert!(epoch_millis(peer) >= due);
    });
}

#[test]
fn a_client_that_closes_loses_everything_at_once() {
    assert_frees_everything(|peer, closing, heartbeat| {
        let start = Instant::now();
        peer.cnc()
            .send_command(command::CLIENT_CLOSE, &[closing.client.id().0, -1].map(i64::to_le_bytes).concat())
            .unwrap();
        peer.wait_until("the client to go", || !heartbeat.is_allocated());
        assert!(start.elapsed() < peer.cnc().client_liveness() / 2);
    });
}

#[test]
fn nothing_can_be_written_with_no_subscriber() {
    on_each_driver(|peer| {
        let mut publisher = peer.publish();
        peer.settle();
        assert_eq!((publisher.limit.get(), publisher.log.is_connected()), (0, false));
        assert_eq!(publisher.writer.write(b"unheard", 0), Err(Status::NotConnected));
    });
}

#[test]
fn the_limit_is_half_a_term_past_the_slowest_subscriber() {
    on_each_driver(|peer| {
        let (mut publisher, (_fast, mut fast), (slow_subscription, mut slow)) =
            (peer.publish(), peer.join(), peer.join());
        peer.write_to(&mut publisher, WINDOW);
        peer.read_to(&mut fast, WINDOW);
        peer.settle();
        assert_eq!(publisher.limit.get(), WINDOW);
        peer.read_to(&mut slow, 2 * STEP);
        peer.await_value(&publisher.limit, 2 * STEP + WINDOW);
        drop(slow_subscription);
        peer.await_value(&publisher.limit, 2 * WINDOW);
    });
}

#[test]
fn the_limit_moves_in_steps_of_at_least_an_eighth_of_the_window() {
    on_each_driver(|peer| {
        let (mut publisher, (_subscription, mut reader)) = (peer.publish(), peer.join());
        peer.write_to(&mut publisher, WINDOW);
        peer.read_to(&mut reader, STEP - FRAME);
        peer.settle();
        assert_eq!(publisher.limit.get(), WINDOW);
        assert_eq!(reader.image().is_boundary(Position::ZERO), Some(true), "nothing is zeroed until it moves");
        peer.read_to(&mut reader, STEP + FRAME);
        peer.await_value(&publisher.limit, STEP + FRAME + WINDOW);
    });
}

#[test]
fn when_the_last_subscriber_leaves_the_limit_falls_to_what_was_read() {
    on_each_driver(|peer| {
        let (mut publisher, (subscription, mut reader)) = (peer.publish(), peer.join());
        peer.write_to(&mut publisher, 10 * FRAME);
        peer.read_to(&mut reader, 4 * FRAME);
        peer.settle();
        drop(subscription);
        peer.await_value(&publisher.limit, 4 * FRAME);
        peer.wait_until("it to be unlinked", || !publisher.log.is_connected() && !reader.image().is_counted());
        assert_eq!(peer.join().1.position(), Position(4 * FRAME));
    });
}

#[test]
fn a_subscriber_joins_at_the_slowest_of_the_others() {
    on_each_driver(|peer| {
        let (mut publisher, (_fast, mut fast), (_slow, mut slow)) = (peer.publish(), peer.join(), peer.join());
        peer.write_to(&mut publisher, 10 * FRAME);
        peer.read_to(&mut fast, 8 * FRAME);
        peer.read_to(&mut slow, 3 * FRAME);
        peer.settle();
        assert_eq!(peer.join().1.position(), Position(3 * FRAME));
    });
}

#[test]
fn a_publication_begins_where_its_channel_says() {
    on_each_driver(|peer| {
        let mut subscription = peer.subscribe(IPC);
        let publisher = peer.try_publish(&format!("{IPC}|init-term-id=5|term-id=7|term-offset=256")).unwrap();
        let reader = peer.await_image(&mut subscription);
        assert_eq!((reader.position().0, reader.image().initial_term_id().0), (2 * TERM + 256, 5));
        peer.await_value(&publisher.limit, 2 * TERM + 256 + WINDOW);
    });
}

#[test]
fn what_every_subscriber_has_read_is_zeroed() {
    on_each_driver(|peer| {
        let (mut publisher, (_fast, mut fast), (_slow, mut slow)) = (peer.publish(), peer.join(), peer.join());
        peer.write_to(&mut publisher, WINDOW);
        peer.read_to(&mut fast, WINDOW);
        peer.read_to(&mut slow, 2 * STEP);
        peer.await_value(&publisher.limit, 2 * STEP + WINDOW);
        let frames = [0, 2 * STEP - FRAME, 2 * STEP].map(|position| slow.image().is_boundary(Position(position)));
        assert_eq!(frames, [None, None, Some(true)]);
    });
}

#[test]
fn a_removed_publication_ends_at_its_tail_and_stays_until_it_is_read() {
    on_each_driver(|peer| {
        let (mut publisher, (mut subscription, mut reader)) = (peer.publish(), peer.join());
        peer.write_to(&mut publisher, 10 * FRAME);
        publisher.close();
        assert_eq!(peer.wait_for("the end", || reader.image().end_of_stream()), Position(10 * FRAME));
        peer.await_value(&publisher.limit, 10 * FRAME);

        // One that needs no draining shows that the driver has had the time.
        let unread = peer.on_another_stream().publish().id;
        peer.wait_until("a deletion", || {
            LogBuffer::open(peer.cnc().directory(), Folder::Publications, unread).is_err()
        });
        assert!(changes(&mut subscription).is_empty() && has_log(peer, &publisher));

        peer.read_to(&mut reader, 10 * FRAME);
        peer.wait_until("the image to go", || images(&mut subscription).is_empty());
        peer.wait_until("the log to go", || !has_log(peer, &publisher));
        peer.wait_until("the counters to go", || !publisher.limit.is_allocated() && !reader.image().is_counted());
    });
}

#[test]
fn only_the_java_driver_raises_a_fallen_limit_to_the_end_on_removal() {
    on_each_driver(|peer| {
        let (mut publisher, (subscription, _)) = (peer.publish(), peer.join());
        peer.write_to(&mut publisher, 10 * FRAME);
        drop(subscription);
        peer.await_value(&publisher.limit, 0);
        publisher.close();
        peer.wait_until("the end", || publisher.log.end_of_stream() == Some(Position(10 * FRAME)));
        let is_java = peer.cnc().has_archive();
        assert_eq!(publisher.limit.get(), if is_java { 10 * FRAME } else { 0 });
    });
}

#[test]
fn the_subscribers_of_a_drained_publication_are_told_that_its_image_is_unavailable() {
    on_each_driver(|peer| {
        let (mut publisher, (subscription, _)) = (peer.publish(), peer.join());
        let (ids, mut position) =
            ([publisher.id.0, subscription.id().0].map(i64::to_le_bytes), peer.cnc().response_position());
        publisher.close();
        peer.wait_until("the notice", || {
            let next = || (position < peer.cnc().response_position()).then(|| peer.cnc().read_response(&mut position));
            let mut responses = std::iter::from_fn(next).map(Result::unwrap);
            responses.any(|(kind, body)| kind == response::ON_UNAVAILABLE_IMAGE && body.starts_with(&ids.concat()))
        });
    });
}

#[test]
fn a_draining_publication_can_be_joined_and_a_drained_one_cannot() {
    on_each_driver(|peer| {
        let (mut publisher, (_first, mut first)) = (peer.publish(), peer.join());
        peer.write_to(&mut publisher, 10 * FRAME);
        peer.read_to(&mut first, 3 * FRAME);
        peer.settle();
        publisher.close();
        let (_second, mut second) = peer.join();
        assert_eq!(
            (second.position(), second.image().end_of_stream()),
            (Position(3 * FRAME), Some(Position(10 * FRAME)))
        );

        [&mut first, &mut second].into_iter().for_each(|reader| peer.read_to(reader, 10 * FRAME));
        let mut late = peer.subscribe(IPC);
        peer.settle();
        assert!(changes(&mut late).is_empty());
    });
}

#[test]
fn a_subscription_takes_only_its_stream_and_the_session_that_it_names() {
    on_each_driver(|peer| {
        let (named, _other, _elsewhere) = (peer.publish(), peer.publish(), peer.on_another_stream().publish());
        let (mut one, mut all) = (peer.subscribe(&named.channel()), peer.subscribe(IPC));
        let _later = peer.publish();
        peer.wait_until("the sessions", || images(&mut all).len() == 3 && !images(&mut one).is_empty());
        peer.settle();
        assert_eq!(Vec::from_iter(images(&mut one).iter().map(|image| image.session_id)), [named.session_id]);
        assert_eq!(images(&mut all).len(), 3);
    });
}

#[test]
fn a_freed_counter_keeps_its_value_for_a_second_and_is_then_reused() {
    on_each_cramped_driver(|peer| {
        let owner = peer.another();
        let counter = add_counter(&owner).unwrap();
        counter.set(42);
        let start = Instant::now();
        drop(owner);
        peer.wait_until("it to be freed", || !counter.is_allocated());
        assert_eq!(counter.last_position(), Some(Position(42)));
        peer.wait_until("it to be reused", || add_counter(peer).is_ok() && counter.last_position().is_none());
        // The driver's clock is coarse.
        assert!(start.elapsed() > Duration::from_millis(900));
    });
}

/// Takes every counter that is left, and gives the refusal of the next.
fn exhaust_counters(peer: &Peer) -> Refusal {
    peer.wait_for("the counters to run out", || {
        let batch = Vec::from_iter((0..200).map(|_| NewCounter::add(&peer.client, 9999, Vec::new(), "")));
        batch.into_iter().filter_map(|mut counter| peer.outcome(|| counter.poll()).err()).last()
    })
}

#[test]
fn with_no_counters_left_a_counter_a_publication_and_a_new_client_are_refused() {
    on_each_cramped_driver(|peer| {
        let counter = exhaust_counters(peer);
        peer.settle();
        let errors = peer.cnc().system_counter(system_counter::ERRORS);
        let publication = peer.try_publish(IPC).err().unwrap();
        peer.wait_until("the error to be counted", || peer.cnc().system_counter(system_counter::ERRORS) > errors);
        let client = peer.another().try_subscribe(IPC).err().unwrap();
        for refusal in [counter, publication, client] {
            assert_eq!(refusal.kind, RefusalKind::NoCounters, "{refusal}");
        }
    });
}

#[test]
fn a_failure_to_link_is_told_only_to_whichever_came_later() {
    on_each_cramped_driver(|peer| {
        let (other, reserve) = (peer.on_another_stream(), peer.another());
        let (mut publication, mut subscription) =
            (Publication::add(&peer.client, &channel(IPC), peer.stream_id, true, &[]), other.subscribe(IPC));
        let log = peer.outcome(|| publication.poll()).unwrap();
        // With its heartbeat, these make one to spare and the two that a publication takes.
        (0..2).for_each(|_| _ = add_counter(&reserve).unwrap());
        exhaust_counters(peer);

        let mut late = peer.subscribe(IPC);
        let change = peer.wait_for("the error", || changes(&mut late).pop());
        assert!(matches!(change, ImageChange::Missed { session_id: SessionId(0) }));
        assert!(publication.poll().is_ok() && !log.is_connected());

        drop(reserve);
        peer.wait_until("the freed counters", || add_counter(peer).is_ok());
        let mut late = Publication::add(&peer.client, &channel(IPC), other.stream_id, true, &[]);
        let refusal = peer.outcome(|| late.poll()).err().unwrap();
        assert_eq!(refusal.kind, RefusalKind::NoCounters, "{refusal}");
        assert!(other.find_log(None).is_some(), "the publication was made, and only the link failed");
        // The library finds such a session by itself, and then knows its id.
        let is_found =
            |change: &ImageChange| matches!(change, ImageChange::Missed { session_id } if *session_id != SessionId(0));
        assert!(changes(&mut subscription).iter().all(is_found));
    });
}

#[test]
fn a_publication_that_does_not_fit_in_the_file_system_is_refused() {
    on_each_cramped_driver(|peer| {
        let refusal = peer.try_publish("aeron:ipc?term-length=32m").err().unwrap();
        assert_eq!(refusal.kind, RefusalKind::NoSpace, "{refusal}");
        assert!(peer.try_publish(IPC).is_ok());
    });
}
