//! What operators and ordinary deployments do to the library, seen through its C ABI, at Aeron's default limits.

mod advice;
mod archive_outage;
mod channels;
mod counters;
mod damaged_files;
mod dead_consumer;
mod driver_defaults;
mod failover;
mod fixture;
mod forks;
mod holes;
mod independence;
mod low_memory;
mod never_polled;
mod old_drivers;
mod pinned_sessions;
mod ranges;
mod rejected_images;
mod remote_archives;
mod removed_data;
mod replay_limit;
mod restarts;
mod rewritten_data;
mod stale_checkpoints;
