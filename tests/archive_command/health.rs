//! It says when it is ready, and from then on it serves or exits.

use crate::fixture::*;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;
use support::isolation::in_own_process;

/// Runs the test on a site whose `directory` is a file system of its own.
fn with_small_file_system(directory: fn(&Site) -> PathBuf, test: impl FnOnce(&Site, &Path)) {
    in_own_process(&["unshare", "--map-root-user", "--mount"], || {
        let site = Site::new();
        let directory = directory(&site);
        fs::create_dir_all(&directory).unwrap();
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=80m,nr_inodes=5000", "tmpfs"])
            .arg(&directory)
            .status();
        assert!(mount.unwrap().success());
        test(&site, &directory);
        assert!(Command::new("umount").arg("--lazy").arg(&directory).status().unwrap().success());
    });
}

fn fill(directory: &Path) -> PathBuf {
    let path = directory.join("filler");
    let mut zeros = std::io::Read::take(std::io::repeat(0), 100 << 20);
    let error = std::io::copy(&mut zeros, &mut fs::File::create(&path).unwrap()).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    path
}

fn impatient(stream: &Value) -> Value {
    with(stream, json!({"record": true, "closeTimeoutMillis": 0, "archive": {"timeoutMillis": 1000}}))
}

#[test]
fn it_tells_systemd_and_its_user_once_it_is_ready_and_stops_with_success() {
    for is_abstract in [false, true] {
        let site = Site::new();
        let path = site.file("notify").display().to_string();
        let address =
            if is_abstract { SocketAddr::from_abstract_name(&path) } else { SocketAddr::from_pathname(&path) };
        let systemd = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let name = if is_abstract { format!("@{path}") } else { path };
        let archive = start_archive_after(&site, &format!("export NOTIFY_SOCKET={name}"), "");
        let mut message = [0; 100];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..length], b"READY=1");
        assert_records(&site.external());
        archive.process.signal(if is_abstract { libc::SIGTERM } else { libc::SIGINT });
        let ended = archive.end().exits(0);
        let lines = Vec::from_iter(ended.stderr.lines().filter(|line| line.starts_with("aconn:")));
        assert!(matches!(lines[..], [line] if line.contains(READY)), "{lines:?}");
        assert!(ended.stdout.is_empty() && !site.directory().exists());
    }
}

#[test]
fn a_start_that_fails_says_why() {
    let (site, taken) = (Site::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let refused = |arguments: &str, code, words: &[&str]| {
        assert!(!start_archive(&site, arguments).end().fails(code, words).stderr.contains(READY));
    };
    refused(&format!("--udp {}", taken.local_addr().unwrap()), 4, &["cannot start", "already in use"]);
    refused("-Daeron.archive.file.io.max.length=3", 2, &["cannot start", "fileIoMaxLength"]);
    refused("--attach -Daeron.driver.timeout=200", 4, &["no media driver", "--attach"]);
}

#[test]
fn it_exits_after_a_pause_that_its_driver_does_not_forgive() {
    let (own, attached) = (Site::new(), Site::new());
    let _driver = attached.c_driver(json!({}));
    let ways = [(&own, ""), (&attached, "--attach")];
    let archives = ways.map(|(site, arguments)| {
        let archive = start_archive(site, arguments);
        abi::recorder(&with(&site.external(), json!({"driverTimeoutMillis": 60_000}))).send_and_flush(0..10);
        archive
    });
    archives.iter().for_each(|archive| archive.process.signal(libc::SIGSTOP));
    std::thread::sleep(Duration::from_secs(12));
    archives.iter().for_each(|archive| archive.process.signal(libc::SIGCONT));
    for (archive, (site, arguments)) in archives.into_iter().zip(ways) {
        archive.end().fails(4, &["the Archive has stopped", "paused"]);
        let _again = self::archive(site, arguments);
        assert_numbers(&replay(&site.external()), 0..10);
    }
}

#[test]
fn it_serves_on_after_a_short_pause_and_after_its_clock_is_set_back() {
    let site = Site::new();
    let (source, library) = (root().join("tests/archive_command/clock_ahead.c"), site.file("clock_ahead.so"));
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).status().unwrap().success());
    fs::write(site.file("ahead"), "").unwrap();
    let mut archive = ready(start_archive_after(&site, &format!("export LD_PRELOAD={}", library.display()), ""));
    archive.process.signal(libc::SIGSTOP);
    std::thread::sleep(Duration::from_secs(3));
    fs::remove_file(site.file("ahead")).unwrap();
    archive.process.signal(libc::SIGCONT);
    // A thread that seems stuck is given ten seconds.
    std::thread::sleep(Duration::from_secs(13));
    assert!(!archive.process.has_ended(), "{}", archive.stderr());
    assert_records(&site.external());
}

#[test]
fn it_exits_when_its_driver_or_its_files_are_gone() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let attached = archive(&site, "--attach");
    driver.terminate();
    attached.end().fails(4, &["the Archive has stopped", "media driver"]);

    let own = archive(&site, "");
    fs::remove_dir_all(site.directory()).unwrap();
    own.end().fails(4, &["the Archive has stopped", "cnc.dat", "removed"]);

    let own = archive(&site, "");
    fs::remove_dir_all(site.file("archive")).unwrap();
    own.end().fails(1, &["the Archive has stopped", "archive.catalog", "removed"]);
}

