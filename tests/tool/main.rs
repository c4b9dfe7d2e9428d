//! The `aconn` tool, run as its users run it.

mod aliases;
mod archive;
mod check;
mod checkpoints;
mod cluster;
mod driver;
mod jsonl;
mod manual;
mod marks;
mod monitoring;
mod pipes;
mod purge;
mod rebase;
mod replay;
mod replicate;
mod sequencer;
mod settings;
mod stat;
mod streams;
mod time;
mod traces;
mod watchers;
mod whole_messages;
