//! The `aconn` tool, run as its users run it.

mod archive;
mod check;
mod checkpoints;
mod cluster;
mod driver;
mod manual;
mod marks;
mod monitoring;
mod pipes;
mod purge;
mod replay;
mod replicate;
mod settings;
mod stat;
mod time;
mod watchers;
mod whole_messages;
