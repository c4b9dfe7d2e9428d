//! Sources and sinks as a host has them: through the C ABI alone. Every call that does work has a deadline.

use super::{
    Duration, Event, PATIENCE, Reads, Seen, SinkMetrics, SourceMetrics, Status, Value, json, logged, numbered, roomy,
    watched, with,
};
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aeron_connector::cluster::aconn_cluster_connect;
use aeron_connector::sink::*;
use aeron_connector::source::*;
use std::ffi::{CStr, CString, c_char};
use std::ops::Range;
use std::ptr::null_mut;

/// Why a create failed.
#[derive(Debug)]
pub struct Refusal {
    pub status: Status,
    pub message: String,
}

fn outcome(result: impl Into<i64>) -> Result<i64, Status> {
    let result = result.into();
    if result >= 0 { Ok(result) } else { Err(Status::from_code(result as i32).expect("a known status")) }
}

fn text(fill: impl FnOnce(*mut c_char, usize)) -> String {
    let mut buffer = [0u8; 4096];
    fill(buffer.as_mut_ptr().cast(), buffer.len());
    CStr::from_bytes_until_nul(&buffer).unwrap().to_str().unwrap().to_owned()
}

type Create<H> = unsafe extern "C" fn(*const c_char, *mut *mut H, *mut c_char, usize) -> i32;

fn create<H>(create: Create<H>, config: &Value) -> Result<*mut H, Refusal> {
    let (config, mut handle, mut result) = (CString::new(config.to_string()).unwrap(), null_mut(), 0);
    // SAFETY: the configuration is terminated, and the buffer has the capacity given.
    let message = text(|error, capacity| result = unsafe { create(config.as_ptr(), &raw mut handle, error, capacity) });
    outcome(result).map(|_| handle).map_err(|status| Refusal { status, message })
}

pub struct Source(*mut SourceHandle);

// SAFETY: a handle may move between threads.
unsafe impl Send for Source {}

impl Source {
    /// With no log handler and no deadline, whose locks a forked child could not take.
    pub fn create_and_close(config: &Value) -> Result<(), Refusal> {
        // SAFETY: the handle is open, and is closed once.
        create(aconn_source_create, config).map(|handle| _ = unsafe { aconn_source_close(handle) })
    }

    fn call(&mut self, name: &'static str, wait: Duration, call: impl FnOnce(*mut SourceHandle) -> i32) -> Answer {
        outcome(watched(name, wait, || call(self.0)))
    }

    /// Gives each event with its payload, which stays lent while the source is borrowed.
    pub fn lend<'a>(
        &'a mut self,
        events: &'a mut [Event],
    ) -> Result<impl Iterator<Item = (&'a Event, &'a [u8])> + Clone, Status> {
        // SAFETY: the handle is open, and there is room for the events.
        let poll = |handle| unsafe { aconn_source_poll(handle, events.as_mut_ptr(), events.len() as u32) };
        let count = self.call("poll", Duration::ZERO, poll)? as usize;
        Ok(events[..count].iter().map(|event| match event.length {
            0 => (event, &[][..]),
            // SAFETY: the payload stays mapped until the source is next used.
            length => (event, unsafe { std::slice::from_raw_parts(event.data, length as usize) }),
        }))
    }

    pub fn checkpoint(&mut self, done: u32) -> Result<String, Status> {
        let mut token = vec![0u8; ACONN_CHECKPOINT_MAX];
        // SAFETY: the handle is open, and the buffer has the capacity given.
        let call = |handle| unsafe { aconn_source_checkpoint(handle, done, token.as_mut_ptr().cast(), token.len()) };
        let length = self.call("checkpoint", Duration::ZERO, call)? as usize;
        Ok(str::from_utf8(&token[..length]).unwrap().to_owned())
    }

    /// For a call that is made without a deadline, whose watchdog would allocate.
    pub fn raw(&mut self) -> *mut SourceHandle {
        self.0
    }

    pub fn fd(&mut self) -> std::os::fd::RawFd {
        // SAFETY: the handle is open.
        self.call("fd", Duration::ZERO, |handle| unsafe { aconn_source_fd(handle) }).unwrap() as i32
    }

    pub fn is_readable_within(&mut self, timeout: Duration) -> bool {
        let mut request = libc::pollfd { fd: self.fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one pollfd.
        unsafe { libc::poll(&raw mut request, 1, timeout.as_millis() as i32) == 1 }
    }

    pub fn start_complete(&mut self) {
        // SAFETY: the handle is open.
        self.call("start_complete", Duration::ZERO, |handle| unsafe { aconn_source_start_complete(handle) }).unwrap();
    }

    pub fn metrics(&self) -> SourceMetrics {
        let mut metrics = SourceMetrics::default();
        // SAFETY: the handle is open, and the struct has the size given.
        outcome(unsafe { aconn_source_metrics(self.0, &raw mut metrics, size_of_val(&metrics)) }).unwrap();
        metrics
    }
}

