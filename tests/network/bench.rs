//! `aconn bench`. Each test has a `/dev/shm` and a network of its own, so it sees all that a run leaves behind.

use crate::lan::hosts;
use crate::{in_namespaces, run as run_line};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use support::abi::{connected_sink, source};
use support::run::*;

const QUICK: &str = "bench --row-millis 20";
const NO_JAR: &str = "AERON_JAR=";

/// Starts `aconn` with `variables`, and with a temporary directory that `assert_clean` looks into.
fn start_with(site: &Site, variables: &str, arguments: &str) -> Running {
    let (jar, java) = (aeron_jar(), "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1");
    start_script(site, &format!("TMPDIR=$PWD AERON_JAR={} {java} {variables} exec aconn {arguments}", jar.display()))
}

fn leftovers_in(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("aconn-") && !name.starts_with("aconn-test-")).collect()
}

/// The command line of each process that runs in the site's directory.
fn processes(site: &Site) -> Vec<String> {
    let home = site.file("").canonicalize().unwrap();
    let describe = |entry: fs::DirEntry| {
        entry.path().join("cwd").read_link().ok().filter(|directory| *directory == home)?;
        Some(fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " "))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

fn await_process(site: &Site, part: &str) {
    wait_until(part, || processes(site).iter().any(|line| line.contains(part)));
}

fn remains(site: &Site) -> Vec<String> {
    [processes(site), leftovers_in("/dev/shm".as_ref()), leftovers_in(&site.file(""))].concat()
}

#[track_caller]
fn assert_clean(site: &Site) {
    assert_eq!(remains(site), [""; 0]);
}

/// The ids of the rows of one table that were measured, once their figures are seen to agree with each other.
fn measured(report: &Value, table: &str) -> String {
    let rows = report[table].as_array().unwrap().iter().filter(|row| row["absent"].is_null());
    let checked = rows.map(|row| {
        let number = |key: &str| row[key].as_f64().unwrap_or_else(|| panic!("{key} of {row}"));
        if table == "latency" {
            let percentiles = ["minNanos", "p50Nanos", "p90Nanos", "p99Nanos", "p999Nanos", "maxNanos"].map(number);
            assert!(number("samples") >= 1.0 && percentiles[0] > 0.0 && percentiles.is_sorted(), "{row}");
        } else {
            assert!(number("sent") >= 1.0 && (row["id"] == "sockets" || row["sent"] == row["arrived"]), "{row}");
        }
        row["id"].as_str().unwrap()
    });
    checked.collect::<Vec<_>>().join(" ")
}

fn figure(report: &Value, table: &str, id: &str, key: &str) -> f64 {
    report[table].as_array().unwrap().iter().find(|row| row["id"] == id).unwrap()[key].as_f64().unwrap()
}

fn listen(site: &Site, address: &str) -> (Running, String) {
    let listener = start_with(site, "", &format!("bench --listen {address}"));
    listener.await_stderr(". On the other host");
    let address = listener.stderr().split("listening on ").nth(1).unwrap().split(". ").next().unwrap().to_owned();
    (listener, address)
}

#[test]
fn every_row_is_measured_in_a_containers_shared_memory() {
    in_namespaces("64m", || {
        let site = Site::new();
        let report = start_with(&site, "", &format!("{QUICK} --json")).end().exits(0).json();
        assert_eq!(measured(&report, "latency"), "sockets ipc udp udpEmbedded fdatasync recording recordingNoSync");
        assert_eq!(measured(&report, "throughput"), "sockets sockets ipc ipc udp udp fdatasync recording recording");
        let assert_ratio = |table, id, ratio_key, key, limits: &[&str]| {
            let limit: f64 = limits.iter().map(|limit| figure(&report, table, limit, key)).sum();
            let expected = figure(&report, table, id, key) / limit;
            assert!((figure(&report, table, id, ratio_key) / expected - 1.0).abs() < 1e-9, "{id} in {report}");
        };
        assert_ratio("latency", "udp", "p99Ratio", "p99Nanos", &["sockets"]);
        assert_ratio("latency", "recording", "p50Ratio", "p50Nanos", &["sockets", "fdatasync"]);
        assert_ratio("throughput", "recording", "ratio", "bytesPerSecond", &["fdatasync"]);
        assert_mentions(&report["advice"].to_string(), &["--shm-size"]);
        assert_clean(&site);
    });
}

#[test]
fn a_table_says_what_is_missing_and_what_is_no_disk_and_a_running_driver_is_left_alone() {
    in_namespaces("256m", || {
        let (site, neighbour) = (Site::new(), Site::new());
        let _driver = neighbour.c_driver(json!({}));
        let (mut source, mut sink) = (source(&neighbour.external()), connected_sink(&neighbour.external()));
        let variables = format!("{NO_JAR} AERON_DIR={}", neighbour.directory().display());
        let table = start_with(&site, &variables, &format!("{QUICK} --dir /dev/shm")).end().ok();
        assert_mentions(&table, &["P99.9", "MSG/S", "/dev/shm (tmpfs)", "is in memory", "recording: there is no jar"]);
        let absent = table.lines().filter(|line| line.ends_with("(not measured)"));
        assert_eq!(absent.map(|line| &line[..9]).collect::<Vec<_>>(), ["recording"; 4]);
        assert_clean(&site);
        sink.send(0..10);
        let seen = read_messages(&mut source, 10);
        assert_numbers(&seen, 0..10);
        assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_JOINED]);
    });
}

