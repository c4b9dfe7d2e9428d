//! The Archive ends with its host, and leaves the host alone until then.

use crate::fixture::*;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use support::isolation::{in_own_process, rerun, role};

#[test]
fn it_ends_with_a_killed_host_even_if_it_is_stopped_and_the_hosts_forks_live_on() {
    if let Some(stream) = role() {
        let mut sink = abi::recorder(&stream);
        sink.send_and_flush(0..100);
        // SAFETY: the child only reads and exits. Both processes wait until the test closes their input.
        unsafe {
            if libc::fork() > 0 {
                fs::write(format!("{}.ready", stream["archiveDirectoryName"].as_str().unwrap()), "").unwrap();
            }
            libc::read(0, [0_u8].as_mut_ptr().cast(), 1);
            libc::_exit(0);
        }
    }
    let site = Site::new();
    let stream = with(&launching(&site), json!({"aeronDirectoryName": site.directory()}));
    let mut host = Process::spawn(rerun(&[], &stream).env("AERON_JAR", aeron_jar()).stdin(Stdio::piped()));
    let _input = host.0.stdin.take();
    wait_until("the host", || site.file("archive.ready").exists());
    let jvm = Jvm::of(&site.file("archive"));
    jvm.signal(libc::SIGSTOP);
    host.signal(libc::SIGKILL);
    wait_until("the Archive's end", || jvm.has_ended());

    let next = Site::new();
    assert_numbers(&replay(&with(&stream, json!({"aeronDirectoryName": next.directory()}))), 0..100);
}

#[test]
fn the_host_sees_no_child_and_no_signal_and_keeps_its_descriptors_to_itself() {
    static WAS_SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        WAS_SIGNALLED.store(true, SeqCst);
    }
    let dispositions = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        Vec::from_iter(
            status.lines().filter(|it| it.starts_with("SigIgn") || it.starts_with("Umask")).map(str::to_owned),
        )
    };
    // With these options, no JVM would start.
    in_own_process(&["JAVA_TOOL_OPTIONS=-agentlib:missing", "JDK_JAVA_OPTIONS=-Xmx1k", "LC_ALL=C"], || {
        let (site, (mut reader, writer)) = (Site::new(), std::io::pipe().unwrap());
        // SAFETY: the handler only stores a flag, and nothing of this process reads its standard input.
        unsafe {
            libc::signal(libc::SIGCHLD, note as *const () as usize);
            libc::signal(libc::SIGTERM, libc::SIG_IGN);
            libc::fcntl(writer.as_raw_fd(), libc::F_SETFD, 0);
            libc::fcntl(reader.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
            libc::close(0);
        }
        let (before, _collecting) = (dispositions(), logged(""));
        let mut sink = abi::recorder(&launching(&site));
        let jvm = Jvm::of(&site.file("archive"));
        drop(writer);
        assert_eq!(reader.read(&mut [0]).unwrap(), 0, "the Archive holds the host's pipe");
        // SAFETY: the status may be NULL, and the other calls take only numbers.
        unsafe {
            assert_eq!(libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL), -1);
            assert_ne!(libc::getsid(jvm.0), libc::getsid(0), "a terminal's Ctrl-C would reach the Archive");
        }
        sink.send_and_flush(0..10);
        sink.close().unwrap();
        assert!(jvm.has_ended() && !WAS_SIGNALLED.load(SeqCst));
        assert_eq!((dispositions(), logged("is killed")), (before, Vec::new()));
    });
}

#[test]
fn a_host_that_adopts_orphans_is_left_no_zombie() {
    in_own_process(&[], || {
        // SAFETY: it takes only numbers.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) }, 0);
        let site = Site::new();
        drop(source(&launching(&site)));
        assert!(!fs::exists(format!("/proc/{}", Jvm::of(&site.file("archive")).0)).unwrap());
    });
}

#[test]
fn children_that_are_forked_while_it_starts_do_not_keep_its_directory() {
    in_own_process(&[], || {
        let site = Site::new();
        let stream = launching(&site);
        let fork_idle_child = || {
            // SAFETY: the child makes only async-signal-safe calls, and is killed when this thread ends.
            unsafe {
                if libc::fork() == 0 {
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                    libc::sleep(2 * PATIENCE.as_secs() as u32);
                    libc::_exit(0);
                }
            }
        };
        // The start waits for this lock on the driver's directory, once it has taken that on the recordings.
        let stream = with(&stream, json!({"aeronDirectoryName": site.directory()}));
        let _driver = source(&site.embedded());
        let driver_lock = fs::File::open(site.directory()).unwrap();
        driver_lock.lock().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| drop(source(&stream)));
            let lock_of = |directory: fs::File| format!(":{} ", directory.metadata().unwrap().ino());
            let lock = wait_for("the directory", || fs::File::open(site.file("archive")).ok().map(lock_of));
            wait_until("its lock", || fs::read_to_string("/proc/locks").unwrap().contains(&lock));
            fork_idle_child();
            driver_lock.unlock().unwrap();
        });
        drop(source(&stream));
    });
}

/// By default systemd stops a service by signalling each of its processes, and the host has yet to flush.
#[test]
fn the_signal_that_stops_a_whole_service_leaves_the_archive_to_its_host() {
    let (site, _collecting) = (Site::new(), logged(""));
    let mut sink = abi::recorder(&with(&launching(&site), json!({"aeronDirectoryName": site.directory()})));
    let jvm = Jvm::of(&site.file("archive"));
    let status = jvm.read("status");
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(ignored.trim(), 16).unwrap();
    for signal in [libc::SIGTERM, libc::SIGINT] {
        assert_ne!(ignored & 1 << (signal - 1), 0, "signal {signal} would end it");
        jvm.signal(signal);
    }
    sink.send_and_flush(0..100);
    sink.close().unwrap();
    assert!(jvm.has_ended());
    assert_eq!((Jvm::of(&site.file("archive")), logged("is killed")), (jvm, Vec::new()));
}

#[test]
fn it_is_started_again_for_a_daemon_whose_working_directory_has_gone() {
    in_own_process(&["AERON_JAR=aeron.jar"], || {
        let site = Site::new();
        fs::create_dir(site.file("release")).unwrap();
        std::os::unix::fs::symlink(aeron_jar(), site.file("aeron.jar")).unwrap();
        std::env::set_current_dir(site.file(".")).unwrap();
        let output = std::io::stdout().as_fd().try_clone_to_owned().unwrap();
        // SAFETY: they take only numbers, and no object of this process owns these descriptors.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            libc::close(0);
            libc::close(1);
        }
        let mut sink = abi::recorder(&with(&launching(&site), json!({"archiveDirectoryName": "archive"})));
        std::env::set_current_dir(site.file("release")).unwrap();
        fs::remove_dir(site.file("release")).unwrap();

        let jvm = Jvm::of(&site.file("archive"));
        jvm.signal(libc::SIGKILL);
        wait_until("the Archive's end", || jvm.has_ended());
        wait_until("a recorded message", || sink.offer(b"again").is_ok() && sink.flush(PATIENCE).is_ok());
        drop(sink);
        assert!(Jvm::of(&site.file("archive")).has_ended());
        // SAFETY: it takes only numbers, and the library has closed what it had opened.
        unsafe { libc::dup2(output.as_raw_fd(), 1) };
    });
}
