//! A session with the Archive. Its calls block, but keep the client alive and end when the client's waits do.

use super::client::Client;
use super::messages::{self, terminated};
use super::recording::Recording;
use super::sys;
use crate::config::{ArchiveConfig, Channel, Secret, invalid};
use crate::deadline::Deadline;
use crate::error::{Error, Result, Status};
use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_int, c_void};
use std::fmt::Display;
use std::ptr::null_mut;
use std::rc::Rc;
use std::time::Duration;

// In the static library, though not in its public header.
unsafe extern "C" {
    fn aeron_archive_async_connect_delete(pending: *mut sys::aeron_archive_async_connect_t) -> c_int;
    fn aeron_image_close(image: *mut sys::aeron_image_t);
}

type Credentials = sys::aeron_archive_encoded_credentials_t;

const PAGE_LENGTH: i32 = 500;
const NONE: i64 = -1;

/// What Aeron's callbacks reach.
struct Hooks {
    client: Client,
    responses: Cell<*mut sys::aeron_subscription_t>,
    naps: Cell<u32>,
    /// An error that the Archive sent of its own accord.
    complaint: RefCell<Option<String>>,
    /// They point into `config`.
    credentials: [Credentials; 2],
    config: ArchiveConfig,
}

/// Aeron's waits cannot be cancelled, but each ends once the session of its responses is closed.
unsafe extern "C" fn on_idle(hooks: *mut c_void, _work: c_int) {
    unsafe extern "C" fn close(image: *mut sys::aeron_image_t, _: *mut c_void) {
        // SAFETY: the image is valid during the call, and closing only marks it.
        unsafe { aeron_image_close(image) }
    }
    // SAFETY: the hooks outlive the session.
    let hooks = unsafe { &*hooks.cast::<Hooks>() };
    if hooks.client.check().is_err() && !hooks.responses.get().is_null() {
        // SAFETY: the subscription lasts as long as the session, and is not being polled while Aeron idles.
        unsafe { sys::aeron_subscription_for_each_image(hooks.responses.get(), Some(close), null_mut()) };
    }
    let naps = hooks.naps.replace(hooks.naps.get().saturating_add(1));
    std::thread::sleep(Duration::from_micros(50 << naps.min(4)));
}

unsafe extern "C" fn on_error(hooks: *mut c_void, _code: c_int, message: *const c_char) {
    // SAFETY: the hooks outlive the session, and the message is terminated.
    let (hooks, message) = unsafe { (&*hooks.cast::<Hooks>(), messages::copy(message)) };
    hooks.complaint.replace(Some(message));
}

unsafe extern "C" fn on_connect(hooks: *mut c_void) -> *mut Credentials {
    // SAFETY: the hooks outlive the session, and Aeron only reads the result.
    unsafe { &raw mut (*hooks.cast::<Hooks>()).credentials[0] }
}

unsafe extern "C" fn on_challenge(_challenge: *mut Credentials, hooks: *mut c_void) -> *mut Credentials {
    // SAFETY: the hooks outlive the session, and Aeron only reads the result.
    unsafe { &raw mut (*hooks.cast::<Hooks>()).credentials[1] }
}

unsafe extern "C" fn on_descriptor(descriptor: *mut sys::aeron_archive_recording_descriptor_t, found: *mut c_void) {
    // SAFETY: both are valid during the call, and the channel has the length given.
    let (entry, channel, found) = unsafe {
        let entry = &*descriptor;
        let channel = std::slice::from_raw_parts(entry.original_channel.cast(), entry.original_channel_length);
        (entry, channel, &mut *found.cast::<Vec<Recording>>())
    };
    found.push(Recording {
        id: entry.recording_id,
        channel: String::from_utf8_lossy(channel).into_owned(),
        stream_id: entry.stream_id,
        session_id: entry.session_id,
        initial_term_id: entry.initial_term_id,
        term_length: entry.term_buffer_length,
        start_position: entry.start_position,
        stop_position: known(entry.stop_position),
        start_time: entry.start_timestamp,
        stop_time: known(entry.stop_timestamp),
    });
}

fn known(value: i64) -> Option<i64> {
    (value != NONE).then_some(value)
}

pub struct Archive {
    raw: *mut sys::aeron_archive_t,
    context: *mut sys::aeron_archive_context_t,
    hooks: Rc<Hooks>,
}

