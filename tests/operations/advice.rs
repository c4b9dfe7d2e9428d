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
