//! Three members, and what becomes of a session as they come and go.

use crate::closing::{SHORT_LOG, assert_close_waits_for_a_slow_service};
use crate::restarts::assert_is_served_soon_after_a_restart;
use std::sync::Mutex;
use support::*;

/// The members of two such clusters would starve each other into elections.
static ONE_CLUSTER: Mutex<()> = Mutex::new(());

#[test]
fn a_session_returns_soon_after_all_restart_and_its_close_waits_for_a_slow_service() {
    let _turn = ONE_CLUSTER.lock();
    let mut cluster = Cluster::of(3, AERON_VERSION, &[SLOW_ELECTIONS, &[SHORT_LOG]].concat()).started();
    assert_is_served_soon_after_a_restart(&mut cluster);
    assert_close_waits_for_a_slow_service(&cluster, &cluster.config(), true);
}

#[test]
fn the_same_handles_outlast_every_loss_of_members() {
    let _turn = ONE_CLUSTER.lock();
    let mut cluster = Cluster::of(3, AERON_VERSION, STEADY_ELECTIONS).started();
    let first = cluster.await_leader();
    let only_a_follower = json!({"ingressEndpoints": cluster.endpoints_of([(first + 1) % 3])});
    let mut session = Session::open(&with(&cluster.config(), only_a_follower));
    let mut unpolled = Session::open(&cluster.config());
    session.assert_echoes(0..100);

    cluster.kill(first);
    session.sink.send(100..110);
    let second = session.assert_follows_new_leader();
    assert_eq!(second, cluster.await_leader());
    wait_until("a host that never polls to follow too", || unpolled.sink.metrics().reconnect_count == 1);
    assert_eq!(unpolled.assert_follows_new_leader(), second);
    drop(unpolled);
    Session::open(&cluster.config()).assert_echoes(0..10);

    cluster.start(first);
    cluster.await_leader();
    cluster.signal(second, libc::SIGSTOP);
    let third = session.assert_follows_new_leader();
    assert_ne!(third, second);
    // It still takes itself for the leader.
    cluster.signal(second, libc::SIGCONT);
    assert_eq!(cluster.await_leader(), third);
    session.assert_echoes(0..100);

    let followers = [(third + 1) % 3, (third + 2) % 3];
    followers.into_iter().for_each(|id| cluster.kill(id));
    assert_is_cut_off(&mut session);
    followers.into_iter().for_each(|id| cluster.start(id));
    cluster.await_leader();
    session.assert_recovers(ACONN_EVENT_SESSION_JOINED);

    (0..3).for_each(|id| cluster.kill(id));
    (0..3).for_each(|id| cluster.start(id));
    let seen = session.assert_recovers(ACONN_EVENT_SESSION_JOINED);
    assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_LEFT, ACONN_EVENT_SESSION_JOINED]);
}

fn assert_is_cut_off(session: &mut Session) {
    let seen = read_to(&mut session.source, ACONN_EVENT_SESSION_LEFT);
    assert_eq!(Vec::from_iter(seen.iter().map(|seen| seen.flags)), [ACONN_FLAG_UNCLEAN]);
    assert_eq!(session.sink.try_offer(b"early"), Err(Status::Reconnecting));
    assert_eq!(session.source.metrics().state, ACONN_STATE_RECONNECTING);
}
