//! Sends two messages over shared memory, and reads them back.

use aeron_connector::{Result, Sink, SinkConfig, Source, SourceConfig};
use std::time::Duration;

fn main() -> Result<()> {
    let patience = Duration::from_secs(30);
    let mut source = Source::open(&SourceConfig::new().stream_id(1001).launch_embedded_driver(true))?;
    let mut sink = Sink::open(&SinkConfig::new().stream_id(1001).launch_embedded_driver(true))?;
    sink.await_connected(patience)?;
    sink.offer(b"hello")?;
    sink.offer(b"world")?;

    let mut count = 0;
    while count < 2 && source.wait(patience)? {
        for event in source.poll()?.filter(|event| event.is_message()) {
            println!("{}", String::from_utf8_lossy(event.payload()));
            count += 1;
        }
    }
    drop(source);
    sink.close()
}
