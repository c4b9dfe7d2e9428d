//! What every exported function does on the way in and out: checks pointers, and contains panics.

use aconn_base::config::MAX_CONFIG_BYTES;
use aconn_base::error::{ACONN_OK, Error, Result, Status};
use aconn_base::metrics::Meters;
use aconn_base::os;
use aconn_base::report::{Report, clip};
use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const FORKED: &str = "this handle belongs to the parent process: create another after fork()";

/// What a handle is a pointer to.
pub trait Core {
    /// What any thread may use, while another is in a call on the core.
    type Shared;

    fn shared(&self) -> Self::Shared;
}

pub struct Handle<T: Core, M> {
    /// The fork generation in which calls are let in. A panic sets it to one that never comes.
    admitted: AtomicU32,
    born_in: u32,
    report: Arc<Report<M>>,
    shared: T::Shared,
    core: UnsafeCell<T>,
}

/// NULL with a length of 0 is empty. None if it is NULL with any other.
///
/// # Safety
/// Otherwise `data` points to `length` bytes that stay unchanged for `'a`.
#[inline(always)]
pub unsafe fn bytes<'a>(data: *const u8, length: usize) -> Option<&'a [u8]> {
    if data.is_null() {
        return (length == 0).then_some(&[]);
    }
    // A length that no object has is refused as too large before anything is read.
    // SAFETY: the caller's promise.
    Some(unsafe { std::slice::from_raw_parts(data, length.min(isize::MAX as usize / 2)) })
}

/// Copies as many whole characters as fit, and a terminator. Returns the bytes copied, without it.
///
/// # Safety
/// `out` is NULL or has room for `capacity` bytes.
pub unsafe fn write_text(text: &str, out: *mut c_char, capacity: usize) -> i32 {
    if out.is_null() || capacity == 0 {
        return 0;
    }
    let text = text.replace('\0', "\\0");
    let text = clip(&text, capacity - 1);
    // SAFETY: the caller's promise, and the text is shorter than `capacity`.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
        out.add(text.len()).write(0);
    }
    text.len() as i32
}

/// Where a new handle goes. It is NULL until then.
///
/// # Safety
/// `out` is NULL, or writable for `'a`.
pub unsafe fn place_for<'a, H>(out: *mut *mut H, name: &str) -> Result<&'a mut *mut H> {
    // SAFETY: the caller's promise.
    let out = unsafe { out.as_mut() }.ok_or_else(|| Status::InvalidArgument.because(format!("{name} is NULL")))?;
    *out = std::ptr::null_mut();
    Ok(out)
}

/// # Safety
/// `config_json` is NULL, or terminated and unchanged for `'a`.
pub unsafe fn config_bytes<'a>(config_json: *const c_char) -> Result<&'a [u8]> {
    if config_json.is_null() {
        return Err(Status::InvalidArgument.because("config_json is NULL: pass \"{}\" for the defaults"));
    }
    // SAFETY: the text is terminated. One byte past the limit is enough to refuse it.
    Ok(unsafe { std::slice::from_raw_parts(config_json.cast(), libc::strnlen(config_json, MAX_CONFIG_BYTES + 1)) })
}

/// Runs an attempt to create handles, and gives its status and any cause.
///
/// # Safety
/// `error` is NULL or has room for `capacity` bytes.
pub unsafe fn creating(error: *mut c_char, capacity: usize, attempt: impl FnOnce() -> Result<()>) -> i32 {
    let outcome = catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
    let (status, text) =
        outcome.map_or_else(|error| (error.status.code(), error.message), |()| (ACONN_OK, String::new()));
    // SAFETY: the caller's promise.
    unsafe { write_text(&text, error, capacity) };
    status
}

#[cold]
pub fn bad_argument<M>(report: &Report<M>, cause: &str) -> Status {
    report.fail(Status::InvalidArgument.because(cause))
}

