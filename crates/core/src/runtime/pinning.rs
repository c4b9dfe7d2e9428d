//! Pins a conductor's thread for as long as one of its handles has `conductorCpu`.

use aconn_base::config::invalid;
use aconn_base::error::Result;
use aconn_base::os::Cpus;
use aconn_base::report::lock;
use std::sync::Mutex;
use std::thread::JoinHandle;

struct Pinned {
    cpu: usize,
    /// How many handles have asked for `cpu`.
    holders: usize,
    /// The CPUs that the thread gets back.
    before: Cpus,
}

/// Whether one conductor's thread is pinned. Its handles share this.
#[derive(Default)]
pub(super) struct Pinning(Mutex<Option<Pinned>>);

impl Pinning {
    /// Each call that succeeds must be followed by one of `release`.
    pub fn hold(&self, thread: &JoinHandle<()>, cpu: usize) -> Result<()> {
        let refuse = |cause: String| invalid(format_args!("conductorCpu is {cpu}, but {cause}"));
        match &mut *lock(&self.0) {
            Some(pinned) if pinned.cpu == cpu => pinned.holders += 1,
            Some(pinned) => {
                return Err(refuse(format!(
                    "another handle has pinned the conductor to CPU {}. Handles on one driver share a conductor, so \
                     give them the same conductorCpu, or none",
                    pinned.cpu
                )));
            }
            unpinned @ None => {
                Cpus::check_usable(cpu).map_err(refuse)?;
                let before = Cpus::of(thread);
                let pinning = Cpus::only(cpu).confine(thread);
                pinning.map_err(|error| refuse(format!("the kernel refuses that CPU: {error}")))?;
                *unpinned = Some(Pinned { cpu, holders: 1, before });
            }
        }
        Ok(())
    }

    pub fn release(&self, thread: &JoinHandle<()>) {
        let mut pinned = lock(&self.0);
        debug_assert!(pinned.is_some(), "a pin was released that nobody holds");
        pinned.iter_mut().for_each(|pinned| pinned.holders -= 1);
        if let Some(last) = pinned.take_if(|pinned| pinned.holders == 0) {
            // If the thread's former CPUs have since been taken from the process, the thread stays where it is.
            _ = last.before.confine(thread);
        }
    }
}
