//! A subscription, as a queue of sessions that come and go.

use super::client::Client;
use super::cnc::{Cnc, Counter};
use super::log_buffer::LogBuffer;
use super::messages::{self, checked, terminated};
use super::reader::Image;
use super::sys;
use crate::config::Channel;
use crate::error::{Result, Status};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

pub enum ImageChange {
    Arrived(Arrival),
    /// The `Image::id` of a session that is gone.
    Left(i64),
}

/// A session that is not yet mapped.
pub struct Arrival {
    id: i64,
    pub session_id: i32,
    join_position: i64,
    position: Option<Counter>,
}

struct Inbox {
    cnc: Arc<Cnc>,
    changes: RefCell<VecDeque<ImageChange>>,
}

/// # Safety
/// The arguments are those of an image handler that was registered with an Inbox.
unsafe fn unpack<'a>(inbox: *mut c_void, image: *mut sys::aeron_image_t) -> (&'a Inbox, sys::aeron_image_constants_t) {
    // SAFETY: the inbox outlives the subscription; the image is valid during the call; zero is valid for the constants.
    unsafe {
        let mut constants = std::mem::zeroed();
        sys::aeron_image_constants(image, &raw mut constants);
        (&*inbox.cast(), constants)
    }
}

unsafe extern "C" fn on_available(
    inbox: *mut c_void,
    _: *mut sys::aeron_subscription_t,
    image: *mut sys::aeron_image_t,
) {
    // SAFETY: this is such a handler.
    let (inbox, image) = unsafe { unpack(inbox, image) };
    inbox.changes.borrow_mut().push_back(ImageChange::Arrived(Arrival {
        id: image.correlation_id,
        session_id: image.session_id,
        join_position: image.join_position,
        position: Counter::new(&inbox.cnc, image.subscriber_position_id),
    }));
}

unsafe extern "C" fn on_unavailable(
    inbox: *mut c_void,
    _: *mut sys::aeron_subscription_t,
    image: *mut sys::aeron_image_t,
) {
    // SAFETY: this is such a handler.
    let (inbox, image) = unsafe { unpack(inbox, image) };
    inbox.changes.borrow_mut().push_back(ImageChange::Left(image.correlation_id));
}

pub struct Subscription {
    pub(super) raw: *mut sys::aeron_subscription_t,
    channel: Channel,
    inbox: Rc<Inbox>,
    client: Client,
}

impl Subscription {
    pub fn add(client: &Client, channel: &Channel, stream_id: i32, destinations: &[Channel]) -> Result<Self> {
        // A driver can be set to untether by default, and lending in place depends on knowing.
        let channel = channel.with("tether", channel.get("tether").unwrap_or("true"));
        let uri = terminated(channel.to_string())?;
        let inbox = Rc::new(Inbox { cnc: client.cnc().clone(), changes: RefCell::default() });
        let handle = Rc::as_ptr(&inbox).cast_mut().cast();
        let doing = format!("cannot subscribe to {} stream {stream_id}", channel.without(&["tether"]));
        let mut raw = null_mut();
        client
            .request(
                &doing,
                // SAFETY: Aeron copies the URI. The inbox outlives the subscription, or the client if this request fails.
                |pending| unsafe {
                    let (uri, arrived, left) = (uri.as_ptr(), on_available, on_unavailable);
                    sys::aeron_async_add_subscription(
                        pending,
                        client.raw(),
                        uri,
                        stream_id,
                        Some(arrived),
                        handle,
                        Some(left),
                        handle,
                    )
                },
                // SAFETY: `request` stops polling once there is an answer.
                |pending| unsafe { sys::aeron_async_add_subscription_poll(&raw mut raw, pending) },
            )
            .inspect_err(|_| client.adopt(inbox.clone()))?;
        let subscription = Self { raw, channel, inbox, client: client.clone() };
        for destination in destinations {
            let uri = terminated(destination.to_string())?;
            client.request(
                format_args!("cannot add the destination {destination}"),
                // SAFETY: the subscription is open, and Aeron copies the URI.
                |pending| unsafe {
                    sys::aeron_subscription_async_add_destination(pending, client.raw(), raw, uri.as_ptr())
                },
                // SAFETY: `request` stops polling once there is an answer.
                |pending| unsafe { sys::aeron_subscription_async_destination_poll(pending) },
            )?;
        }
        if subscription.is_remote() {
            // A driver may open the socket after it has answered. The status is 0 until then.
            // SAFETY: the subscription is open.
            client.await_answer(&doing, || match unsafe { sys::aeron_subscription_channel_status(raw) } {
                -1 => Err(messages::refusal(Status::DriverRefused, &doing, "the driver could not open the socket")),
                status => Ok(status as c_int),
            })?;
        }
        Ok(subscription)
    }

