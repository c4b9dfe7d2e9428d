//! What it takes to read a Cluster's log: the query that says where a member keeps it, and the entries that it holds.

mod entry;
mod query;

pub use entry::{Entry, EntryKind, SnapshotMarker, TimeUnit};
pub use query::{MemberState, Queries, Query};