pub fn timeout<M>(report: &Report<M>, nanos: i64) -> Result<Duration, Status> {
    let advice = "timeout_nanos is negative: use 0 to check, or INT64_MAX for no limit";
    u64::try_from(nanos).map(Duration::from_nanos).map_err(|_| bad_argument(report, advice))
}

impl<T: Core, M: Meters> Handle<T, M> {
    /// # Safety
    /// `config_json` is NULL or terminated, `out` is NULL or writable, and `error` is NULL or holds `error_capacity`.
    pub unsafe fn create(
        config_json: *const c_char,
        out: *mut *mut Self,
        error: *mut c_char,
        error_capacity: usize,
        make: impl FnOnce(&[u8]) -> Result<T>,
        report_of: impl FnOnce(&T) -> &Arc<Report<M>>,
    ) -> i32 {
        let attempt = || {
            // SAFETY: the caller's promise.
            let (out, json) = unsafe { (place_for(out, "out")?, config_bytes(config_json)?) };
            let core = make(json)?;
            *out = Self::open(report_of(&core).clone(), core);
            Ok(())
        };
        // SAFETY: the caller's promise.
        unsafe { creating(error, error_capacity, attempt) }
    }

    pub fn open(report: Arc<Report<M>>, core: T) -> *mut Self {
        let born_in = os::fork_generation();
        Box::into_raw(Box::new(Self {
            admitted: born_in.into(),
            born_in,
            report,
            shared: core.shared(),
            core: core.into(),
        }))
    }

    /// Runs `call` on the handle's core, and turns its outcome into a result or a status.
    ///
    /// # Safety
    /// `handle` is NULL or open, and no other thread is in such a call on it.
    #[inline(always)]
    pub unsafe fn enter<R: From<i32>>(handle: *mut Self, call: impl FnOnce(&mut T) -> Result<R, Status>) -> R {
        // SAFETY: the caller's promise. Other threads use only the fields outside the cell.
        unsafe { Self::contain(handle, |handle| call(&mut *handle.core.get())) }
    }

    /// As `enter`, for a call that any thread may make at any time.
    ///
    /// # Safety
    /// `handle` is NULL or open.
    pub unsafe fn enter_shared<R: From<i32>>(
        handle: *const Self,
        call: impl FnOnce(&T::Shared, &Report<M>) -> Result<R, Status>,
    ) -> R {
        // SAFETY: the caller's promise.
        unsafe { Self::contain(handle, |handle| call(&handle.shared, &handle.report)) }
    }

