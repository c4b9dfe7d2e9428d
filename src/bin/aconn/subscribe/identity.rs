//! Asks the Archive whose publication a recording is of.

use crate::attach::Attachment;
use crate::failure::Result;
use aeron_connector::aeron::BlockingArchive;
use aeron_connector::config::Connection;

pub struct Identity {
    pub session_id: i32,
    pub initial_term_id: i32,
    /// Two Archives that record one publication differ in this, so it counts only where the ids are pinned.
    pub start_timestamp: i64,
    /// Whether the publisher seems to choose its initial term id. A driver draws from all 32 bits.
    pub is_pinned: bool,
}

/// None if the Archive has no such recording.
pub fn look_up(connection: &Connection, recording_id: i64) -> Result<Option<Identity>> {
    let attachment = Attachment::new(connection)?;
    let recording = BlockingArchive::connect(&attachment.client, &connection.archive)?.describe(recording_id)?;
    Ok(recording.map(|recording| Identity {
        session_id: recording.session_id,
        initial_term_id: recording.initial_term_id,
        start_timestamp: recording.start_time,
        is_pinned: recording.is_pinned(&connection.channel),
    }))
}
