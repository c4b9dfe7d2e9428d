//! The public API, against a real driver, Archive and cluster.

mod support;

use aeron_connector::*;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};
use support::{Archive, PATIENCE, Server, pair, read, texts};

#[test]
fn every_way_to_offer_arrives_in_order_on_another_thread() {
    let (mut sink, mut source) = pair(1);
    let reader = std::thread::spawn(move || (read(&mut source, 6), source.metrics()));
    sink.offer(b"a").unwrap();
    sink.try_offer(b"b").unwrap();
    sink.offer_value(b"c", 3).unwrap();
    assert_eq!(sink.offer_batch(&[("d", 4), ("e", 5)]).unwrap(), 2);
    assert!(catch_unwind(AssertUnwindSafe(|| sink.claim(1, |_| panic!("on purpose")))).is_err());
    sink.claim(1, |room| room[0] = b'f').unwrap();
    let (messages, metrics) = reader.join().unwrap();
    assert_eq!((texts(&messages).as_str(), messages[2].1, messages[4].1), ("a b c d e f", 3, 5));
    assert_eq!((metrics.received_count, metrics.state, sink.metrics().published_count), (6, SourceState::Live, 6));
    sink.close().unwrap();
}

#[test]
fn failures_can_be_matched_and_a_loss_is_never_quiet() {
    let refusal = Source::open(&SourceConfig::new().channel("tcp://here")).unwrap_err();
    assert!(refusal.kind() == ErrorKind::InvalidConfig && refusal.to_string().contains("tcp://here"));
    let absent = Sink::open(&SinkConfig::new().aeron_directory_name("/nowhere").driver_timeout_millis(1)).unwrap_err();
    assert!(absent.kind() == ErrorKind::DriverLost && absent.is_final() && !absent.is_retryable());

    let (mut sink, mut source) = pair(2);
    assert_eq!(sink.offer(&[0; 5000]).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(source.checkpoint().unwrap_err().kind(), ErrorKind::InvalidState);
    sink.offer(b"never read").unwrap();
    assert_eq!(sink.flush(Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);
    drop(source);
    assert_eq!(sink.close().unwrap_err().kind(), ErrorKind::DataLost);
}

#[test]
fn the_log_goes_to_its_handler() {
    let (sender, lines) = std::sync::mpsc::channel();
    set_log_handler(move |level, text| _ = sender.send((level, text.to_owned())));
    let config = SinkConfig::new().stream_id(3).launch_embedded_driver(true).name("logged").offer_timeout_nanos(0);
    assert!(Sink::open(&config).unwrap().offer(b"dropped").unwrap_err().is_retryable());
    let line = std::iter::from_fn(|| lines.recv_timeout(PATIENCE).ok()).find(|(_, text)| text.starts_with("logged:"));
    assert_eq!(line.map(|(level, _)| level), Some(LogLevel::Warn));
}

#[test]
fn the_descriptor_wakes_a_sleeper_and_a_forked_child_is_refused() {
    let (mut sink, mut source) = pair(4);
    let mut request = libc::pollfd { fd: source.descriptor().unwrap().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the child only uses and drops the handles, and exits.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            let is_refused = sink.offer(b"child").is_err_and(|error| error.kind() == ErrorKind::InvalidState);
            drop((sink, source));
            libc::_exit((!is_refused).into());
        }
        assert_eq!((libc::waitpid(child, &raw mut status, 0), status), (child, 0));
    }
    sink.offer(b"parent").unwrap();
    while !source.poll().unwrap().any(|event| event.payload() == b"parent") {
        // SAFETY: the pointer is to one pollfd.
        assert_eq!(unsafe { libc::poll(&raw mut request, 1, PATIENCE.as_millis() as i32) }, 1);
    }
    drop(source);
}

#[test]
fn a_recording_is_read_from_a_token_and_by_time() {
    let archive = Archive::start();
    let recording = archive.sink(5).archive(ArchiveConfig::new().timeout_millis(60_000).credentials("a:secret"));
    assert!(!format!("{recording:?}").contains("secret"));

    let mut sink = Sink::open(&recording.clone().producer_id("test")).unwrap();
    (1..=3).for_each(|number| _ = sink.offer_value(number.to_string().as_bytes(), number).unwrap());
    sink.close().unwrap();
    assert_eq!(Sink::open(&recording.clone().producer_id("test")).unwrap().resume_value(), Some(3));

    let replay = archive.source(5).mode(Mode::Archive).recordings(Recordings::All);
    let mut source = Source::open(&replay.clone().fragment_limit(1)).unwrap();
    assert_eq!(texts(&read(&mut source, 1)), "1");
    let resumed = replay.clone().checkpoint(&source.checkpoint().unwrap());
    assert_eq!(texts(&read(&mut Source::open(&resumed).unwrap(), 9)), "2 3");

    let start = SystemTime::now();
    Sink::open(&recording.stamp_time(true)).unwrap().offer(b"stamped").unwrap();
    assert_eq!(texts(&read(&mut Source::open(&replay.from(start.into())).unwrap(), 9)), "stamped");
}

#[test]
fn a_cluster_answers() {
    let directory = tempfile::tempdir().unwrap();
    let mut member = Server::start("tests/cluster/member.sh", &[directory.path().to_str().unwrap()]);
    let endpoints = BufReader::new(member.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let config = ClusterConfig::new().ingress_endpoints(&endpoints).egress_channel("aeron:udp?endpoint=127.0.0.1:0");
    let mut cluster = Cluster::connect(&config.launch_embedded_driver(true).timeout_millis(60_000)).unwrap();
    cluster.ingress.offer(b"echo").unwrap();
    assert_eq!(texts(&read(&mut cluster.egress, 1)), "echo");
}
