//! Which CPUs the embedded driver's threads run on.
//!
//! Aeron's own settings for this take effect on the new threads, where a refusal can only be printed.

use super::sys;
use aconn_base::config::{DriverConfig, ThreadingMode, invalid};
use aconn_base::error::Result;
use aconn_base::os::Cpus;

#[derive(Clone)]
pub(super) struct Pinning {
    /// By the index of Aeron's runner.
    pins: [Option<Pin>; sys::AERON_AGENT_RUNNER_MAX as usize],
    /// The CPUs of the threads that are not pinned. A driver that is started again would otherwise inherit those of the
    /// library's conductor.
    pub inherited: Cpus,
}

#[derive(Clone, Copy)]
struct Pin {
    key: &'static str,
    cpu: usize,
}

impl Pinning {
    /// Call it on the host's thread, with resolved settings.
    pub fn new(config: &DriverConfig) -> Result<Self> {
        let [conductor, sender, receiver] = config.cpus().map(|(key, cpu)| cpu.map(|cpu| Pin { key, cpu }));
        for Pin { key, cpu } in [conductor, sender, receiver].into_iter().flatten() {
            Cpus::check_usable(cpu).map_err(|cause| invalid(format_args!("driver.{key} is {cpu}, but {cause}")))?;
        }
        let mut pins = [None; sys::AERON_AGENT_RUNNER_MAX as usize];
        // The conductor's runner is also the only one of a shared driver.
        pins[sys::AERON_AGENT_RUNNER_CONDUCTOR as usize] = conductor;
        if config.threading_mode == Some(ThreadingMode::Dedicated) {
            pins[sys::AERON_AGENT_RUNNER_SENDER as usize] = sender;
            pins[sys::AERON_AGENT_RUNNER_RECEIVER as usize] = receiver;
        } else {
            pins[sys::AERON_AGENT_RUNNER_SHARED_NETWORK as usize] = sender;
        }
        Ok(Self { pins, inherited: Cpus::of_this_thread() })
    }

    /// # Safety
    /// `driver` has been started, and is not being closed.
    pub unsafe fn apply(&self, driver: *const sys::aeron_driver_t) -> Result<()> {
        for (index, pin) in self.pins.iter().enumerate() {
            // SAFETY: the caller's promise. Only the threads that start and close the driver write these two.
            let (state, thread) = unsafe { ((*driver).runners[index].state, (*driver).runners[index].thread) };
            if u32::from(state) != sys::AERON_AGENT_STATE_STARTED {
                continue;
            }
            let cpus = pin.map_or(self.inherited, |pin| Cpus::only(pin.cpu));
            // SAFETY: a started runner's thread is joined only when the driver closes.
            if let (Err(error), Some(Pin { key, cpu })) = (unsafe { cpus.confine_pthread(thread) }, pin) {
                return Err(invalid(format_args!("driver.{key} is {cpu}, but the kernel refuses that CPU: {error}")));
            }
        }
        Ok(())
    }
}
