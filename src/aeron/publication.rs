//! A publication, and what its driver's counters say about its delivery.

use super::client::Client;
use super::cnc::{Counter, counter_type};
use super::log_buffer::LogBuffer;
use super::messages::terminated;
use super::sys;
use crate::config::Channel;
use crate::error::{Result, Status};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A publication's memory. It stays mapped for as long as this lives, whatever becomes of the driver.
pub struct PublicationLog {
    pub(super) log: LogBuffer,
    pub(super) limit: Counter,
    /// None on IPC.
    pub(super) sent: Option<Counter>,
    pub(super) id: i64,
    pub(super) is_exclusive: bool,
    pub(super) has_writer: AtomicBool,
    pub session_id: i32,
    pub stream_id: i32,
    /// The position when the publication was added.
    pub start: i64,
}

impl PublicationLog {
    /// Whether there is a subscriber, and the driver has begun to let messages through.
    pub fn is_connected(&self) -> bool {
        self.log.is_connected() && self.limit.get() > self.start
    }

    /// Whether the driver has marked the end of the stream.
    pub fn has_ended(&self) -> bool {
        self.log.end_of_stream().is_some()
    }

    /// The counter that lasts until the driver has sent everything and finished lingering. None on IPC.
    pub fn sender_position(&self) -> Option<&Counter> {
        self.sent.as_ref()
    }

    /// How far the stream has been read (IPC) or sent (UDP), and whether there is anyone to take it further.
    pub fn delivered(&self) -> (i64, bool) {
        if let Some(sent) = &self.sent {
            return (sent.last_value().unwrap_or(self.start), self.log.is_connected());
        }
        // The driver lets a publisher get half a term ahead at most, unless it has untethered the subscriber.
        let evicted_below = self.limit.last_value().unwrap_or(0) - self.log.term_length as i64 / 2;
        let (mut slowest, mut furthest) = (None, self.start);
        let is_subscriber = |record: &super::CounterRecord| {
            record.type_id() == counter_type::SUBSCRIBER_POSITION && record.reference_id() == self.id
        };
        for record in self.limit.cnc().counters().filter(is_subscriber) {
            // In this order: a subscriber that has left has stored its last position.
            let (is_present, position) = (record.is_allocated(), record.value());
            if !is_subscriber(&record) {
                continue;
            }
            furthest = furthest.max(position);
            if is_present && position >= evicted_below {
                slowest = Some(slowest.map_or(position, |slowest: i64| slowest.min(position)));
            }
        }
        (slowest.unwrap_or(furthest), slowest.is_some())
    }
}

pub(super) enum Raw {
    Exclusive(*mut sys::aeron_exclusive_publication_t),
    Shared(*mut sys::aeron_publication_t),
}

/// Keeps a publication open.
pub struct Publication {
    pub(super) raw: Raw,
    client: Client,
}

impl Publication {
    pub fn add(client: &Client, channel: &Channel, stream_id: i32, is_exclusive: bool) -> Result<Self> {
        let uri = terminated(channel.to_string())?;
        let doing = format_args!("cannot publish to {channel} stream {stream_id}");
        let (mut exclusive, mut shared) = (null_mut(), null_mut());
        let add =
            if is_exclusive { sys::aeron_async_add_exclusive_publication } else { sys::aeron_async_add_publication };
        client.request(
            doing,
            // SAFETY: the client is open, and Aeron copies the URI.
            |pending| unsafe { add(pending, client.raw(), uri.as_ptr(), stream_id) },
            // SAFETY: `request` stops polling once there is an answer.
            |pending| unsafe {
                if is_exclusive {
                    sys::aeron_async_add_exclusive_publication_poll(&raw mut exclusive, pending)
                } else {
                    sys::aeron_async_add_publication_poll(&raw mut shared, pending)
                }
            },
        )?;
        let raw = if is_exclusive { Raw::Exclusive(exclusive) } else { Raw::Shared(shared) };
        Ok(Self { raw, client: client.clone() })
    }

    pub fn add_destination(&self, destination: &Channel) -> Result<()> {
        let (uri, client) = (terminated(destination.to_string())?, self.client.raw());
        self.client.request(
            format_args!("cannot add the destination {destination}"),
            // SAFETY: the publication is open, and Aeron copies the URI.
            |pending| unsafe {
                match self.raw {
                    Raw::Exclusive(raw) => {
                        sys::aeron_exclusive_publication_async_add_destination(pending, client, raw, uri.as_ptr())
                    }
                    Raw::Shared(raw) => {
                        sys::aeron_publication_async_add_destination(pending, client, raw, uri.as_ptr())
                    }
                }
            },
            // SAFETY: `request` stops polling once there is an answer. Both kinds are polled alike.
            |pending| unsafe { sys::aeron_publication_async_destination_poll(pending) },
        )
    }

    /// Maps the log, once. Unless `is_sparse`, all of it gets storage now.
    pub fn map(&self, is_sparse: bool) -> Result<Arc<PublicationLog>> {
        // SAFETY: the publication is open, and zero is valid for the constants.
        let constants = unsafe {
            let mut constants = std::mem::zeroed();
            match self.raw {
                Raw::Exclusive(raw) => sys::aeron_exclusive_publication_constants(raw, &raw mut constants),
                Raw::Shared(raw) => sys::aeron_publication_constants(raw, &raw mut constants),
            };
            constants
        };
        let (cnc, id) = (self.client.cnc(), constants.original_registration_id);
        let log = LogBuffer::open(cnc.directory(), "publications", id)
            .map_err(|error| Status::DriverRefused.because(format!("cannot map the publication's log: {error}")))?;
        if !is_sparse {
            log.prefault(0..i64::MAX, true)?;
        }
        Ok(Arc::new(PublicationLog {
            start: log.tail_position(),
            log,
            limit: self.client.counter(constants.publication_limit_counter_id)?,
            sent: Counter::find(cnc, counter_type::SENDER_POSITION, id),
            id,
            is_exclusive: matches!(self.raw, Raw::Exclusive(_)),
            has_writer: AtomicBool::new(false),
            session_id: constants.session_id,
            stream_id: constants.stream_id,
        }))
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        // SAFETY: it is open, and is closed once.
        unsafe {
            match self.raw {
                Raw::Exclusive(raw) => sys::aeron_exclusive_publication_close(raw, None, null_mut()),
                Raw::Shared(raw) => sys::aeron_publication_close(raw, None, null_mut()),
            };
        }
    }
}
