//! A sequencer's sink, while members and drivers fail.

use crate::sink::{committed, produce, sink_with, stream};
use support::sequencer::Sequencer;
use support::*;

#[test]
fn a_sink_outlasts_its_leader_and_vouches_for_nothing_without_a_majority() {
    let mut sequencer = Sequencer::start(3);
    let (plain_stream, produced_stream) = (stream(&sequencer, 1), stream(&sequencer, 2));
    let mut plain = sink_with(&plain_stream, json!({}));
    let mut producer = sink_with(&produced_stream, json!({"producerId": "desk"}));
    let mut brittle = sink_with(&stream(&sequencer, 3), json!({"producerId": "desk", "reconnect": false}));

    // The leader dies with messages on their way, and more follow than a backlog holds.
    let first = sequencer.leader();
    plain.send(0..5000);
    produce(&mut producer, 0..5000);
    sequencer.kill(first);
    plain.send_and_flush(5000..20_000);
    producer.await_connected(PATIENCE).unwrap();
    produce(&mut producer, 5000..20_000);
    producer.flush(PATIENCE).unwrap();

    let second = sequencer.leader();
    sequencer.kill(sequencer.ids().find(|id| ![first, second].contains(id)).unwrap());
    plain.send(20_000..20_001);
    produce(&mut producer, 20_000..20_001);
    let (receipt, is_brittle_open) = (plain.receipt(), brittle.offer_value(b"in doubt", 1).is_ok());
    let (mut next, mut refusals) = (20_001, Vec::new());
    wait_until("offers to be refused", || {
        match plain.try_offer(&numbered(next, 8)) {
            Ok(_) => next += 1,
            Err(status) => refusals.extend(Some(status).filter(|status| refusals.last() != Some(status))),
        }
        refusals.last() == Some(&Status::Reconnecting)
    });
    assert_eq!(refusals, [Status::BackPressured, Status::Reconnecting]);
    assert_mentions(&plain.last_error(), &["reconnecting", "majority"]);
    let moment = Duration::from_millis(50);
    assert_eq!([plain.flush(moment), producer.flush(moment)], [Err(Status::TimedOut); 2]);
    assert_eq!(plain.await_receipt(receipt, moment), Err(Status::TimedOut));
    assert_mentions(&plain.last_error(), &["has not committed", "Do not send them again"]);
    // On a busy machine its session can have ended during the election.
    let ending = if is_brittle_open { Status::SequenceLost } else { Status::ClusterFailed };
    assert_eq!(brittle.flush(PATIENCE), Err(ending));

    sequencer.restart(first);
    assert_eq!((plain.await_receipt(receipt, PATIENCE), plain.await_connected(PATIENCE)), (Ok(()), Ok(())));
    plain.send_and_flush(next..next + 10);
    assert_eq!((plain.metrics().unconfirmed_bytes, plain.close(), producer.close()), (0, Ok(()), Ok(())));
    assert_numbers(&committed(&plain_stream), 0..next + 10);
    assert_numbers(&committed(&produced_stream), 0..20_001);
}

#[test]
fn a_sink_outlasts_its_driver_and_a_restart_and_tells_of_a_rebuild() {
    let (mut sequencer, site) = (Sequencer::start(1), Site::new());
    let mut driver = site.c_driver(json!({}));
    let external = json!({"launchEmbeddedDriver": false, "aeronDirectoryName": site.directory()});
    let (plain_stream, produced_stream) = (stream(&sequencer, 1), stream(&sequencer, 2));
    let mut plain = sink_with(&plain_stream, external.clone());
    let mut producer = sink_with(&produced_stream, with(&external, json!({"producerId": "desk"})));

    plain.send(0..1000);
    produce(&mut producer, 0..1000);
    drop(driver);
    plain.send(1000..2000);
    driver = site.c_driver(json!({}));
    assert_eq!((plain.flush(PATIENCE), producer.flush(PATIENCE)), (Ok(()), Ok(())));
    assert!(plain.metrics().reconnect_count >= 1);

    plain.send(2000..3000);
    produce(&mut producer, 1000..3000);
    sequencer.restart(0);
    assert_eq!((plain.flush(PATIENCE), producer.flush(PATIENCE)), (Ok(()), Ok(())));
    assert_numbers(&committed(&plain_stream), 0..3000);
    assert_numbers(&committed(&produced_stream), 0..3000);

    // Nobody can tell whether the lost log had this message.
    sequencer.pause(0);
    plain.send(3000..3001);
    let doubted = plain.receipt();
    assert_eq!(plain.flush(Duration::from_millis(500)), Err(Status::TimedOut));
    sequencer.wipe(0);
    sequencer.restart(0);
    wait_until("the producer to finish", || producer.flush(PATIENCE) == Err(Status::SequenceLost));
    assert_mentions(&producer.last_error(), &["rebuilt"]);
    let fate = plain.await_receipt(doubted, PATIENCE);
    assert!(matches!(fate, Ok(()) | Err(Status::DataLost)) && plain.flush(PATIENCE) == fate, "{fate:?}");
    plain.await_connected(PATIENCE).unwrap();
    plain.send_and_flush(3001..3010);
    // On a busy machine the sink may not have sent it before the rebuild.
    assert_numbers(&committed(&plain_stream), if fate.is_ok() { 3000..3010 } else { 3001..3010 });
    drop((plain, producer, driver));
}
