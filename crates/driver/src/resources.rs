//! Does the work of Aeron's native resource agent, which is all that can take a driver long: logs and names.
//!
//! Aeron does both on one thread, which with SHARED is the driver's only one. Here each has a thread of its own while
//! there is such work, so neither delays a stream, nor the other.

use super::resolver::Names;
use super::{logs, sys, text};
use aconn_base::os::{Access, Cpus};
use std::ffi::{c_char, c_int, c_void};
use std::net::SocketAddr;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use sys::aeron_driver_native_resource_agent_command_type_t as Kind;

type Agent = sys::aeron_driver_native_resource_agent_t;

/// How often a resolver that the environment has chosen gets to do its own work, in Aeron's nanoseconds.
const RESOLVER_PERIOD_NANOS: i64 = 10_000_000;

#[derive(Clone, Copy)]
enum Job {
    MapLog(sys::aeron_driver_native_resource_agent_proxy_cmd_map_log_buffer_t, Access),
    FreeLog(sys::aeron_driver_native_resource_agent_proxy_cmd_free_log_buffer_t),
    ParseChannel(sys::aeron_driver_native_resource_agent_proxy_cmd_parse_channel_t),
    ResolveAddress(sys::aeron_driver_native_resource_agent_proxy_cmd_resolve_address_t),
    StartResolver,
    PollResolver,
}

#[derive(Clone)]
struct AgentJobs(*mut Agent, Vec<Job>);

// SAFETY: these are the jobs that Aeron gives to another thread. The conductor leaves what they point to alone until
// each has stored its result, and the driver is closed only after `Resources::finish`.
unsafe impl Send for AgentJobs {}

impl AgentJobs {
    fn run(self) {
        let Self(agent, jobs) = self;
        for job in jobs {
            // SAFETY: see `Send`. One thread at a time has the logs, and one the resolver, unless that is `Names`.
            unsafe {
                match job {
                    Job::MapLog(mut command, access) => logs::with_access(access, || {
                        sys::aeron_driver_native_resource_agent_on_map_log_buffer(agent, &raw mut command);
                    }),
                    Job::FreeLog(mut command) => {
                        sys::aeron_driver_native_resource_agent_on_free_log_buffer(agent, &raw mut command);
                    }
                    Job::ParseChannel(mut command) => {
                        sys::aeron_driver_native_resource_agent_on_parse_udp_channel(agent, &raw mut command);
                    }
                    Job::ResolveAddress(mut command) => {
                        sys::aeron_driver_native_resource_agent_on_resolve_address(agent, &raw mut command);
                    }
                    Job::StartResolver => sys::aeron_driver_native_resource_agent_on_start(agent.cast(), c"".as_ptr()),
                    Job::PollResolver => {
                        let resolver = &raw mut (*agent).name_resolver;
                        (*resolver).do_work_func.map(|do_work| do_work(resolver, sys::aeron_epoch_clock()));
                    }
                }
            }
        }
    }
}

/// Jobs that are done in order.
struct Worker {
    name: &'static str,
    waiting: Vec<Job>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    fn new(name: &'static str) -> Self {
        Self { name, waiting: Vec::new(), thread: None }
    }

    fn is_busy(&self) -> bool {
        self.thread.is_some() || !self.waiting.is_empty()
    }

    /// Starts a thread for the waiting jobs, once the last has ended. Gives 1 if a thread was started or joined, as a
    /// count of work.
    fn poll(&mut self, agent: *mut Agent, cpus: &Cpus) -> c_int {
        let has_ended = self.thread.take_if(|thread| thread.is_finished()).map(JoinHandle::join).is_some();
        if self.thread.is_some() || self.waiting.is_empty() {
            return has_ended.into();
        }
        let batch = AgentJobs(agent, std::mem::take(&mut self.waiting));
        let copy = batch.clone();
        match cpus.spawn(self.name, || copy.run()) {
            Ok(thread) => self.thread = Some(thread),
            // A process that can start no thread is better served late than never.
            Err(_) => batch.run(),
        }
        1
    }
}

pub(super) struct Resources {
    agent: *mut Agent,
    /// None if the environment has chosen another resolver.
    names: Option<Box<Names>>,
    access: Access,
    cpus: Cpus,
    logs: Worker,
    lookups: Worker,
    resolver_due_nanos: i64,
}

