//! A source's process is killed or stopped.

use crate::fixture::*;
use std::process::Stdio;
use support::isolation::{rerun, role};

/// Reads for ever. It makes one file once a message has arrived live, and another once one has after a gap.
fn consume(role: &Value) {
    let mut source = source(&role["config"]);
    let flag = |name: &str| std::fs::write(role[name].as_str().unwrap(), "").unwrap();
    read_until(&mut source, |seen| seen.is_message() && seen.flags & ACONN_FLAG_REPLAYED == 0);
    if role["forks"] == true {
        // SAFETY: the child makes only calls that are safe in a signal handler. It ends when the test closes its input.
        unsafe {
            if libc::fork() == 0 {
                libc::read(0, [0u8].as_mut_ptr().cast(), 1);
                libc::_exit(0);
            }
        }
    }
    if role["closes"] == true {
        let is_cnc = |path: &std::path::PathBuf| path.read_link().is_ok_and(|file| file.ends_with("cnc.dat"));
        for path in std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path()).filter(is_cnc) {
            // SAFETY: this process is killed before anything else could close the descriptor.
            unsafe { libc::close(path.file_name().unwrap().to_str().unwrap().parse().unwrap()) };
        }
    }
    flag("live");
    read_to(&mut source, ACONN_EVENT_GAP);
    read_messages(&mut source, 1);
    flag("rejoined");
    read_until(&mut source, |_| false);
}

/// Sends from `next` on until the consumer has made the file `name`.
fn send_until(site: &Site, name: &str, sink: &mut Sink, next: &mut u64, mut meanwhile: impl FnMut()) {
    wait_until(name, || {
        *next += u64::from(sink.try_offer(&numbered(*next, 32)).is_ok());
        meanwhile();
        std::fs::remove_file(site.file(name)).is_ok()
    });
}

fn start_consumer(site: &Site, config: Value) -> Process {
    start_consumer_that(site, config, json!({}))
}

fn start_consumer_that(site: &Site, config: Value, habits: Value) -> Process {
    let role = json!({"config": config, "live": site.file("live"), "rejoined": site.file("rejoined")});
    Process::spawn(rerun(&[], &with(&role, habits)).stdin(Stdio::piped()).stdout(Stdio::null()))
}

/// Stops `consumer` for longer than a dead source lasts. Its publisher must wait for it.
fn assert_holds_while_stopped(consumer: &Process, sink: &mut Sink, next: &mut u64, mut meanwhile: impl FnMut()) {
    freeze(consumer);
    let (paused, start) = (Instant::now(), *next);
    wait_until("the pause to end", || {
        (0..100).for_each(|_| *next += u64::from(sink.try_offer(&numbered(*next, 32)).is_ok()));
        meanwhile();
        paused.elapsed() > Duration::from_millis(1600)
    });
    assert!((*next - start) * FRAME <= 32 * 1024, "the publisher went on to {next}");
}

/// The shortest hold of the three routes must be under 1.5 s. A busy machine can stretch the others.
fn assert_brief(holds: [Duration; 3]) {
    println!("held for {holds:?}");
    assert!(
        holds.iter().any(|hold| hold.as_millis() < 1500) && holds.iter().all(|hold| hold.as_secs() < 4),
        "{holds:?}"
    );
}

fn kill_catch_up_consumers(site: &Site) {
    let mut id = 0;
    assert_brief(routes().map(|(sent, read)| {
        id += 1;
        let stream = with(&site.external(), json!({"streamId": id}));
        let (mut sink, mut next) = (sink(&with(&on(&stream, sent), json!({"record": true}))), 0);
        let consumer = start_consumer(site, catching_up(&on(&stream, read), json!({})));
        send_until(site, "live", &mut sink, &mut next, || ());
        drop(consumer);
        longest_hold(next..next + MANY, |message| sink.try_offer(message).is_ok(), || ())
    }));
}

#[test]
fn a_killed_catch_up_consumer_holds_its_publisher_briefly_on_the_c_driver() {
    if let Some(role) = role() {
        return consume(&role);
    }
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let _archive = site.archive(&["--attach"]);
    kill_catch_up_consumers(&site);
}

#[test]
fn and_on_the_java_driver() {
    if let Some(role) = role() {
        return consume(&role);
    }
    let site = Site::new();
    let _archive = site.archive(&[DEFAULT_TIMER]);
    kill_catch_up_consumers(&site);
}