#[test]
fn after_a_full_disk_it_records_again_or_exits() {
    with_small_file_system(
        |site| site.file("archive"),
        |site, disk| {
            const SMALL_DISK: &str = "-Daeron.archive.low.storage.space.threshold=4m";
            let archive = start_archive(site, SMALL_DISK);
            let fill_under_a_sink = |stream: &Value| {
                let patient = json!({"driverTimeoutMillis": 60_000, "closeTimeoutMillis": 0});
                let mut sink = abi::recorder(&with(stream, patient));
                sink.send_and_flush(0..10);
                let filler = fill(disk);
                wait_until("the recording to fail", || {
                    sink.try_offer(&numbered(10, 1000)) == Err(Status::NotRecording)
                });
                filler
            };
            fs::remove_file(fill_under_a_sink(&stream(site, 1001))).unwrap();
            assert_records(&stream(site, 1002));

            fill_under_a_sink(&stream(site, 1003));
            archive.end().fails(1, &["the Archive has stopped", "disk", "full"]);

            // It starts on the full disk, so that what it holds can be read and purged.
            let archive = self::archive(site, SMALL_DISK);
            archive.await_stderr("new recordings are refused");
            let refusal = abi::try_sink(&with(&stream(site, 1005), json!({"record": true}))).err().unwrap();
            assert_mentions(&refusal.message, &["disk is nearly full", "aconn purge"]);
            assert_eq!(numbers(&replay(&stream(site, 1003)))[..10], Vec::from_iter(0..10));
            run(site, "purge --max-size 0 --yes").ok();
            fs::remove_file(disk.join("filler")).unwrap();
            assert_records(&stream(site, 1004));
        },
    );
}

#[test]
fn after_full_shared_memory_it_records_again_or_exits() {
    with_small_file_system(
        |site| site.directory().parent().unwrap().to_owned(),
        |site, memory| {
            let archive = start_archive(site, "");
            let short = |stream_id| with(&stream(site, stream_id), json!({"channel": "aeron:ipc?term-length=64k"}));
            let mut sink = abi::recorder(&with(&short(1001), json!({"driverTimeoutMillis": 60_000})));
            let filler = fill(memory);
            assert!(abi::try_sink(&impatient(&short(1002))).is_err());
            sink.send_and_flush(0..5000);
            fs::remove_file(filler).unwrap();
            assert_records(&short(1003));

            // The sink stays, and sends nothing. Closed streams give their memory back as they drain.
            let (mut archive, mut count) = (archive, 0);
            wait_until("the Archive to exit", || {
                count += 1;
                fs::rename(fill(memory), memory.join(count.to_string())).unwrap();
                std::thread::sleep(Duration::from_millis(20));
                archive.process.has_ended()
            });
            archive.end().fails(1, &["the Archive has stopped", "shared memory", "full"]);
        },
    );
}

#[test]
fn it_exits_when_a_recording_cannot_be_written() {
    let site = Site::new();
    let archive = archive(&site, "");
    fs::create_dir(site.file("archive/0-0.rec")).unwrap();
    _ = abi::try_sink(&impatient(&site.external()));
    archive.end().fails(1, &["the Archive has stopped", "cannot write", "0-0.rec"]);
}

#[test]
fn a_start_without_enough_shared_memory_leaves_nothing_there() {
    with_small_file_system(
        |site| site.directory().parent().unwrap().to_owned(),
        |site, memory| {
            let filler = fs::File::options().write(true).open(fill(memory)).unwrap();
            for room in [0, 2 << 20] {
                filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
                refused(start_archive(site, "")).fails(1, &["shared memory of", "full"]);
                assert!(!site.directory().exists());
            }
        },
    );
}

#[test]
fn it_starts_on_a_disk_without_inodes_and_names_one_that_is_too_full() {
    with_small_file_system(
        |site| site.file("archive"),
        |site, disk| {
            const SMALL_DISK: &str = "-Daeron.archive.low.storage.space.threshold=4m";
            let first = archive(site, SMALL_DISK);
            record(&stream(site, 1001), 0..10);
            assert!((0..5000).any(|number| fs::write(disk.join(number.to_string()), "").is_err()));
            _ = abi::try_sink(&impatient(&stream(site, 1002)));
            first.end().fails(1, &["cannot write"]);
            let second = archive(site, SMALL_DISK);
            assert_numbers(&replay(&stream(site, 1001)), 0..10);
            drop(second);

            // As the first release left it.
            start_script(site, "rm archive/?; fallocate --dig-holes archive/archive-mark.dat").end().ok();
            fill(disk);
            refused(start_archive(site, SMALL_DISK)).fails(1, &["the disk of archive is full", "Make room"]);
        },
    );
}

#[test]
fn it_exits_though_nobody_reads_its_messages() {
    let site = Site::new();
    let archive = start_archive_after(&site, "mkfifo pipe; exec 2<>pipe", "");
    record(&with(&site.external(), json!({"driverTimeoutMillis": 60_000})), 0..10);
    start_script(&site, "grep -q ready pipe; ! dd if=/dev/zero of=pipe bs=1 count=2M oflag=nonblock").end().ok();
    fs::remove_file(site.file("archive/archive.catalog")).unwrap();
    archive.end().exits(1);
}
