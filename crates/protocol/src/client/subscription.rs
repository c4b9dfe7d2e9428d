//! A subscription, as a queue of sessions that come and go.

use super::Client;
use super::prefault::Prefault;
use super::probe;
use super::protocol::{Command, Response};
use super::request::{Destinations, Request};
use super::survey::list_sessions;
use crate::{Outcome, Refusal};
use aconn_base::config::Channel;
use aconn_base::ids::{CounterId, RegistrationId, RingPosition, SessionId, StreamId};
use aconn_shm::frame::HEADER_LENGTH;
use aconn_shm::headers::endpoint_status;
use aconn_shm::{Counter, Folder, Image, LogBuffer, StreamKey, Untethered, counter_type};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

pub enum ImageChange {
    Joined(Arc<Image>),
    /// The `Image::id` of a session that is gone.
    Left(RegistrationId),
    /// A session cannot be read: it went before it could be mapped, or the driver failed to link it.
    /// Its id is 0 if even that is unknown.
    Missed {
        session_id: SessionId,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Counted,
    /// The driver has stopped counting this subscriber. It is given one more poll in which to say why.
    Uncounted,
}

pub struct Subscription {
    request: Request,
    destinations: Destinations,
    channel: Channel,
    /// A driver tethers the sessions of an IPC or spy destination by what that says, and not by the channel.
    has_untethered_destination: bool,
    stream_id: StreamId,
    /// The most that will be read of any session.
    length: i64,
    status_id: CounterId,
    opening: Option<(Arc<Image>, Prefault)>,
    images: BTreeMap<RegistrationId, (Arc<Image>, Presence)>,
    /// The logs that have been announced or reported missed, for as long as the driver may have them.
    known_logs: BTreeSet<RegistrationId>,
    /// The number of the last survey that has been compared with `known_logs`.
    surveyed: u64,
}

impl Subscription {
    pub fn add(client: &Client, channel: &Channel, stream_id: StreamId, destinations: &[Channel]) -> Self {
        let shown = channel.keeping(|key, value| !matches!((key, value), ("tether" | "reliable" | "rejoin", "true")));
        // A driver can be set to untether by default, and lending in place depends on knowing.
        let channel = channel.with_default("tether", true);
        let tether = channel.get("tether").unwrap_or_default();
        let is_local = |destination: &Channel| destination.is_ipc() || destination.is_spy();
        let inherit = |it: &Channel| if is_local(it) { it.with_default("tether", tether) } else { it.clone() };
        let destinations = Vec::from_iter(destinations.iter().map(inherit));
        let command = Command::AddSubscription { channel: channel.to_string(), stream_id };
        Self {
            request: Request::send(client, command, format!("cannot subscribe to {shown} stream {stream_id}")),
            destinations: Destinations::new(&destinations),
            has_untethered_destination: destinations.iter().any(|it| is_local(it) && it.is_untethered()),
            channel,
            stream_id,
            length: i64::MAX,
            status_id: CounterId(-1),
            opening: None,
            images: BTreeMap::new(),
            known_logs: BTreeSet::new(),
            surveyed: client.driver().survey().number,
        }
    }

    /// Gives storage to no more of a session's log than this.
    pub(crate) fn reading_at_most(mut self, length: i64) -> Self {
        self.length = length;
        self
    }

