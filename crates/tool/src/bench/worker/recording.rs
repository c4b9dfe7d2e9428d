//! A sink that an Archive records. A replay then shows that the Archive has every message.

use super::disk::{FRAME_HEADER, row_bytes};
use super::handles::{Receiver, Sender, check_all_arrived, keys};
use super::timing::{self, Outlet};
use crate::bench::figures::Figures;
use crate::bench::task::Stage;
use crate::failure::Result;
use std::path::Path;
use std::time::Duration;

const STREAM_ID: i32 = 1001;
/// A slow disk is a figure and no failure, so only the stage's own limit ends a wait.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(600);

struct Recorder(Sender);

impl Outlet for Recorder {
    fn send_some(&mut self, message_length: usize) -> Result<u64> {
        self.0.send_batch(message_length, || Ok(()))
    }

    fn settle(&mut self) -> Result<()> {
        self.0.flush(FLUSH_TIMEOUT)
    }
}

pub fn measure(stage: Stage, driver_directory: &str, directory: &Path, row_length: Duration) -> Result<Figures> {
    let stream_with = |key: &str, value| {
        let mut keys = keys(driver_directory, "aeron:ipc", STREAM_ID);
        keys.insert(key.to_owned(), value);
        keys
    };
    let mut recorder = Recorder(Sender::create(&stream_with("record", true.into()))?);
    let latency = timing::latency(row_length, || recorder.0.send(false, || Ok(())).and_then(|()| recorder.settle()))?;
    let mut throughput = Vec::new();
    for &length in stage.throughput_lengths() {
        let most = row_bytes(directory) / (FRAME_HEADER + length) as u64;
        throughput.push(timing::throughput(&mut recorder, length, row_length, most)?);
    }

    let mut replay = Receiver::create(stream_with("mode", "ARCHIVE".into()))?;
    while !replay.receive()?.is_end_of_replay {}
    check_all_arrived(recorder.0.sent, replay.received)?;
    Ok(Figures { latency, throughput, retransmits: 0 })
}
