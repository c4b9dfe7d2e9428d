//! What a handle says fits the cause.

use crate::fixture::*;

/// The text of a sink that has given up on a message for want of a subscriber.
fn not_connected_text(sink: &mut Sink) -> String {
    assert_eq!(sink.offer(b"unheard"), Err(Status::NotConnected));
    sink.last_error()
}

fn impatient(config: &Value) -> Sink {
    sink(&with(config, json!({"offerTimeoutNanos": 1_000_000})))
}

fn a_sender_that_is_turned_away(receiver: &Value) {
    let (site, channel) = (Site::new(), udp());
    let mut source = source(&with(receiver, json!({"channel": format!("{channel}|rcv-wnd=8k")})));
    let mut sink = impatient(&with(&site.embedded(), json!({"channel": format!("{channel}|mtu=16k")})));
    // Both drivers give the two lengths.
    let is_cause = |text: &String| text.contains("16384") && text.contains("8192");
    wait_until("the driver's words in the source's last error", || {
        assert_eq!(numbers(&poll(&mut source, 10).unwrap()), [0; 0]);
        is_cause(&source.last_error())
    });
    wait_until("them in the log", || logged("").iter().any(is_cause));
    let text = not_connected_text(&mut sink);
    assert!(text.contains("aconn stat") || text.contains("error"), "{text}");
}

#[test]
fn an_embedded_drivers_refusal_of_a_sender_reaches_the_source() {
    a_sender_that_is_turned_away(&Site::new().embedded());
}

#[test]
fn so_does_that_of_an_external_driver() {
    on_each_driver(json!({}), &[], |site| a_sender_that_is_turned_away(&site.external()));
}

#[test]
fn a_sink_that_waits_for_tagged_receivers_names_the_tag() {
    let (site, control) = (Site::new(), format!("aeron:udp?control={}|control-mode=dynamic", endpoint()));
    let on = |parameters: &str| with(&site.embedded(), json!({"channel": format!("{control}|{parameters}")}));
    let mut sink = impatient(&on("fc=tagged,g:7351/1"));
    let mut untagged = source(&on("endpoint=127.0.0.1:0"));
    read_to(&mut untagged, ACONN_EVENT_SESSION_JOINED);
    assert_mentions(&not_connected_text(&mut sink), &["tag", "7351"]);

    let _tagged = source(&on("endpoint=127.0.0.1:0|gtag=7351"));
    assert_eq!(sink.await_connected(PATIENCE), Ok(()));
}

#[test]
fn recording_says_that_it_overrides_ssc() {
    let named = |name, parameters| with(&SHARED.stream(&(udp() + parameters)), json!({"name": name}));
    let warnings = |name| logged(name).iter().filter(|line| line.contains("ssc")).count();
    recorder(&named("left-unsaid", "")).send_and_flush(0..1);
    recorder(&named("overridden", "|ssc=false")).send_and_flush(0..1);
    wait_until("a warning", || warnings("overridden") > 0);
    assert_eq!(warnings("left-unsaid"), 0);
}

#[track_caller]
fn assert_advises(text: &str, fitting: &[&str], misleading: &[&str]) {
    assert_mentions(text, fitting);
    assert!(!misleading.iter().any(|words| text.contains(words)), "{text}");
}

#[test]
fn a_sink_with_no_subscriber_says_which_driver_that_must_use() {
    let private = not_connected_text(&mut impatient(&json!({"launchEmbeddedDriver": true, "streamId": 7351})));
    assert_advises(&private, &["private", "aeronDirectoryName"], &[]);
    assert_advises(&not_connected_text(&mut impatient(&Site::new().embedded())), &["same driver"], &["private"]);
}

#[test]
fn a_sink_that_a_source_holds_back_says_so_and_says_what_its_close_lost() {
    let site = Site::new();
    let stream = with(&site.embedded(), json!({"channel": SHORT_IPC}));
    let _idle = source(&stream);
    let hasty = with(&stream, json!({"closeTimeoutMillis": 0}));
    let mut sink = connected_sink(&hasty);
    wait_until("back-pressure", || sink.try_offer(&[0; 4000]) == Err(Status::BackPressured));
    assert_advises(&sink.last_error(), &["subscriber", "aconn stat"], &["Archive", "network"]);
    assert_eq!(sink.flush(Duration::ZERO), Err(Status::TimedOut));
    assert_advises(&sink.last_error(), &["still on their way", "next poll"], &[]);
    assert_advises(&close_text(with_one_message(&hasty)), &["closed first", "closeTimeoutMillis"], &[]);
}

/// The C ABI has no text for a close, so this is the core's sink, which the other bindings use.
fn with_one_message(config: &Value) -> support::Sink {
    let mut sink = support::connected_sink(config);
    wait_until("a message to be accepted", || sink.try_offer(b"unread").is_ok());
    sink
}

/// The text of a close that reports a loss.
fn close_text(sink: support::Sink) -> String {
    let report = sink.report().clone();
    assert_eq!(sink.close(), Err(Status::DataLost));
    report.last_error()
}

