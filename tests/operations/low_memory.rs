//! The host's process may allocate little more.

use crate::fixture::*;
use support::isolation::in_own_process;

const MIB: u64 = 1 << 20;
/// So that malloc has no reserve that it has mapped already, and gives back what is freed.
const FRUGAL: &[&str] = &["MALLOC_ARENA_MAX=1", "MALLOC_MMAP_THRESHOLD_=65536"];

#[derive(Clone, Copy)]
enum Limit {
    Heap,
    AddressSpace,
}

/// Runs `body` while the process can grow by only `headroom` bytes.
fn limited<T>(limit: Limit, headroom: u64, body: impl FnOnce() -> T) -> T {
    let (resource, field) = match limit {
        Limit::Heap => (libc::RLIMIT_DATA, "VmData:"),
        Limit::AddressSpace => (libc::RLIMIT_AS, "VmSize:"),
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib: u64 = status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the struct outlives the call.
    assert_eq!(unsafe { libc::getrlimit(resource, &raw mut before) }, 0);
    // SAFETY: the struct outlives the call.
    let set = |rlim_cur| assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur, ..before }) }, 0);
    set(kib * 1024 + headroom);
    let result = body();
    set(before.rlim_cur);
    result
}

fn cache_stops_reading_and_loses_nothing(length: usize) {
    let site = Site::new();
    let _driver = site.c_driver(json!({"ipcTermBufferLength": MIB}));
    let mut source = source(&with(&site.external(), json!({"cacheEventLog": true, "cacheLimitBytes": 1024 * MIB})));
    let (mut sink, total, mut sent) = (connected_sink(&site.external()), 13 * MIB / (length as u64 + 64), 0);
    // The test itself must allocate nothing once the cache has taken all there is.
    let payloads: Vec<_> = (0..total).map(|number| numbered(number, length)).collect();
    let mut feed = |sent: &mut u64| {
        while *sent < total && sink.try_offer(&payloads[*sent as usize]).is_ok() {
            *sent += 1;
        }
    };
    wait_until("the session", || poll(&mut source, 1).unwrap().is_empty() && source.metrics().session_count == 1);
    limited(Limit::Heap, 2 * MIB, || {
        let mut idle_rounds = 0;
        wait_until("the sink to be held back", || {
            let before = sent;
            (0..100).for_each(|_| assert_eq!(source.lend(&mut [Event::default(); 10]).unwrap().count(), 0));
            feed(&mut sent);
            idle_rounds = if sent == before { idle_rounds + 1 } else { 0 };
            idle_rounds == 100
        });
    });
    assert!(sent < total, "the limit had no effect");
    source.start_complete();
    let mut seen = Vec::new();
    wait_until("every message", || {
        feed(&mut sent);
        (0..100).for_each(|_| seen.extend(poll(&mut source, 100).unwrap()));
        messages(&seen).next_back().is_some_and(|last| last.number() == total - 1)
    });
    assert_numbers(&seen, 0..total);
}

#[test]
fn a_cache_of_long_messages_stops_reading_and_loses_nothing() {
    in_own_process(FRUGAL, || cache_stops_reading_and_loses_nothing(1000));
}

#[test]
fn a_cache_of_short_messages_stops_reading_and_loses_nothing() {
    in_own_process(FRUGAL, || cache_stops_reading_and_loses_nothing(8));
}

#[test]
fn a_fragmented_message_that_does_not_fit_is_skipped() {
    in_own_process(FRUGAL, || {
        let site = Site::new();
        let _driver = site.c_driver(json!({"ipcTermBufferLength": 64 * MIB}));
        let (mut source, mut sink) = (source(&site.external()), connected_sink(&site.external()));
        read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
        let long = numbered(1, 8 * MIB as usize);
        sink.send(0..1);
        sink.offer(&long).unwrap();
        sink.send(2..3);
        let seen = limited(Limit::Heap, 2 * MIB, || read_messages(&mut source, 2));
        assert_eq!((numbers(&seen), notices(&seen)), (vec![0, 2], vec![ACONN_EVENT_MESSAGE_SKIPPED]));
        assert_eq!((seen[1].value, source.metrics().skipped_count), (long.len() as i64, 1));

        sink.offer(&long).unwrap();
        assert_numbers(&read_messages(&mut source, 1), 1..2);
    });
}

#[test]
fn create_without_memory_is_a_status() {
    in_own_process(FRUGAL, || {
        let site = Site::new();
        let _driver = site.c_driver(json!({}));
        let hasty = json!({"driverTimeoutMillis": 500});
        let greedy = json!({
            "fragmentLimit": i32::MAX, "maxMessageBytes": i32::MAX, "copyPayloads": true,
            "cacheEventLog": true, "cacheLimitBytes": i64::MAX,
        });
        let (external, embedded) = (with(&site.external(), hasty.clone()), with(&Site::new().embedded(), hasty));
        // The test's own thread and log handler start with its first handle.
        drop(source(&external));
        let mut refusals = Vec::new();
        for limit in [Limit::Heap, Limit::AddressSpace] {
            for headroom in [MIB / 4, MIB, 3 * MIB] {
                limited(limit, headroom, || {
                    refusals.extend(try_source(&with(&external, greedy.clone())).err());
                    refusals.extend(try_sink(&with(&external, json!({"initialBufferCapacity": i32::MAX}))).err());
                    refusals.extend(try_sink(&embedded).err());
                });
            }
        }
        assert!(!refusals.is_empty(), "the limits had no effect");
        assert!(refusals.iter().all(|refusal| refusal.status != Status::Panic), "{refusals:#?}");
        let mut source = source(&site.external());
        connected_sink(&with(&site.external(), json!({"closeTimeoutMillis": 0}))).send(0..1);
        assert_numbers(&read_messages(&mut source, 1), 0..1);
    });
}