impl Resources {
    /// # Safety
    /// `driver` has been initialised, and stays open until `finish`. Nothing else runs its native resource agent.
    pub unsafe fn new(driver: *mut sys::aeron_driver_t, names: Option<Box<Names>>, access: Access, cpus: Cpus) -> Self {
        let (logs, mut lookups) = (Worker::new("aconn-logs"), Worker::new("aconn-names"));
        lookups.waiting.extend(names.is_none().then_some(Job::StartResolver));
        // SAFETY: the caller's promise.
        let agent = unsafe { &raw mut (*driver).native_resource_agent };
        Self { agent, names, access, cpus, logs, lookups, resolver_due_nanos: 0 }
    }

    pub fn is_busy(&self) -> bool {
        self.logs.is_busy() || self.lookups.is_busy()
    }

    /// Whether `poll` may have work that nothing announces.
    pub fn needs_polling(&self) -> bool {
        self.is_busy() || self.names.is_none()
    }

    /// Hands out all that the conductor has asked for, and gives a count of work. Call it on the conductor's thread.
    pub fn poll(&mut self) -> c_int {
        if self.names.is_none() && !self.lookups.is_busy() {
            // SAFETY: it only reads a clock.
            let now = unsafe { sys::aeron_nano_clock() };
            if now >= self.resolver_due_nanos {
                self.resolver_due_nanos = now + RESOLVER_PERIOD_NANOS;
                self.lookups.waiting.push(Job::PollResolver);
            }
        }
        self.hand_out()
    }

    fn hand_out(&mut self) -> c_int {
        // SAFETY: the agent is open, and this is its queue's only reader.
        let count = unsafe {
            let queue = (*self.agent).native_resource_agent_proxy.command_queue;
            sys::aeron_spsc_rb_read(queue, Some(take_command), (&raw mut *self).cast(), usize::MAX)
        };
        if !self.is_busy() {
            return count as c_int;
        }
        count as c_int + self.logs.poll(self.agent, &self.cpus) + self.lookups.poll(self.agent, &self.cpus)
    }

    /// Returns once all that has been asked for is done. A lookup that is under way fails.
    pub fn finish(&mut self) {
        self.names.iter().for_each(|names| names.abandon());
        while self.hand_out() > 0 || self.is_busy() {
            thread::sleep(Duration::from_micros(100));
        }
    }
}

unsafe extern "C" fn take_command(kind: i32, command: *const c_void, _length: usize, resources: *mut c_void) {
    const MAP_LOG: i32 = Kind::AERON_DRIVER_NATIVE_RESOURCE_AGENT_COMMAND_TYPE_MAP_LOG_BUFFER as i32;
    const FREE_LOG: i32 = Kind::AERON_DRIVER_NATIVE_RESOURCE_AGENT_COMMAND_TYPE_FREE_LOG_BUFFER as i32;
    const PARSE_CHANNEL: i32 = Kind::AERON_DRIVER_NATIVE_RESOURCE_AGENT_COMMAND_TYPE_PARSE_CHANNEL as i32;
    const RESOLVE_ADDRESS: i32 = Kind::AERON_DRIVER_NATIVE_RESOURCE_AGENT_COMMAND_TYPE_RESOLVE_ADDRESS as i32;
    // SAFETY: `hand_out` passes itself, and each kind of command is the struct that its job holds.
    unsafe {
        let resources = &mut *resources.cast::<Resources>();
        let job = match kind {
            MAP_LOG => Job::MapLog(*command.cast(), resources.access),
            FREE_LOG => Job::FreeLog(*command.cast()),
            PARSE_CHANNEL => Job::ParseChannel(*command.cast()),
            RESOLVE_ADDRESS => Job::ResolveAddress(*command.cast()),
            _ => unreachable!("Aeron's native resource agent has no command {kind}"),
        };
        match job {
            Job::MapLog(..) | Job::FreeLog(_) => resources.logs.waiting.push(job),
            _ if resources.names.is_some() && is_answered_at_once(job) => AgentJobs(resources.agent, vec![job]).run(),
            _ => resources.lookups.waiting.push(job),
        }
    }
}

/// Whether `Names` needs no lookup for `job`.
///
/// # Safety
/// The job has not been run.
unsafe fn is_answered_at_once(job: Job) -> bool {
    // SAFETY: the caller's promise. A parameter is NULL, or terminated.
    unsafe {
        let is_numeric =
            |address: *const c_char| address.is_null() || text::copy(address).parse::<SocketAddr>().is_ok();
        match job {
            Job::ResolveAddress(command) => (*command.address_resolution_params).is_re_resolution,
            Job::ParseChannel(command) => {
                let channel = &(*(*command.async_parse).channel).uri.params.udp;
                is_numeric(channel.endpoint) && is_numeric(channel.control) && channel.bind_interface.is_null()
            }
            _ => false,
        }
    }
}
