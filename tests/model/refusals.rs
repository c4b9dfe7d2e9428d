//! The library tells most refusals apart by their words. These are the kinds that no other test draws from Aeron.

use crate::fixture::*;
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_protocol::archive::{Replay, ReplayRequest};
use aconn_protocol::client::Schedule;

#[test]
fn each_drivers_words_for_a_bad_channel_are_understood() {
    on_each_cramped_driver(|peer| {
        let _first = peer.subscribe("aeron:udp?endpoint=127.0.0.1:4000|reliable=true");
        for (route, kind) in [
            ("endpoint=127.0.0.1:4000|reliable=false", RefusalKind::Conflict),
            ("endpoint=192.0.2.1:4001", RefusalKind::ForeignAddress),
            ("endpoint=127.0.0.1:4003|interface=192.0.2.1", RefusalKind::NoInterface),
            // No name server is asked for a name with an empty label.
            ("endpoint=no..where:4002", RefusalKind::UnknownHost),
        ] {
            let refusal = peer.try_subscribe(&format!("aeron:udp?{route}")).err().expect(route);
            assert_eq!(refusal.kind, kind, "{refusal}");
        }
    });
}

/// The Java driver has no such words.
#[test]
fn a_socket_that_the_c_driver_is_still_closing_is_worth_another_try() {
    let (site, channel) = (Site::new(), channel(&udp()));
    let _driver = site.c_driver(json!({"threadingMode": "DEDICATED"}));
    let (peer, mut subscription) = (Peer::on(&site.external()), None);
    // With no timeout a client does not try again by itself.
    let client = Client::new(peer.client.driver(), Duration::ZERO, &Schedule::new(Instant::now()));
    let refusal = peer.wait_for("a request to meet the closing socket", || {
        subscription = None;
        let subscription = subscription.insert(Subscription::add(&client, &channel, StreamId(1), &[]));
        peer.outcome(|| Ok(subscription.poll_ready()?.then_some(()))).err()
    });
    assert_eq!(refusal.kind, RefusalKind::TryAgain, "{refusal}");
}

fn follow(peer: &Peer, session: &Session, recording_id: i64, uri: &str) -> Replay {
    let request = ReplayRequest {
        recording_id: RecordingId(recording_id),
        position: Position(FRAME),
        length: None,
        channel: channel(uri),
    };
    Replay::start(&peer.client, &session.archive, request)
}

fn poll_fault(session: &Session, replay: &mut Replay) -> Option<ReplayFault> {
    session.archive.poll().and_then(|_| replay.poll()).unwrap().err()
}

#[test]
fn a_replay_that_ends_before_its_first_frame_was_stopped() {
    let peer = Peer::on(&SHARED.stream(IPC));
    let session = peer.session();
    let (mut publisher, id) = session.recording(FRAME);
    let mut replay = follow(&peer, &session, id.0, "aeron:ipc?alias=frameless");
    peer.wait_until("the replay's publication", || {
        assert!(poll_fault(&session, &mut replay).is_none());
        peer.cnc().counters_of(counter_type::SUBSCRIBER_POSITION).any(|position| position.label().contains("frameless"))
    });
    publisher.close();
    let fault = peer.wait_for("the fault", || poll_fault(&session, &mut replay));
    assert!(matches!(fault, ReplayFault::Stopped), "{fault}");
}

#[test]
fn a_replay_to_a_port_that_is_taken_is_refused_by_the_driver() {
    let (peer, taken) = (Peer::on(&SHARED.stream(IPC)), std::net::UdpSocket::bind(endpoint()).unwrap());
    let session = peer.session();
    let mut replay = follow(&peer, &session, 0, &format!("aeron:udp?endpoint={}", taken.local_addr().unwrap()));
    let fault = peer.wait_for("the fault", || poll_fault(&session, &mut replay));
    assert!(matches!(&fault, ReplayFault::Driver(refusal) if refusal.kind == RefusalKind::PortInUse), "{fault}");
}
