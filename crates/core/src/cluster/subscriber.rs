//! Egress on the conductor: keeps the subscription, and reads it whenever the host leaves it unread.

use super::egress::{Order, Shared};
use crate::members::awaited::AwaitedAnswers;
use crate::runtime::Vitals;
use crate::runtime::mailbox::Outbox;
use aconn_base::config::{Channel, ClusterConfig};
use aconn_base::ids::Position;
use aconn_protocol::{Client, ImageChange, Outcome, Subscription};
use aconn_shm::{Image, counter_type};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// The host is behind if it leaves a frame unread from one check to the next.
const CHECK_PERIOD: Duration = Duration::from_millis(5);
/// The most frames that one poll reads, so that the conductor's other handles get their turn.
const MAX_FRAMES: usize = 4096;
/// With this much traffic or backlog, egress may be full. It is half the window of the shortest term, which pings and
/// the cluster's events come nowhere near.
const CROWD_BYTES: i64 = 16 * 1024;

struct Watched {
    image: Arc<Image>,
    /// How far the image had been written at the last check.
    written: Position,
}

pub(super) struct EgressSubscriber {
    shared: Arc<Shared>,
    orders: Outbox<Order>,
    subscription: Option<Subscription>,
    /// Each image is held here until its reader has let go, so that unmapping falls to the conductor.
    images: Vec<Watched>,
    /// The bytes that were read of images that are gone.
    departed_bytes: i64,
    next_check: Option<Instant>,
    /// While the conductor is reading in the host's place: when it last found a frame.
    reading_since: Option<Instant>,
    scratch: Vec<u8>,
}

impl EgressSubscriber {
    pub fn new(shared: Arc<Shared>, orders: Outbox<Order>) -> Self {
        Self {
            shared,
            orders,
            subscription: None,
            images: Vec::new(),
            departed_bytes: 0,
            next_check: None,
            reading_since: None,
            scratch: Vec::new(),
        }
    }

    pub fn order(&mut self, order: Order) {
        self.orders.send(order);
    }

    /// Only an answer to one of these requests is passed on, or opens a session.
    pub fn awaited(&self) -> &AwaitedAnswers {
        &self.shared.awaited
    }

    /// A count that rises with each message from the leader to this session.
    pub fn heard_count(&self) -> u64 {
        self.shared.heard_count.load(Acquire)
    }

    /// The bytes that have been read, whichever session they were for.
    pub fn read_bytes(&self) -> i64 {
        self.departed_bytes + self.images.iter().map(|watched| watched.image.read_bytes()).sum::<i64>()
    }

    /// Whether egress may be full: other sessions' replies have poured in since `read_bytes` was taken, or a reader on
    /// this driver holds it back. A leader drops what it has no room for, and only its service tries again.
    pub fn may_be_full(&self, read_bytes: i64) -> bool {
        let is_held_back = |image: &Image| {
            let mut readers = image.counter.cnc().counters_of(counter_type::SUBSCRIBER_POSITION);
            readers
                .any(|reader| reader.reference_id() == image.id && image.written() - reader.position() >= CROWD_BYTES)
        };
        self.read_bytes() - read_bytes >= CROWD_BYTES || self.images.iter().any(|watched| is_held_back(&watched.image))
    }

    /// Once subscribed: the channel to give the cluster.
    pub fn subscribe(&mut self, client: &Client, config: &ClusterConfig) -> Outcome<Option<Channel>> {
        let (channel, stream_id) = (config.egress(), config.egress_stream_id.id());
        // Aeron's own client also sets `rejoin=false`, and a driver refuses subscriptions to one stream that differ in
        // it.
        let own = if channel.is_ipc() { channel.clone() } else { channel.with_default("rejoin", false) };
        let add = || Subscription::add(client, &own.with_reliable_default(), stream_id, &[]);
        self.subscription.get_or_insert_with(add).poll_resolved(&channel)
    }

    /// Drops the subscription. Each session has one of its own, since one that lost an image never takes it again.
    pub fn end(&mut self) {
        self.awaited().forget_all();
        self.subscription = None;
        self.order(Order::End);
    }

    /// Passes on images that come and go, and reads egress if the host leaves it unread. With `is_urgent` it reads in
    /// any case.
    pub fn poll(&mut self, client: &Client, is_urgent: bool) -> Outcome {
        let Self { subscription: Some(subscription), orders, images, .. } = self else { return Ok(()) };
        subscription.poll_changes(|change| match change {
            ImageChange::Joined(image) => {
                images.push(Watched { written: image.join_position, image: image.clone() });
                orders.send(Order::Joined(image));
            }
            ImageChange::Left(image_id) => _ = orders.send(Order::Left(image_id)),
            // If the missed image was a leader's, the session times out.
            ImageChange::Missed { .. } => {}
        })?;
        self.check_host(client.now());
        client.poll_within(CHECK_PERIOD);
        if is_urgent || self.reading_since.is_some() || self.orders.waiting() > 0 {
            match self.drain() {
                Some(MAX_FRAMES) => client.poll_within(Duration::ZERO),
                Some(1..) => self.reading_since = self.reading_since.map(|_| client.now()),
                _ => {}
            }
        }
        self.reading_since.inspect(|&since| client.poll_soon(since));
        Ok(())
    }

    fn check_host(&mut self, now: Instant) {
        if self.next_check.is_some_and(|next| now < next) {
            return;
        }
        self.next_check = Some(now + CHECK_PERIOD);
        let was_polled = self.shared.was_polled.swap(false, Relaxed);
        if self.images.iter().any(|watched| watched.image.has_unread_frame(watched.written)) {
            self.reading_since = Some(now);
        } else if was_polled {
            self.reading_since = None;
        }
        self.images.iter_mut().for_each(|watched| watched.written = watched.image.written());
    }

    /// Moves frames to the queue, and gives how many. None while the host is reading.
    fn drain(&mut self) -> Option<usize> {
        let is_source_closed = self.shared.is_source_closed.load(Acquire);
        assert!(!self.shared.is_poisoned(), "the host's thread panicked while it read egress");
        self.shared.try_read(|egress| {
            let count = egress.drain(MAX_FRAMES, &mut self.scratch);
            while is_source_closed && egress.queue().front().is_some() {
                egress.queue().pop(None);
            }
            count
        })
    }

    pub fn sweep(&mut self) {
        if self.subscription.is_none() && self.orders.waiting() > 0 {
            self.shared.try_read(|_| ());
        }
        let departed = self.images.extract_if(.., |watched| Arc::strong_count(&watched.image) == 1);
        self.departed_bytes += departed.map(|watched| watched.image.read_bytes()).sum::<i64>();
    }

    pub fn has_work_for_host(&self) -> bool {
        self.shared.kept_bytes.load(Acquire) > 0
            || self.orders.waiting() > 0
            || self.images.iter().any(|watched| watched.image.has_unread_frame(Position::MAX))
    }

    pub fn vitals(&self) -> Vitals {
        let kept = self.shared.kept_bytes.load(Acquire) as i64;
        Vitals {
            needs_polls: !self.shared.is_source_closed.load(Acquire),
            read_bytes: self.read_bytes() - kept,
            lag_bytes: self.images.iter().map(|watched| watched.image.backlog()).sum::<i64>() + kept,
            ..Vitals::default()
        }
    }
}
