//! The `aconn` tool, run as its users run it.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "archive")]
mod archive;
mod check;
#[cfg(feature = "archive")]
mod checkpoints;
mod cluster;
mod driver;
mod host_keys;
mod java_keys;
mod manual;
#[cfg(feature = "archive")]
mod marks;
#[cfg(feature = "archive")]
mod monitoring;
mod pipes;
#[cfg(feature = "archive")]
mod purge;
#[cfg(feature = "archive")]
mod replay;
#[cfg(feature = "archive")]
mod replicate;
mod run;
mod settings;
mod stat;
#[cfg(feature = "archive")]
mod time;
#[cfg(feature = "archive")]
mod whole_messages;
