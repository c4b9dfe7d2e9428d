//! What `aconn archive` promises with its default settings. Some tests need `unshare --map-root-user`.

mod durability;
mod fixture;
mod health;
mod launcher;
mod lost_files;
mod occupancy;
mod privacy;
mod refusal;
mod removal;
mod waking;