impl Archive {
    /// Fails in a build with no Archive support.
    pub fn check_supported() -> Result<()> {
        Ok(())
    }

    pub fn connect(client: &Client, config: &ArchiveConfig) -> Result<Self> {
        let config = config.clone();
        let encode = |secret: &Option<Secret>| {
            let text = secret.as_ref().map_or("", Secret::reveal);
            Credentials { data: text.as_ptr().cast(), length: text.len() as u32 }
        };
        let hooks = Rc::new(Hooks {
            client: client.clone(),
            responses: Cell::new(null_mut()),
            naps: Cell::new(0),
            complaint: RefCell::default(),
            credentials: [encode(&config.credentials), encode(&config.challenge_response)],
            config,
        });
        let mut archive = Self { raw: null_mut(), context: null_mut(), hooks };
        archive.configure()?;
        archive.raw = archive.await_session()?;
        // SAFETY: the session is open.
        archive.hooks.responses.set(unsafe { sys::aeron_archive_get_control_response_subscription(archive.raw) });
        Ok(archive)
    }

    fn configure(&mut self) -> Result<()> {
        let config = &self.hooks.config;
        let requests = terminated(config.control_request_channel.to_string())?;
        let responses = terminated(config.control_response_channel.clone().unwrap_or_default().to_string())?;
        let response_stream_id = config.control_response_stream_id.map_or_else(super::private_stream_id, |id| id.int());
        let hooks = Rc::as_ptr(&self.hooks).cast_mut().cast();
        let check = |result| messages::checked(result, Status::ArchiveFailed, "cannot set up the Archive's client");
        // SAFETY: each call gets the context made first. Aeron copies strings; the client and hooks outlive the context.
        unsafe {
            let creating = messages::context_lock();
            check(sys::aeron_archive_context_init(&raw mut self.context))?;
            drop(creating);
            let context = self.context;
            // Without our client it would make one with the error handler that exits.
            check(sys::aeron_archive_context_set_aeron(context, self.hooks.client.raw()))?;
            check(sys::aeron_archive_context_set_control_request_channel(context, requests.as_ptr()))?;
            check(sys::aeron_archive_context_set_control_request_stream_id(
                context,
                config.control_request_stream_id.int(),
            ))?;
            check(sys::aeron_archive_context_set_control_response_channel(context, responses.as_ptr()))?;
            check(sys::aeron_archive_context_set_control_response_stream_id(context, response_stream_id))?;
            check(sys::aeron_archive_context_set_control_term_buffer_sparse(context, false))?;
            check(sys::aeron_archive_context_set_message_timeout_ns(
                context,
                config.timeout_millis.millis().as_nanos() as u64,
            ))?;
            check(sys::aeron_archive_context_set_idle_strategy(context, Some(on_idle), hooks))?;
            check(sys::aeron_archive_context_set_error_handler(context, Some(on_error), hooks))?;
            check(sys::aeron_archive_context_set_credentials_supplier(
                context,
                Some(on_connect),
                Some(on_challenge),
                None,
                hooks,
            ))?;
        }
        Ok(())
    }

    fn await_session(&self) -> Result<*mut sys::aeron_archive_t> {
        let config = &self.hooks.config;
        let place = format!("{} stream {}", config.control_request_channel, config.control_request_stream_id.0);
        let refused = |error: Error| match &error.message {
            text if text.contains("connect timeout") => Status::ArchiveFailed.because(format!(
                "no Archive answered on {place} within {} ms. Start one, or correct archive.controlRequestChannel and \
                 archive.controlResponseChannel",
                config.timeout_millis.0
            )),
            text if text.contains("authenticat") => {
                Status::ArchiveFailed.because(format!("{text}. Check archive.credentials")).for_good()
            }
            _ => error,
        };
        let doing = format!("cannot connect to the Archive on {place}");
        let (mut pending, mut session) = (null_mut(), null_mut());
        // SAFETY: the context is open and complete.
        self.call(&doing, || unsafe { sys::aeron_archive_async_connect(&raw mut pending, self.context) })?;
        // The poll has the deadline, and frees `pending` when it gives any answer.
        let outcome = self.hooks.client.wait_for(Deadline::after(Duration::MAX), || {
            // SAFETY: `pending` has given no answer yet.
            let result = unsafe { sys::aeron_archive_async_connect_poll(&raw mut session, pending) };
            Ok((result != 0).then(|| if result < 0 { Err(refused(self.failure(&doing))) } else { Ok(session) }))
        });
        if outcome.is_err() {
            // SAFETY: the wait was cut short, so `pending` has given no answer.
            unsafe { aeron_archive_async_connect_delete(pending) };
        }
        outcome?.expect("the wait has no deadline of its own")
    }

