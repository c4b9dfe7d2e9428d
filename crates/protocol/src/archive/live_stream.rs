//! A subscription to the very publication that a recording is of.

use crate::client::SHORTEST_LIVENESS;
use crate::{Client, DriverLoss, Fault, ImageChange, Outcome, Refusal, Subscription};
use aconn_base::config::Connection;
use aconn_base::ids::{Position, SessionId, TermId};
use aconn_shm::Image;
use std::sync::Arc;

#[derive(Clone)]
pub enum LiveSample {
    Awaited,
    Refused(Refusal),
    Joined(LiveImage),
    /// The driver has taken the image back, or has dropped the subscription's client.
    Gone(Option<LiveImage>),
}

#[derive(Clone, Copy)]
pub struct LiveImage {
    pub join_position: Position,
    /// How far the driver knows that the host has read.
    pub released: Option<Position>,
    pub written: Position,
    pub end_of_stream: Option<Position>,
}

impl LiveSample {
    pub fn image(&self) -> Option<LiveImage> {
        match *self {
            Self::Joined(image) => Some(image),
            Self::Gone(image) => image,
            Self::Awaited | Self::Refused(_) => None,
        }
    }
}

pub struct LiveStream {
    subscription: Subscription,
    /// With `session-id=`, a restarted publisher differs from the recorded one only in this.
    initial_term_id: TermId,
    pub image: Option<Arc<Image>>,
    is_gone: bool,
}

impl LiveStream {
    pub fn subscribe(client: &Client, connection: &Connection, session_id: SessionId, initial_term_id: TermId) -> Self {
        let channel = connection.channel.with("session-id", session_id).with_reliable_default();
        let own_client = client.with_liveness(SHORTEST_LIVENESS, connection);
        let subscription = Subscription::add(&own_client, &channel, connection.stream_id, &connection.destinations);
        Self { subscription, initial_term_id, image: None, is_gone: false }
    }

    /// An error is of a wider scope than this subscription.
    pub fn sample(&mut self) -> Outcome<LiveSample> {
        match self.watch() {
            Err(Fault::DriverRefused(refusal)) => return Ok(LiveSample::Refused(refusal)),
            Err(Fault::DriverLost(_, DriverLoss::ClientTimedOut)) => self.is_gone = true,
            outcome => outcome?,
        }
        let image = self.image.as_ref().map(|image| LiveImage {
            join_position: image.join_position,
            released: image.released(),
            written: image.written(),
            end_of_stream: image.end_of_stream().filter(|_| !image.is_revoked()),
        });
        Ok(if self.is_gone { LiveSample::Gone(image) } else { image.map_or(LiveSample::Awaited, LiveSample::Joined) })
    }

    fn watch(&mut self) -> Outcome {
        self.subscription.client().check()?;
        if !self.subscription.poll_ready()? {
            return Ok(());
        }
        let Self { subscription, image, is_gone, initial_term_id } = self;
        subscription.poll_changes(|change| match (change, &*image) {
            (ImageChange::Joined(joined), None) if !*is_gone && joined.initial_term_id() == *initial_term_id => {
                *image = Some(joined);
            }
            (ImageChange::Left(id), Some(image)) if image.id == id => *is_gone = true,
            (ImageChange::Missed { .. }, None) => *is_gone = true,
            _ => {}
        })
    }
}
