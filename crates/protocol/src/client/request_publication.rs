//! A publication that the conductor itself writes to: requests to an Archive or a cluster.

use super::{Client, Publication};
use crate::Outcome;
use aconn_base::config::Channel;
use aconn_base::error::Status;
use aconn_base::ids::StreamId;
use aconn_shm::{PublicationLog, Sleepers, Writer};
use std::sync::Arc;

pub struct RequestPublication {
    publication: Publication,
    writer: Option<(Arc<PublicationLog>, Writer, Sleepers)>,
}

impl RequestPublication {
    pub fn add(client: &Client, channel: &Channel, stream_id: StreamId) -> Self {
        Self { publication: Publication::add(client, channel, stream_id, true, &[]), writer: None }
    }

    /// Whether there is a subscriber at the other end.
    pub fn poll_connected(&mut self) -> Outcome<bool> {
        if self.writer.is_none() {
            self.writer =
                self.publication.poll()?.map(|log| (log.clone(), Writer::new(log.clone()), Sleepers::of(log, true)));
        }
        Ok(self.log().is_some_and(|log| log.is_connected()))
    }

    pub fn log(&self) -> Option<&Arc<PublicationLog>> {
        self.writer.as_ref().map(|(log, ..)| log)
    }

    /// False if it must be offered again.
    pub fn offer(&mut self, message: &[u8]) -> Outcome<bool> {
        match &mut self.writer {
            Some((_, writer, _)) if message.len() > writer.max_message() => {
                Err(Status::InvalidConfig.because("a request is too long for its channel's term-length").into())
            }
            Some((_, writer, sleepers)) => Ok(writer.write(message, 0).inspect(|_| sleepers.wake()).is_ok()),
            None => Ok(false),
        }
    }
}
