//! A driver that sleeps until it is woken, as its own counts of sleeps and wake-ups show it.

use aconn_shm::{Cnc, SleepCounts};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use support::streams::{crash, pair};
use support::*;

type Count = fn(&SleepCounts) -> &AtomicI64;

const SLEEPS: Count = |counts| &counts.sleeps;
const NAPS: Count = |counts| &counts.naps;
const RINGS: Count = |counts| &counts.rings;
const READER_WAKES: Count = |counts| &counts.reader_wakes;

fn count(site: &Site, which: Count) -> i64 {
    which(Cnc::open(&site.directory()).unwrap().sleep_counts()).load(Relaxed)
}

/// Returns once the driver has done `kind` of sleep five times in a row, with none of the `other` kind.
fn await_only(site: &Site, kind: Count, other: Count) {
    wait_until("one kind of sleep", || {
        let (others, before) = (count(site, other), count(site, kind));
        wait_until("some sleeps", || count(site, kind) >= before + 5 || count(site, other) != others);
        count(site, other) == others
    });
}

/// Sends single messages to a source that waits for each, until each of the counts has grown by five.
fn carry_until(sink: &mut Sink, source: &mut Source, counts: &[(&Site, Count)]) {
    let targets = Vec::from_iter(counts.iter().map(|&(site, which)| count(site, which) + 5));
    let mut number = 0u64;
    wait_until("the counts to grow", || {
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| read_messages(source, 1));
            // The pause grows until it is long enough for everybody to fall asleep, however busy the machine is.
            std::thread::sleep(Duration::from_millis((2 + 4 * number).min(200)));
            send(sink, number..number + 1);
            assert_eq!(numbers(&reader.join().unwrap()), [number]);
        });
        number += 1;
        counts.iter().zip(&targets).all(|(&(site, which), &target)| count(site, which) >= target)
    });
}

#[test]
fn a_sink_rings_its_driver_and_the_other_wakes_the_source_after_a_restart_too() {
    let (from, to, channel) = (Site::new(), Site::new(), json!({"channel": udp()}));
    let (driver, _receiving_driver) = (from.c_driver(json!({})), to.c_driver(json!({})));
    let mut source = source(&with(&to.external(), channel.clone()));
    let mut sink = connected_sink(&with(&from.external(), channel));
    carry_until(&mut sink, &mut source, &[(&from, RINGS), (&to, READER_WAKES)]);
    [&from, &to].into_iter().for_each(|site| await_only(site, SLEEPS, NAPS));

    crash(&from, driver);
    let _driver = from.c_driver(json!({}));
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    wait_until("the sink to connect", || sink.await_connected(Duration::ZERO).is_ok());
    carry_until(&mut sink, &mut source, &[(&from, RINGS), (&to, READER_WAKES)]);
    await_only(&from, SLEEPS, NAPS);
}

#[test]
fn hosts_send_and_receive_for_an_embedded_driver() {
    let site = Site::new();
    let (mut source, mut sink) = pair(&with(&site.embedded(), json!({"channel": udp()})));
    carry_until(&mut sink, &mut source, &[(&site, |it| &it.sends_by_hosts), (&site, |it| &it.receives_by_hosts)]);
}

#[test]
fn a_driver_with_no_doorbell_wakes_sources_too() {
    let site = Site::new();
    let driver = json!({"threadingMode": "DEDICATED"});
    let (mut source, mut sink) = pair(&with(&site.embedded(), json!({"channel": udp(), "driver": driver})));
    carry_until(&mut sink, &mut source, &[(&site, READER_WAKES)]);
    assert_eq!((count(&site, SLEEPS), count(&site, RINGS)), (0, 0));
}

#[test]
fn the_driver_naps_only_while_one_of_aerons_clients_is_attached() {
    let site = Site::new();
    let _sink = sink(&site.embedded());
    let client = support::bare_client::BareClient::new(&site);
    client.subscribe("aeron:ipc", 5);
    await_only(&site, NAPS, SLEEPS);
    client.close();
    await_only(&site, SLEEPS, NAPS);
}

#[test]
fn the_driver_naps_while_a_sink_wakes_nobody() {
    let site = Site::new();
    let config = with(&site.embedded(), json!({"channel": udp()}));
    let mut source = source(&config);
    let mut sink = connected_sink(&with(&config, json!({"wakeReaders": false})));
    await_only(&site, NAPS, SLEEPS);
    carry_until(&mut sink, &mut source, &[(&site, READER_WAKES)]);
    assert_eq!(count(&site, |it| &it.sends_by_hosts), 0);
}

#[test]
fn the_driver_naps_for_a_client_in_another_network_namespace_until_that_is_gone() {
    let (site, channel) = (Site::new(), udp());
    let driver = json!({"clientLivenessMillis": 2000});
    let mut source = source(&with(&site.embedded(), json!({"channel": channel, "driver": driver})));
    let mut writer = Command::new("unshare");
    writer.args(["--map-current-user", "--net", aconn_path(), "pub", "--stream-id", "1001", "--channel", &channel]);
    let mut writer = Process::spawn(writer.arg("--aeron-directory-name").arg(site.directory()).stdin(Stdio::piped()));
    writer.0.stdin.as_mut().unwrap().write_all(b"from afar\n").unwrap();
    read_messages(&mut source, 1);
    await_only(&site, NAPS, SLEEPS);
    drop(writer);
    await_only(&site, SLEEPS, NAPS);
}
