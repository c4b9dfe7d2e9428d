//! Name lookups of the embedded driver: Aeron's own, but each on a thread that the driver need not wait for.
//!
//! A driver looks a name up again every second while nothing is heard from it, and takes no new session meanwhile. So a
//! repeat is answered at once from the last lookup, and starts the next.

use super::{sys, text};
use aconn_base::os::Cpus;
use aconn_base::report::lock;
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

/// How often a wait for a lookup checks whether the driver is closing.
const NAP: Duration = Duration::from_millis(10);

/// An address, or the code and the words of Aeron's error.
type Resolution = Result<sys::sockaddr_storage, (c_int, String)>;

thread_local! {
    /// Carries the `Names` from `install` to `supply`, which Aeron calls on the same thread and with no state of ours.
    static INSTALLED: Cell<*const Names> = const { Cell::new(std::ptr::null()) };
}

#[derive(Default)]
struct Name {
    last_answer: Option<Resolution>,
    is_being_repeated: bool,
}

pub(super) struct Names {
    known: Arc<Mutex<HashMap<CString, Name>>>,
    is_abandoned: AtomicBool,
    cpus: Cpus,
}

impl Names {
    /// From now on nothing waits for a lookup.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    fn look_up(&self, name: &CStr) -> Resolution {
        let (sender, answers) = mpsc::channel();
        let answer = match self.look_up_aside(name, move |answer| _ = sender.send(answer)) {
            Err(_) => look_up_here(name),
            Ok(()) => loop {
                match answers.recv_timeout(NAP) {
                    Ok(answer) => break answer,
                    Err(_) if self.is_abandoned.load(Relaxed) => break Err((libc::ECANCELED, "closing".to_owned())),
                    Err(_) => {}
                }
            },
        };
        if answer.is_ok() {
            lock(&self.known).entry(name.to_owned()).or_default().last_answer = Some(answer.clone());
        }
        answer
    }

    fn repeat(&self, name: &CStr) -> Resolution {
        let mut known = lock(&self.known);
        let entry = known.entry(name.to_owned()).or_default();
        if !entry.is_being_repeated {
            let (known, key) = (self.known.clone(), name.to_owned());
            let keep = move |answer| {
                _ = lock(&known).insert(key, Name { last_answer: Some(answer), is_being_repeated: false })
            };
            entry.is_being_repeated = self.look_up_aside(name, keep).is_ok();
        }
        entry.last_answer.clone().unwrap_or_else(|| Err((libc::EAGAIN, "it is being looked up".to_owned())))
    }

    /// Looks `name` up on a new thread, which touches nothing of the driver's and so may outlive it.
    fn look_up_aside(&self, name: &CStr, take: impl FnOnce(Resolution) + Send + 'static) -> std::io::Result<()> {
        let name = name.to_owned();
        self.cpus.spawn("aconn-lookup", move || take(look_up_here(&name))).map(drop)
    }
}

fn look_up_here(name: &CStr) -> Resolution {
    // SAFETY: zeros are an address of no family. The name is terminated, and it is all that the default resolver reads.
    unsafe {
        let (mut address, resolver) = (std::mem::zeroed(), std::ptr::null_mut());
        match sys::aeron_default_name_resolver_resolve(resolver, name.as_ptr(), c"".as_ptr(), false, &raw mut address) {
            0.. => Ok(address),
            _ => Err((sys::aeron_errcode(), aconn_protocol::readable(&text::last_error()))),
        }
    }
}

/// Has the driver look names up through the result. None if the environment has chosen another resolver.
///
/// # Safety
/// `context` is open. This thread initialises its driver next, which looks nothing up once the result is dropped.
pub(super) unsafe fn install(context: *mut sys::aeron_driver_context_t, cpus: Cpus) -> Option<Box<Names>> {
    // SAFETY: the caller's promise. The name is terminated.
    unsafe {
        let address = |supplier: sys::aeron_name_resolver_supplier_func_t| supplier.map(|function| function as usize);
        let is_default = address(sys::aeron_driver_context_get_name_resolver_supplier(context))
            == address(sys::aeron_name_resolver_supplier_load(c"default".as_ptr()));
        let names = is_default.then(|| Box::new(Names { known: Arc::default(), is_abandoned: false.into(), cpus }))?;
        INSTALLED.set(&raw const *names);
        sys::aeron_driver_context_set_name_resolver_supplier(context, Some(supply));
        Some(names)
    }
}

unsafe extern "C" fn supply(
    resolver: *mut sys::aeron_name_resolver_t,
    arguments: *const c_char,
    context: *mut sys::aeron_driver_context_t,
) -> c_int {
    // SAFETY: the arguments are the driver's own for this function. The default resolver has no use for `state`.
    unsafe {
        let result = sys::aeron_default_name_resolver_supplier(resolver, arguments, context);
        (*resolver).resolve_func = Some(resolve);
        (*resolver).state = INSTALLED.get().cast_mut().cast();
        result
    }
}

unsafe extern "C" fn resolve(
    resolver: *mut sys::aeron_name_resolver_t,
    name: *const c_char,
    _parameter: *const c_char,
    is_repeat: bool,
    address: *mut sys::sockaddr_storage,
) -> c_int {
    // SAFETY: `supply` put the names there, and the arguments are the driver's own for this function.
    let (names, name) = unsafe { (&*(*resolver).state.cast::<Names>(), CStr::from_ptr(name)) };
    match if is_repeat { names.repeat(name) } else { names.look_up(name) } {
        Ok(found) => {
            // SAFETY: as above.
            unsafe { address.write(found) };
            0
        }
        Err((code, words)) => text::fail(code, &words),
    }
}
