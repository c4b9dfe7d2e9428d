//! Why a source cannot go on with a Cluster's log. Each finishes the source.

use aconn_base::error::{Error, Status};
use aconn_base::ids::{EpochNanos, MemberId, Position};
use std::fmt::Display;

const SKIP: &str = "To go on past a GAP, set skipMissing";

pub(super) fn bad_checkpoint(cause: impl Display) -> Error {
    Status::BadCheckpoint.because(format!("cannot resume from the checkpoint: {cause}"))
}

fn other_log(sign: impl Display) -> Error {
    Status::BadCheckpoint.because(format!(
        "this is not the log that was read before: {sign}. The cluster was rebuilt or restored, or is another one. To \
         read it from its start, give no checkpoint"
    ))
}

pub(super) fn other_entry(position: Position) -> Error {
    other_log(format_args!("it holds another entry at position {position}"))
}

pub(super) fn shorter_log(reached: Position, end: Position) -> Error {
    other_log(format_args!("that reached position {reached}, and this ends at {end}"))
}

pub(super) fn purged(needed: Position, kept: Position) -> Error {
    Status::NoRecording.because(format!(
        "the log from position {needed} has not been read, and no member that answers can give it before {kept}: it was \
         purged. {SKIP}"
    ))
}

pub(super) fn range_purged(from: EpochNanos) -> Error {
    Status::NoRecording.because(format!(
        "from ({from}) is before the oldest entry that is kept, and a purge has removed earlier ones. Give a later \
         time, or none. {SKIP}"
    ))
}

pub(super) fn time_fell(position: Position, before: EpochNanos, time: EpochNanos) -> Error {
    Status::BadCheckpoint.because(format!(
        "valuesRise is set, but the cluster's time falls from {before} to {time} at position {position}. Without that \
         key, the whole log is read and filtered"
    ))
}

pub(super) fn too_many_members(size: usize) -> Error {
    Status::ClusterFailed.because(format!(
        "the cluster has {size} members, and runs an Aeron older than 1.50. With more than three, a follower of those \
         versions can count entries as committed that are later rolled back, so its log cannot be read safely"
    ))
}

pub(super) fn of_member(id: MemberId, cause: impl Display) -> Error {
    Status::ClusterFailed.because(format!("cannot read the log of member {id}: {cause}"))
}

pub(super) fn of_log(cause: impl Display) -> Error {
    Status::ClusterFailed.because(format!("cannot read the log: {cause}"))
}
