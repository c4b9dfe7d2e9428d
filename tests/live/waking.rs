//! A source's descriptor, and how a sink wakes a reader that sleeps.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use support::isolation::{rerun, role};
use support::*;

/// A source that has been told of its sink's session, and has found nothing more.
fn sleeping(config: &Value) -> abi::Source {
    let mut source = abi::source(config);
    source.fd();
    read_asleep_until(&mut source, |seen| seen.kind == ACONN_EVENT_SESSION_JOINED);
    fall_asleep(&mut source);
    source
}

fn fall_asleep(source: &mut abi::Source) {
    wait_until("the descriptor to go quiet", || {
        assert!(poll(source, 1).unwrap().is_empty());
        !source.is_readable_within(Duration::ZERO)
    });
}

#[test]
fn it_is_readable_as_an_offer_returns_and_until_a_poll_finds_nothing() {
    let site = Site::new();
    let mut sink = sink(&site.embedded());
    let mut source = sleeping(&site.embedded());
    for first in (0..60).step_by(3) {
        send(&mut sink, first..first + 3);
        for number in first..first + 3 {
            assert!(source.is_readable_within(Duration::ZERO));
            assert!(poll(&mut source, 0).unwrap().is_empty());
            assert_eq!(numbers(&read_asleep_until(&mut source, Seen::is_message)), [number]);
        }
        fall_asleep(&mut source);
    }
}

#[test]
fn it_shows_messages_whose_writer_does_not_wake_it() {
    for (channel, wakes) in [("aeron:ipc".to_owned(), false), (udp(), false), (udp(), true)] {
        let site = Site::new();
        let config = with(&site.embedded(), json!({"channel": channel}));
        let mut sink = sink(&with(&config, json!({"wakeReaders": wakes})));
        let mut source = sleeping(&config);
        for number in 0..50 {
            send(&mut sink, number..number + 1);
            assert_eq!(numbers(&read_asleep_until(&mut source, Seen::is_message)), [number]);
            fall_asleep(&mut source);
        }
    }
}

#[test]
fn more_sleepers_than_a_log_has_room_for_all_wake() {
    let site = Site::new();
    let mut sink = sink(&site.embedded());
    let mut sources = Vec::from_iter((0..40).map(|_| sleeping(&site.embedded())));
    send(&mut sink, 0..1);
    for source in &mut sources {
        assert_eq!(numbers(&read_asleep_until(source, Seen::is_message)), [0]);
    }
}

#[test]
fn it_lasts_through_a_reconnect_and_shows_a_failure() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let config = with(&site.external(), json!({"driverTimeoutMillis": 1000}));
    let mut sink = sink(&config);
    let (mut lasting, mut failing) = (sleeping(&config), sleeping(&with(&config, json!({"reconnect": false}))));
    let descriptor = lasting.fd();
    support::streams::crash(&site, driver);
    read_asleep_until(&mut lasting, |seen| seen.kind == ACONN_EVENT_DISCONNECTED);
    let failure =
        wait_for("a failure", || failing.is_readable_within(PATIENCE).then(|| poll(&mut failing, 1).err())?);
    assert_eq!((failure, failing.is_readable_within(Duration::ZERO)), (Status::DriverLost, true));

    let _driver = site.c_driver(json!({}));
    read_asleep_until(&mut lasting, |seen| seen.kind == ACONN_EVENT_SESSION_JOINED);
    // The source can hear of the new publication before the sink does.
    sink.await_connected(PATIENCE).unwrap();
    send(&mut sink, 0..1);
    assert_eq!(numbers(&read_asleep_until(&mut lasting, Seen::is_message)), [0]);
    assert_eq!(lasting.fd(), descriptor);
}

#[test]
fn a_sleeper_outlives_a_killed_writer() {
    let site = Site::new();
    let mut source = abi::source(&site.embedded());
    let mut writer = std::process::Command::new(aconn_path());
    writer.args(["pub", "--stream-id", "1001", "--aeron-directory-name"]).arg(site.directory());
    let mut writer = Process::spawn(writer.stdin(Stdio::piped()));
    std::io::Write::write_all(writer.0.stdin.as_mut().unwrap(), b"last words\n").unwrap();
    read_asleep_until(&mut source, Seen::is_message);
    fall_asleep(&mut source);
    drop(writer);
    send(&mut connected_sink(&site.embedded()), 0..1);
    assert_eq!(numbers(&read_asleep_until(&mut source, Seen::is_message)), [0]);
}

