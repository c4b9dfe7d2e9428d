//! The `aconn` tool, run as its users run it.

#[path = "../support/mod.rs"]
mod support;

mod check;
#[cfg(feature = "archive")]
mod checkpoints;
mod driver;
mod java_keys;
mod manual;
mod pipes;
#[cfg(feature = "archive")]
mod replay;
mod run;
mod settings;
mod stat;
