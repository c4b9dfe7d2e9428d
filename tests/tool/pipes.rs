//! `pub`, `sub` and `driver` on live streams.

use support::run::*;

fn site_with_driver() -> (Site, Process) {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    (site, driver)
}

fn frames(payloads: &[Vec<u8>]) -> Vec<u8> {
    payloads.iter().flat_map(|payload| [&(payload.len() as u32).to_be_bytes()[..], payload].concat()).collect()
}

#[test]
fn many_terms_of_lines_arrive_in_order_over_ipc_and_udp() {
    let (site, _driver) = site_with_driver();
    for channel in ["aeron:ipc?term-length=64k".to_owned(), udp()] {
        let reader = start(&site, &format!("{SUB} --channel '{channel}' --count 50000"));
        publish(&site, &format!("--channel '{channel}'"), lines(0..50_000)).ok();
        assert!(reader.end().ok() == lines(0..50_000));
    }
}

#[test]
fn text_as_windows_saves_it_gives_the_same_messages() {
    let (site, _driver) = site_with_driver();
    let reader = start(&site, &format!("{SUB} --count 4"));
    publish(&site, "", "\u{feff}one\r\n\r\nzwölf\r\nlast").ok();
    assert_eq!(reader.end().ok(), "one\n\nzwölf\nlast\n");
    publish(&site, "", b"\xFF\xFEa\0\n\0").fails(3, &["line 1", "UTF-16"]);
}

#[test]
fn binary_frames_pass_unaltered_and_a_truncated_one_fails() {
    let (site, _driver) = site_with_driver();
    let whole = frames(&[(0..=255).collect(), vec![], numbered(7, 100_000)]);
    let reader = start(&site, &format!("{SUB} --binary --count 3"));
    let input = [&whole[..], b"\0\0\0\x09cut"].concat();
    publish(&site, "--binary --initial-buffer-capacity 100_000", input).fails(3, &["frame 4", "truncated"]);
    let read = reader.end().exits(0);
    assert!(read.bytes == whole && read.stderr.is_empty(), "{}", read.stderr);
    publish(&site, "--binary", "not frames").fails(3, &["frame 1", "big-endian"]);
}

#[test]
fn an_overlong_line_stops_pub_after_the_lines_before_it() {
    let (site, _driver) = site_with_driver();
    let reader = start(&site, SUB);
    let input = format!("{}\r\n{}\nafter\n", "a".repeat(4096), "b".repeat(4097));
    publish(&site, "", input).fails(3, &["line 2", "--initial-buffer-capacity"]);
    assert_eq!(reader.interrupt().ok(), "a".repeat(4096) + "\n");
    run(&site, &format!("{PUB} < /dev/zero")).fails(3, &["line 1", "4096"]);
}

#[test]
fn pub_fails_with_no_subscriber_or_one_that_does_not_read() {
    let (site, _driver) = site_with_driver();
    publish(&site, "--offer-timeout-nanos 1000", "one\n").fails(3, &["line 1", "no subscriber"]);
    let _idle = source(&site.external());
    publish(&site, "--close-timeout-millis 50", "one\n").fails(3, &["may not have been delivered"]);
}

#[test]
fn ctrl_c_ends_both_ends_cleanly_unless_input_is_left() {
    let (site, _driver) = site_with_driver();
    let reader = start(&site, SUB);
    for (typed, code) in [("one\n", 0), ("two\nhalf a li", 3)] {
        let mut writer = start(&site, PUB);
        writer.type_in(typed);
        reader.await_stdout(&typed[..4]);
        writer.interrupt().exits(code);
    }
    assert_eq!(reader.interrupt().ok(), "one\ntwo\n");
}

#[test]
fn input_that_cannot_be_read_and_output_that_cannot_be_written_are_failures() {
    let (site, _driver) = site_with_driver();
    run(&site, &format!("{PUB} 0> input")).fails(3, &["cannot read standard input"]);
    run(&site, "schema source 1< input").fails(1, &["cannot write to standard output"]);
}

#[test]
fn a_closed_pipe_ends_sub_quietly_and_a_full_disk_does_not() {
    let (site, _driver) = site_with_driver();
    let piped = start_script(&site, &format!("aconn {SUB} | head -1"));
    publish(&site, "", "one\n").ok();
    let piped = piped.end().exits(0);
    assert_eq!((&*piped.stdout, &*piped.stderr), ("one\n", ""));
    let full = start(&site, &format!("{SUB} > /dev/full"));
    publish(&site, "", "two\n");
    full.end().fails(1, &["cannot write to standard output"]);
}

