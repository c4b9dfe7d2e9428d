//! The duty cycle of the thread that runs the driver's conductor: Aeron's own, with our steps around it.
//!
//! It is the same in every threading mode, except that with SHARED it also runs the sender and the receiver.

use super::resources::Resources;
use super::sleep::Sleep;
use super::views::entries;
use super::{sys, untethered, waking, zeroing};
use aconn_shm::Cnc;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use sys::aeron_driver_conductor_command_state_t::AERON_DRIVER_CONDUCTOR_COMMAND_STATE_RUNNING as RUNNING;

pub(super) struct Cycle {
    driver: *mut sys::aeron_driver_t,
    /// The state that Aeron gave the conductor's runner. It expects that back when it closes the runner.
    aerons_state: *mut c_void,
    is_shared: bool,
    zeroes_all_logs: bool,
    resources: Resources,
    /// With `sleep`, None until `serve`.
    cnc: Option<Arc<Cnc>>,
    /// None if the thread has one of Aeron's idle strategies.
    sleep: Option<Sleep>,
}

impl Cycle {
    /// Puts this duty cycle in the place of Aeron's. The result must be given to `stop`.
    ///
    /// # Safety
    /// `driver` has been initialised, and not started.
    pub unsafe fn install(driver: *mut sys::aeron_driver_t, resources: Resources, zeroes_all_logs: bool) -> *mut Self {
        // SAFETY: the caller's promise. The first runner is the conductor's, whatever the threading mode.
        unsafe {
            let runners = &mut (*driver).runners;
            runners[sys::AERON_AGENT_RUNNER_NATIVE_RESOURCE_AGENT as usize].state = sys::AERON_AGENT_STATE_UNUSED as u8;
            let runner = &mut runners[0];
            let (aerons_state, is_shared) = (runner.agent_state, runner.agent_state == driver.cast());
            let cycle = Box::into_raw(Box::new(Self {
                driver,
                aerons_state,
                is_shared,
                zeroes_all_logs,
                resources,
                cnc: None,
                sleep: None,
            }));
            runner.agent_state = cycle.cast();
            runner.do_work = Some(do_work);
            runner.on_start_state = driver.cast();
            runner.on_start = Some(on_start);
            cycle
        }
    }

    /// Has the cycle wake the clients that sleep, and with `sleep` puts that in the place of Aeron's idle strategy.
    ///
    /// # Safety
    /// `cycle` is from `install`, and its driver has not been started. With `sleep`, its threading mode is SHARED.
    pub unsafe fn serve(cycle: *mut Self, cnc: Arc<Cnc>, sleep: Option<Sleep>) {
        cnc.sleeping_clients().are_woken.store(1, Release);
        // SAFETY: the caller's promise. The context, and not the runner, frees the state of Aeron's idle strategy.
        unsafe {
            if sleep.is_some() {
                let runner = &mut (*(*cycle).driver).runners[0];
                runner.idle_strategy = Some(idle);
                runner.idle_strategy_state = cycle.cast();
            }
            ((*cycle).cnc, (*cycle).sleep) = (Some(cnc), sleep);
        }
    }

    /// Ends all of the driver's threads, and leaves it ready to be closed.
    ///
    /// # Safety
    /// `cycle` is from `install`, and is not used again. Its driver is open, and `cnc` is what `serve` was given.
    pub unsafe fn stop(cycle: *mut Self, cnc: Option<&Cnc>) {
        // SAFETY: the caller's promise. Once the runners have stopped, this thread is the conductor's.
        unsafe {
            let driver = (*cycle).driver;
            // The conductor goes last, so that no other thread can be left waiting for room in its queue.
            for index in (0..sys::AERON_AGENT_RUNNER_MAX as usize).rev() {
                let runner = &raw mut (*driver).runners[index];
                if index == 0
                    && let Some(cnc) = cnc
                {
                    AtomicBool::from_ptr(&raw mut (*runner).running).store(false, Release);
                    cnc.ring_driver();
                }
                sys::aeron_agent_stop(runner);
            }
            let mut cycle = Box::from_raw(cycle);
            (*driver).runners[0].agent_state = cycle.aerons_state;
            cycle.resources.finish();
            while advance_commands(&raw mut (*driver).conductor) {
                cycle.resources.finish();
            }
        }
    }
}

