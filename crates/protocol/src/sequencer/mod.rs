//! The sequencer's protocol: what sinks put into its log, the rule that says which of that counts, and the answers.
//!
//! The sequencer's service, which is in Java, and every source apply the same rule to the same log, and so agree with
//! no word between them. `vectors.txt` holds both to the same results. `docs/architecture.md` has the layouts.

mod envelope;
mod head;
mod reply;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod version;

pub use envelope::{Claim, Data, Envelope, Life, NO_VALUE, Record, Records, Sender};
pub use head::Kind;
pub use reply::{Answer, Reply, Verdict};
pub use snapshot::{snapshot_part, snapshot_parts};
pub use table::{Applied, Table};
pub use version::{APP_VERSION, VersionFault, check_app_version};
