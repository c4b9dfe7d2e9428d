//! SBE messages as JSON, Arrow and Parquet. Python's tests read the tables and the files with other libraries.

mod decoding;
mod fixture;
mod generated;
mod oracle;
mod schemas;
mod tool;