unsafe extern "C" fn on_start(driver: *mut c_void, _role: *const c_char) {
    // SAFETY: `install` made the driver this function's state, and this is the conductor's thread.
    unsafe { untethered::install(&raw mut (*driver.cast::<sys::aeron_driver_t>()).conductor) };
}

unsafe extern "C" fn do_work(cycle: *mut c_void) -> c_int {
    // SAFETY: `install` made the cycle this runner's state, and this is its thread.
    unsafe {
        let cycle = cycle.cast::<Cycle>();
        let (driver, resources) = ((*cycle).driver, &mut (*cycle).resources);
        let conductor = &raw mut (*driver).conductor;
        let mut work_count = 0;
        if (*cycle).is_shared {
            let send = || sys::aeron_driver_sender_do_work((&raw mut (*driver).sender).cast());
            let receive = || sys::aeron_driver_receiver_do_work((&raw mut (*driver).receiver).cast());
            if (*cycle).sleep.as_ref().is_some_and(Sleep::was_woken_by_receiver) {
                work_count += receive();
                work_count += send();
            } else {
                work_count += send();
                work_count += receive();
            }
        }
        let cnc = (*cycle).cnc.as_deref();
        if (*cycle).sleep.is_some() && cnc.is_some_and(Cnc::has_commands_waiting) {
            // A new subscriber joins where the conductor last saw the others, which may have been before a long sleep.
            for entry in entries((*conductor).ipc_publications.array, (*conductor).ipc_publications.length) {
                work_count += sys::aeron_ipc_publication_update_pub_pos_and_lmt(entry.publication);
            }
        }
        let responses = cnc.map(|cnc| (cnc, cnc.response_position()));
        let rejections = *(*conductor).images_rejected_counter;
        let conduct = || sys::aeron_driver_conductor_do_work(conductor.cast());
        work_count += if (*cycle).zeroes_all_logs { conduct() } else { zeroing::cycle(conductor, conduct) };
        if *(*conductor).images_rejected_counter != rejections {
            untethered::recount(conductor);
        }
        if let Some((cnc, before)) = responses {
            waking::wake_clients(cnc, before, work_count);
        }
        if resources.is_busy() {
            // Aeron counts waiting for a log or a name as work, and would spin for as long as that takes.
            let waiting = [(*conductor).client_command.is_null(), (*conductor).driver_command.is_null()];
            work_count -= waiting.iter().filter(|&&is_free| !is_free).count() as c_int;
        }
        // A negative count would end the thread.
        work_count.max(0) + resources.poll()
    }
}

unsafe extern "C" fn idle(cycle: *mut c_void, work_count: c_int) {
    // SAFETY: `serve` made the cycle this function's state, and this is the driver's only thread.
    unsafe {
        let Cycle { driver, resources, sleep, .. } = &mut *cycle.cast::<Cycle>();
        if let Some(sleep) = sleep {
            sleep.idle(*driver, work_count > 0, resources.needs_polling());
        }
    }
}

/// Takes each command that the conductor has begun one step on, and gives whether there was one. Aeron would close
/// without freeing a log that has been made for such a command.
///
/// # Safety
/// This is the thread of `conductor`.
unsafe fn advance_commands(conductor: *mut sys::aeron_driver_conductor_t) -> bool {
    let mut had_command = false;
    macro_rules! advance {
        ($slot:ident) => {
            // SAFETY: the caller's promise. These are the calls that the conductor's duty cycle makes.
            unsafe {
                let command = (*conductor).$slot;
                if let Some((Some(execute), Some(free))) = command.as_ref().map(|it| (it.execute, it.free)) {
                    had_command = true;
                    if execute(conductor, command) != RUNNING {
                        free(conductor, command);
                        (*conductor).$slot = std::ptr::null_mut();
                    }
                }
            }
        };
    }
    advance!(client_command);
    advance!(driver_command);
    had_command
}
