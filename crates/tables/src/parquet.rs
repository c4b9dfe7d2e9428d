//! One table, written as Parquet.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// A row group is held in memory until it has this many rows, or this many bytes.
const ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 32 << 20;

pub struct ParquetFile {
    writer: ArrowWriter<File>,
    leaf_count: usize,
}

/// A full disk is reported in the system's own words.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => io::Error::other(inner),
        other => io::Error::other(other),
    }
}

impl ParquetFile {
    /// The file must be open for reading too.
    pub fn new(file: File, columns: SchemaRef) -> io::Result<Self> {
        // What describes each page would stay in memory until the end, and so grow with the file.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // Floats get no minimum and maximum, which would be by an order that `use_classic_order` takes back.
        let leaves = ArrowSchemaConverter::new().convert(&columns).map_err(cause)?;
        for float in leaves.columns().iter().filter(|leaf| matches!(leaf.physical_type(), Type::FLOAT | Type::DOUBLE)) {
            properties = properties.set_column_statistics_enabled(float.path().clone(), EnabledStatistics::None);
        }
        let writer = ArrowWriter::try_new(file, columns, Some(properties.build())).map_err(cause)?;
        Ok(Self { writer, leaf_count: leaves.num_columns() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.writer.write(batch).map_err(cause)?;
        if self.writer.in_progress_rows() >= ROW_GROUP_ROWS || self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush().map_err(cause)?;
        }
        Ok(())
    }

    /// Completes the file, and waits until it is on the disk.
    pub fn finish(self) -> io::Result<()> {
        let file = self.writer.into_inner().map_err(cause)?;
        use_classic_order(&file, self.leaf_count)?;
        file.sync_all()
    }
}

/// The writer always declares floats to be in IEEE 754's total order. That is new in Parquet, and Polars 1.34 refuses a
/// whole file that has it. The orders are the footer's last field, in Thrift's compact form, with one for each leaf.
fn use_classic_order(file: &File, leaf_count: usize) -> io::Result<()> {
    const CLASSIC: [u8; 3] = [0x1C, 0, 0];
    const TOTAL: [u8; 3] = [0x2C, 0, 0];
    /// The byte that ends the footer, its length, and "PAR1".
    const TAIL_LENGTH: usize = 9;
    let mut orders = CLASSIC.repeat(leaf_count);
    let start = file.metadata()?.len() - (orders.len() + TAIL_LENGTH) as u64;
    file.read_exact_at(&mut orders, start)?;
    if !orders.chunks(CLASSIC.len()).all(|order| order == CLASSIC || order == TOTAL) {
        return Err(io::Error::other("the Parquet writer's footer does not end with the order of each column"));
    }
    file.write_all_at(&CLASSIC.repeat(leaf_count), start)
}
