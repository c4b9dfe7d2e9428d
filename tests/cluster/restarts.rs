//! A lone member that comes back before its streams have timed out, and knows nothing of the session.

use std::time::Instant;
use support::*;

pub fn assert_is_served_soon_after_a_restart(cluster: &mut Cluster) {
    let mut session = Session::open(&cluster.config());
    session.assert_echoes(0..10);
    (0..cluster.members.len()).for_each(|id| cluster.kill(id));
    let killed = Instant::now();
    (0..cluster.members.len()).for_each(|id| cluster.start(id));
    wait_until("offers to be refused", || session.sink.try_offer(b"lost").is_err());
    let refused_after = killed.elapsed();

    Session::open(&cluster.config()).assert_echoes(0..1);
    let back = Instant::now();
    let seen = session.assert_recovers(ACONN_EVENT_SESSION_JOINED);
    assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_LEFT, ACONN_EVENT_SESSION_JOINED]);
    let served_after = back.elapsed();
    eprintln!("refused after {refused_after:?}, served {served_after:?} after a fresh session");
    // Left to Aeron's timeouts, offers are taken for 11 s, and the session returns 20 s after that.
    assert!(refused_after < Duration::from_secs(8), "offers were taken for {refused_after:?}");
    assert!(served_after < Duration::from_secs(15), "it was served after {served_after:?}");
}

#[test]
fn offers_stop_and_the_session_opens_again_soon_after_a_quick_restart() {
    assert_is_served_soon_after_a_restart(&mut Cluster::single(SLOW_ELECTIONS));
}

#[test]
fn a_session_takes_nothing_of_one_that_a_rebuilt_member_gives_its_id() {
    let (mut cluster, site) = (Cluster::single(SLOW_ELECTIONS), Site::new());
    let config = with(&cluster.config(), json!({"aeronDirectoryName": site.directory(), "egressChannel": udp()}));
    let mut old = Session::open(&config);
    old.assert_echoes(0..10);
    cluster.wipe(0);
    cluster.start(0);
    let mut new = Session::open(&config);
    new.assert_echoes(100..200);

    let seen = old.assert_recovers(ACONN_EVENT_SESSION_JOINED);
    let kinds_and_flags = Vec::from_iter(seen.iter().map(|seen| (seen.kind, seen.flags)));
    assert_eq!(kinds_and_flags, [(ACONN_EVENT_SESSION_LEFT, ACONN_FLAG_UNCLEAN), (ACONN_EVENT_SESSION_JOINED, 0)]);
    assert_ne!(old.id, new.id);
    assert_eq!(new.describe(new.id), "null 100");
}

#[test]
fn a_session_neither_feeds_nor_closes_one_with_its_id_on_another_channel() {
    let mut cluster = Cluster::single(SLOW_ELECTIONS);
    let mut old = Session::open(&with(&cluster.config(), json!({"closeTimeoutMillis": 100})));
    old.assert_echoes(0..10);
    cluster.wipe(0);
    // Until the session has missed the member, nothing could tell it from the next.
    wait_until("the silence to be noticed", || {
        !logged(&format!("{}: the cluster's leader is slow", cluster.endpoints_of([0]))).is_empty()
    });
    cluster.start(0);
    let mut new = Session::open(&cluster.config());
    new.assert_echoes(100..200);

    wait_until("the old session to be in doubt, or over", || {
        let metrics = old.source.metrics();
        metrics.state == ACONN_STATE_RECONNECTING || metrics.reconnect_count > 0
    });
    _ = old.sink.try_offer(&numbered(7, 8));
    assert_eq!(old.sink.close(), Err(Status::DataLost));
    drop(old.source);
    new.assert_echoes(200..300);
    assert_eq!(new.describe(new.id), "null 200");
}
