//! What a slow name lookup delays. The name server is a socket of the test's, which answers when told to.

use crate::{in_namespaces, run};
use aconn_shm::Cnc;
use std::net::UdpSocket;
use std::thread::scope;
use support::bare_client::BareClient;
use support::streams::{assert_carries, pair};
use support::*;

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

    fn answer(&self) {
        self.answer_with([127, 0, 0, 1]);
    }

    /// Every name has this address, and no other kind of record.
    fn answer_with(&self, address: [u8; 4]) {
        const ASKS_FOR_IPV4: [u8; 4] = [0, 1, 0, 1];
        // The name in the question, its type and class, a lifetime of 0, and four bytes of address.
        let found = [&[0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4][..], &address].concat();
        let mut query = [0; 512];
        while let Ok((length, asker)) = self.0.recv_from(&mut query) {
            let (id, question) = (&query[..2], &query[12..length]);
            let record: &[u8] = if question.ends_with(&ASKS_FOR_IPV4) { &found } else { &[] };
            let header = [0x81, 0x80, 0, 1, 0, u8::from(!record.is_empty()), 0, 0, 0, 0];
            self.0.send_to(&[id, &header, question, record].concat(), asker).unwrap();
        }
    }
}

/// `config` is for the handles on `site`'s driver.
fn assert_streams_outlast_a_lookup(site: &Site, config: &Value) {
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
        assert_carries(&mut arriving, &mut listener, 0..10);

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
        assert_streams_outlast_a_lookup(&site, &with(&site.embedded(), json!({"driver": impatient_driver()})));
    });
}

#[test]
fn streams_on_a_c_driver_with_dedicated_threads_outlast_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _driver = site.c_driver(with(&impatient_driver(), json!({"threadingMode": "DEDICATED"})));
        assert_streams_outlast_a_lookup(&site, &site.external());
    });
}

#[test]
fn streams_on_the_java_driver_outlast_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let _driver = site.java_driver(&[&format!("-Daeron.client.liveness.timeout={CLIENT_LIVENESS_MILLIS}ms")]);
        assert_streams_outlast_a_lookup(&site, &site.external());
    });
}

#[test]
fn a_log_is_zeroed_again_for_a_reader_that_times_out_during_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let short = json!({"channel": "aeron:ipc?term-length=64k", "driver": impatient_driver()});
        let config = with(&with(&site.embedded(), short), json!({"driverTimeoutMillis": PATIENCE.as_millis() as u64}));
        let (mut source, mut sink) = pair(&config);
        let log = std::fs::read_dir(site.directory().join("publications")).unwrap().next().unwrap().unwrap().path();
        let mut stays_dirty = || {
            for _ in 0..6 * 64 {
                sink.offer(&[0xff; 992]).unwrap();
                read_messages(&mut source, 1);
            }
            std::fs::read(&log).unwrap().iter().filter(|&&byte| byte == 0xff).count() > 2 << 16
        };
        assert!(stays_dirty());
        let (names, silent) = (NameServer::start(&site), BareClient::new(&site));
        silent.subscribe("aeron:ipc", 1001);
        silent.subscribe(&udp().replace("127.0.0.1", NAME), 2);
        wait_until("the lookup to begin", || names.is_asked());
        // The sink is held back until the driver has dropped the silent reader.
        assert!(!stays_dirty());
    });
}

#[test]
fn a_close_does_not_wait_for_a_lookup() {
    in_namespaces("256m", || {
        let site = Site::new();
        let (names, source) = (NameServer::start(&site), source(&site.embedded()));
        BareClient::new(&site).subscribe(&udp().replace("127.0.0.1", NAME), 2);
        wait_until("the lookup to begin", || names.is_asked());
        watched("the close", Duration::ZERO, || drop(source));
        assert!(!site.directory().exists());
    });
}

/// The CPUs that the first of this process's threads with this name may run on.
fn cpus_of_thread(name: &str) -> String {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let mut statuses = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
    let status = statuses.find(|status| status.starts_with(&format!("Name:\t{}\n", name.trim()))).expect(name);
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().to_owned()
}

#[test]
fn a_name_that_is_looked_up_again_delays_nothing_and_its_new_address_is_used() {
    in_namespaces("256m", || {
        let (site, elsewhere, channel) = (Site::new(), Site::new(), udp());
        let on = |site: &Site, channel: &str| {
            with(&site.embedded(), json!({"channel": channel, "driver": {"conductorCpu": 0}}))
        };
        let names = NameServer::start(&site);
        let mut named_sink = scope(|scope| {
            let creating = scope.spawn(|| sink(&on(&site, &channel.replace("127.0.0.1", NAME))));
            wait_until("the first lookup", || {
                names.answer();
                creating.is_finished()
            });
            creating.join().unwrap()
        });
        // A driver looks again when no receiver has answered for five seconds.
        wait_until("the second lookup", || names.is_asked());
        assert_eq!(
            cpus_of_thread("aconn-lookup"),
            cpus_of_thread(&std::fs::read_to_string("/proc/self/comm").unwrap())
        );
        let (mut source, mut sink) = pair(&on(&site, &udp()));
        assert_carries(&mut sink, &mut source, 0..10);

        let mut moved = self::source(&on(&elsewhere, &channel.replace("127.0.0.1", "127.0.0.2")));
        wait_until("the new address to be used", || {
            names.answer_with([127, 0, 0, 2]);
            named_sink.await_connected(Duration::ZERO).is_ok()
        });
        assert_carries(&mut named_sink, &mut moved, 0..10);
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
