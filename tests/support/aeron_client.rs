//! Another program on the same driver, with Aeron's own C client.

use super::*;
use rusteron_archive::bindings::*;
use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

// In the static library, though not in its public header.
unsafe extern "C" {
    fn aeron_image_reject(image: *mut aeron_image_t, reason: *const c_char) -> c_int;
}

/// The result of a call into Aeron's C client.
pub(super) fn aeron_result(result: c_int) -> Result<c_int, String> {
    // SAFETY: aeron_errmsg returns this thread's terminated buffer.
    if result >= 0 { Ok(result) } else { Err(unsafe { CStr::from_ptr(aeron_errmsg()) }.to_string_lossy().into_owned()) }
}

/// Aeron's default handler exits.
unsafe extern "C" fn print_aeron_error(_: *mut c_void, _code: c_int, message: *const c_char) {
    // SAFETY: the message is terminated.
    eprintln!("another client: {:?}", unsafe { CStr::from_ptr(message) });
}

pub struct AeronClient {
    pub(super) raw: *mut aeron_t,
    context: *mut aeron_context_t,
}

impl AeronClient {
    pub fn connect(directory: impl AsRef<std::path::Path>) -> Self {
        let directory = CString::new(directory.as_ref().to_str().unwrap()).unwrap();
        let (mut raw, mut context) = (null_mut(), null_mut());
        // SAFETY: each call gets what the one before made, and Aeron copies the string.
        unsafe {
            aeron_result(aeron_context_init(&raw mut context)).unwrap();
            aeron_result(aeron_context_set_dir(context, directory.as_ptr())).unwrap();
            aeron_result(aeron_context_set_error_handler(context, Some(print_aeron_error), null_mut())).unwrap();
            aeron_result(aeron_context_set_idle_sleep_duration_ns(context, 1_000_000)).unwrap();
            aeron_result(aeron_init(&raw mut raw, context)).unwrap();
            aeron_result(aeron_start(raw)).unwrap();
        }
        Self { raw, context }
    }

    /// Takes up to `count` of the driver's counters, until this client closes. Gives how many it got.
    pub fn take_counters(&self, count: usize) -> usize {
        let ask = |_| {
            let mut pending = null_mut();
            // SAFETY: the client is open, and the key and the label are empty.
            let result = unsafe { aeron_async_add_counter(&raw mut pending, self.raw, 9999, null(), 0, null(), 0) };
            aeron_result(result).map(|_| pending).unwrap()
        };
        let is_granted = |&pending: &*mut _| {
            let mut counter = null_mut();
            // SAFETY: the request has had no answer yet.
            let mut poll = || unsafe { aeron_async_add_counter_poll(&raw mut counter, pending) };
            wait_for("a counter", || Some(poll()).filter(|&answer| answer != 0)) > 0
        };
        (0..count).map(ask).collect::<Vec<_>>().into_iter().filter(is_granted).count()
    }

    /// Subscribes to `stream`, and rejects its first session.
    pub fn reject_image(&self, stream: &Value) {
        let channel = CString::new(stream["channel"].as_str().unwrap()).unwrap();
        let (id, none) = (stream["streamId"].as_i64().unwrap() as i32, null_mut());
        let (mut pending, mut subscription) = (null_mut(), null_mut());
        // SAFETY: the client is open, each call gets what the one before made, and the image is held while it is used.
        unsafe {
            let channel = channel.as_ptr();
            aeron_result(aeron_async_add_subscription(&raw mut pending, self.raw, channel, id, None, none, None, none))
                .unwrap();
            await_answer("a subscription", || aeron_async_add_subscription_poll(&raw mut subscription, pending));
            await_answer("an image", || aeron_subscription_image_count(subscription));
            let image = aeron_subscription_image_at_index(subscription, 0);
            aeron_result(aeron_image_reject(image, c"not wanted".as_ptr())).unwrap();
            aeron_subscription_image_release(subscription, image);
            aeron_subscription_close(subscription, None, none);
        }
    }
}

#[track_caller]
fn await_answer(what: &str, mut poll: impl FnMut() -> c_int) {
    wait_until(what, || aeron_result(poll()).unwrap() > 0);
}

impl Drop for AeronClient {
    fn drop(&mut self) {
        // SAFETY: each is closed once: the client first, since it borrows from the context.
        unsafe {
            aeron_close(self.raw);
            aeron_context_close(self.context);
        }
    }
}
