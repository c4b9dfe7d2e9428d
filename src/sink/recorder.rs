//! Has the Archive record one publication, and follows how far it has got.

#[path = "recorded_channel.rs"]
mod recorded_channel;

use crate::aeron::{Archive, Client};
use crate::config::{Channel, Connection};
use crate::deadline::Deadline;
use crate::error::{Error, Result, Status};
use recorded_channel::{recorded_channel, route};

pub(super) struct Recorder {
    archive: Archive,
    name: String,
    /// None if another sink of a shared publication made it.
    subscription_id: Option<i64>,
    pub recording_id: i64,
}

/// The channel to publish on, so that `archive` can record it.
pub(super) fn recordable(channel: &Channel, archive: &Archive) -> Result<Channel> {
    recorded_channel::recordable(channel, archive.is_local()).map_err(Error::for_good)
}

impl Recorder {
    /// Returns once the recording has begun.
    pub fn start(archive: Archive, client: &Client, connection: &Connection, session_id: i32) -> Result<Self> {
        archive.check_room_for(&connection.channel, connection.stream_id)?;
        let channel = recorded_channel(&connection.channel, session_id, archive.is_local());
        let mut recorder = Self { archive, name: connection.name.clone(), subscription_id: None, recording_id: 0 };
        let timeout = connection.archive.timeout_millis;
        let mut complaint = None;
        let found = client.wait_for(Deadline::after(timeout.millis()), || {
            complaint = recorder.archive.poll()?.or(complaint.take());
            recorder.try_start(&channel, connection.stream_id, session_id)
        });
        let not_begun = || {
            let cause = complaint.as_deref().unwrap_or("check that the channel reaches it, and its error log");
            let message = format!("the Archive did not begin to record {channel} within {} ms: {cause}", timeout.0);
            Status::ArchiveFailed.because(message)
        };
        recorder.recording_id = found.and_then(|id| id.ok_or_else(not_begun)).inspect_err(|_| recorder.stop())?;
        Ok(recorder)
    }

    /// The session's active recording, which is asked for if there is none.
    fn try_start(&mut self, channel: &Channel, stream_id: i32, session_id: i32) -> Result<Option<i64>> {
        let newest = self.archive.find_session(route(channel), stream_id, session_id)?;
        let newest = newest.map(|id| self.archive.describe(id)).transpose()?.flatten();
        let active = newest.filter(|recording| recording.is_active() && recording.is_of(channel, stream_id));
        // A subscription that the Archive has already may be on its way out, so the request is repeated.
        if self.subscription_id.is_none() {
            self.subscription_id = self.archive.start_recording(channel, stream_id)?;
        }
        Ok(active.map(|recording| recording.id))
    }

    /// How far the recording has got, and whether it goes on.
    pub fn position(&self) -> Result<(i64, bool)> {
        // The Archive says only once why a recording failed, such as for a full disk.
        if let Some(complaint) = self.archive.poll()? {
            log::warn!("{}: the Archive said: {complaint}", self.name);
        }
        if let Some(position) = self.archive.active_position(self.recording_id)? {
            return Ok((position, true));
        }
        let recording = self.archive.describe(self.recording_id)?;
        // It may have been extended, or purged, since it stopped.
        Ok(recording.map_or((0, false), |recording| (recording.stop_position.unwrap_or(0), recording.is_active())))
    }

    /// The Archive drops its subscription by itself when the session ends, but only some time after.
    pub fn stop(&self) {
        if let Some(id) = self.subscription_id {
            _ = self.archive.stop_recording(id);
        }
    }
}