    pub fn id(&self) -> RegistrationId {
        self.request.id()
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    pub fn client(&self) -> &Client {
        &self.request.client
    }

    /// True once it exists, with its destinations and its socket. Until then it has no changes to take.
    pub fn poll_ready(&mut self) -> Outcome<bool> {
        let Some(Response::SubscriptionReady { status_id }) = self.request.poll()? else { return Ok(false) };
        let subscription_id = self.id();
        let add = |channel| Command::AddReceiveDestination { subscription_id, channel };
        if !self.destinations.poll(&self.request.client, add)? {
            return Ok(false);
        }
        self.status_id = status_id;
        if self.channel.is_ipc() || self.channel.is_spy() {
            return Ok(true);
        }
        // A driver may open the socket after it has answered.
        match self.client().counter(status_id)?.get() {
            endpoint_status::INITIALIZING => self.request.keep_waiting().map(|()| false),
            endpoint_status::ERRORED => Err(self.request.refusal("the driver could not open the socket").into()),
            _ => Ok(true),
        }
    }

    /// `channel`, with port 0 in its endpoint replaced by the port that this subscription was given.
    /// None until the subscription is ready, and the driver has shown the port.
    pub fn poll_resolved(&mut self, channel: &Channel) -> Outcome<Option<Channel>> {
        if !self.poll_ready()? {
            return Ok(None);
        }
        let Some(host) = channel.get("endpoint").and_then(|endpoint| endpoint.strip_suffix(":0")) else {
            return Ok(Some(channel.clone()));
        };
        let sockets = self.client().cnc().counters_of(counter_type::SOCKET_ADDRESS);
        let bound = sockets.filter(|socket| socket.value() > endpoint_status::INITIALIZING);
        let socket = bound.map(|socket| socket.socket_key()).find(|(status_id, _)| *status_id == self.status_id);
        match socket.as_ref().and_then(|(_, address)| address.rsplit_once(':')) {
            Some((_, port)) => Ok(Some(channel.with("endpoint", format_args!("{host}:{port}")))),
            None => self.request.keep_waiting().map(|()| None),
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Arc<Image>> {
        self.images.values().map(|(image, _)| image)
    }

    /// Whether `image` has joined, and not left.
    pub fn holds(&self, image: &Arc<Image>) -> bool {
        self.images.get(&image.id).is_some_and(|(held, _)| Arc::ptr_eq(held, image))
    }

    /// Puts `Image::rejoined` in the place of an image that has joined.
    pub fn rejoin(&mut self, id: RegistrationId) -> Option<Arc<Image>> {
        let (image, _) = self.images.get_mut(&id)?;
        *image = Arc::new(image.rejoined()?);
        Some(image.clone())
    }

    /// Gives each change to `take`, in order.
    pub fn poll_changes(&mut self, mut take: impl FnMut(ImageChange)) -> Outcome {
        loop {
            if let Some((image, prefault)) = &mut self.opening {
                if !prefault.poll(&self.request.client, &image.log)? {
                    return Ok(());
                }
                self.images.insert(image.id, (image.clone(), Presence::Counted));
                take(ImageChange::Joined(image.clone()));
                self.opening = None;
            }
            match self.request.next_response() {
                Some(Response::AvailableImage { log_id, session_id, .. })
                    if probe::SESSION_IDS.contains(&session_id) =>
                {
                    self.remember(log_id)
                }
                Some(Response::AvailableImage { log_id, session_id, position_id, announced_at }) => {
                    self.remember(log_id);
                    // The driver's counter of an earlier image of this log is gone, or has been set anew.
                    self.images.remove(&log_id).into_iter().for_each(|_| take(ImageChange::Left(log_id)));
                    self.opening = self.open(log_id, session_id, position_id, announced_at)?;
                    if self.opening.is_none() {
                        take(ImageChange::Missed { session_id });
                    }
                }
                Some(Response::UnavailableImage { log_id }) => {
                    self.images.remove(&log_id).into_iter().for_each(|_| take(ImageChange::Left(log_id)));
                }
                // The driver made the subscription, and then failed to link the sessions that it had.
                Some(Response::Error(_)) => take(ImageChange::Missed { session_id: SessionId(0) }),
                Some(_) => {}
                None => break,
            }
        }
        self.drop_uncounted(&mut take);
        self.report_unlinked(&mut take);
        Ok(())
    }

    /// None if the driver has deleted the log, or taken the session back.
    fn open(
        &self,
        id: RegistrationId,
        session_id: SessionId,
        position_id: CounterId,
        announced_at: RingPosition,
    ) -> Outcome<Option<(Arc<Image>, Prefault)>> {
        let (client, environment) = (self.client(), self.client().driver().environment());
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        // A subscription with several destinations can hold both kinds of log.
        let (log, is_remote) = match environment.open_log(Folder::Images, id) {
            Err(error) if is_missing(&error) => (environment.open_log(Folder::Publications, id), false),
            opened => (opened, true),
        };
        let log = match log {
            Ok(log) => log,
            Err(error) if is_missing(&error) => return Ok(None),
            Err(error) => {
                return Err(Refusal::new(format_args!("cannot map session {session_id}"), &error.to_string()).into());
            }
        };
        let counter = client.counter(position_id)?;
        let join_position = counter.position();
        let key = client.cnc().counter(position_id).map(|record| record.stream_key());
        // A counter that was freed but not reused still shows where an empty session began and ended.
        let is_ours = counter.registration_id() == self.id()
            && (!counter.is_allocated() || key.is_some_and(|key| key.session_id == session_id));
        if !is_ours {
            return Ok(None);
        }
        // The reader also looks at the header that follows the last frame.
        let length = if self.channel.get("sparse") == Some("true") {
            0
        } else {
            self.length.saturating_add(HEADER_LENGTH as i64)
        };
        let prefault = Prefault::new(&log, join_position, length, false);
        let is_untethered = self.channel.is_untethered() || (!is_remote && self.has_untethered_destination);
        let image = Image {
            received: is_remote
                .then(|| Counter::find(client.cnc(), counter_type::RECEIVER_HIGH_WATER_MARK, id))
                .flatten(),
            is_lossy: is_remote && !self.is_repaired(id, &log),
            untethered: is_untethered.then(|| Untethered::since(announced_at)),
            log,
            counter,
            id,
            session_id,
            join_position,
        };
        Ok(Some((Arc::new(image), prefault)))
    }

    /// Whether the driver is known to ask again for the lost packets of an image. It decides that once, by one of the
    /// subscriptions that share the image, and compares only the options of those that give the same `session-id`.
    fn is_repaired(&self, id: RegistrationId, log: &LogBuffer) -> bool {
        let cnc = self.client().cnc();
        // The image's counters are labelled with the channel of the subscription that decided.
        let decider = cnc.counter_of_log(counter_type::RECEIVER_HIGH_WATER_MARK, id).and_then(|it| it.channel());
        if let Some(reliable) = decider.as_ref().and_then(|channel| channel.get("reliable")) {
            return reliable == "true";
        }
        // The deciding subscription took the driver's default. The Java driver shows in the log what the socket's first
        // channel said, which is the default only if that channel had no `reliable`.
        let socket = cnc.counter(self.status_id).map(|status| status.label());
        log.is_reliable() && !socket.is_some_and(|label| label.contains("reliable=true"))
    }

    /// However the driver has come to stop counting this subscriber, the session has left.
    fn drop_uncounted(&mut self, take: &mut impl FnMut(ImageChange)) {
        self.images.retain(|&id, (image, presence)| match (image.is_counted(), *presence) {
            (true, _) => true,
            (false, Presence::Counted) => {
                *presence = Presence::Uncounted;
                true
            }
            (false, Presence::Uncounted) => {
                take(ImageChange::Left(id));
                false
            }
        });
    }

    fn remember(&mut self, log_id: RegistrationId) {
        const SLACK: usize = 256;
        self.known_logs.insert(log_id);
        if self.known_logs.len() > 2 * self.images.len() && self.known_logs.len().is_multiple_of(SLACK) {
            let listed = list_sessions(self.client().cnc());
            let survey = self.request.client.driver().survey();
            let present = BTreeSet::from_iter(listed.iter().chain(survey.all()).map(|(_, key)| key.registration_id));
            self.known_logs.retain(|id| present.contains(id));
        }
    }

    fn report_unlinked(&mut self, take: &mut impl FnMut(ImageChange)) {
        let driver = self.client().driver().clone();
        let survey = driver.survey();
        if std::mem::replace(&mut self.surveyed, survey.number) == survey.number {
            return;
        }
        for (type_id, key) in &survey.sessions {
            if self.should_have(*type_id, key) && self.known_logs.insert(key.registration_id) {
                take(ImageChange::Missed { session_id: key.session_id });
            }
        }
    }

    /// Whether the session with this counter began after this subscription, and is one that it takes.
    fn should_have(&self, type_id: i32, key: &StreamKey) -> bool {
        let wanted_type = match &self.channel {
            channel if channel.is_ipc() => counter_type::PUBLISHER_LIMIT,
            channel if channel.is_spy() => counter_type::SENDER_POSITION,
            _ => counter_type::RECEIVER_HIGH_WATER_MARK,
        };
        let is_of_route = || match self.channel.is_ipc() {
            true => key.channel.starts_with("aeron:ipc") && !key.channel.contains("control-mode=response"),
            false => key.channel.parse().is_ok_and(|channel| self.channel.same_route(&channel)),
        };
        (type_id, key.stream_id) == (wanted_type, self.stream_id)
            && key.registration_id > self.id()
            && (self.channel.get("session-id").is_none() || self.channel.session_id() == Some(key.session_id))
            && is_of_route()
    }
}