#[test]
fn a_skipped_message_is_said_and_fails_the_run() {
    let (site, _driver) = site_with_driver();
    let reader = start(&site, &format!("{SUB} --max-message-bytes 5 --count 2"));
    publish(&site, "", "one\nmuch too long\ntwo\n").ok();
    assert_eq!(reader.end().fails(3, &["skipped: 1", "13 bytes", "maxMessageBytes"]).stdout, "one\ntwo\n");
}

#[test]
fn losing_the_driver_fails_a_live_sub() {
    let (site, driver) = site_with_driver();
    let [patient, impatient] =
        [true, false].map(|reconnect| start(&site, &format!("{SUB} --show-events --reconnect {reconnect}")));
    let _writer = connected_sink(&site.external());
    [&patient, &impatient].iter().for_each(|reader| reader.await_stderr("joined"));
    driver.terminate();
    impatient.end().fails(4, &["driver"]);
    patient.await_stderr("aconn: disconnected");
    patient.interrupt().fails(3, &["messages may be missing"]);
}

#[test]
fn sub_shows_session_and_position_and_warns_of_newlines() {
    let (site, _driver) = site_with_driver();
    let reader = start(&site, &format!("{SUB} --count 2 --show-session --show-position"));
    let mut writer = connected_sink(&with(&site.external(), json!({"channel": "aeron:ipc?session-id=-7000"})));
    let [first, second] = ["one", "t\nwo"].map(|text| writer.offer(text.as_bytes()).unwrap());
    let read = reader.end().fails(0, &["1 messages held a newline", "--binary"]);
    assert_eq!(read.stdout, format!("-7000\t-1\t{first}\tone\n-7000\t-1\t{second}\tt\nwo\n"));
}

#[test]
fn a_payload_cannot_drive_the_terminal() {
    let (site, _driver) = site_with_driver();
    let reader = start_script(&site, &format!("exec script -qec 'aconn {SUB} --count 1' /dev/null"));
    publish(&site, "", "\x1b[2Jwiped\n").ok();
    assert_eq!(reader.end().ok().trim_end(), r"\u{1b}[2Jwiped");
}

#[test]
fn the_driver_refuses_a_directory_in_use_and_removes_its_own() {
    let site = Site::new();
    let driver = start(&site, "driver --driver-profile throughput");
    driver.await_stderr("running");
    run(&site, "driver").fails(4, &["a live driver"]);
    run(&site, "driver --driver-mtu-length 1000").fails(2, &["driver.mtuLength", "multiple of 32"]);
    driver.interrupt().ok();
    assert!(!site.directory().exists());
    run(&site, "sub --driver-timeout-millis 50").fails(4, &[site.directory().to_str().unwrap()]);
}

#[test]
fn input_longer_than_any_message_is_refused_without_being_kept() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    for (prefix, flag) in [("", ""), (r"\x77\x35\x94\x00", "--binary")] {
        let publisher = format!("MALLOC_ARENA_MAX=1 exec aconn {PUB} --initial-buffer-capacity 2147483647 {flag}");
        let script = format!("ulimit -v 300000; {publisher} < <(printf '{prefix}'; exec cat /dev/zero)");
        let ended = start_script(&site, &script).end().fails(3, &["1 and all after it", "16777216"]);
        assert!(!ended.stderr.contains("Raise"), "{}", ended.stderr);
    }
}

#[test]
fn pub_with_a_producer_id_adds_only_what_is_missing() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let named = "--producer-id 'Monday | desk 7'";
    assert_eq!(publish(&site, named, lines(0..40)).exits(0).stderr, "");
    let spoilt = lines(0..60) + &"x".repeat(5000);
    publish(&site, named, spoilt).fails(3, &["resuming after line 40", "line 61 and all after it"]);
    publish(&site, named, lines(0..100)).fails(0, &["resuming after line 60"]);
    publish(&site, named, lines(0..100)).fails(0, &["resuming after line 100"]);
    publish(&site, named, "other input\n").fails(3, &["ends with line 1", "100", "another"]);
    assert_eq!(run(&site, &format!("{SUB} --mode archive --recordings all")).ok(), lines(0..100));
    publish(&site, &format!("{named} --record=false"), "").fails(2, &["producerId", "record"]);
}
