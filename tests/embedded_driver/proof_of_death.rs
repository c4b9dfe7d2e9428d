//! Drivers that are alive, however they look from outside.

use aconn_base::ids::ProcessId;
use aconn_shm::Cnc;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use support::isolation::{rerun, role};
use support::streams::*;
use support::*;

// Offsets in `cnc.dat`.
const VERSION: usize = 0;
const PID: usize = 40;

fn overwrite(site: &Site, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(site.directory().join("cnc.dat")).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

#[track_caller]
fn assert_left_alone(site: &Site) {
    let inode = || site.directory().join("cnc.dat").metadata().unwrap().ino();
    let before = inode();
    let error = try_sink(&with(&site.embedded(), json!({"driverTimeoutMillis": 100}))).err().expect("a refusal");
    assert_mentions(&error.message, &["a live driver", "launchEmbeddedDriver"]);
    assert_eq!(inode(), before);
}

fn end_main_thread() {
    extern "C" fn end_thread(_: i32) {
        // SAFETY: it ends only this thread, as pthread_exit does, and nothing waits for that.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    // SAFETY: the handler makes one system call, and the signal goes to this process's own main thread.
    unsafe {
        libc::signal(libc::SIGUSR1, end_thread as extern "C" fn(i32) as usize);
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::getpid(), libc::SIGUSR1);
    }
}

#[test]
fn a_host_whose_main_thread_has_ended_serves_on() {
    if let Some(config) = role() {
        let mut orders = source(&with(&config, json!({"streamId": 2})));
        let serve = move || {
            read_messages(&mut orders, 1);
            end_main_thread();
            std::thread::sleep(3 * PATIENCE);
        };
        return std::thread::spawn(serve).join().unwrap();
    }
    let site = Site::new();
    let host = Process::spawn(rerun(&[], &site.embedded()).stdout(std::process::Stdio::null()));
    let (mut source, mut sink) = pair(&site.external());
    let mut orders = connected_sink(&with(&site.external(), json!({"streamId": 2, "closeTimeoutMillis": 0})));
    send(&mut orders, 0..1);
    let status = format!("/proc/{}/status", host.0.id());
    wait_until("the main thread to end", || fs::read_to_string(&status).unwrap().contains("zombie"));

    let cnc = Cnc::open(&site.directory()).unwrap();
    let start = cnc.heartbeat().unwrap();
    wait_until("many checks of its health", || cnc.heartbeat().unwrap() > start + 500);
    let (mut later_source, mut later_sink) = pair(&with(&site.external(), json!({"streamId": 3})));
    assert_carries(&mut later_sink, &mut later_source, 0..10);
    assert_eq!(notices(&assert_carries(&mut sink, &mut source, 0..10)), [0; 0]);
    assert_eq!((source.metrics().reconnect_count, sink.metrics().reconnect_count), (0, 0));

    host.signal(libc::SIGSTOP);
    assert_left_alone(&site);
    drop(host);
    wait_until("its real end to be seen", || sink.await_connected(Duration::ZERO).is_err());
}

#[test]
fn a_paused_driver_in_another_container_keeps_its_files() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    // Its process id means nothing here.
    overwrite(&site, PID, &i64::from(i32::MAX).to_le_bytes());
    freeze(&driver);
    assert_left_alone(&site);
}

#[test]
fn a_java_driver_that_is_starting_or_of_an_unknown_version_keeps_its_files() {
    let site = Site::new();
    let _driver = site.java_driver(&[]);
    for version in [0i32, 1 << 16] {
        overwrite(&site, VERSION, &version.to_le_bytes());
        assert_left_alone(&site);
    }
}

#[test]
fn a_forked_child_does_not_keep_a_dead_hosts_directory() {
    if let Some(config) = role() {
        let _source = source(&config);
        // SAFETY: the child makes only system calls. It ends when the test closes its input.
        unsafe {
            if libc::fork() == 0 {
                libc::read(0, [0u8].as_mut_ptr().cast(), 1);
            }
            libc::_exit(0);
        }
    }
    let site = Site::new();
    let mut command = rerun(&[], &site.embedded());
    let mut host = Process::spawn(command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()));
    assert!(host.wait().success() && site.directory().join("cnc.dat").exists());
    let (mut source, mut sink) = pair(&with(&site.embedded(), json!({"driverTimeoutMillis": 3000})));
    assert_carries(&mut sink, &mut source, 0..10);
}

#[test]
fn of_drivers_that_start_in_the_same_instant_one_runs() {
    let site = Site::new();
    let start = |_| {
        let mut command = std::process::Command::new(aconn_path());
        Process::spawn(command.args(["driver", "--aeron-directory-name"]).arg(site.directory()))
    };
    let mut drivers = Vec::from_iter((0..6).map(start));
    wait_until("all but one to be refused", || {
        drivers.retain_mut(|driver| !driver.has_ended());
        drivers.len() <= 1
    });
    let (mut source, mut sink) = pair(&site.external());
    assert_carries(&mut sink, &mut source, 0..10);
    assert_eq!(Cnc::open(&site.directory()).unwrap().pid(), ProcessId(i64::from(drivers[0].0.id())));
}

#[test]
fn an_archives_mark_beside_the_drivers_files_is_no_obstacle_and_is_kept() {
    let site = Site::new();
    let files = ["archive-mark.dat", "archive-2026-01-02-03-04-05-678+0000-error.log"];
    let files = files.map(|name| site.directory().join(name));
    fs::create_dir(site.directory()).unwrap();
    files.iter().for_each(|file| fs::write(file, "the Archive's").unwrap());
    drop(pair(&site.embedded()));
    assert_eq!(fs::read_dir(site.directory()).unwrap().count(), 2);
    assert!(files.iter().all(|file| file.exists()));
}

#[test]
fn a_path_that_cannot_be_a_directory_is_refused_with_what_to_do() {
    let site = Site::new();
    fs::write(site.file("plain"), "mine").unwrap();
    for path in [site.file("plain"), site.file("plain/driver"), "/proc/driver-of-ours".into()] {
        let error = try_sink(&with(&site.embedded(), json!({"aeronDirectoryName": path}))).err().unwrap();
        assert_mentions(&error.message, &[path.to_str().unwrap(), "aeronDirectoryName"]);
    }
    assert_eq!(fs::read_to_string(site.file("plain")).unwrap(), "mine");
}