    fn is_remote(&self) -> bool {
        !self.channel.is_ipc() && !self.channel.is_spy()
    }

    /// The `endpoint` that reaches this subscription, with port 0 replaced by the port that it was given.
    pub fn endpoint(&self) -> Result<Option<String>> {
        if !self.channel.get("endpoint").is_some_and(|endpoint| endpoint.ends_with(":0")) {
            return Ok(self.channel.get("endpoint").map(str::to_owned));
        }
        let doing = format!("cannot find the port of {}", self.channel);
        let mut uri = vec![0; 8192];
        self.client.await_answer(&doing, || {
            // SAFETY: the subscription is open, and the buffer is longer than any URI.
            let result = unsafe {
                sys::aeron_subscription_try_resolve_channel_endpoint_port(self.raw, uri.as_mut_ptr(), uri.len())
            };
            checked(result, Status::DriverRefused, &doing)
        })?;
        // SAFETY: the buffer was zeroed, and is not full.
        let resolved = unsafe { messages::copy(uri.as_ptr()) }.parse::<Channel>();
        Ok(resolved.map_err(|cause| Status::DriverRefused.because(cause))?.get("endpoint").map(str::to_owned))
    }

    pub fn next_change(&self) -> Option<ImageChange> {
        // Aeron unmaps the images that have left only after a call that reads its list.
        // SAFETY: the subscription is open.
        unsafe { sys::aeron_subscription_image_count(self.raw) };
        self.inbox.changes.borrow_mut().pop_front()
    }

    /// Maps a session, of which at most `length` bytes will be read. None if the driver has deleted it already.
    pub fn open(&self, arrival: Arrival, length: i64) -> Result<Option<Arc<Image>>> {
        let Arrival { id, session_id, join_position, position } = arrival;
        let directory = self.client.cnc().directory();
        // A subscription with several destinations can hold both kinds of log.
        let open = |is_remote| {
            let log = LogBuffer::open(directory, if is_remote { "images" } else { "publications" }, id)?;
            Ok((log, is_remote))
        };
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let (log, is_remote) =
            match open(true).or_else(|error| if is_missing(&error) { open(false) } else { Err(error) }) {
                Ok(found) => found,
                Err(error) if is_missing(&error) => return Ok(None),
                Err(error) => {
                    return Err(Status::DriverRefused.because(format!("cannot map session {session_id}: {error}")));
                }
            };
        let Some(position) = position else { return Ok(None) };
        if self.channel.get("sparse") != Some("true") {
            // The reader also looks at the header that follows the last frame.
            log.prefault(join_position..join_position.saturating_add(length).saturating_add(32), false)?;
        }
        let received = is_remote.then(|| Image::find_received(&position, id)).flatten();
        let is_tethered = self.channel.get("tether") == Some("true");
        Ok(Some(Arc::new(Image { log, position, received, is_remote, id, session_id, join_position, is_tethered })))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // SAFETY: it is open, and is closed once. With no conductor thread, no handler runs after this returns.
        unsafe { sys::aeron_subscription_close(self.raw, None, null_mut()) };
    }
}