impl Reads for Source {
    fn take(&mut self, capacity: usize) -> Result<Vec<Seen>, Status> {
        let mut events = vec![Event::default(); capacity];
        Ok(self.lend(&mut events)?.map(|(&event, payload)| Seen { event, payload: payload.to_vec() }).collect())
    }

    fn await_event(&mut self) -> Result<(), Status> {
        // SAFETY: the handle is open.
        self.call("wait", PATIENCE, |handle| unsafe { aconn_source_wait(handle, PATIENCE.as_nanos() as i64) }).map(drop)
    }

    fn last_error(&self) -> String {
        // SAFETY: the handle is open, and the buffer has the capacity given.
        text(|text, capacity| _ = unsafe { aconn_source_last_error(self.0, text, capacity) })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is closed once.
        _ = self.call("close", Duration::ZERO, |handle| unsafe { aconn_source_close(handle) });
    }
}

type Answer = Result<i64, Status>;

pub struct Sink(*mut SinkHandle);

// SAFETY: a handle may move between threads.
unsafe impl Send for Sink {}

impl Sink {
    fn call<R: Into<i64>>(
        &mut self,
        name: &'static str,
        wait: Duration,
        call: impl FnOnce(*mut SinkHandle) -> R,
    ) -> Answer {
        outcome(watched(name, wait, || call(self.0)))
    }

    pub fn await_connected(&mut self, timeout: Duration) -> Result<(), Status> {
        // SAFETY: the handle is open.
        let call = |handle| unsafe { aconn_sink_await_connected(handle, timeout.as_nanos() as i64) };
        self.call("await_connected", timeout, call).map(drop)
    }

    pub fn offer(&mut self, payload: &[u8]) -> Answer {
        // SAFETY: the handle is open, and the payload has the length given.
        self.call("offer", PATIENCE, |handle| unsafe { aconn_sink_offer(handle, payload.as_ptr(), payload.len()) })
    }

    pub fn offer_value(&mut self, payload: &[u8], value: i64) -> Answer {
        // SAFETY: the handle is open, and the payload has the length given.
        let call = |handle| unsafe { aconn_sink_offer_value(handle, payload.as_ptr(), payload.len(), value) };
        self.call("offer_value", PATIENCE, call)
    }

    pub fn try_offer(&mut self, payload: &[u8]) -> Answer {
        // SAFETY: the handle is open, and the payload has the length given.
        let call = |handle| unsafe { aconn_sink_try_offer(handle, payload.as_ptr(), payload.len()) };
        self.call("try_offer", Duration::ZERO, call)
    }

    /// Offers numbered messages of 32 bytes.
    #[track_caller]
    pub fn send(&mut self, numbers: Range<u64>) {
        for number in numbers {
            if let Err(status) = self.offer(&numbered(number, 32)) {
                panic!("message {number}: {status:?}: {}", self.last_error());
            }
        }
    }

    #[track_caller]
    pub fn send_and_flush(&mut self, numbers: Range<u64>) {
        self.send(numbers);
        assert_eq!(self.flush(PATIENCE), Ok(()), "{}", self.last_error());
    }

    pub fn claim(&mut self, length: usize) -> Result<&mut [u8], Status> {
        let mut claimed = null_mut();
        // SAFETY: the handle is open, and the pointer outlives the call.
        self.call("claim", Duration::ZERO, |handle| unsafe { aconn_sink_claim(handle, length, &raw mut claimed) })?;
        // SAFETY: it is lent until the sink is next used.
        Ok(unsafe { std::slice::from_raw_parts_mut(claimed, length) })
    }