    /// An authenticator's own words could quote what it was sent.
    fn hide_secrets(&self, text: &str) -> String {
        let config = &self.hooks.config;
        let secrets = [&config.credentials, &config.challenge_response].into_iter().flatten().map(Secret::reveal);
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"))
    }

    /// Why the call just made failed.
    fn failure(&self, doing: impl Display) -> Error {
        let cause = self.hide_secrets(&messages::last_error());
        self.hooks.client.check().err().unwrap_or_else(|| messages::refusal(Status::ArchiveFailed, doing, &cause))
    }

    fn call(&self, doing: impl Display, request: impl FnOnce() -> c_int) -> Result<()> {
        self.hooks.client.check()?;
        self.hooks.naps.set(0);
        if request() < 0 { Err(self.failure(doing)) } else { Ok(()) }
    }

    /// Whether it shares this client's media driver.
    pub fn is_local(&self) -> bool {
        // SAFETY: the session is open.
        let id = unsafe { sys::aeron_archive_get_archive_id(self.raw) };
        self.hooks.config.control_request_channel.is_ipc() || self.hooks.client.cnc().has_archive(Some(id))
    }

    /// An Archive on this driver takes requests over IPC too, even from a handle that reaches it over UDP.
    pub fn check_room_for(&self, channel: &Channel, stream_id: i32) -> Result<()> {
        let is_over_udp = !self.hooks.config.control_request_channel.is_ipc();
        if is_over_udp && ArchiveConfig::default().takes_requests_on(channel, stream_id) && self.is_local() {
            return Err(invalid(format_args!(
                "the Archive is on this driver, where by default it also takes requests on aeron:ipc stream \
                 {stream_id}, and data there would jam it. Choose another streamId, or move its \
                 aeron.archive.local.control.stream.id and reach it there, with archive.controlRequestStreamId"
            )));
        }
        Ok(())
    }

    /// Takes the Archive's pings, without which it drops the session. Gives any error that it sent unasked.
    pub fn poll(&self) -> Result<Option<String>> {
        let mut text = [0; 1024];
        // SAFETY: the session is open, and Aeron writes terminated text of at most the length given.
        let (is_connected, text) = unsafe {
            self.call("lost the Archive", || {
                sys::aeron_archive_poll_for_error_response(self.raw, text.as_mut_ptr(), text.len())
            })?;
            (sys::aeron_subscription_is_connected(self.hooks.responses.get()), messages::copy(text.as_ptr()))
        };
        if !is_connected {
            return Err(Status::ArchiveFailed.because("lost the Archive: it has stopped, or has ended this session"));
        }
        let complaint = if text.is_empty() { self.hooks.complaint.take() } else { Some(text) };
        Ok(complaint.map(|text| self.hide_secrets(&text)))
    }

    /// The recordings from `from_id` on, in order: those of one stream, or all.
    pub fn list(&self, from_id: i64, stream_id: Option<i32>) -> Result<Vec<Recording>> {
        let mut found: Vec<Recording> = Vec::new();
        let mut count = PAGE_LENGTH;
        while count == PAGE_LENGTH {
            let from = found.last().map_or(from_id, |last| last.id + 1);
            let (count, found) = (&raw mut count, (&raw mut found).cast());
            // SAFETY: the session is open, and `on_descriptor` gets the vector that it expects.
            self.call("cannot list the recordings", || unsafe {
                match stream_id {
                    Some(id) => sys::aeron_archive_list_recordings_for_uri(
                        count,
                        self.raw,
                        from,
                        PAGE_LENGTH,
                        c"".as_ptr(),
                        id,
                        Some(on_descriptor),
                        found,
                    ),
                    None => sys::aeron_archive_list_recordings(
                        count,
                        self.raw,
                        from,
                        PAGE_LENGTH,
                        Some(on_descriptor),
                        found,
                    ),
                }
            })?;
        }
        Ok(found)
    }

