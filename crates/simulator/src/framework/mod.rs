//! What every scenario shares: scripts, the world that they run in, verdicts, shrinking, and the runs of the tests.

mod dice;
mod runner;
mod script;
mod shrink;
mod stored;
mod time;
mod verdict;
mod world;

pub use dice::Dice;
pub use runner::{Scenario, report, run, run_seeds, survey};
pub use script::{Fault, FaultKind, Script, Setup};
pub use stored::{check_expected_failures, check_kept_scripts, load};
pub use time::Millis;
pub use verdict::Verdict;
pub use world::{Actor, Directory, Inflicted, World};

pub(crate) use script::fault_kinds;
pub(crate) use verdict::{fail, require};
