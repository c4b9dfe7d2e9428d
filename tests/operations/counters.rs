//! A driver runs out of counters part-way through linking a session to its sources.

use crate::fixture::*;

const SOURCES: usize = 30;

/// Takes all but about `spare` of the driver's counters, until the result is dropped.
fn leave_counters(site: &Site, spare: usize) -> AeronClient {
    let [reserve, taker] = [(); 2].map(|()| AeronClient::connect(site.directory()));
    assert_eq!(reserve.take_counters(spare), spare);
    wait_until("the counters to run out", || taker.take_counters(200) < 200);
    drop(reserve);
    wait_until("the driver to reuse those that were freed", || taker.take_counters(1) == 1);
    taker
}

fn each_source_gets_the_message_or_a_gap(site: &Site, channel: &str, spare: usize) {
    let stream = with(&site.external(), json!({"channel": channel}));
    let mut sources: Vec<_> = (0..SOURCES).map(|_| source(&stream)).collect();
    let _taken = leave_counters(site, spare);

    let mut sink = match try_sink(&stream) {
        Ok(sink) => sink,
        Err(refusal) => return assert_mentions(&refusal.message, &["counter"]),
    };
    if sink.await_connected(Duration::from_secs(3)).is_err() {
        // No source was linked, and nothing can be accepted.
        return assert_eq!(sink.try_offer(b"refused"), Err(Status::NotConnected));
    }
    sink.send(0..1);
    let mut is_told = [false; SOURCES];
    wait_until("each source to get the message or a GAP, or the flush to fail", || {
        for (source, is_told) in sources.iter_mut().zip(&mut is_told) {
            let is_telling = |seen: &Seen| seen.is_message() || (seen.kind, seen.value) == (ACONN_EVENT_GAP, -1);
            *is_told |= poll(source, 10).unwrap().iter().any(is_telling);
        }
        is_told == [true; SOURCES] || sink.flush(Duration::ZERO).is_err_and(|status| !status.is_retry())
    });
}

const FEW: &[&str] = &["-Daeron.counters.buffer.length=1m"];

#[test]
fn an_ipc_session_that_reaches_only_some_sources_is_reported() {
    on_each_driver(json!({}), FEW, |site| each_source_gets_the_message_or_a_gap(site, SHORT_IPC, 22));
}

#[test]
fn a_udp_session_that_reaches_only_some_sources_is_reported() {
    on_each_driver(json!({}), FEW, |site| each_source_gets_the_message_or_a_gap(site, &short_udp(), 35));
}
