//! Sends two messages on Tokio, reads them back, and learns that they arrived.

use aeron_connector::{AsyncSink, AsyncSource, Result, SinkConfig, SourceConfig};
use std::time::Duration;

async fn run() -> Result<()> {
    let mut source = AsyncSource::open(&SourceConfig::new().stream_id(1001).launch_embedded_driver(true)).await?;
    let mut sink = AsyncSink::open(&SinkConfig::new().stream_id(1001).launch_embedded_driver(true)).await?;
    sink.await_connected(Duration::from_secs(30)).await?;
    let deliveries = [sink.send(b"hello").await?, sink.send(b"world").await?];

    while let Some(event) = source.next().await.transpose()? {
        if event.is_message() {
            println!("{}", String::from_utf8_lossy(event.payload()));
        }
        if event.payload() == b"world" {
            break;
        }
    }
    for delivery in deliveries {
        delivery.await?;
    }
    sink.close().await
}

fn main() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(run())
}
