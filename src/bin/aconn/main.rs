//! The `aconn` tool: `aconn driver --config FILE` runs a media driver until it is signalled.

use aeron_connector::aeron::{EmbeddedDriver, default_directory};
use aeron_connector::config::SourceConfig;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args().nth(3).ok_or("usage: aconn driver --config FILE")?;
    let connection = SourceConfig::from_json(std::fs::read(file)?)?.connection();
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, stop.clone())?;
    let directory = connection.directory.unwrap_or_else(default_directory);
    let _driver =
        EmbeddedDriver::acquire(Some(&directory), &connection.embedded.unwrap_or_default(), connection.driver_timeout)?;
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Ok(())
}
