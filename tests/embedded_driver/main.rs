//! The embedded driver under strain, beside other drivers and among other users.
//!
//! The tests of a second user need root, or else `unshare --map-auto`.

mod limits;
mod neighbours;
mod privacy;
mod proof_of_death;
mod resolvers;

const THREADING_MODES: [&str; 3] = ["SHARED", "SHARED_NETWORK", "DEDICATED"];
