//! How the threads that flush a sink, or await its receipts, sleep until its Archive has recorded more.
//!
//! One of them sleeps on a socket that the Archive wakes, and it wakes the others. So the Archive makes one system call
//! for each of its writes, however many threads wait for that.

use aconn_base::deadline::Backoff;
use aconn_base::ids::Position;
use aconn_base::report::lock;
use aconn_shm::{RecordedPosition, SocketAlarm, WakeUp};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// Nothing wakes a sleeper when its messages are lost or its sink closes, so it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// With so many threads waiting behind the first, a fuller sync gains more than a prompt one.
const CROWD: u32 = 4;

#[derive(Default)]
enum Socket {
    #[default]
    Unopened,
    Free(SocketAlarm),
    InUse {
        followers: u32,
    },
}

#[derive(Default)]
pub(super) struct RecordingWait {
    socket: Mutex<Socket>,
    socket_freed: Condvar,
}

impl RecordingWait {
    /// As `Backoff::pause`, for a thread that waits until `recorded` has reached `position`.
    pub fn pause(&self, recorded: Option<&RecordedPosition>, position: Position, backoff: &mut Backoff) -> bool {
        let Some(recorded) = recorded.filter(|recorded| recorded.has_waker()) else { return backoff.pause() };
        let Some(nap) = backoff.plan_nap() else { return false };
        let longest = LONGEST_SLEEP.min(backoff.remaining());
        let mut socket = lock(&self.socket);
        // This is read under the lock, so the thread that has the socket wakes for any move that another has not seen.
        let Some(seen) = recorded.get().filter(|&seen| seen < position) else { return true };
        let alarm = match std::mem::replace(&mut *socket, Socket::InUse { followers: 0 }) {
            Socket::InUse { followers } => {
                *socket = Socket::InUse { followers: followers + 1 };
                if followers + 1 == CROWD {
                    recorded.note_crowd();
                }
                drop(self.socket_freed.wait_timeout(socket, longest));
                return true;
            }
            Socket::Free(alarm) => Some(alarm),
            Socket::Unopened => SocketAlarm::open().ok(),
        };
        drop(socket);
        let Some(mut alarm) = alarm else {
            std::thread::sleep(nap);
            self.free(Socket::Unopened);
            return true;
        };
        let name = alarm.name();
        let is_sure = recorded.wake_socket(name) == WakeUp::Promised && alarm.is_reached();
        if recorded.get() == Some(seen) {
            alarm.sleep(if is_sure { longest } else { nap }, || recorded.will_wake(name));
        }
        self.free(Socket::Free(alarm));
        true
    }

    fn free(&self, socket: Socket) {
        let before = std::mem::replace(&mut *lock(&self.socket), socket);
        if let Socket::InUse { followers: 1.. } = before {
            self.socket_freed.notify_all();
        }
    }
}