#[test]
fn a_full_disk_costs_only_its_own_rows() {
    in_namespaces("256m", || {
        let site = Site::new();
        let disk = site.file("disk");
        fs::create_dir(&disk).unwrap();
        run_line(&format!("mount -t tmpfs -o size=64k tmpfs {}", disk.display()));
        let bench = start_with(&site, "", &format!("{QUICK} --json --dir disk"));
        let report = bench.end().fails(1, &["No space left"]).json();
        assert_eq!(measured(&report, "latency"), "sockets ipc udp udpEmbedded");
        assert_eq!(leftovers_in(&disk), [""; 0]);
        assert_clean(&site);
        run_line(&format!("umount {}", disk.display()));
    });
}

/// Gives a run that stays in its stage of recording, since its `java` never starts an Archive.
fn start_stuck(site: &Site) -> Running {
    let script = "mkdir -p bin; printf '#!/bin/sh\\nexec sleep 100\\n' > bin/java; chmod +x bin/java";
    start_script(site, script).end().ok();
    let bench = start_with(site, "JAVA_HOME=$PWD", &format!("{QUICK} --json"));
    await_process(site, "sleep 100");
    assert_eq!((leftovers_in(&site.file("")).len(), leftovers_in("/dev/shm".as_ref()).len()), (1, 1));
    bench
}

#[test]
fn ctrl_c_gives_the_rows_so_far_and_leaves_nothing() {
    in_namespaces("256m", || {
        let site = Site::new();
        let report = start_stuck(&site).interrupt().exits(0).json();
        assert_eq!(measured(&report, "latency"), "sockets ipc udp udpEmbedded fdatasync");
        assert_eq!(report["latency"][6]["absent"], "interrupted");
        assert_clean(&site);
    });
}

#[test]
fn ctrl_c_before_the_first_row_still_gives_a_report() {
    in_namespaces("256m", || {
        let (site, silent) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let bench = start_with(&site, "", &format!("bench --json --peer {}", silent.local_addr().unwrap()));
        let _connection = silent.accept().unwrap();
        let report = bench.interrupt().exits(0).json();
        assert_eq!(report["latency"][0]["absent"], "interrupted");
        assert_clean(&site);
    });
}

#[test]
fn a_kill_leaves_nothing() {
    in_namespaces("256m", || {
        let site = Site::new();
        start_stuck(&site).process.signal(libc::SIGKILL);
        wait_until("the clean-up", || remains(&site).is_empty());
    });
}

#[test]
fn two_hosts_measure_the_network_between_them() {
    in_namespaces("256m", || {
        let [near, far] = hosts();
        let (listener, address) = far.enter(|| listen(&far.site, "10.99.0.2:0"));
        near.enter(|| run_line("ip link set eth0 mtu 1420"));
        far.enter(|| run_line("ip link set eth0 mtu 1420"));
        let bench = near.enter(|| start_with(&near.site, "", &format!("{QUICK} --json --peer {address}")));
        let report = bench.end().exits(0).json();
        assert_eq!(measured(&report, "latency"), "sockets udp udpEmbedded");
        assert_eq!(measured(&report, "throughput"), "sockets sockets udp udp");
        assert_eq!((&report["peer"]["address"], &report["disk"]), (&json!(address), &Value::Null));
        assert_mentions(&report["advice"].to_string(), &["--driver-mtu-length 1376"]);
        listener.process.signal(libc::SIGTERM);
        listener.end().exits(0);
        [near, far].iter().for_each(|host| assert_clean(&host.site));
    });
}

