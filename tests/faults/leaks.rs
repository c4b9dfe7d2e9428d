//! Descriptors, threads, mappings and memory stay flat.

use std::fs;
use support::isolation::in_own_process;
use support::streams::*;
use support::*;

/// Without these, the C library's arenas and caches would look like growth.
const ONE_HEAP: &[&str] = &["GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"];

#[derive(Debug)]
struct Usage {
    descriptors: usize,
    threads: usize,
    mappings: usize,
    heap_bytes: usize,
}

impl Usage {
    fn now() -> Self {
        let entries = |path| fs::read_dir(path).unwrap().count();
        // SAFETY: it only reads the allocator's totals.
        let heap = unsafe { libc::mallinfo2() };
        Self {
            descriptors: entries("/proc/self/fd"),
            threads: entries("/proc/self/task"),
            mappings: fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
            heap_bytes: heap.uordblks + heap.hblkhd,
        }
    }

    /// The slack is for the C library's cache of stacks, and a source's record of sessions that broke off.
    fn is_within(&self, before: &Self) -> bool {
        self.descriptors <= before.descriptors
            && self.threads <= before.threads
            && self.mappings <= before.mappings + 4
            && self.heap_bytes <= before.heap_bytes + (16 << 10)
    }
}

fn assert_flat(cycles: usize, mut cycle: impl FnMut()) {
    (0..5).for_each(|_| cycle());
    // The tests' own handler keeps every line.
    aconn_base::logging::set_max_level(None);
    let before = Usage::now();
    (0..cycles).for_each(|_| cycle());
    println!("before {before:?}\nafter {:?}", Usage::now());
    wait_until("usage to settle", || Usage::now().is_within(&before));
}

fn create_and_close(config: &Value) {
    let mut sink = sink(config);
    let mut source = source(config);
    assert_carries(&mut sink, &mut source, 0..1);
    sink.close().unwrap();
}

#[test]
fn a_thousand_creates_and_closes() {
    in_own_process(ONE_HEAP, || {
        let site = Site::new();
        let _driver = site.c_driver(json!({"ipcTermBufferLength": 65536}));
        assert_flat(1000, || create_and_close(&site.external()));
    });
}

#[test]
fn fifty_embedded_drivers() {
    let config = json!({"launchEmbeddedDriver": true, "channel": udp(), "driver": {"lingerMillis": 0}});
    in_own_process(ONE_HEAP, || assert_flat(50, || create_and_close(&config)));
}

#[test]
fn a_hundred_reconnects() {
    in_own_process(ONE_HEAP, || {
        let site = Site::new();
        let start = || site.c_driver(json!({"ipcTermBufferLength": 65536}));
        let mut driver = Some(start());
        let (mut source, mut sink) = pair(&site.external());
        assert_flat(100, || {
            crash(&site, driver.take().unwrap());
            await_outage(&mut sink);
            driver = Some(start());
            assert_carries(&mut sink, &mut source, 0..1);
        });
        assert!(sink.metrics().reconnect_count >= 105 && source.metrics().reconnect_count >= 105);
    });
}

#[test]
fn fifty_recordings_and_replays() {
    in_own_process(ONE_HEAP, || {
        let site = Site::new();
        let _archive = site.archive(&["-Daeron.ipc.term.buffer.length=64k"]);
        assert_flat(50, || {
            let mut sink = sink(&with(&site.external(), json!({"record": true})));
            let mut source = source(&with(&site.external(), json!({"mode": "CATCH_UP"})));
            assert_carries(&mut sink, &mut source, 0..1);
            sink.close().unwrap();
        });
    });
}