    pub fn commit(&mut self) -> Answer {
        // SAFETY: the handle is open.
        self.call("commit", Duration::ZERO, |handle| unsafe { aconn_sink_commit(handle) })
    }

    pub fn claim_and_abort(&mut self, length: usize) -> Result<(), Status> {
        self.claim(length)?;
        // SAFETY: the handle is open.
        self.call("abort", Duration::ZERO, |handle| unsafe { aconn_sink_abort(handle) }).map(drop)
    }

    pub fn flush(&mut self, timeout: Duration) -> Result<(), Status> {
        // SAFETY: the handle is open.
        self.call("flush", timeout, |handle| unsafe { aconn_sink_flush(handle, timeout.as_nanos() as i64) }).map(drop)
    }

    pub fn resume_value(&self) -> Option<i64> {
        let mut value = 0;
        // SAFETY: the handle is open, and the pointer outlives the call.
        (outcome(unsafe { aconn_sink_resume_value(self.0, &raw mut value) }).unwrap() == 1).then_some(value)
    }

    pub fn receipt(&self) -> i64 {
        // SAFETY: the handle is open.
        outcome(unsafe { aconn_sink_receipt(self.0) }).unwrap()
    }

    pub fn await_receipt(&mut self, receipt: i64, timeout: Duration) -> Result<(), Status> {
        // SAFETY: the handle is open.
        let call = |handle| unsafe { aconn_sink_await_receipt(handle, receipt, timeout.as_nanos() as i64) };
        self.call("await_receipt", timeout, call).map(drop)
    }

    pub fn metrics(&self) -> SinkMetrics {
        let mut metrics = SinkMetrics::default();
        // SAFETY: the handle is open, and the struct has the size given.
        outcome(unsafe { aconn_sink_metrics(self.0, &raw mut metrics, size_of_val(&metrics)) }).unwrap();
        metrics
    }

    pub fn last_error(&self) -> String {
        // SAFETY: the handle is open, and the buffer has the capacity given.
        text(|text, capacity| _ = unsafe { aconn_sink_last_error(self.0, text, capacity) })
    }

    pub fn close(mut self) -> Result<(), Status> {
        self.close_once()
    }

    fn close_once(&mut self) -> Result<(), Status> {
        // SAFETY: the handle is open, or NULL once it has been closed.
        let result = self.call("close", PATIENCE, |handle| unsafe { aconn_sink_close(handle) });
        self.0 = null_mut();
        result.map(drop)
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        _ = self.close_once();
    }
}

/// A binary source, unless `config` says otherwise.
pub fn try_source(config: &Value) -> Result<Source, Refusal> {
    logged("");
    let config = with(&json!({"binaryMode": true}), config.clone());
    watched("create", PATIENCE, || create(aconn_source_create, &config)).map(Source)
}

#[track_caller]
pub fn source(config: &Value) -> Source {
    try_source(config).unwrap()
}

pub fn try_sink(config: &Value) -> Result<Sink, Refusal> {
    logged("");
    watched("create", PATIENCE, || create(aconn_sink_create, &roomy(config))).map(Sink)
}

#[track_caller]
pub fn sink(config: &Value) -> Sink {
    try_sink(config).unwrap()
}

#[track_caller]
pub fn connected_sink(config: &Value) -> Sink {
    let mut sink = sink(config);
    assert_eq!(sink.await_connected(PATIENCE), Ok(()), "{}", sink.last_error());
    sink
}

#[track_caller]
pub fn recorder(stream: &Value) -> Sink {
    sink(&with(stream, json!({"record": true})))
}

pub fn try_cluster(config: &Value) -> Result<(Sink, Source), Refusal> {
    logged("");
    let (config, mut sink, mut source) = (CString::new(config.to_string()).unwrap(), null_mut(), null_mut());
    let mut result = 0;
    let message = text(|error, capacity| {
        // SAFETY: the configuration is terminated, and the buffer has the capacity given.
        let connect =
            || unsafe { aconn_cluster_connect(config.as_ptr(), &raw mut sink, &raw mut source, error, capacity) };
        result = watched("connect", PATIENCE, connect);
    });
    outcome(result).map(|_| (Sink(sink), Source(source))).map_err(|status| Refusal { status, message })
}
