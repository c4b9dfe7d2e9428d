//! The disk's own limits. It writes as an Archive does: onwards through a sparse file, with a sync after each write.

use super::timing::{self, Outlet};
use crate::bench::figures::Figures;
use crate::bench::task::{DISK_BLOCK, SHORT};
use crate::failure::{Exit, Failure, Result};
use aconn_base::os::free_bytes;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64;

pub const FRAME_HEADER: usize = 32;
const ROW_BYTES: u64 = 256 << 20;

/// The most that one row may write, so that a run does not fill a disk that others use.
pub fn row_bytes(directory: &Path) -> u64 {
    free_bytes(directory).map_or(ROW_BYTES, |free| ROW_BYTES.min(free / 8))
}

/// Bytes that a file system cannot compress.
pub fn noise(length: usize) -> Vec<u8> {
    (0..length.div_ceil(8)).flat_map(|index| xxh3_64(&index.to_le_bytes()).to_le_bytes()).take(length).collect()
}

struct Segment {
    file: File,
    block: Vec<u8>,
}

fn cannot_write(error: io::Error) -> Failure {
    Exit::Failed.because(format_args!("cannot write to the disk: {error}"))
}

impl Outlet for Segment {
    fn send_some(&mut self, length: usize) -> Result<u64> {
        self.file.write_all(&self.block[..length]).and_then(|()| self.file.sync_data()).map_err(cannot_write)?;
        Ok(1)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

pub fn measure(directory: &Path, row_length: Duration) -> Result<Figures> {
    let file = File::create(directory.join("segment")).map_err(cannot_write)?;
    file.set_len(2 * ROW_BYTES).map_err(cannot_write)?;
    let mut segment = Segment { file, block: noise(DISK_BLOCK) };
    let latency = timing::latency(row_length, || segment.send_some(FRAME_HEADER + SHORT).map(drop))?;
    let blocks = timing::throughput(&mut segment, DISK_BLOCK, row_length, row_bytes(directory) / DISK_BLOCK as u64)?;
    Ok(Figures { latency, throughput: vec![blocks], retransmits: 0 })
}
