//! How the host of a sequencer's sink and its conductor wake each other. The conductor sends what the host has
//! offered, and the host waits for what the conductor has had acknowledged.

use crate::runtime::Waker;
use aconn_base::deadline::Backoff;
use aconn_base::ids::StreamId;
use aconn_base::report::lock;
use aconn_shm::Cnc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// Nothing wakes a waiting thread when another closes the sink, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Bell {
    /// The conductor has sent everything, and wants to hear of the next message.
    is_armed: AtomicBool,
    /// The stream on whose alarm the conductor sleeps while answers are due. An unpark does not end that sleep.
    alarm: Mutex<Option<(Arc<Cnc>, StreamId)>>,
    /// How many threads wait for `settled`.
    waiters: Mutex<u32>,
    settled: Condvar,
}

impl Bell {
    /// For the conductor, which must look for a message once more after this.
    pub fn arm(&self, alarm: Option<(&Arc<Cnc>, StreamId)>) {
        *lock(&self.alarm) = alarm.map(|(cnc, stream_id)| (cnc.clone(), stream_id));
        self.is_armed.store(true, Relaxed);
        fence(SeqCst);
    }

    pub fn disarm(&self) {
        self.is_armed.store(false, Relaxed);
    }

    /// For the host, after each write. Either this finds the bell armed, or the conductor's last look finds the message.
    #[inline]
    pub fn ring(&self, waker: &Waker) {
        fence(SeqCst);
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, Relaxed) {
            waker.wake();
            // A conductor that holds the lock is awake.
            if let Ok(alarm) = self.alarm.try_lock() {
                alarm.iter().for_each(|(cnc, stream_id)| cnc.end_alarms(*stream_id));
            }
        }
    }

    /// For the conductor, after it has settled messages.
    pub fn wake_waiters(&self) {
        let has_waiters = *lock(&self.waiters) > 0;
        if has_waiters {
            self.settled.notify_all();
        }
    }

    /// As `Backoff::pause`, for a thread that waits until its messages are settled.
    pub fn pause(&self, is_settled: impl FnOnce() -> bool, backoff: &Backoff) -> bool {
        let longest = backoff.remaining().min(LONGEST_SLEEP);
        if longest.is_zero() {
            return false;
        }
        let mut waiters = lock(&self.waiters);
        if !is_settled() {
            *waiters += 1;
            waiters = self.settled.wait_timeout(waiters, longest).unwrap_or_else(PoisonError::into_inner).0;
            *waiters -= 1;
        }
        true
    }
}
