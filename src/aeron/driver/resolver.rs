//! Name lookups of an embedded driver that has only one thread: Aeron's own, but with the driver kept running.
//!
//! In the other threading modes Aeron gives lookups a thread of their own. In this one a slow lookup would stop every
//! stream and the heartbeat, so a second thread does the driver's other work until the lookup ends.

use super::sys;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

const NAP: Duration = Duration::from_micros(100);

/// # Safety
/// `context` is open and has its threading mode, and no driver uses it yet.
pub(super) unsafe fn install(context: *mut sys::aeron_driver_context_t) {
    // SAFETY: the caller's promise. The name is terminated.
    unsafe {
        let address = |supplier: sys::aeron_name_resolver_supplier_func_t| supplier.map(|function| function as usize);
        // The environment may have chosen another resolver.
        let is_default = address(sys::aeron_driver_context_get_name_resolver_supplier(context))
            == address(sys::aeron_name_resolver_supplier_load(c"default".as_ptr()));
        let mode = sys::aeron_driver_context_get_threading_mode(context);
        if is_default && mode == sys::aeron_threading_mode_enum::AERON_THREADING_MODE_SHARED {
            sys::aeron_driver_context_set_name_resolver_supplier(context, Some(supply));
        }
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
        (*resolver).state = context.cast();
        result
    }
}

/// The lookup stays on the driver's thread, since Aeron keeps the text of an error with the thread that met it.
unsafe extern "C" fn resolve(
    resolver: *mut sys::aeron_name_resolver_t,
    name: *const c_char,
    parameter: *const c_char,
    is_repeat: bool,
    address: *mut sys::sockaddr_storage,
) -> c_int {
    // SAFETY: `supply` put the context there.
    let agents = OtherAgents(unsafe { (*resolver).state.cast() });
    let has_ended = &AtomicBool::new(false);
    thread::scope(|scope| {
        // It inherits this thread's blocked signals. Without it the lookup still works.
        let stand_in = thread::Builder::new()
            .name("aconn-lookup".to_owned())
            .spawn_scoped(scope, move || agents.run_until(has_ended));
        // SAFETY: the arguments are the driver's own for this function.
        let result = unsafe { sys::aeron_default_name_resolver_resolve(resolver, name, parameter, is_repeat, address) };
        has_ended.store(true, Relaxed);
        _ = stand_in.map(|stand_in| {
            stand_in.thread().unpark();
            stand_in.join()
        });
        result
    })
}

/// The sender, receiver and conductor of a driver whose only thread is inside a lookup.
struct OtherAgents(*mut sys::aeron_driver_context_t);

// SAFETY: the agents belong to no one thread, and starting and joining the stand-in orders its work with the driver's.
unsafe impl Send for OtherAgents {}

impl OtherAgents {
    fn run_until(self, has_ended: &AtomicBool) {
        // Most lookups are over by then.
        thread::park_timeout(NAP);
        while !has_ended.load(Relaxed) {
            // SAFETY: only Aeron's native resource agent looks names up, so none of these three is running, and they
            // reach that agent only through its queue. The driver cannot close before its thread has joined this one.
            let work = unsafe {
                let context = self.0;
                // It counts waiting for the lookup as work.
                sys::aeron_driver_conductor_do_work((*(*context).conductor_proxy).conductor.cast());
                sys::aeron_driver_sender_do_work((*(*context).sender_proxy).sender.cast())
                    + sys::aeron_driver_receiver_do_work((*(*context).receiver_proxy).receiver.cast())
            };
            if work == 0 {
                thread::park_timeout(NAP);
            }
        }
    }
}
