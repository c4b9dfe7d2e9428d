//! What a slow name lookup delays. The name server is a socket of the test's, which answers when told to.

use crate::streams::{assert_carries, pair};
use crate::support::*;
use crate::{in_namespaces, run};
use aconn_core::shm::Cnc;
use std::net::UdpSocket;
use std::thread::scope;

const NAME: &str = "slow.test";
const CLIENT_LIVENESS_MILLIS: i64 = 2000;

struct NameServer(UdpSocket);

impl NameServer {
    /// Makes it the only source of names in the test's namespaces.
    fn start(site: &Site) -> Self {
        let files = [
            ("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"),
            ("nsswitch.conf", "passwd: files\nhosts: files dns\n"),
        ];
        for (name, text) in files {
            std::fs::write(site.file(name), text).unwrap();
            run(&format!("mount --bind {} /etc/{name}", site.file(name).display()));
        }
        Self(UdpSocket::bind("127.0.0.1:53").inspect(|socket| socket.set_nonblocking(true).unwrap()).unwrap())
    }

    fn is_asked(&self) -> bool {
        self.0.peek_from(&mut [0; 512]).is_ok()
    }

    /// Every name is 127.0.0.1, and has no other kind of record.
    fn answer(&self) {
        const ASKS_FOR_IPV4: [u8; 4] = [0, 1, 0, 1];
        // The name in the question, its type and class, a lifetime of 0, and four bytes of address.
        const LOOPBACK: [u8; 16] = [0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1];
        let mut query = [0; 512];
        while let Ok((length, asker)) = self.0.recv_from(&mut query) {
            let (id, question) = (&query[..2], &query[12..length]);
            let record: &[u8] = if question.ends_with(&ASKS_FOR_IPV4) { &LOOPBACK } else { &[] };
            let header = [0x81, 0x80, 0, 1, 0, u8::from(!record.is_empty()), 0, 0, 0, 0];
            self.0.send_to(&[id, &header, question, record].concat(), asker).unwrap();
        }
    }
}

/// What becomes of a publisher on another driver that starts during the lookup.
enum NewSessions {
    Join,
    /// The C driver makes logs on the thread that looks names up.
    Wait,
}

/// `config` is for the handles on `site`'s driver.
fn assert_streams_outlast_a_lookup(site: &Site, config: &Value, new_sessions: NewSessions) {
    let config = with(config, json!({"driverTimeoutMillis": PATIENCE.as_millis() as u64}));
    let on = |channel: &str| with(&config, json!({"channel": channel}));
    // The terms are short, so that the streams go on only while the driver moves their limits.
    let mut pairs =
        [udp() + "|term-length=64k", "aeron:ipc?term-length=64k".to_owned()].map(|channel| pair(&on(&channel)));
    let (elsewhere, arrivals, named) = (Site::new(), udp(), udp());
    let (mut listener, mut named_source) = (source(&on(&arrivals)), source(&on(&named)));
    let (names, cnc) = (NameServer::start(site), Cnc::open(&site.directory()).unwrap());

    scope(|scope| {
        // If the test fails, this goes first, and with it the lookup.
        let names = names;
        let looking_up = scope.spawn(|| sink(&on(&named.replace("127.0.0.1", NAME))));
        wait_until("the lookup to begin", || names.is_asked());
        let creating = scope.spawn(|| drop(source(&with(&config, json!({"streamId": 2})))));
        let mut arriving = sink(&with(&elsewhere.embedded(), json!({"channel": arrivals})));
        let mut on_another_driver = pair(&elsewhere.embedded());
        assert_carries(&mut on_another_driver.1, &mut on_another_driver.0, 0..10);

        let (start, mut next) = (cnc.heartbeat().unwrap(), 0);
        wait_until("the driver to outlast the time in which it drops a silent client", || {
            pairs.iter_mut().for_each(|(source, sink)| _ = assert_carries(sink, source, next..next + 10));
            next += 10;
            next >= 1000 && cnc.heartbeat().unwrap() > start + CLIENT_LIVENESS_MILLIS * 3 / 2
        });
        assert!(!looking_up.is_finished());
        // Every driver carries out one command at a time.
        assert!(!creating.is_finished());
        match new_sessions {
            NewSessions::Join => _ = assert_carries(&mut arriving, &mut listener, 0..10),
            NewSessions::Wait => assert_eq!(arriving.await_connected(Duration::ZERO), Err(Status::NotConnected)),
        }

        wait_until("the lookup to end", || {
            names.answer();
            looking_up.is_finished()
        });
        assert_carries(&mut looking_up.join().unwrap(), &mut named_source, 0..10);
        assert_carries(&mut arriving, &mut listener, 10..20);
        creating.join().unwrap();
    });
    for (source, sink) in &pairs {
        assert_eq!((source.metrics().reconnect_count, sink.metrics().reconnect_count), (0, 0));
    }
}

fn impatient_driver() -> Value {
    json!({"clientLivenessMillis": CLIENT_LIVENESS_MILLIS})
}

#[test]
fn streams_on_the_embedded_driver_outlast_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        assert_streams_outlast_a_lookup(
            &site,
            &with(&site.embedded(), json!({"driver": impatient_driver()})),
            NewSessions::Wait,
        );
    });
}

#[test]
fn streams_on_a_c_driver_with_dedicated_threads_outlast_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _driver = site.c_driver(with(&impatient_driver(), json!({"threadingMode": "DEDICATED"})));
        assert_streams_outlast_a_lookup(&site, &site.external(), NewSessions::Wait);
    });
}

#[test]
fn streams_on_the_java_driver_outlast_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _driver = site.java_driver(&[&format!("-Daeron.client.liveness.timeout={CLIENT_LIVENESS_MILLIS}ms")]);
        assert_streams_outlast_a_lookup(&site, &site.external(), NewSessions::Join);
    });
}

/// It is here for the process of its own, in which no other test starts threads.
#[test]
fn five_hundred_sources_add_at_most_three_threads() {
    in_namespaces("256m", || {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let site = Site::new();
        let (_driver, before) = (site.c_driver(json!({})), threads());
        let mut sources = Vec::from_iter((0..500).map(|_| source(&site.external())));
        send(&mut connected_sink(&with(&site.external(), json!({"closeTimeoutMillis": 0}))), 0..1);
        sources.iter_mut().for_each(|source| assert_numbers(&read_messages(source, 1), 0..1));
        assert!(threads() <= before + 3, "{} threads, from {before}", threads());
    });
}
