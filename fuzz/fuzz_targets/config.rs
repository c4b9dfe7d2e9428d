//! Any text is a configuration or a clear refusal, and an accepted channel survives being written out.

#![no_main]

use aconn_base::config::{ClusterConfig, SinkConfig, SourceConfig};
use aconn_base::error::Status;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let source = SourceConfig::from_json(json).map(|config| config.connection());
    let sink = SinkConfig::from_json(json).map(|config| config.connection());
    let cluster = ClusterConfig::from_json(json).map(|config| config.source().connection());
    for outcome in [source, sink, cluster] {
        match outcome {
            Ok(connection) => assert_eq!(connection.channel.to_string().parse(), Ok(connection.channel)),
            Err(error) => assert!(error.status == Status::InvalidConfig && !error.message.is_empty()),
        }
    }
});
