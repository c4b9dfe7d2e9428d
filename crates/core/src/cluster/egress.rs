//! Reads a session's egress: the service's replies, and between them the cluster's own events.
//!
//! The host's thread reads it as it polls, and the conductor reads it when the host does not. Whichever is reading
//! holds `Shared::egress`. The other only tries that lock, and never waits for it.

use super::events::{Events, Fragments, Origin};
use super::queue::{Item, Queue, Retention};
use crate::members::awaited::AwaitedAnswers;
use crate::runtime::mailbox::Inbox;
use aconn_base::error::Error;
use aconn_base::ids::RegistrationId;
use aconn_base::memory;
use aconn_shm::frame::{HEADER_LENGTH, aligned};
use aconn_shm::{Image, Reader};
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

/// What the conductor tells whichever thread next reads egress.
pub(super) enum Order {
    Joined(Arc<Image>),
    Left(RegistrationId),
    /// The subscription has gone, and with it any session.
    End,
    /// An event that has only a kind.
    Tell(u32),
    Fail(Error),
}

pub(super) struct Shared {
    egress: Mutex<Egress>,
    pub awaited: Arc<AwaitedAnswers>,
    /// How many messages a session has had from its leader, as of the last read.
    pub heard_count: AtomicU64,
    /// The bytes that are queued for the host, as of the last read. A failure counts as one.
    pub kept_bytes: AtomicUsize,
    pub was_polled: AtomicBool,
    pub is_source_closed: AtomicBool,
}

impl Shared {
    pub fn new(egress: Egress) -> Self {
        Self {
            awaited: egress.events.awaited.clone(),
            egress: egress.into(),
            heard_count: 0.into(),
            kept_bytes: 0.into(),
            was_polled: false.into(),
            is_source_closed: false.into(),
        }
    }

    /// Runs `read` under the lock, and then commits what it has read. None while the other thread is reading.
    #[inline]
    pub fn try_read<R>(&self, read: impl FnOnce(&mut Egress) -> R) -> Option<R> {
        let mut egress = self.egress.try_lock().ok()?;
        if egress.orders.has_notice() {
            egress.take_orders();
        }
        let result = read(&mut egress);
        egress.images.iter_mut().filter(|image| image.is_dirty).for_each(MemberImage::commit);
        self.kept_bytes.store(egress.events.queue.bytes() + usize::from(egress.failure.is_some()), Release);
        self.heard_count.store(egress.events.heard_count, Release);
        Some(result)
    }

    /// A thread panicked while it was reading.
    pub fn is_poisoned(&self) -> bool {
        self.egress.is_poisoned()
    }
}

/// One member's image.
struct MemberImage {
    reader: Reader,
    fragments: Fragments,
    is_dirty: bool,
}

impl MemberImage {
    fn commit(&mut self) {
        self.is_dirty = false;
        self.reader.commit();
    }
}

/// What came of reading one frame.
pub(super) enum FrameOutcome {
    /// There is no frame, or no room for it.
    Idle,
    /// Any events that the frame gave are in the queue.
    Taken,
    /// A reply, whose payload ends the buffer.
    Message(Item),
}

pub(super) struct Egress {
    /// Oldest first, so that what a leader sent is read before the news of the next.
    images: Vec<MemberImage>,
    orders: Inbox<Order>,
    events: Events,
    /// Why the session is finished. The host gets it after all that is in the queue.
    pub failure: Option<Error>,
}

/// Makes room for `length` more bytes. False if that would move a buffer that holds lent payloads, or there is no
/// memory.
#[inline]
pub(super) fn make_room(buffer: &mut Vec<u8>, length: usize) -> bool {
    length <= buffer.capacity() - buffer.len() || (buffer.is_empty() && memory::grow_to(buffer, length))
}

impl Egress {
    pub fn new(orders: Inbox<Order>, events: Events) -> Self {
        Self { images: Vec::new(), orders, events, failure: None }
    }

    #[inline]
    pub fn queue(&mut self) -> &mut Queue {
        &mut self.events.queue
    }

    #[cold]
    fn take_orders(&mut self) {
        while let Some(order) = self.orders.take() {
            match order {
                Order::Joined(image) => {
                    debug_assert!(
                        self.images.iter().all(|it| it.reader.image().id != image.id),
                        "an image joined twice"
                    );
                    let fragments = self.events.new_fragments();
                    self.images.push(MemberImage { reader: Reader::new(image), fragments, is_dirty: false });
                }
                Order::Left(image_id) => self.lose(image_id),
                Order::End => {
                    self.images.clear();
                    self.events.end_session();
                }
                Order::Tell(kind) => self.events.queue.push_notice(Item { kind, ..Item::default() }),
                Order::Fail(error) => self.failure = Some(error),
            }
        }
    }

    #[cold]
    fn lose(&mut self, image_id: RegistrationId) {
        self.images.retain(|image| image.reader.image().id != image_id);
        self.events.lose(image_id);
    }

    /// Reads one frame by way of `buffer`, which it leaves as it was unless that is a reply.
    #[inline]
    pub fn read_frame(&mut self, buffer: &mut Vec<u8>, retention: Retention) -> FrameOutcome {
        let Some(image) = self.images.iter_mut().find(|image| image.reader.has_frame()) else {
            return FrameOutcome::Idle;
        };
        let (before, start, mut flags) = (buffer.len(), image.reader.position(), None);
        let is_well_formed = image.reader.read(1, |frame| {
            let payload = if frame.is_padding() { &[] } else { frame.payload };
            if make_room(buffer, payload.len()) {
                buffer.extend_from_slice(payload);
                flags = Some((frame.is_padding(), frame.begins(), frame.ends()));
            }
            flags.is_some()
        });
        let origin = Origin { image_id: image.reader.image().id, start, end: image.reader.position() };
        image.is_dirty = true;
        // The copy is good only if the driver was still protecting the frame.
        let outcome = match flags {
            _ if !is_well_formed || !image.reader.is_held() => {
                self.lose(origin.image_id);
                FrameOutcome::Taken
            }
            None => FrameOutcome::Idle,
            Some((true, ..)) => FrameOutcome::Taken,
            Some((_, true, true)) if image.fragments.is_idle() => {
                self.events.take(&buffer[before..], origin).map_or(FrameOutcome::Taken, FrameOutcome::Message)
            }
            Some((_, begins, ends)) => {
                self.events.assemble(&mut image.fragments, (begins, ends), &buffer[before..], origin, retention);
                FrameOutcome::Taken
            }
        };
        if !matches!(outcome, FrameOutcome::Message(_)) {
            buffer.truncate(before);
        }
        outcome
    }

    /// Moves up to `limit` frames to the queue. Returns how many there were.
    pub fn drain(&mut self, limit: usize, scratch: &mut Vec<u8>) -> usize {
        let mut move_frame = || {
            scratch.clear();
            let outcome = self.read_frame(scratch, Retention::WithinLimit);
            if let FrameOutcome::Message(item) = outcome {
                let payload = &scratch[scratch.len() - item.length as usize..];
                let stream_bytes = aligned(HEADER_LENGTH + scratch.len()) as i64;
                self.events.queue.push_message(item, payload, stream_bytes, Retention::WithinLimit);
            }
            !matches!(outcome, FrameOutcome::Idle)
        };
        (0..limit).take_while(|_| move_frame()).count()
    }
}
