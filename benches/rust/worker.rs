//! Rust's sends against its plain offers. It reads one run per line, as the native worker does, and prints its rate.

use aeron_connector::{AsyncSink, Result, Sink, SinkConfig, Source, SourceConfig};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const IN_FLIGHT: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(30);

/// Numbered payloads, until the time is up.
struct Messages {
    payload: Vec<u8>,
    count: u64,
    began: Instant,
    duration: Duration,
}

impl Messages {
    #[inline]
    fn next(&mut self) -> Option<&[u8]> {
        if self.count.is_multiple_of(256) && self.began.elapsed() > self.duration {
            return None;
        }
        self.payload[..8].copy_from_slice(&self.count.to_le_bytes());
        self.count += 1;
        Some(&self.payload)
    }

    fn rate(&self) -> f64 {
        self.count as f64 / self.began.elapsed().as_secs_f64()
    }
}

fn on_a_thread(config: &SinkConfig, sends: bool, messages: &mut Messages) -> Result<f64> {
    let (mut sink, mut open) = (Sink::open(config)?, VecDeque::with_capacity(IN_FLIGHT));
    sink.await_connected(PATIENCE)?;
    messages.began = Instant::now();
    while let Some(payload) = messages.next() {
        if !sends {
            sink.offer(payload)?;
            continue;
        }
        open.push_back(sink.send(payload)?);
        if open.len() == IN_FLIGHT {
            open.pop_front().map(|oldest| oldest.wait(PATIENCE)).transpose()?;
        }
    }
    open.into_iter().try_for_each(|delivery| delivery.wait(PATIENCE).map(drop))?;
    sink.flush(PATIENCE)?;
    Ok(messages.rate())
}

async fn on_tokio(config: &SinkConfig, sends: bool, messages: &mut Messages) -> Result<f64> {
    let (mut sink, mut open) = (AsyncSink::open(config).await?, VecDeque::with_capacity(IN_FLIGHT));
    sink.await_connected(PATIENCE).await?;
    messages.began = Instant::now();
    while let Some(payload) = messages.next() {
        if !sends {
            sink.offer(payload).await?;
            continue;
        }
        open.push_back(sink.send(payload).await?);
        if open.len() == IN_FLIGHT
            && let Some(oldest) = open.pop_front()
        {
            oldest.await?;
        }
    }
    for delivery in open {
        delivery.await?;
    }
    sink.flush(PATIENCE).await?;
    let rate = messages.rate();
    sink.close().await.map(|()| rate)
}

/// Returns how many messages it has read, in their order.
fn read(mut source: Source, should_stop: &AtomicBool) -> Result<u64> {
    let mut count = 0_u64;
    while !should_stop.load(Relaxed) {
        let events = source.poll()?;
        if events.len() == 0 {
            std::thread::yield_now();
        }
        for event in events.filter(|event| event.is_message()) {
            assert_eq!(event.payload()[..8], count.to_le_bytes(), "messages were lost or out of order");
            count += 1;
        }
    }
    Ok(count)
}

fn main() -> Result<()> {
    let directory = std::env::args().nth(1).expect("usage: bench-worker AERON_DIR");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    for line in std::io::stdin().lines().map_while(|line| line.ok()) {
        let [subject, kind, size, millis, stream_id, channel, ..] = Vec::from_iter(line.split(' '))[..] else {
            panic!("bad run: {line}")
        };
        let number = |word: &str| word.parse::<u32>().expect("a number");
        let stream_id = number(stream_id) as i32;
        let source = SourceConfig::new().aeron_directory_name(&directory).channel(channel).stream_id(stream_id);
        let source = Source::open(&source.binary_mode(true).fragment_limit(256))?;
        let sink = SinkConfig::new().aeron_directory_name(&directory).channel(channel).stream_id(stream_id);
        let (payload, duration) = (vec![b'x'; number(size) as usize], Duration::from_millis(number(millis).into()));
        let (mut messages, should_stop) =
            (Messages { payload, count: 0, began: Instant::now(), duration }, false.into());
        let (rate, count) = std::thread::scope(|scope| {
            let (reader, sends) = (scope.spawn(|| read(source, &should_stop)), subject == "aconn-send");
            let rate = match kind {
                "send-on-tokio" => runtime.block_on(on_tokio(&sink, sends, &mut messages)),
                _ => on_a_thread(&sink, sends, &mut messages),
            };
            should_stop.store(true, Relaxed);
            (rate, reader.join().expect("the reader"))
        });
        let rate = rate?;
        assert_eq!(count?, messages.count);
        println!(r#"{{"rate": {rate:.0}}}"#);
    }
    Ok(())
}
