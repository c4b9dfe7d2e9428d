//! Another program's session with the Archive, on Aeron's own C API, for what the library itself never asks.

use super::aeron_client::aeron_result;
use super::*;
use rusteron_archive::bindings::aeron_archive_source_location_en::AERON_ARCHIVE_SOURCE_LOCATION_LOCAL as LOCAL;
use rusteron_archive::bindings::*;
use std::ffi::{CString, c_int};
use std::ptr::null_mut;

struct Session {
    raw: *mut aeron_archive_t,
    context: *mut aeron_archive_context_t,
    client: AeronClient,
}

impl Session {
    fn open(Operator { directory, control_stream_id, .. }: &Operator) -> Self {
        let mut session = Self { raw: null_mut(), context: null_mut(), client: AeronClient::connect(directory) };
        // SAFETY: each call gets what the one before made, Aeron copies the strings, and the client outlives the session.
        unsafe {
            aeron_result(aeron_archive_context_init(&raw mut session.context)).unwrap();
            let context = session.context;
            for result in [
                aeron_archive_context_set_aeron(context, session.client.raw),
                aeron_archive_context_set_control_request_channel(context, c"aeron:ipc".as_ptr()),
                aeron_archive_context_set_control_request_stream_id(context, *control_stream_id),
                aeron_archive_context_set_control_response_channel(context, c"aeron:ipc".as_ptr()),
                aeron_archive_context_set_control_response_stream_id(context, fastrand::i32(..-1)),
                aeron_archive_context_set_message_timeout_ns(context, PATIENCE.as_nanos() as u64),
                aeron_archive_context_set_idle_strategy(context, Some(nap), null_mut()),
                aeron_archive_connect(&raw mut session.raw, context),
            ] {
                aeron_result(result).unwrap();
            }
        }
        session
    }

    fn list(&self, stream_id: i32) -> Vec<Recording> {
        let (mut count, mut found) = (0, Vec::new());
        let (any_channel, into) = (c"".as_ptr(), (&raw mut found).cast());
        // SAFETY: the session is open, and `on_descriptor` gets the vector that it expects.
        let result = unsafe {
            let (count, each) = (&raw mut count, on_descriptor);
            aeron_archive_list_recordings_for_uri(
                count,
                self.raw,
                0,
                i32::MAX,
                any_channel,
                stream_id,
                Some(each),
                into,
            )
        };
        aeron_result(result).unwrap();
        found
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: each is open or NULL, and is closed once.
        unsafe {
            if !self.raw.is_null() {
                aeron_archive_close(self.raw);
            }
            aeron_archive_context_close(self.context);
        }
    }
}

unsafe extern "C" fn nap(_: *mut c_void, _work: c_int) {
    std::thread::sleep(Duration::from_micros(100));
}

unsafe extern "C" fn on_descriptor(descriptor: *mut aeron_archive_recording_descriptor_t, found: *mut c_void) {
    // SAFETY: both are valid during the call, and the channel has the length given.
    let (entry, channel, found) = unsafe {
        let entry = &*descriptor;
        let channel = std::slice::from_raw_parts(entry.original_channel.cast(), entry.original_channel_length);
        (entry, channel, &mut *found.cast::<Vec<Recording>>())
    };
    let known = |value| (value != -1).then_some(value);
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

/// An entry of the catalogue as Aeron's own client lists it, in the bare numbers that a host sees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    pub id: i64,
    pub channel: String,
    pub stream_id: i32,
    pub session_id: i32,
    pub initial_term_id: i32,
    pub term_length: i32,
    pub start_position: i64,
    pub stop_position: Option<i64>,
    pub start_time: i64,
    pub stop_time: Option<i64>,
}

impl Recording {
    pub fn is_active(&self) -> bool {
        self.stop_position.is_none()
    }
}

/// As the library's errors name it, which is without its marks.
impl std::fmt::Display for Recording {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { id, channel, stream_id, session_id, .. } = self;
        let state = if self.is_active() { "active" } else { "stopped" };
        let channel = Vec::from_iter(channel.split('|').filter(|part| !part.starts_with("aconn-"))).join("|");
        write!(formatter, "recording {id} ({channel}, stream {stream_id}, session {session_id}, {state})")
    }
}

/// Acts on one stream. Each request has a session of its own, so it outlasts a restart of the Archive.
pub struct Operator {
    directory: String,
    stream_id: i32,
    control_stream_id: i32,
}

impl Operator {
    pub fn of(stream: &Value) -> Self {
        let directory = stream["aeronDirectoryName"].as_str().unwrap().to_owned();
        let control_stream_id = stream["archive"]["controlRequestStreamId"].as_i64().unwrap_or(10) as i32;
        Self { directory, stream_id: stream["streamId"].as_i64().unwrap() as i32, control_stream_id }
    }

    pub fn recordings(&self) -> Vec<Recording> {
        Session::open(self).list(self.stream_id)
    }

    /// Waits until there are recordings, and they satisfy `is_ready`. Gives the last.
    #[track_caller]
    pub fn await_recordings(&self, is_ready: impl Fn(&[Recording]) -> bool) -> Recording {
        let session = Session::open(self);
        wait_for("the recordings", || Some(session.list(self.stream_id)).filter(|all| is_ready(all))?.pop())
    }

    #[track_caller]
    pub fn await_stopped(&self) -> Recording {
        self.await_recordings(|all| all.iter().all(|recording| recording.stop_position.is_some()))
    }

