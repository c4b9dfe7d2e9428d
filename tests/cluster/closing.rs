//! What the close of a session's sink vouches for.

use support::*;

/// It holds about half of a burst, so the leader reads the rest only as fast as the service works.
pub const SHORT_LOG: &str = "aeron.cluster.log.channel=aeron:udp?term-length=64k";

fn offer_a_burst_to_a_slow_service(sink: &mut abi::Sink) {
    sink.offer(b"#do delay 10").unwrap();
    (0..600).for_each(|number| _ = sink.offer(&numbered(number, 192)).unwrap());
}

pub fn assert_close_waits_for_a_slow_service(cluster: &Cluster, config: &Value, closes_source_first: bool) {
    let mut watcher = Session::open(&cluster.config());
    let patient = json!({"closeTimeoutMillis": PATIENCE.as_millis() as u64});
    let Session { mut sink, source, id } = Session::open(&with(config, patient));
    offer_a_burst_to_a_slow_service(&mut sink);
    let source = (!closes_source_first).then_some(source);
    assert_eq!(sink.close(), Ok(()));
    drop(source);
    assert_eq!(watcher.describe_closed(id), "CLIENT_ACTION 600");
}

/// On a driver that outlasts the session, and so tells the cluster that its publications have ended.
fn over_udp(cluster: &Cluster, site: &Site) -> Value {
    with(&cluster.config(), json!({"launchEmbeddedDriver": false, "aeronDirectoryName": site.directory()}))
}

#[test]
fn all_is_applied_whichever_half_closes_first() {
    let (cluster, site) = (Cluster::single(&[SHORT_LOG]), Site::new());
    let _driver = site.c_driver(json!({}));
    assert_close_waits_for_a_slow_service(&cluster, &over_udp(&cluster, &site), false);
    assert_close_waits_for_a_slow_service(&cluster, &over_udp(&cluster, &site), true);
}

#[test]
fn all_is_applied_over_ipc() {
    let cluster = Cluster::single(&[SHORT_LOG]);
    let over_ipc = json!({"aeronDirectoryName": cluster.members[0].site.directory()});
    assert_close_waits_for_a_slow_service(&cluster, &over_ipc, false);
}

#[test]
fn a_close_that_cannot_wait_for_the_leader_to_read_is_a_loss() {
    let cluster = Cluster::single(&[SHORT_LOG]);
    let mut session = Session::open(&with(&cluster.config(), json!({"closeTimeoutMillis": 300})));
    session.sink.offer(b"#do delay 1000").unwrap();
    (0..600).for_each(|number| _ = session.sink.offer(&numbered(number, 192)).unwrap());
    assert_eq!(session.sink.close(), Err(Status::DataLost));
}

#[test]
fn a_close_after_offers_to_a_dead_leader_is_a_loss_and_one_after_none_is_not() {
    let mut cluster = Cluster::single(SLOW_ELECTIONS);
    let config = with(&cluster.config(), json!({"closeTimeoutMillis": 500}));
    let (mut busy, idle) = (Session::open(&config), Session::open(&config));
    cluster.kill(0);
    busy.sink.send(0..10);
    assert_eq!([busy.sink.close(), idle.sink.close()], [Err(Status::DataLost), Ok(())]);
}

#[test]
fn an_authoriser_that_allows_everything_is_asked_for_no_snapshot() {
    let cluster = Cluster::single(&["aeron.cluster.authorisation.service.supplier=Echo$Anything"]);
    let (mut watcher, mut session) = (Session::open(&cluster.config()), Session::open(&cluster.config()));
    session.assert_echoes(0..10);
    assert_eq!(session.sink.close(), Ok(()));
    drop(session.source);
    // A snapshot would stop this service.
    assert_eq!(watcher.describe_closed(session.id), "CLIENT_ACTION 10");
}
