//! The model against a world that knows every byte.

mod cases;
mod consumer;
mod doubts;
mod histories;
mod lives;
mod long_runs;
mod losses;
mod retention;
mod standbys;
mod tokens;
mod world;