    /// # Safety
    /// `handle` is NULL or open.
    #[inline(always)]
    unsafe fn contain<R: From<i32>>(handle: *const Self, call: impl FnOnce(&Self) -> Result<R, Status>) -> R {
        // SAFETY: the caller's promise.
        let Some(handle) = (unsafe { handle.as_ref() }) else { return Status::InvalidArgument.code().into() };
        if handle.admitted.load(Relaxed) != os::fork_generation() {
            return handle.refusal().code().into();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| call(handle).unwrap_or_else(|status| status.code().into())));
        outcome.unwrap_or_else(|panic| handle.poison(panic).code().into())
    }

    /// The core, for a short cut that has no way to panic, and leaves every failure to `enter`.
    ///
    /// # Safety
    /// As for `enter`, throughout `'a`.
    #[inline(always)]
    pub unsafe fn admit<'a>(handle: *mut Self) -> Option<&'a mut T> {
        // SAFETY: the caller's promise.
        let handle = unsafe { handle.as_ref() }.filter(|it| it.admitted.load(Relaxed) == os::fork_generation())?;
        // SAFETY: the caller's promise. Other threads use only the fields outside the cell.
        Some(unsafe { &mut *handle.core.get() })
    }

    fn is_forked(&self) -> bool {
        self.born_in != os::fork_generation()
    }

    #[cold]
    fn refusal(&self) -> Status {
        if self.is_forked() { Status::InvalidState } else { Status::Panic }
    }

    #[cold]
    fn poison(&self, panic: Box<dyn std::any::Any + Send>) -> Status {
        self.admitted.store(u32::MAX, Relaxed);
        self.report.fail(Error::from_panic(&*panic))
    }

    /// # Safety
    /// `handle` is NULL or open, and `out` is NULL or has room for `size` bytes.
    pub unsafe fn metrics(handle: *const Self, out: *mut u8, size: usize) -> i32 {
        // SAFETY: the caller's promise.
        let Some(handle) = (unsafe { handle.as_ref() }).filter(|_| !out.is_null()) else {
            return Status::InvalidArgument.code();
        };
        if handle.is_forked() {
            return Status::InvalidState.code();
        }
        let fields = M::NAMES.len().min(size / 8);
        // SAFETY: the caller's promise, and only the fields that fit are written.
        unsafe {
            out.add(fields * 8).write_bytes(0, size - fields * 8);
            for (index, value) in handle.report.meters.values().take(fields).enumerate() {
                out.cast::<u64>().add(index).write_unaligned(value);
            }
        }
        (fields * 8) as i32
    }

    /// # Safety
    /// `handle` is NULL or open, and `text` is NULL or has room for `capacity` bytes.
    pub unsafe fn last_error(handle: *const Self, text: *mut c_char, capacity: usize) -> i32 {
        // SAFETY: the caller's promise.
        let Some(handle) = (unsafe { handle.as_ref() }).filter(|_| !text.is_null()) else {
            return Status::InvalidArgument.code();
        };
        // In a forked child, a thread that no longer exists may hold the report's lock.
        let message = if handle.is_forked() { FORKED.to_owned() } else { handle.report.last_error() };
        // SAFETY: the caller's promise.
        unsafe { write_text(&message, text, capacity) }
    }

    /// # Safety
    /// `handle` is NULL or open, and is never used again.
    pub unsafe fn close(handle: *mut Self, finish: impl FnOnce(T) -> Result<(), Status>) -> i32 {
        // SAFETY: the caller's promise.
        match unsafe { handle.as_ref() } {
            None => return ACONN_OK,
            // Closing it would close the parent's client, which shares its memory.
            Some(handle) if handle.is_forked() => return Status::InvalidState.code(),
            Some(_) => {}
        }
        // SAFETY: it came from Box::into_raw, and the caller is done with it.
        let core = unsafe { Box::from_raw(handle) }.core.into_inner();
        let outcome = catch_unwind(AssertUnwindSafe(|| finish(core))).unwrap_or(Err(Status::Panic));
        outcome.map_or_else(Status::code, |()| ACONN_OK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::error::ACONN_PANIC;
    use aconn_base::metrics::SinkMeters;

    impl Core for Arc<Report<SinkMeters>> {
        type Shared = ();

        fn shared(&self) {}
    }

    #[test]
    fn a_panic_is_a_status_and_finishes_only_its_handle() {
        type Probe = Handle<Arc<Report<SinkMeters>>, SinkMeters>;
        let mut text = [0; 128];
        // SAFETY: every pointer is to a local, and each handle is closed once.
        unsafe {
            let [broken, sound] = [(); 2].map(|()| {
                let (mut handle, make) = (std::ptr::null_mut(), |_: &[u8]| Ok(Arc::new(Report::new(String::new()))));
                assert_eq!(
                    Probe::create(c"{}".as_ptr(), &raw mut handle, std::ptr::null_mut(), 0, make, |core| core),
                    0
                );
                handle
            });
            assert_eq!(Probe::enter::<i32>(broken, |_| panic!("on purpose")), ACONN_PANIC);
            assert_eq!((Probe::enter(broken, |_| Ok(1)), Probe::enter(sound, |_| Ok(1))), (ACONN_PANIC, 1));
            Probe::last_error(broken, text.as_mut_ptr(), text.len());
            assert!(std::ffi::CStr::from_ptr(text.as_ptr()).to_string_lossy().contains("on purpose"));
            assert_eq!([broken, sound].map(|handle| Probe::close(handle, |_| Ok(()))), [0, 0]);
        }
    }
}
