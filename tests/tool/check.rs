//! `check`.

use support::run::*;

fn check(site: &Site, config: Value, arguments: &str) -> Ended {
    fs::write(site.file("config.json"), config.to_string()).unwrap();
    run(site, &format!("check config.json --json {arguments}"))
}

#[track_caller]
fn assert_finding(ended: &Ended, check: &str, result: &str, mentions: &[&str]) {
    let findings = ended.json();
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["check"] == check);
    let finding = finding.unwrap_or_else(|| panic!("no {check} in {findings}"));
    assert_eq!(finding["result"], result, "{finding}");
    assert_mentions(finding["detail"].as_str().unwrap(), mentions);
}

#[test]
fn it_finds_the_driver_and_leaves_the_stream_alone() {
    let site = Site::new();
    assert_finding(&check(&site, site.external(), "").exits(1), "driver", "failed", &["aconn driver"]);
    check(&site, site.external(), "--offline").ok();
    assert_finding(&check(&site, site.embedded(), "").exits(0), "driver", "ok", &["embedded driver starts"]);
    assert!(!site.directory().exists());

    let driver = site.c_driver(json!({}));
    let mut reader = source(&site.external());
    let checked = check(&site, site.external(), "--as sink").exits(0);
    assert_finding(&checked, "driver", "ok", &[&driver.0.id().to_string()]);
    assert_finding(&checked, "channel", "ok", &["sink"]);
    assert!(poll(&mut reader, 10).unwrap().is_empty());
    assert_finding(&check(&site, site.embedded(), "").exits(0), "driver", "warning", &["launchEmbeddedDriver"]);
}

#[test]
fn a_port_in_use_and_a_small_socket_limit_say_what_to_do() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let holder = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = format!("aeron:udp?endpoint={}", holder.local_addr().unwrap());
    assert_finding(&check(&site, json!({"channel": taken}), "").exits(1), "channel", "failed", &["port"]);
    let portless = check(&site, json!({"channel": "aeron:udp?endpoint=127.0.0.1"}), "--as sink").exits(1);
    assert_finding(&portless, "channel", "failed", &["HOST:PORT"]);
    assert!(!portless.stdout.contains("host name"), "{}", portless.stdout);
    let greedy = check(&site, json!({"channel": udp() + "|so-rcvbuf=2047m"}), "").exits(1);
    assert_finding(&greedy, "socket buffers", "failed", &["sysctl -w net.core.rmem_max=2146435072"]);
}

/// Runs the check in mount and network namespaces of its own, after `setup`.
fn check_apart(setup: &str, config: Value) -> Ended {
    let site = Site::new();
    fs::write(site.file("config.json"), with(&site.embedded(), config).to_string()).unwrap();
    start_script(&site, &format!("exec unshare -rmn sh -ec '{setup}; exec aconn check config.json --json'")).end()
}

#[test]
fn too_little_shared_memory_says_how_much_is_needed() {
    let cramped = check_apart("mount -t tmpfs -o size=10m none /dev/shm", json!({})).exits(1);
    assert_finding(&cramped, "shared memory", "failed", &["10.00 MiB free", "12.00 MiB", "--shm-size"]);
}

#[test]
fn multicast_needs_an_interface_that_exists() {
    let group = |parameters| json!({"channel": format!("aeron:udp?endpoint=224.0.1.1:40456{parameters}")});
    let loopback = "ip link set lo up";
    assert_finding(&check_apart(loopback, group("|interface=127.0.0.1")).exits(0), "channel", "ok", &[]);
    let absent = check_apart(loopback, group("|interface=10.99.0.1")).exits(1);
    assert_finding(&absent, "channel", "failed", &["Set interface="]);
    let two = check_apart(&format!("{loopback}; ip link add left type veth peer name right"), group(""));
    assert_finding(&two, "multicast", "warning", &["left", "right", "interface="]);
}

#[test]
fn a_missing_archive_fails_and_credentials_are_never_shown() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let with_secret = |secret| json!({"streamId": 1001, "archive": {"credentials": secret, "timeoutMillis": 200}});
    let unreachable = check(&site, with(&with_secret(json!("me:hunter2")), json!({"record": true})), "").exits(1);
    assert_finding(&unreachable, "archive", "failed", &["Archive"]);
    let listing = run(&site, "recordings --config config.json --archive-challenge-response -hunter2");
    assert_ne!(listing.code, Some(0));
    let mistyped = check(&site, with_secret(json!(["hunter2"])), "").exits(2);
    let broken =
        ["\n  credentials: \"me:hunter2", "\n  credentials:me:hunter2", " {credentials:hunter2}"].map(|rest| {
            fs::write(site.file("broken.yaml"), format!("archive:{rest}")).unwrap();
            run(&site, "check broken.yaml").exits(2)
        });
    for ended in [unreachable, listing, mistyped].into_iter().chain(broken) {
        assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
    }
}
