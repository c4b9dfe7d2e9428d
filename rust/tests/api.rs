//! What the conformance suite cannot ask of the public API.

mod support;

use aeron_connector::*;
use std::os::fd::AsRawFd;
use std::time::Duration;
use support::{PATIENCE, pair};

#[test]
fn an_error_says_whether_to_try_again_and_a_configuration_shows_no_secret() {
    let absent = Sink::open(&SinkConfig::new().aeron_directory_name("/nowhere").driver_timeout_millis(1)).unwrap_err();
    assert!(absent.kind() == ErrorKind::DriverLost && absent.is_final() && !absent.is_retryable());
    let config = SinkConfig::new().archive(ArchiveConfig::new().credentials("a:secret"));
    assert!(config.to_json().contains("secret") && !format!("{config:?}").contains("secret"));
}

#[test]
fn a_call_that_never_waits_gives_the_same_advice_as_one_that_does() {
    let mut alone = Sink::open(&SinkConfig::new().stream_id(5).launch_embedded_driver(true)).unwrap();
    let advice = alone.await_connected(Duration::ZERO).unwrap_err().to_string();
    assert!(advice.contains("start one on the same channel"), "{advice}");
    assert_eq!(alone.try_offer(b"unheard").unwrap_err().to_string(), advice);

    let (mut sink, source) = pair(6);
    let delivery = sink.send(b"unread").unwrap();
    let advice = sink.flush(Duration::ZERO).unwrap_err().to_string();
    assert!(advice.contains("a subscriber has not read them yet"), "{advice}");
    assert_eq!(delivery.wait(Duration::ZERO).unwrap_err().to_string(), advice);
    drop(source);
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
