//! Another program's session with the Archive, on Aeron's own API, for what the library itself never asks.

use crate::support::*;
use aeron_connector::aeron::{Archive, Client, Interrupt, Recording, private_stream_id};
use rusteron_archive::bindings::aeron_archive_source_location_en::AERON_ARCHIVE_SOURCE_LOCATION_LOCAL as LOCAL;
use rusteron_archive::bindings::*;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

/// Acts on one stream.
pub struct Operator {
    directory: String,
    stream_id: i32,
}

#[track_caller]
fn check(result: c_int) {
    // SAFETY: aeron_errmsg returns this thread's terminated buffer.
    assert!(result >= 0, "{:?}", unsafe { CStr::from_ptr(aeron_errmsg()) });
}

impl Operator {
    pub fn of(stream: &Value) -> Self {
        let directory = stream["aeronDirectoryName"].as_str().unwrap().to_owned();
        Self { directory, stream_id: stream["streamId"].as_i64().unwrap() as i32 }
    }

    fn catalogue(&self) -> Archive {
        let client = Client::connect(Path::new(&self.directory), PATIENCE, "operator", &Interrupt::default()).unwrap();
        Archive::connect(&client, &Default::default()).unwrap()
    }

    pub fn recordings(&self) -> Vec<Recording> {
        self.catalogue().list(0, Some(self.stream_id)).unwrap()
    }

    /// Waits until there are recordings, and they satisfy `is_ready`. Gives the last.
    pub fn await_recordings(&self, is_ready: impl Fn(&[Recording]) -> bool) -> Recording {
        let catalogue = self.catalogue();
        wait_for("the recordings", || {
            Some(catalogue.list(0, Some(self.stream_id)).unwrap()).filter(|all| is_ready(all))?.pop()
        })
    }

    pub fn await_stopped(&self) -> Recording {
        self.await_recordings(|all| !all.iter().any(Recording::is_active))
    }

    /// Makes one request in a session of its own.
    #[track_caller]
    fn request(&self, request: impl FnOnce(*mut aeron_archive_t) -> c_int) {
        let directory = CString::new(self.directory.as_str()).unwrap();
        let (mut context, mut session) = (null_mut(), null_mut());
        // SAFETY: each call gets what the one before made, Aeron copies the strings, and each is closed once.
        unsafe {
            check(aeron_archive_context_init(&raw mut context));
            check(aeron_archive_context_set_aeron_directory_name(context, directory.as_ptr()));
            check(aeron_archive_context_set_control_request_channel(context, c"aeron:ipc".as_ptr()));
            check(aeron_archive_context_set_control_response_channel(context, c"aeron:ipc".as_ptr()));
            check(aeron_archive_context_set_control_response_stream_id(context, private_stream_id()));
            check(aeron_archive_context_set_message_timeout_ns(context, PATIENCE.as_nanos() as u64));
            check(aeron_archive_connect(&raw mut session, context));
            check(request(session));
            aeron_archive_close(session);
            aeron_archive_context_close(context);
        }
    }

    /// Records every session of `channel` from now on.
    pub fn start_recording(&self, channel: &str) {
        let (channel, mut id) = (CString::new(channel).unwrap(), 0);
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session| unsafe {
            aeron_archive_start_recording(&raw mut id, session, channel.as_ptr(), self.stream_id, LOCAL, false)
        });
    }

    pub fn extend(&self, recording: &Recording) {
        let (channel, mut id) = (CString::new(recording.channel.as_str()).unwrap(), 0);
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session| unsafe {
            aeron_archive_extend_recording(
                &raw mut id,
                session,
                recording.id,
                channel.as_ptr(),
                self.stream_id,
                LOCAL,
                true,
            )
        });
    }

    pub fn stop_recording(&self, id: i64) {
        let mut was_active = false;
        // SAFETY: the session is open, and the pointer outlives the call.
        self.request(|session| unsafe {
            aeron_archive_try_stop_recording_by_identity(&raw mut was_active, session, id)
        });
        assert!(was_active);
    }

    pub fn stop_replays(&self, recording_id: i64) {
        // SAFETY: the session is open.
        self.request(|session| unsafe { aeron_archive_stop_all_replays(session, recording_id) });
    }

    pub fn purge(&self, id: i64) {
        let mut segments = 0;
        // SAFETY: the session is open, and the pointer outlives the call.
        self.request(|session| unsafe { aeron_archive_purge_recording(&raw mut segments, session, id) });
    }

    pub fn recording_subscriptions(&self) -> i32 {
        unsafe extern "C" fn ignore(_: *mut aeron_archive_recording_subscription_descriptor_t, _: *mut c_void) {}
        let (mut count, any_channel): (i32, *const c_char) = (0, c"".as_ptr());
        // SAFETY: the session is open, and the pointers outlive the call.
        self.request(|session| unsafe {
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
