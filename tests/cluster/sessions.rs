//! How a session lasts, ends and begins again.

use aconn_shm::Cnc;
use support::*;

const SHORT_SESSIONS: &str = "aeron.cluster.session.timeout=3s";

#[test]
fn an_idle_host_and_one_that_holds_a_claim_outlast_the_session_timeout() {
    let cluster = Cluster::single(&[SHORT_SESSIONS]);
    let (mut idle, mut unpolled) = (Session::open(&cluster.config()), Session::open(&cluster.config()));
    unpolled.sink.send(0..10);
    let claim = unpolled.sink.claim(4).unwrap();
    let cnc = Cnc::open(&cluster.members[0].site.directory()).unwrap();
    let start = cnc.heartbeat().unwrap();
    wait_until("the cluster's clock to pass two timeouts", || {
        assert!(poll(&mut idle.source, 1).unwrap().is_empty());
        cnc.heartbeat().unwrap() > start + 6000
    });
    claim.copy_from_slice(b"late");
    unpolled.sink.commit().unwrap();
    let seen = read_messages(&mut unpolled.source, 11);
    assert_eq!((numbers(&seen[..10]), &seen[10].payload[..]), ((0..10).collect(), &b"late"[..]));
    idle.assert_echoes(0..10);
    assert_eq!([idle.sink.close(), unpolled.sink.close()], [Ok(()); 2]);
}

#[test]
fn a_session_that_the_cluster_ends_is_followed_by_another_or_is_final() {
    let cluster = Cluster::single(&[]);
    let mut session = Session::open(&cluster.config());
    for _ in 0..3 {
        let old_id = session.id;
        session.sink.offer(b"#do close").unwrap();
        let seen = session.assert_recovers(ACONN_EVENT_SESSION_JOINED);
        assert_eq!(
            (notices(&seen), seen[0].flags),
            (vec![ACONN_EVENT_SESSION_LEFT, ACONN_EVENT_SESSION_JOINED], ACONN_FLAG_UNCLEAN)
        );
        assert_ne!(session.id, old_id);
    }
    assert_eq!((session.sink.metrics().reconnect_count, session.source.metrics().reconnect_count), (3, 3));

    let mut session = Session::open(&with(&cluster.config(), json!({"reconnect": false})));
    session.sink.offer(b"#do close").unwrap();
    let (seen, status) = read_to_failure(&mut session.source);
    assert_eq!((notices(&seen), status), (vec![ACONN_EVENT_SESSION_LEFT], Status::ClusterFailed));
    assert_mentions(&session.source.last_error(), &["closed session", "SERVICE_ACTION"]);
    assert_eq!(session.sink.offer(b"more"), Err(Status::ClusterFailed));
    assert_eq!(
        [session.sink.flush(PATIENCE), session.sink.flush(PATIENCE)],
        [Err(Status::DataLost), Err(Status::ClusterFailed)]
    );
}

#[test]
fn the_session_ends_politely_behind_its_messages_once_both_handles_are_closed() {
    let cluster = Cluster::single(&[]);
    let mut watcher = Session::open(&cluster.config());

    let Session { mut sink, source, id } = Session::open(&cluster.config());
    drop(source);
    sink.send(0..20_000);
    assert_eq!(sink.close(), Ok(()));
    wait_until("the session to close", || !watcher.describe(id).starts_with("null"));
    assert_eq!(watcher.describe(id), "CLIENT_ACTION 20000");

    let Session { mut sink, mut source, id } = Session::open(&cluster.config());
    sink.send(0..100);
    assert_eq!(sink.close(), Ok(()));
    assert_numbers(&read_messages(&mut source, 100), 0..100);
    assert_eq!(watcher.describe(id), "null 100");
    drop(source);
    wait_until("the session to close", || watcher.describe(id) == "CLIENT_ACTION 100");
}

#[test]
fn the_same_handles_work_after_our_driver_restarts() {
    let (cluster, site) = (Cluster::single(&[]), Site::new());
    let driver = site.c_driver(json!({}));
    let here = json!({"launchEmbeddedDriver": false, "aeronDirectoryName": site.directory()});
    let mut session = Session::open(&with(&cluster.config(), here));
    session.assert_echoes(0..10);
    drop(driver);
    let seen = read_to(&mut session.source, ACONN_EVENT_SESSION_LEFT);
    assert_eq!(
        (notices(&seen), seen[1].flags),
        (vec![ACONN_EVENT_DISCONNECTED, ACONN_EVENT_SESSION_LEFT], ACONN_FLAG_UNCLEAN)
    );
    assert_eq!(session.sink.try_offer(b"early"), Err(Status::Reconnecting));
    let _driver = site.c_driver(json!({}));
    let seen = session.assert_recovers(ACONN_EVENT_SESSION_JOINED);
    assert_eq!(notices(&seen), [ACONN_EVENT_RECONNECTED, ACONN_EVENT_SESSION_JOINED]);
    assert_eq!((session.sink.metrics().reconnect_count, session.source.metrics().reconnect_count), (1, 1));
}
