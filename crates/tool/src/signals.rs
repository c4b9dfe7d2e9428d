//! Ctrl-C and SIGTERM.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The longest that a command waits before it looks for a signal.
pub const TICK: Duration = Duration::from_millis(20);

pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// The first signal asks for a clean end. A second ends the process, which may be stuck in a write.
    pub fn on_signal() -> Self {
        let asked = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, asked.clone())
                .and_then(|_| flag::register(signal, asked.clone()))
                .expect("these signals can be handled");
        }
        Self(asked)
    }

    pub fn ask(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// False if a signal cut the sleep short.
    pub fn sleep(&self, length: Duration) -> bool {
        let start = Instant::now();
        while !self.is_asked() && start.elapsed() < length {
            std::thread::sleep(TICK.min(length.saturating_sub(start.elapsed())));
        }
        !self.is_asked()
    }
}
