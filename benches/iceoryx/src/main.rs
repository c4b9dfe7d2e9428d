//! iceoryx2 as a peer. It takes the same lines as the native worker, for the kinds `throughput` and `rtt`.

use anyhow::{Result, bail, ensure};
use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
use iceoryx2::prelude::*;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(20);
/// Before round trips, as in the other workers.
const SETTLING: Duration = Duration::from_millis(150);
/// The receiver's queue holds about this much, which stays in cache.
const QUEUE_BYTES: usize = 1 << 20;

/// Publishes on one stream and subscribes to the other.
struct End {
    publisher: Publisher<ipc::Service, [u8], ()>,
    subscriber: Subscriber<ipc::Service, [u8], ()>,
    payload: Vec<u8>,
    sent: u64,
    received: u64,
    _node: Node<ipc::Service>,
}

impl End {
    fn open(stream_id: usize, side: usize, size: usize, both_open: &Barrier) -> Result<Self> {
        core_affinity::set_for_current(core_affinity::CoreId { id: side });
        let node = NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled).create::<ipc::Service>()?;
        let service = |stream_id: usize| -> Result<_> {
            let name = format!("aconn-bench/{}/{stream_id}", std::process::id()).as_str().try_into()?;
            let builder = node.service_builder(&name).publish_subscribe::<[u8]>().max_publishers(1).max_subscribers(1);
            let builder = builder.subscriber_max_buffer_size((QUEUE_BYTES / size).min(4096)).history_size(0);
            Ok(builder.enable_safe_overflow(false).open_or_create()?)
        };
        let subscriber = service(stream_id + side)?.subscriber_builder().create()?;
        both_open.wait();
        let publisher = service(stream_id + 1 - side)?.publisher_builder().initial_max_slice_len(size).create()?;
        both_open.wait();
        Ok(Self { publisher, subscriber, payload: vec![b'x'; size], sent: 0, received: 0, _node: node })
    }

    fn send(&mut self) -> Result<()> {
        self.payload[..8].copy_from_slice(&self.sent.to_le_bytes());
        let recipients =
            self.publisher.loan_slice_uninit(self.payload.len())?.write_from_slice(&self.payload).send()?;
        // A send to a full queue can succeed and reach nobody. The next then has the same number.
        self.sent += recipients as u64;
        Ok(())
    }

    fn receive(&mut self) -> Result<bool> {
        let Some(sample) = self.subscriber.receive()? else { return Ok(false) };
        let mut words = sample.chunks(64).filter_map(|line| line.first_chunk()).map(|word| u64::from_le_bytes(*word));
        ensure!(words.next() == Some(self.received), "messages were lost or out of order");
        std::hint::black_box(words.fold(0, u64::wrapping_add));
        self.received += 1;
        Ok(true)
    }

    fn receive_for(&mut self, time: Duration) -> Result<f64> {
        let (before, began) = (self.received, Instant::now());
        while began.elapsed() < time {
            (0..64).try_for_each(|_| self.receive().map(drop))?;
        }
        Ok((self.received - before) as f64 / began.elapsed().as_secs_f64())
    }

    fn time_round_trips(&mut self, time: Duration, pace: Duration) -> Result<String> {
        let mut nanos = hdrhistogram::Histogram::<u64>::new_with_max(60_000_000_000, 3)?;
        let (mut due, warm) = (Instant::now(), Instant::now() + SETTLING);
        while Instant::now() < warm + time {
            due = if !pace.is_zero() && due >= warm { due + pace } else { Instant::now() };
            while Instant::now() < due {}
            self.send()?;
            while !self.receive()? {
                ensure!(due.elapsed().as_secs() < 30, "no answer");
            }
            nanos.record_n(due.elapsed().as_nanos() as u64, (due >= warm).into())?;
        }
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| nanos.value_at_quantile(quantile));
        Ok(format!(r#"{{"p50": {p50}, "p99": {p99}, "p999": {p999}}}"#))
    }
}

fn run(kind: &str, size: usize, time: Duration, stream_id: usize, pace: Duration) -> Result<String> {
    let (both_open, should_stop) = (Barrier::new(2), AtomicBool::new(false));
    thread::scope(|scope| {
        let far = scope.spawn(|| -> Result<()> {
            let mut end = End::open(stream_id, 1, size, &both_open)?;
            while !should_stop.load(Relaxed) {
                if kind == "throughput" || end.receive()? {
                    end.send()?;
                }
            }
            Ok(())
        });
        let mut end = End::open(stream_id, 0, size, &both_open)?;
        let result = match kind {
            "throughput" => end
                .receive_for(WARM_UP)
                .and_then(|_| end.receive_for(time))
                .map(|rate| format!(r#"{{"rate": {rate}}}"#)),
            _ => end.time_round_trips(time, pace),
        };
        should_stop.store(true, Relaxed);
        // The sender may be waiting for room.
        while !far.is_finished() {
            _ = end.receive();
        }
        far.join().expect("the far end does not panic").and(result)
    })
}

fn main() -> Result<()> {
    set_log_level(LogLevel::Error);
    for line in std::io::stdin().lines() {
        let line = line?;
        let [_, kind, size, millis, stream_id, _, _, pace] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("bad run: {line}")
        };
        let (time, pace) = (Duration::from_millis(millis.parse()?), Duration::from_nanos(pace.parse()?));
        println!("{}", run(kind, size.parse()?, time, stream_id.parse()?, pace)?);
    }
    Ok(())
}
