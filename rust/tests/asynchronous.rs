//! The handles for Tokio. Each test has a runtime with one thread, so a call that blocked it would never end.

mod support;

use aeron_connector::*;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;
use support::{PATIENCE, receipt_threads};

fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, test).await }).unwrap();
}

/// Its sink waits for longer than any test.
async fn pair(stream_id: i32) -> (AsyncSink, AsyncSource) {
    let source = SourceConfig::new().stream_id(stream_id).launch_embedded_driver(true);
    let mut source = AsyncSource::open(&source).await.unwrap();
    let sink = SinkConfig::new().stream_id(stream_id).launch_embedded_driver(true).channel("aeron:ipc?term-length=64k");
    let sink = sink.close_timeout_millis(120_000).offer_timeout_nanos(120_000_000_000);
    let mut sink = AsyncSink::open(&sink).await.unwrap();
    sink.await_connected(PATIENCE).await.unwrap();
    assert_eq!(source.next().await.unwrap().unwrap().kind(), EventKind::SessionJoined);
    (sink, source)
}

/// Polls it once, and cancels it if that was not enough.
async fn once<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    std::future::poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Poll::Ready(None),
    })
    .await
}

async fn payload(source: &mut AsyncSource) -> Vec<u8> {
    source.next().await.unwrap().unwrap().into_payload()
}

#[test]
fn offers_and_reads_that_are_cancelled_at_every_turn_lose_and_repeat_nothing() {
    run(async {
        let (mut sink, mut source) = pair(1).await;
        let (mut sent, mut read) = (0_u32, 0_u32);
        while read < 5000 {
            while let Some(offered) = once(sink.offer(&sent.to_le_bytes())).await {
                sent += offered.map(|_| 1).unwrap();
            }
            tokio::task::yield_now().await;
            while let Some(event) = once(source.next()).await {
                assert_eq!(event.unwrap().unwrap().payload(), read.to_le_bytes());
                read += 1;
            }
            tokio::task::yield_now().await;
        }
        assert_eq!((sink.metrics().published_count, sink.metrics().dropped_count), (sent.into(), 0));
    });
}

#[test]
fn a_cancelled_flush_leaves_its_loss_and_each_clone_hears_of_its_own() {
    run(async {
        let (mut sink, mut source) = pair(2).await;
        let (mut lucky, mut other) = (sink.clone(), sink.clone());
        lucky.offer(b"read").await.unwrap();
        assert_eq!(payload(&mut source).await, b"read");
        sink.offer(b"lost").await.unwrap();
        other.offer(b"lost").await.unwrap();
        let mut flushing = Box::pin(sink.flush(PATIENCE));
        assert!(once(&mut flushing).await.is_none());
        source.close().await;
        assert_eq!(lucky.await_receipt(other.receipt(), PATIENCE).await.unwrap_err().kind(), ErrorKind::DataLost);
        drop(flushing);
        for clone in [&mut other, &mut sink] {
            assert_eq!(clone.flush(PATIENCE).await.unwrap_err().kind(), ErrorKind::DataLost);
            clone.flush(PATIENCE).await.unwrap();
        }
        lucky.flush(PATIENCE).await.unwrap();
    });
}

#[test]
fn a_flush_does_not_wait_for_what_other_clones_offer_later() {
    run(async {
        let (mut sink, mut source) = pair(3).await;
        let mut other = sink.clone();
        sink.offer(b"own").await.unwrap();
        let mut flushing = pin!(sink.flush(PATIENCE));
        assert!(once(&mut flushing).await.is_none());
        assert_eq!(payload(&mut source).await, b"own");
        other.offer(b"later").await.unwrap();
        flushing.await.unwrap();
        assert_eq!(other.flush(Duration::ZERO).await.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_close_and_a_drop_drain_without_blocking_and_no_sink_has_a_thread() {
    run(async {
        let (mut pairs, mut deliveries) = (Vec::new(), Vec::new());
        for stream_id in 10..14 {
            let (mut sink, source) = pair(stream_id).await;
            deliveries.push(tokio::spawn(sink.send(b"late").await.unwrap()));
            pairs.push((sink, source));
        }
        tokio::task::yield_now().await;
        assert!(receipt_threads() <= 2, "one may be ending as the next begins");
        for (index, (sink, mut source)) in pairs.into_iter().enumerate() {
            if index % 2 == 0 {
                let mut clone = sink.clone();
                assert!(once(sink.close()).await.is_none());
                assert_eq!(clone.offer(b"closed").await.unwrap_err().kind(), ErrorKind::InvalidState);
            } else {
                drop(sink);
            }
            assert_eq!(payload(&mut source).await, b"late");
        }
        for delivery in deliveries {
            delivery.await.unwrap().unwrap();
        }
    });
}

#[test]
fn what_a_dropped_stream_never_gave_does_not_count_as_read() {
    run(async {
        let (mut sink, mut source) = pair(4).await;
        sink.offer(b"given").await.unwrap();
        let left = sink.send(b"left").await.unwrap();
        assert_eq!(payload(&mut source).await, b"given");
        drop(source);
        assert_eq!(left.await.unwrap_err().kind(), ErrorKind::DataLost);
    });
}

#[test]
fn a_token_before_the_last_event_is_refused_once_a_poll_has_passed_that_event() {
    run(async {
        let (_sink, mut source) = pair(5).await;
        // A live source has no token, but it gets as far as saying so.
        assert!(source.checkpoint_before_last().unwrap_err().to_string().contains("LIVE"));
        assert!(once(source.next()).await.is_none());
        assert!(source.checkpoint_before_last().unwrap_err().to_string().contains("polled since its last event"));
    });
}

#[test]
fn every_future_can_move_between_threads() {
    run(async {
        let task = tokio::spawn(async {
            let (mut sink, mut source) = pair(6).await;
            sink.offer(b"offered").await?;
            let delivery = sink.send(b"sent").await?;
            assert_eq!([payload(&mut source).await, payload(&mut source).await], [&b"offered"[..], b"sent"]);
            delivery.await?;
            sink.await_receipt(sink.receipt(), PATIENCE).await?;
            sink.flush(PATIENCE).await?;
            source.close().await;
            sink.close().await
        });
        task.await.unwrap().unwrap();
    });
}
