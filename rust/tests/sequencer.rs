//! A sequencer's sink and source, against a real member.

mod support;

use aeron_connector::*;
use std::io::{BufRead, BufReader};
use support::{PATIENCE, Server, read, texts};

#[test]
fn replicas_commit_each_value_once_and_a_newer_life_fences_the_older() {
    let directory = tempfile::tempdir().unwrap();
    let mut member = Server::start("tests/sequencer/member.sh", &[directory.path().to_str().unwrap()]);
    let members = BufReader::new(member.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let config = SinkConfig::new().sequencer(&members).launch_embedded_driver(true).driver_timeout_millis(60_000);
    let open = |replica| Sink::open(&config.clone().producer_id("engine").replica(replica)).unwrap();

    let (mut primary, mut standby) = (open("a"), open("b"));
    primary.offer_value(b"one", 1).unwrap();
    primary.await_receipt(primary.receipt(), PATIENCE).unwrap();
    standby.offer_value(b"one", 1).unwrap();
    standby.offer_value(b"two", 2).unwrap();
    standby.flush(PATIENCE).unwrap();

    let mut restarted = open("a");
    assert_eq!(restarted.resume_value(), Some(2));
    primary.offer_value(b"stale", 3).unwrap();
    assert_eq!(primary.flush(PATIENCE).unwrap_err().kind(), ErrorKind::Fenced);
    restarted.offer_value(b"three", 3).unwrap();
    restarted.flush(PATIENCE).unwrap();

    let config = SourceConfig::new().sequencer(&members).launch_embedded_driver(true).driver_timeout_millis(60_000);
    assert_eq!(texts(&read(&mut Source::open(&config).unwrap(), 3)), "one two three");
}
