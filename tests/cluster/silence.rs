//! Members that listen, and say nothing.

use aconn_shm::{Cnc, counter_type};
use support::*;

/// Aeron's counter through which an operator suspends and resumes a cluster, and its values.
const CONTROL_TOGGLE: i32 = counter_type::CLUSTER_CONTROL_TOGGLE;
const SUSPEND: i64 = 2;
const RESUME: i64 = 3;
/// Its counter of a member's state, and its values.
const MEMBER_STATE: i32 = counter_type::CONSENSUS_MODULE_STATE;
const ACTIVE: i64 = 1;
const SUSPENDED: i64 = 2;

#[test]
fn a_session_opens_past_members_that_listen_and_never_answer() {
    let (cluster, site) = (Cluster::single(&[]), Site::new());
    let endpoints = Vec::from_iter((0..6).map(|_| endpoint()));
    let listen = |endpoint| json!({"channel": format!("aeron:udp?endpoint={endpoint}"), "streamId": 101});
    let _silent = Vec::from_iter(endpoints.iter().map(|endpoint| source(&with(&site.embedded(), listen(endpoint)))));
    let mut members = Vec::from_iter((1..).zip(&endpoints).map(|(id, endpoint)| format!("{id}={endpoint}")));
    members.insert(3, cluster.endpoints_of([0]));
    let config = with(&cluster.config(), json!({"ingressEndpoints": members.join(","), "timeoutMillis": 20_000}));
    for _ in 0..2 {
        Session::open(&config).assert_echoes(0..10);
    }
}

#[test]
fn offers_wait_for_a_suspended_cluster_and_the_session_loses_nothing() {
    let cluster = Cluster::single(&["aeron.cluster.session.timeout=120s"]);
    let over_ipc = json!({"aeronDirectoryName": cluster.members[0].site.directory()});
    let mut sessions = [Session::open(&cluster.config()), Session::open(&over_ipc)];
    let cnc = std::sync::Arc::new(Cnc::open(&cluster.members[0].site.directory()).unwrap());
    let order = |action: i64, state: i64| {
        let toggle = cnc.counters_of(CONTROL_TOGGLE).next().unwrap();
        aconn_shm::Counter::new(&cnc, toggle.id()).unwrap().set(action);
        wait_until("the cluster to obey", || cnc.counters_of(MEMBER_STATE).any(|counter| counter.value() == state));
    };
    order(SUSPEND, SUSPENDED);
    sessions.iter_mut().for_each(|session| session.sink.send(0..10));
    for session in &mut sessions {
        wait_until("the silence to be noticed", || session.source.metrics().state == ACONN_STATE_RECONNECTING);
        assert_eq!(session.sink.try_offer(b"early"), Err(Status::Reconnecting));
    }
    order(RESUME, ACTIVE);
    for mut session in sessions {
        session.sink.send(10..20);
        let seen = read_messages(&mut session.source, 20);
        assert_eq!((notices(&seen), numbers(&seen)), (vec![], (0..20).collect()));
        assert_eq!(session.sink.close(), Ok(()));
    }
}

/// A leader drops its answer to a ping while egress is full, and still answers a probe.
#[test]
fn a_session_outlasts_a_neighbour_that_keeps_their_egress_full() {
    let cluster = Cluster::single(&[]);
    let (directory, egress) = (cluster.members[0].site.directory(), "aeron:ipc?term-length=64k");
    let mut session = Session::open(&json!({"aeronDirectoryName": directory, "egressChannel": egress}));
    let stalled = source(&json!({"aeronDirectoryName": directory, "channel": egress, "streamId": 102}));
    session.sink.offer(b"#do flood 2000 64").unwrap();
    wait_until("the silence to be noticed", || session.source.metrics().state == ACONN_STATE_RECONNECTING);
    // A leader that has forgotten a session is given up four seconds after that.
    std::thread::sleep(Duration::from_secs(6));
    drop(stalled);
    let is_last = |seen: &Seen| !seen.is_message() || seen.payload.starts_with(&1999u64.to_le_bytes());
    let seen = read_until(&mut session.source, is_last);
    assert_eq!((notices(&seen), seen.len()), (vec![], 2000));
    session.assert_echoes(0..10);
    assert_eq!(session.sink.close(), Ok(()));
}