#[test]
fn a_loss_names_the_lost_driver_and_does_not_hide_why_the_sink_reconnects() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let _idle = source(&site.external());
    let [mut flushed, mut closed] = [(); 2].map(|()| with_one_message(&site.external()));
    driver.signal(libc::SIGKILL);
    for sink in [&mut flushed, &mut closed] {
        wait_until("the loss of the driver", || {
            let is_refused = sink.try_offer(b"late") == Err(Status::Reconnecting);
            is_refused && sink.report().last_error().contains("media driver")
        });
    }

    assert_eq!(flushed.flush(PATIENCE), Err(Status::DataLost));
    assert_advises(&flushed.report().last_error(), &["media driver"], &["recording"]);
    assert_eq!(flushed.try_offer(b"late"), Err(Status::Reconnecting));
    assert_advises(&flushed.report().last_error(), &["reconnecting", "media driver in"], &["accepted bytes"]);
    assert_advises(&close_text(closed), &["media driver"], &["closed first"]);
}

#[test]
fn a_message_that_is_too_large_names_every_limit_that_can_be_raised() {
    let site = Site::new();
    let mut sink = sink(&with(&site.embedded(), json!({"channel": SHORT_IPC, "initialBufferCapacity": 4096})));
    let mut text_for = |length| {
        assert_eq!(sink.try_offer(&vec![0; length]), Err(Status::TooLarge));
        sink.last_error()
    };
    assert_advises(&text_for(5000), &["initialBufferCapacity"], &["term-length"]);
    assert_advises(&text_for(9000), &["Raise initialBufferCapacity", "term-length"], &[]);
    assert_advises(&text_for((16 << 20) + 1), &["16 MiB", "Split"], &["Raise"]);
}

#[test]
fn a_driver_that_is_paused_is_not_said_to_have_stopped() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let hasty = with(&site.external(), json!({"driverTimeoutMillis": 50}));
    driver.signal(libc::SIGSTOP);
    // A create that comes before the heartbeat is stale fails for want of an answer.
    let text = wait_for("the driver's silence", || {
        try_sink(&hasty).err().map(|it| it.message).filter(|it| it.contains("no media driver"))
    });
    driver.signal(libc::SIGKILL);
    assert_advises(&text, &["paused", "resume"], &["has stopped"]);
}

#[test]
fn a_channel_whose_port_is_wrong_is_not_blamed_on_its_host_name() {
    on_each_driver(json!({}), &[], |site| {
        for endpoint in ["127.0.0.1", "127.0.0.1:4000&mtu=1408", "127.0.0.1:70000"] {
            let config = with(&site.external(), json!({"channel": format!("aeron:udp?endpoint={endpoint}")}));
            let text = refusal(&config, Status::DriverRefused);
            assert_advises(&text, &["HOST:PORT", "joined by |"], &["host name", "(22)", "failed to parse"]);
        }
    });
}

#[test]
fn a_missing_archive_is_looked_for_where_the_configuration_says() {
    let site = Site::new();
    let text_for = |archive| {
        let config =
            json!({"mode": "ARCHIVE", "streamId": 1001, "archive": with(&archive, json!({"timeoutMillis": 50}))});
        refusal(&with(&site.embedded(), config), Status::ArchiveFailed)
    };
    assert_advises(&text_for(json!({})), &["aeronDirectoryName", "launchEmbeddedArchive"], &["controlResponseChannel"]);
    let remote = json!({"controlRequestChannel": udp(), "controlResponseChannel": ANY_PORT});
    assert_advises(&text_for(remote), &["--udp", "controlResponseChannel"], &["launchEmbeddedArchive"]);
}

#[test]
fn a_missing_recording_has_advice_for_each_cause() {
    let stream = SHARED.stream(SHORT_IPC);
    let text_for = |keys| refusal(&with(&reading_all(&stream, "CATCH_UP"), keys), Status::NoRecording);
    assert_advises(&text_for(json!({})), &["record: true", "awaitRecording"], &[]);

    let [purged, kept] = [0..1, 1..2].map(|numbers| record(&stream, numbers));
    let text = text_for(json!({"channel": udp()}));
    assert_advises(&text, &[&format!("recording {} (aeron:ipc", kept.id), "set channel"], &["aconn-"]);

    Operator::of(&stream).purge(purged.id);
    assert_advises(&text_for(json!({"recordingId": purged.id})), &["removed", "skipMissing"], &["record: true"]);
    let skipping = with(&reading_all(&stream, "ARCHIVE"), json!({"recordingId": purged.id, "skipMissing": true}));
    read_to(&mut source(&skipping), ACONN_EVENT_GAP);
}

#[test]
fn a_checkpoint_that_is_no_token_says_what_to_give() {
    let text_for = |text| {
        let config = json!({"mode": "ARCHIVE", "streamId": 1001, "checkpoint": text});
        refusal(&with(&Site::new().embedded(), config), Status::BadCheckpoint)
    };
    assert_mentions(&text_for(""), &["empty", "leave checkpoint out"]);
    assert_mentions(&text_for("orders.checkpoint"), &["token itself", "file"]);
}