    pub fn describe(&self, id: i64) -> Result<Option<Recording>> {
        let (mut count, mut found) = (0, Vec::<Recording>::new());
        // SAFETY: the session is open, and `on_descriptor` gets the vector that it expects.
        self.call(format_args!("cannot look up recording {id}"), || unsafe {
            sys::aeron_archive_list_recording(
                &raw mut count,
                self.raw,
                id,
                Some(on_descriptor),
                (&raw mut found).cast(),
            )
        })?;
        Ok(found.pop())
    }

    /// How far an active recording has got. None if it has stopped.
    pub fn active_position(&self, id: i64) -> Result<Option<i64>> {
        let mut position = NONE;
        // SAFETY: the session is open.
        self.call(format_args!("cannot get the position of recording {id}"), || unsafe {
            sys::aeron_archive_get_recording_position(&raw mut position, self.raw, id)
        })?;
        Ok(known(position))
    }

    /// The newest recording of one session, among those whose channel holds the text `channel_part`.
    pub fn find_session(&self, channel_part: &str, stream_id: i32, session_id: i32) -> Result<Option<i64>> {
        let (channel_part, mut id) = (terminated(channel_part)?, NONE);
        // SAFETY: the session is open.
        self.call("cannot search the recordings", || unsafe {
            sys::aeron_archive_find_last_matching_recording(
                &raw mut id,
                self.raw,
                0,
                channel_part.as_ptr(),
                stream_id,
                session_id,
            )
        })?;
        Ok(known(id))
    }

    /// Returns the replay's id, whose low half is its session id. With no `length` it follows the recording.
    pub fn start_replay(
        &self,
        id: i64,
        position: i64,
        length: Option<i64>,
        to: &Channel,
        stream_id: i32,
    ) -> Result<i64> {
        let (uri, mut replay_id) = (terminated(to.to_string())?, NONE);
        // SAFETY: the session is open, and the parameters are plain numbers, which Aeron initialises.
        self.call(format_args!("cannot replay recording {id} from position {position}"), || unsafe {
            let mut parameters = std::mem::zeroed();
            sys::aeron_archive_replay_params_init(&raw mut parameters);
            (parameters.position, parameters.length) = (position, length.unwrap_or(NONE));
            sys::aeron_archive_start_replay(
                &raw mut replay_id,
                self.raw,
                id,
                uri.as_ptr(),
                stream_id,
                &raw mut parameters,
            )
        })?;
        Ok(replay_id)
    }

    pub fn stop_replay(&self, replay_id: i64) -> Result<()> {
        // SAFETY: the session is open.
        self.call("cannot stop a replay", || unsafe { sys::aeron_archive_stop_replay(self.raw, replay_id) })
    }

    /// Returns the id of the Archive's subscription, which ends with the session that it records.
    /// None if the Archive had that subscription already.
    pub fn start_recording(&self, channel: &Channel, stream_id: i32) -> Result<Option<i64>> {
        use sys::aeron_archive_source_location_en::*;
        let (uri, mut id) = (terminated(channel.to_string())?, NONE);
        let location =
            if self.is_local() { AERON_ARCHIVE_SOURCE_LOCATION_LOCAL } else { AERON_ARCHIVE_SOURCE_LOCATION_REMOTE };
        // SAFETY: the session is open.
        let result = self.call(format_args!("cannot record {channel} stream {stream_id}"), || unsafe {
            sys::aeron_archive_start_recording(&raw mut id, self.raw, uri.as_ptr(), stream_id, location, true)
        });
        match result {
            Err(error) if error.message.contains("recording exists") => Ok(None),
            result => result.map(|()| Some(id)),
        }
    }

    pub fn stop_recording(&self, subscription_id: i64) -> Result<()> {
        let mut was_recording = false;
        // SAFETY: the session is open.
        self.call("cannot stop recording", || unsafe {
            sys::aeron_archive_try_stop_recording_subscription(&raw mut was_recording, self.raw, subscription_id)
        })
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        self.hooks.responses.set(null_mut());
        // SAFETY: each is closed once: the session first, since it borrows from the context.
        unsafe {
            if !self.raw.is_null() {
                sys::aeron_archive_close(self.raw);
            }
            if !self.context.is_null() {
                sys::aeron_archive_context_close(self.context);
            }
        }
    }
}