#[test]
fn so_does_an_untethered_source_whose_process_stops_and_it_then_reports_the_gap() {
    if let Some(role) = role() {
        return consume(&role);
    }
    on_each_driver(|site, stream| {
        assert_brief(routes().map(|(sent, read)| {
            let (mut keen, mut all) = (source(&on(stream, &read)), Vec::new());
            let (mut sink, mut next) = (connected_sink(&on(stream, sent)), 0);
            let consumer = start_consumer(site, on(&site.external(), adding(&read, "tether=false")));
            send_until(site, "live", &mut sink, &mut next, || drain(&mut keen, &mut all));
            freeze(&consumer);
            let offer = |message: &[u8]| sink.try_offer(message).is_ok();
            let hold = longest_hold(next..next + MANY, offer, || drain(&mut keen, &mut all));
            next += MANY;
            consumer.signal(libc::SIGCONT);
            send_until(site, "rejoined", &mut sink, &mut next, || drain(&mut keen, &mut all));
            read_through(&mut keen, &mut all, next - 1);
            assert_numbers(&all, 0..next);
            hold
        }));
    });
}

#[test]
fn a_tethered_source_holds_its_publisher_while_it_is_stopped_and_briefly_once_it_is_killed() {
    if let Some(role) = role() {
        return consume(&role);
    }
    on_each_driver(|site, stream| {
        assert_brief(routes().map(|(sent, read)| {
            let (mut keen, mut all) = (source(&on(stream, &read)), Vec::new());
            let (mut sink, mut next) = (connected_sink(&on(stream, sent)), 0);
            let consumer = start_consumer(site, on(&site.external(), &read));
            send_until(site, "live", &mut sink, &mut next, || drain(&mut keen, &mut all));
            if read == "aeron:ipc" {
                assert_holds_while_stopped(&consumer, &mut sink, &mut next, || drain(&mut keen, &mut all));
            }
            drop(consumer);
            let offer = |message: &[u8]| sink.try_offer(message).is_ok();
            let hold = longest_hold(next..next + MANY, offer, || drain(&mut keen, &mut all));
            read_through(&mut keen, &mut all, next + MANY - 1);
            assert_numbers(&all, 0..next + MANY);
            hold
        }));
    });
}

fn stop_and_kill_a_consumer_that(habits: Value) {
    let site = Site::new();
    let (mut keen, mut all) = (source(&site.embedded()), Vec::new());
    let (mut sink, mut next) = (connected_sink(&on(&site.embedded(), SHORT_IPC)), 0);
    let mut consumer = start_consumer_that(&site, site.external(), habits);
    let _input = consumer.0.stdin.take();
    send_until(&site, "live", &mut sink, &mut next, || drain(&mut keen, &mut all));
    assert_holds_while_stopped(&consumer, &mut sink, &mut next, || drain(&mut keen, &mut all));
    consumer.signal(libc::SIGKILL);
    let hold =
        longest_hold(next..next + MANY, |message| sink.try_offer(message).is_ok(), || drain(&mut keen, &mut all));
    assert!(hold.as_secs() < 4, "{hold:?}");
}

#[test]
fn a_child_that_it_forked_does_not_pass_for_it() {
    role().map_or_else(|| stop_and_kill_a_consumer_that(json!({"forks": true})), |role| consume(&role));
}

#[test]
fn a_host_that_closes_descriptors_which_it_did_not_open_is_not_taken_for_dead() {
    role().map_or_else(|| stop_and_kill_a_consumer_that(json!({"closes": true})), |role| consume(&role));
}

#[test]
fn a_catch_up_consumer_on_another_driver_holds_its_publisher_briefly_when_it_stalls_or_is_killed() {
    if let Some(role) = role() {
        return consume(&role);
    }
    let (here, there, control) = (Site::new(), Site::new(), endpoint());
    let (_archive, _driver) = (here.archive(&[DEFAULT_TIMER, "--udp", &control]), there.c_driver(json!({})));
    for is_killed in [false, true] {
        let channel = udp() + "|term-length=64k";
        let (mut sink, mut next) = (sink(&with(&on(&here.external(), &channel), json!({"record": true}))), 0);
        let remote = json!({"archive": control_at(&control), "replayChannel": ANY_PORT});
        let config = catching_up(&on(&there.external(), channel), remote);
        let _stalled = if is_killed {
            let _consumer = start_consumer(&here, config);
            send_until(&here, "live", &mut sink, &mut next, || ());
            None
        } else {
            let mut source = source(&config);
            read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
            Some(source)
        };
        let hold = longest_hold(next..next + MANY, |message| sink.try_offer(message).is_ok(), || ());
        println!("killed: {is_killed}: held for {hold:?}");
        assert!(hold.as_secs() < 4, "{hold:?}");
    }
}
