//! Each request of a create is answered in time, but together they take too long.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use support::publishers::*;

/// Puts a class of this suite's where the site's Archive finds it.
pub fn compile(site: &Site, file: &str) {
    let mut compile = Command::new("javac");
    compile.arg("-cp").arg(aeron_jar()).arg("-d").arg(site.file("")).arg(root().join("tests/waits").join(file));
    assert!(Process::spawn(&mut compile).wait().success());
}

/// An Archive that has ten duty cycles a second, and its driver.
fn slow_archive(site: &Site) -> [Process; 2] {
    compile(site, "Dawdle.java");
    let driver = site.c_driver(json!({}));
    [site.archive(&["--attach", "-Daeron.archive.idle.strategy=Dawdle"]), driver]
}

#[test]
fn a_create_gives_up_on_a_listing_that_goes_on_and_on() {
    let site = Site::new();
    let mut fill = java();
    fill.arg(root().join("tests/archive/FillCatalogue.java")).arg(site.file("archive"));
    // The Archive lists 256 in each duty cycle, so this takes it 40 s.
    assert!(Process::spawn(fill.args(["100000", "1001", "aeron:ipc"])).wait().success());
    let _servers = slow_archive(&site);

    let timeouts = json!({"driverTimeoutMillis": 4000, "archive": {"timeoutMillis": 4000}});
    let config = with(&one(&site.external(), "CATCH_UP"), timeouts);
    assert_refused(&config, Status::ArchiveFailed, &["gave up after 12000 ms", "listing", "archive.timeoutMillis"]);
}

/// Passes what comes to `socket` on to `archive` 250 ms late, and its status messages back at once.
fn delay_requests(socket: &UdpSocket, archive: SocketAddr, goes_on: impl Fn() -> bool) {
    let (mut waiting, mut client, mut buffer) = (VecDeque::new(), None, [0; 2048]);
    socket.set_read_timeout(Some(Duration::from_millis(5))).unwrap();
    while goes_on() {
        match socket.recv_from(&mut buffer) {
            Ok((length, from)) if from == archive => _ = client.map(|client| socket.send_to(&buffer[..length], client)),
            Ok((length, from)) => {
                client = Some(from);
                waiting.push_back((Instant::now() + Duration::from_millis(250), buffer[..length].to_vec()));
            }
            Err(_) => {}
        }
        let due = waiting.partition_point(|(time, _)| *time <= Instant::now());
        waiting.drain(..due).for_each(|(_, datagram)| _ = socket.send_to(&datagram, archive).unwrap());
    }
}

#[test]
fn publishers_that_come_and_go_faster_than_the_archive_answers_hold_no_create_up() {
    let stream = SHARED.stream(SHORT_IPC);
    record(&stream, 0, 10);
    let operator = Operator::of(&stream);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let distant = with(&stream, json!({"archive": control_at(&socket.local_addr().unwrap().to_string())}));
    let control = SHARED.udp_control()["controlRequestChannel"].as_str().unwrap().to_owned();
    let archive = control.rsplit_once('=').unwrap().1.parse().unwrap();
    let (is_done, start) = (AtomicBool::new(false), Instant::now());
    let goes_on = || !is_done.load(Relaxed) && start.elapsed() < 2 * PATIENCE;
    std::thread::scope(|scope| {
        scope.spawn(|| delay_requests(&socket, archive, goes_on));
        scope.spawn(|| {
            // One is being recorded at any time.
            let mut _sink = None;
            while goes_on() {
                _sink = Some(recorder(&stream));
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        operator.await_recordings(|all| all.len() > 2);
        let outcome = try_source(&many(&distant, "ARCHIVE")).map(|mut source| read_messages(&mut source, 10));
        is_done.store(true, Relaxed);
        assert_whole(&outcome.unwrap(), &[10]);
    });
}
