//! What every scenario shares: scripts, the world that they run in, verdicts, shrinking, and the runs of the tests.

mod dice;
mod runner;
mod script;
mod shrink;
mod stored;
mod verdict;
mod world;

pub use dice::Dice;
pub use runner::{Scenario, run, run_seeds};
pub use script::{Fault, FaultKind, Script, Setup};
pub use stored::is_expected_to_fail;
pub use verdict::Verdict;
pub use world::{Actor, Directory, Host, Inflicted, Millis, World};

pub(crate) use script::fault_kinds;
pub(crate) use verdict::{fail, require};
