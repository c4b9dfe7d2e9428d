//! One table, written as Parquet.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use std::fs::File;
use std::io;

/// A row group is held in memory until it has this many rows, or this many bytes.
const ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetFile(ArrowWriter<File>);

/// A full disk is reported in the system's own words.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => io::Error::other(inner),
        other => io::Error::other(other),
    }
}

impl ParquetFile {
    pub fn new(file: File, columns: SchemaRef) -> io::Result<Self> {
        // What describes each page would stay in memory until the end, and so grow with the file.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        ArrowWriter::try_new(file, columns, Some(properties.build())).map(Self).map_err(cause)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.0.write(batch).map_err(cause)?;
        if self.0.in_progress_rows() >= ROW_GROUP_ROWS || self.0.memory_size() >= ROW_GROUP_BYTES {
            self.0.flush().map_err(cause)?;
        }
        Ok(())
    }

    /// Completes the file, and waits until it is on the disk.
    pub fn finish(self) -> io::Result<()> {
        self.0.into_inner().map_err(cause)?.sync_all()
    }
}