#[cfg(target_arch = "x86_64")]
mod system_calls {
    use super::*;
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

    /// The kernel reports the first call as a signal, whose handler lets it be made again.
    fn makes_system_call(work: impl FnOnce()) -> bool {
        const SET_SYSCALL_USER_DISPATCH: c_int = 59;
        const ALLOW: u8 = 0;
        const REPORT: u8 = 1;
        thread_local!(static SELECTOR: AtomicU8 = const { AtomicU8::new(ALLOW) });
        unsafe extern "C" fn on_call(_signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
            SELECTOR.with(|selector| selector.store(ALLOW, SeqCst));
            // SAFETY: it is the interrupted context, which is just past an instruction of two bytes.
            unsafe { (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize] -= 2 };
        }
        SELECTOR.with(|selector| {
            // SAFETY: the action is valid when zeroed, and the selector lasts as long as this thread.
            unsafe {
                let handler = on_call as *const () as usize;
                let action =
                    libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_SIGINFO, ..std::mem::zeroed() };
                libc::sigaction(libc::SIGSYS, &raw const action, std::ptr::null_mut());
                assert_eq!(libc::prctl(SET_SYSCALL_USER_DISPATCH, 1usize, 0usize, 0usize, selector.as_ptr()), 0);
            }
            selector.store(REPORT, SeqCst);
            work();
            selector.swap(ALLOW, SeqCst) == ALLOW
        })
    }

    fn offer_makes_system_call(sink: &mut Sink) -> bool {
        makes_system_call(|| _ = sink.try_offer(b"news").unwrap())
    }

    #[test]
    fn an_offer_makes_one_only_to_wake_a_sleeper() {
        for wakes in [true, false] {
            let site = Site::new();
            let mut source = abi::source(&site.embedded());
            let mut sink = connected_sink(&with(&site.embedded(), json!({"wakeReaders": wakes})));
            assert!(!(0..100).any(|_| offer_makes_system_call(&mut sink)));
            read_messages(&mut source, 100);
            source.fd();
            fall_asleep(&mut source);
            assert_eq!([(); 2].map(|()| offer_makes_system_call(&mut sink)), [wakes, false]);
        }
    }

    #[test]
    fn an_offer_that_is_ahead_of_the_sender_makes_none_and_a_silent_sink_never_does() {
        for wakes in [true, false] {
            let site = Site::new();
            let driver = site.c_driver(json!({}));
            let config = with(&site.external(), json!({"channel": udp()}));
            let mut source = source(&config);
            let mut sink = connected_sink(&with(&config, json!({"wakeReaders": wakes})));
            support::streams::freeze(&driver);
            let calls = (0..1000).filter(|_| offer_makes_system_call(&mut sink)).count();
            assert!(calls <= usize::from(wakes), "{calls} system calls");
            driver.signal(libc::SIGCONT);
            read_messages(&mut source, 1000);
        }
    }

    #[test]
    fn a_reader_in_another_process_is_woken_and_once_killed_costs_one_at_most() {
        if let Some(role) = role() {
            let mut source = abi::source(&role["config"]);
            println!("subscribed");
            match role["by"].as_str() {
                Some("wait") => read_until(&mut source, |_| false),
                _ => read_asleep_until(&mut source, |_| false),
            };
        }
        for by in ["wait", "descriptor"] {
            let site = Site::new();
            // This driver has no doorbell, which would take a system call now and then too.
            let mut sink = sink(&with(&site.embedded(), json!({"driver": {"idleStrategy": "SLEEP"}})));
            let role = json!({"config": site.external(), "by": by});
            let mut reader = Process::spawn(rerun(&[], &role).stdout(Stdio::piped()));
            let mut lines = BufReader::new(reader.0.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap() == "subscribed"));
            sink.await_connected(PATIENCE).unwrap();
            wait_until("an offer to wake the reader", || offer_makes_system_call(&mut sink));
            drop(reader);
            assert!((0..100).filter(|_| offer_makes_system_call(&mut sink)).count() <= 1);
        }
    }
}
