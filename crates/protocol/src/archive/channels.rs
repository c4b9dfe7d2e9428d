//! The two streams of a session with the Archive: requests out, and responses in.

use crate::client::RequestPublication;
use crate::{ArchiveFault, Client, ImageChange, Outcome, Subscription};
use aconn_base::config::{ArchiveConfig, Channel};
use aconn_base::ids::{RegistrationId, StreamId};
use aconn_shm::Reader;

/// How many frames one poll takes.
const MAX_FRAMES: usize = 512;
/// Far more than any response needs.
const MAX_RESPONSE_BYTES: usize = 1 << 16;

const REQUEST_TERM_LENGTH: &str = "64k";
/// With less, an Archive that lists a long catalogue spends most of the time back-pressured.
const RESPONSE_TERM_LENGTH: &str = "256k";

/// Control traffic is light, and each handle has logs of its own for it.
fn with_small_terms(channel: &Channel, term_length: &str) -> Channel {
    channel.with_default("term-length", term_length).with_default("mtu", 1408).with_default("sparse", false)
}

/// With `response_subscription_id`, the Archive's answers can find their way back to that subscription.
pub(super) fn open_requests(
    client: &Client,
    config: &ArchiveConfig,
    response_subscription_id: Option<RegistrationId>,
) -> RequestPublication {
    let mut channel = with_small_terms(&config.control_request_channel.without(&["session-id"]), REQUEST_TERM_LENGTH);
    if let Some(id) = response_subscription_id {
        channel = channel.with("response-correlation-id", id);
    }
    RequestPublication::add(client, &channel, config.control_request_stream_id.id())
}

pub(super) struct Responses {
    subscription: Subscription,
    channel: Channel,
    pub stream_id: StreamId,
    reader: Option<Reader>,
    fragments: Vec<u8>,
}

impl Responses {
    pub fn open(client: &Client, config: &ArchiveConfig) -> Self {
        let stream_id = config.control_response_stream_id.map_or_else(|| client.private_stream_id(), |id| id.id());
        let mut channel =
            with_small_terms(&config.control_response_channel.clone().unwrap_or_default(), RESPONSE_TERM_LENGTH);
        if !channel.is_response() {
            // Other sessions may share the stream.
            channel = channel.with("session-id", client.driver().environment().random() as i32);
        }
        let subscription =
            Subscription::add(client, &channel.with("tether", true).with_reliable_default(), stream_id, &[]);
        Self { subscription, channel, stream_id, reader: None, fragments: Vec::new() }
    }

    /// Once the subscription exists: the channel to give the Archive, and the subscription's id if it must be named.
    pub fn poll_address(&mut self) -> Outcome<Option<(Channel, Option<RegistrationId>)>> {
        let channel = self.subscription.poll_resolved(&self.channel)?;
        Ok(channel.map(|channel| (channel, self.channel.is_response().then(|| self.subscription.id()))))
    }

    /// Whether they come from a publication on this driver. Archives' ids prove nothing, since they can be equal.
    pub fn are_local(&self) -> bool {
        let cnc = self.subscription.client().cnc();
        self.reader
            .as_ref()
            .is_some_and(|reader| cnc.find_publication(reader.image().session_id, self.stream_id).count() > 0)
    }

    /// Has `client`'s handle polled as soon as the next response comes.
    pub fn await_next(&self, client: &Client) {
        self.reader.iter().for_each(|reader| client.poll_on_frame(reader.image(), self.stream_id));
    }

    /// Gives each whole response to `take`. Fails once the Archive has ended the stream, and all of it is taken.
    pub fn poll(&mut self, mut take: impl FnMut(&[u8])) -> Outcome {
        let Self { subscription, reader, fragments, .. } = self;
        let mut has_ended = false;
        subscription.poll_changes(|change| match change {
            ImageChange::Joined(image) => _ = reader.get_or_insert_with(|| Reader::new(image)),
            ImageChange::Left(id) => has_ended |= reader.as_ref().is_some_and(|reader| reader.image().id == id),
            ImageChange::Missed { .. } => has_ended = true,
        })?;
        if let Some(reader) = reader {
            let is_well_formed = reader.read(MAX_FRAMES, |frame| {
                if frame.is_padding() {
                    return true;
                }
                fragments.truncate(if frame.begins() { 0 } else { MAX_RESPONSE_BYTES });
                fragments.extend_from_slice(frame.payload);
                if frame.ends() {
                    take(fragments);
                }
                true
            });
            reader.commit();
            has_ended |= !is_well_formed || reader.image().end_of_stream().is_some_and(|end| reader.position() >= end);
        }
        if has_ended { Err(ArchiveFault::SessionEnded.into()) } else { Ok(()) }
    }
}
