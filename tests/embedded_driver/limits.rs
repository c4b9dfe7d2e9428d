//! A host whose resource limits are too low gets errors, and harms nobody.

use crate::THREADING_MODES;
use aconn_shm::counter_type;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use support::bare_client::BareClient;
use support::isolation::in_own_process;
use support::streams::*;
use support::*;

const MIB: u64 = 1 << 20;

fn limited<T>(resource: libc::__rlimit_resource_t, limit: u64, body: impl FnOnce() -> T) -> T {
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the struct outlives the call.
    assert_eq!(unsafe { libc::getrlimit(resource, &raw mut before) }, 0);
    // SAFETY: the struct outlives the call.
    let set = |rlim_cur| assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur, ..before }) }, 0);
    set(limit);
    let result = body();
    set(before.rlim_cur);
    result
}

#[test]
fn a_host_that_cannot_look_at_a_live_driver_leaves_it_alone() {
    in_own_process(&["MALLOC_ARENA_MAX=1"], || {
        let site = Site::new();
        let _driver = site.c_driver(json!({}));
        logged("");
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib: u64 = status.split_once("VmSize:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        let lowest_free = std::os::fd::AsRawFd::as_raw_fd(&std::fs::File::open("/").unwrap()) as u64;
        let descriptors = (0..4).map(|spare| (libc::RLIMIT_NOFILE, lowest_free + spare));
        for (resource, limit) in [(libc::RLIMIT_AS, kib * 1024 + 24 * MIB)].into_iter().chain(descriptors) {
            let error = limited(resource, limit, || try_source(&site.embedded()).err().unwrap());
            assert_eq!(error.status, Status::DriverRefused);
            assert_mentions(&error.message, &["aeronDirectoryName"]);
            assert!(site.directory().join("cnc.dat").exists(), "{}", error.message);
        }
        let (mut source, mut sink) = pair(&site.external());
        assert_carries(&mut sink, &mut source, 0..10);
    });
}

#[test]
fn a_file_size_limit_below_the_drivers_files_is_an_error() {
    in_own_process(&[], || {
        let site = Site::new();
        for config in [site.embedded(), json!({"launchEmbeddedDriver": true})] {
            let error = limited(libc::RLIMIT_FSIZE, MIB, || try_sink(&config).err().unwrap());
            assert_eq!(error.status, Status::DriverRefused);
            assert_mentions(&error.message, &["ulimit -f"]);
        }
        let (mut source, mut sink) = pair(&site.embedded());
        assert_carries(&mut sink, &mut source, 0..10);
    });
}

#[test]
fn a_file_size_limit_below_a_log_refuses_only_that_stream() {
    in_own_process(&[], || {
        for mode in THREADING_MODES {
            let site = Site::new();
            let config = with(&site.embedded(), json!({"driver": {"threadingMode": mode}}));
            limited(libc::RLIMIT_FSIZE, 40 * MIB, || {
                let (mut source, mut sink) = pair(&config);
                for channel in ["aeron:ipc?term-length=16m".to_owned(), udp() + "|term-length=16m"] {
                    let error = try_sink(&with(&config, json!({"channel": channel, "streamId": 2}))).err().unwrap();
                    assert_eq!(error.status, Status::DriverRefused);
                    assert_mentions(&error.message, &["ulimit -f", "term-length"]);
                }
                assert_carries(&mut sink, &mut source, 0..10);
            });
        }
    });
}

#[test]
fn a_client_of_another_driver_needs_no_file_size() {
    in_own_process(&[], || {
        let site = Site::new();
        let _driver = site.c_driver(json!({}));
        limited(libc::RLIMIT_FSIZE, MIB, || {
            let (mut source, mut sink) = pair(&site.external());
            assert_carries(&mut sink, &mut source, 0..1000);
        });
    });
}

/// Runs `test` with a `/dev/shm` of its own, which has room for one log with terms of 128 MiB and not for two.
fn with_room_for_one_long_log(test: impl FnOnce()) {
    in_own_process(&["unshare", "--map-root-user", "--mount"], || {
        let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=520m", "tmpfs", "/dev/shm"]).status();
        assert!(mount.unwrap().success());
        test();
    });
}

/// The driver itself writes to an image, so whoever took the rest of the room first would kill its host with `SIGBUS`.
#[test]
fn a_long_log_that_leaves_little_room_has_all_its_storage_before_it_is_used() {
    with_room_for_one_long_log(|| {
        let (site, elsewhere, channel) = (Site::new(), Site::new(), udp());
        let _host = source(&site.embedded());
        let long = json!({"channel": format!("{channel}|term-length=128m|sparse=true")});
        let _far = sink(&with(&elsewhere.embedded(), long));
        let client = BareClient::new(&site);
        client.subscribe(&channel, 1001);
        wait_until("the session to join", || {
            client.settle();
            client.cnc.counters_of(counter_type::SUBSCRIBER_POSITION).count() > 0
        });
        let log = std::fs::read_dir(site.directory().join("images")).unwrap().next().unwrap().unwrap();
        let log = log.metadata().unwrap();
        assert!(log.blocks() * 512 >= log.len(), "{} of {} bytes", log.blocks() * 512, log.len());
    });
}

#[test]
fn a_driver_that_starts_again_at_once_has_the_room_of_the_last_ones_long_log() {
    with_room_for_one_long_log(|| {
        let site = Site::new();
        let config = with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=128m"}));
        (0..4).for_each(|_| drop(sink(&config)));
    });
}