/// Greets a listener as a peer of its own version does, and sends `request`.
fn ask(address: &str, request: &str) -> BufReader<TcpStream> {
    let (mut socket, mut greeting) = (BufReader::new(TcpStream::connect(address).unwrap()), String::new());
    socket.read_line(&mut greeting).unwrap();
    socket.get_mut().write_all(format!("{greeting}{request}\n").as_bytes()).unwrap();
    socket
}

#[test]
fn a_listener_binds_only_its_address_and_outlives_bad_peers() {
    in_namespaces("256m", || {
        let (site, listeners) = (Site::new(), Site::new());
        let (listener, address) = listen(&listeners, "[::1]:0");
        for request in [r#"{"Serve":"Ipc"}"#, "rubbish", &"x".repeat(5000)] {
            _ = ask(&address, request).read_to_end(&mut Vec::new());
        }
        wait_until("three refusals", || listener.stderr().matches("does not speak as").count() == 3);

        let peer = ask(&address, "{\"Serve\":\"Udp\"}\n{\"Port\":40456}");
        let sockets = wait_for("both sockets of the far end", || {
            Some(run_line("ss --no-header --numeric --all --udp")).filter(|sockets| sockets.lines().count() == 2)
        });
        assert!(sockets.lines().all(|line| line.split_whitespace().nth(3).unwrap().starts_with("[::1]:")), "{sockets}");
        drop(peer);
        listener.await_stderr("has gone");

        let report = start_with(&site, "", &format!("{QUICK} --json --peer {address}")).end().exits(0).json();
        assert_eq!(measured(&report, "latency"), "sockets udp udpEmbedded");
        run(&site, &format!("bench --listen '{address}'")).fails(1, &["cannot listen on", "in use"]);
        listener.interrupt().exits(0);
        assert_clean(&listeners);
    });
}

#[test]
fn a_message_that_is_not_the_next_is_reported_as_a_loss() {
    in_namespaces("256m", || {
        let (site, listeners) = (Site::new(), Site::new());
        let (_listener, address) = listen(&listeners, "127.0.0.1:0");
        let mut replies = ask(&address, "{\"Serve\":\"Udp\"}\n{\"Port\":40456}").lines().map(Result::unwrap);
        let port = replies.nth(1).unwrap().parse::<Value>().unwrap()["Port"].clone();
        let frames = [0_u64, 1, 3].map(|number| [&32_u32.to_be_bytes()[..], &number.to_le_bytes(), &[0; 24]].concat());
        fs::write(site.file("input"), frames.concat()).unwrap();
        let channel = format!("--channel aeron:udp?endpoint=127.0.0.1:{port}");
        let _publisher = start(&site, &format!("{PUB} --launch-embedded-driver --binary {channel} < input"));
        assert_mentions(&replies.next().unwrap(), &[r#""is_loss":true"#, "message 2 was lost"]);
    });
}

#[test]
fn a_peer_that_is_absent_or_dies_or_is_something_else_is_named() {
    in_namespaces("256m", || {
        let (site, listeners) = (Site::new(), Site::new());
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap().to_string();
        for (greeting, error) in [
            ("aconn bench 9.0.0, protocol 7\n", "is version 9.0.0, protocol 7"),
            ("SSH-2.0-OpenSSH\r\n", "does not speak as `aconn bench`"),
            ("\0\0\0", "does not speak as `aconn bench`"),
        ] {
            let bench = start(&site, &format!("bench --peer {address}"));
            let (mut socket, _) = server.accept().unwrap();
            socket.write_all(greeting.as_bytes()).unwrap();
            assert_eq!(bench.end().fails(4, &[&address, error]).stdout, "");
        }
        drop(server);
        run(&site, &format!("bench --peer {address}")).fails(4, &[&address, "cannot connect", "--listen"]);

        let (listener, address) = listen(&listeners, "127.0.0.1:0");
        let bench = start(&site, &format!("bench --row-millis 5000 --peer {address}"));
        await_process(&listeners, "Far");
        listener.process.signal(libc::SIGKILL);
        bench.end().fails(4, &[&address, "the other end has gone"]);
        wait_until("the clean-up", || remains(&listeners).is_empty());
        assert_clean(&site);
    });
}

#[test]
fn wrong_flags_are_refused_before_anything_starts() {
    let site = Site::new();
    for (flags, error) in [
        ("--dir missing", "--dir missing: No such file"),
        ("--jar missing.jar", "no such file"),
        ("--peer 127.0.0.1", "a host and a port"),
        ("--listen 8020", "a host and a port"),
        ("--listen 127.0.0.1:0 --peer 127.0.0.1:1", "cannot be used with"),
        ("--row-millis 0", "10..=5000"),
    ] {
        run(&site, &format!("bench {flags}")).fails(2, &[error]);
    }
}
