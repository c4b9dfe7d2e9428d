//! SBE messages, decoded by their schema into JSON, Arrow and Parquet.
//!
//! `schema` turns XML into a `layout`. `Schema::decode` checks a whole payload against that, so that what writes JSON or
//! fills columns from the `Message` cannot fail halfway.

#![forbid(unsafe_code)]

mod arrow;
mod charset;
mod json;
mod layout;
mod limits;
mod message;
mod number;
mod parquet;
mod schema;
mod walk;

pub use arrow::{Decoder, Origin, TableId, Undecoded};
pub use arrow_array::RecordBatch;
pub use arrow_array::ffi_stream::FFI_ArrowArrayStream;
pub use arrow_schema::{ArrowError, SchemaRef as Columns};
pub use layout::Schema;
pub use message::Message;
pub use parquet::ParquetFile;
pub use schema::SchemaError;
pub use walk::Undecodable;

/// Batches in the form of Arrow's C stream interface. The consumer pulls them, on any thread.
pub fn c_stream(
    columns: Columns,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> FFI_ArrowArrayStream {
    FFI_ArrowArrayStream::new(Box::new(arrow_array::RecordBatchIterator::new(batches, columns)))
}