    /// `request` gets the session, and a place for the number that the Archive answers with.
    pub fn try_request(&self, request: impl FnOnce(*mut aeron_archive_t, *mut i64) -> c_int) -> Result<i64, String> {
        let (session, mut answer) = (Session::open(self), 0);
        aeron_result(request(session.raw, &raw mut answer)).map(|_| answer)
    }

    #[track_caller]
    fn request(&self, request: impl FnOnce(*mut aeron_archive_t, *mut i64) -> c_int) -> i64 {
        self.try_request(request).unwrap()
    }

    /// The Archive refuses to remove what is being replayed or deleted, so this stops the replays and asks again.
    #[track_caller]
    fn remove(&self, id: i64, request: impl Fn(*mut aeron_archive_t, *mut i64) -> c_int) {
        let (session, mut segments) = (Session::open(self), 0);
        wait_until("the Archive to remove the data", || {
            let Err(refusal) = aeron_result(request(session.raw, &raw mut segments)) else { return true };
            assert!(["replay", "delete"].iter().any(|cause| refusal.contains(cause)), "{refusal}");
            // SAFETY: the session is open.
            aeron_result(unsafe { aeron_archive_stop_all_replays(session.raw, id) }).unwrap();
            false
        });
    }

    /// How far a recording has got, whether or not it has stopped.
    pub fn recorded(&self, id: i64) -> i64 {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.request(|session, position| unsafe { aeron_archive_get_max_recorded_position(position, session, id) })
    }

    /// Records every session of `channel` from now on. Gives the id of the Archive's subscription.
    pub fn start_recording(&self, channel: &str) -> i64 {
        let channel = CString::new(channel).unwrap();
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session, id| unsafe {
            aeron_archive_start_recording(id, session, channel.as_ptr(), self.stream_id, LOCAL, false)
        })
    }

    pub fn extend(&self, recording: &Recording) {
        let channel = CString::new(recording.channel.as_str()).unwrap();
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session, id| unsafe {
            aeron_archive_extend_recording(id, session, recording.id, channel.as_ptr(), self.stream_id, LOCAL, true)
        });
    }

    pub fn stop_recording(&self, id: i64) {
        let mut was_active = false;
        // SAFETY: the session is open, and the pointer outlives the call.
        self.request(|session, _| unsafe {
            aeron_archive_try_stop_recording_by_identity(&raw mut was_active, session, id)
        });
        assert!(was_active);
    }

    /// Starts `count` replays that follow an active recording, to an IPC stream. They last until the result is dropped.
    pub fn follow(&self, id: i64, to_stream_id: i32, count: usize) -> impl Drop + use<> {
        let (session, mut replay_id) = (Session::open(self), 0);
        for _ in 0..count {
            // SAFETY: the session is open, and the parameters are plain numbers, which Aeron initialises.
            let result = unsafe {
                let (mut parameters, to) = (std::mem::zeroed(), c"aeron:ipc".as_ptr());
                aeron_archive_replay_params_init(&raw mut parameters);
                aeron_archive_start_replay(&raw mut replay_id, session.raw, id, to, to_stream_id, &raw mut parameters)
            };
            aeron_result(result).unwrap();
        }
        session
    }

    pub fn stop_replays(&self, recording_id: i64) {
        // SAFETY: the session is open.
        self.request(|session, _| unsafe { aeron_archive_stop_all_replays(session, recording_id) });
    }

    #[track_caller]
    pub fn purge(&self, id: i64) {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.remove(id, |session, count| unsafe { aeron_archive_purge_recording(count, session, id) });
    }

    #[track_caller]
    pub fn purge_segments(&self, id: i64, new_start: i64) {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.remove(id, |session, count| unsafe { aeron_archive_purge_segments(count, session, id, new_start) });
    }

    #[track_caller]
    pub fn detach_segments(&self, id: i64, new_start: i64) {
        // SAFETY: the session is open.
        self.remove(id, |session, _| unsafe { aeron_archive_detach_segments(session, id, new_start) });
    }

    #[track_caller]
    pub fn attach_segments(&self, id: i64) {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.request(|session, count| unsafe { aeron_archive_attach_segments(count, session, id) });
    }

    #[track_caller]
    pub fn truncate(&self, id: i64, new_stop: i64) {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.remove(id, |session, count| unsafe { aeron_archive_truncate_recording(count, session, id, new_stop) });
    }

    /// Moves every segment of recording `from` to recording `to`, which must meet it at a segment's edge.
    #[track_caller]
    pub fn migrate(&self, from: i64, to: i64) {
        // SAFETY: the session is open, and the pointer outlives the call.
        self.remove(from, |session, count| unsafe { aeron_archive_migrate_segments(count, session, from, to) });
    }

    pub fn recording_subscriptions(&self) -> i32 {
        unsafe extern "C" fn ignore(_: *mut aeron_archive_recording_subscription_descriptor_t, _: *mut c_void) {}
        let (mut count, any_channel) = (0, c"".as_ptr());
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session, _| unsafe {
            aeron_archive_list_recording_subscriptions(
                &raw mut count,
                session,
                0,
                100,
                any_channel,
                self.stream_id,
                true,
                Some(ignore),
                null_mut(),
            )
        });
        count
    }
}

/// The channel parameters of a publication that takes up the positions of `recording` at `position`.
pub fn continuing(recording: &Recording, position: i64) -> String {
    let (first, length) = (recording.initial_term_id, i64::from(recording.term_length));
    let (term, offset) = (first.wrapping_add((position / length) as i32), position % length);
    format!("term-length={length}|init-term-id={first}|term-id={term}|term-offset={offset}")
}
