//! Pins a conductor's thread for as long as one of its handles has `conductorCpu`.

use super::threads::ConductorThread;
use aconn_base::config::invalid;
use aconn_base::error::Result;
use aconn_base::os::Cpus;
use aconn_base::report::lock;
use std::sync::Arc;

/// A conductor's pin, which its handles share.
pub(super) struct Pinned {
    cpu: usize,
    holders: usize,
    before: Cpus,
}

/// One handle's share of it.
pub(super) struct Pin(Arc<ConductorThread>);

impl Pin {
    pub fn take(conductor: &Arc<ConductorThread>, cpu: usize) -> Result<Self> {
        let refuse = |cause: String| invalid(format_args!("conductorCpu is {cpu}, but {cause}"));
        match (&mut *lock(&conductor.pinned), &conductor.thread) {
            (Some(pinned), _) if pinned.cpu == cpu => pinned.holders += 1,
            (Some(pinned), _) => {
                return Err(refuse(format!(
                    "another handle has pinned the conductor to CPU {}. Handles on one driver share a conductor, so \
                     give them the same conductorCpu, or none",
                    pinned.cpu
                )));
            }
            (unpinned @ None, thread) => {
                Cpus::check_usable(cpu).map_err(refuse)?;
                let thread = thread.as_ref().expect("a conductor has its thread until it is dropped");
                let before = Cpus::of(thread);
                let pinning = Cpus::only(cpu).confine(thread);
                pinning.map_err(|error| refuse(format!("the kernel refuses that CPU: {error}")))?;
                *unpinned = Some(Pinned { cpu, holders: 1, before });
            }
        }
        Ok(Self(conductor.clone()))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut pinned = lock(&self.0.pinned);
        pinned.iter_mut().for_each(|pinned| pinned.holders -= 1);
        if let (Some(last), Some(thread)) = (pinned.take_if(|pinned| pinned.holders == 0), &self.0.thread) {
            // If those CPUs have since been taken away, it stays where it is.
            _ = last.before.confine(thread);
        }
    }
}
