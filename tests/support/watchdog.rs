//! Ends the process when a call into the library does not return, since nothing else can stop its thread.

use super::*;
use std::io::Write;
use std::thread::Thread;

const TICK: Duration = Duration::from_millis(250);

struct Call {
    caller: Thread,
    name: &'static str,
    /// Counted down in ticks, so that time for which the process was paused is left out.
    left: Duration,
}

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());

fn tick() {
    for Call { caller, name, left } in CALLS.lock().unwrap().iter_mut() {
        *left = left.saturating_sub(TICK);
        if left.is_zero() {
            // Unlike eprintln, this is not captured.
            _ = writeln!(std::io::stderr(), "{name} never returned, in {}", caller.name().unwrap_or("a thread"));
            std::process::exit(101);
        }
    }
}

/// Makes a call that should return within `timeout`.
pub fn watched<T>(name: &'static str, timeout: Duration, call: impl FnOnce() -> T) -> T {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                tick();
            }
        });
    });
    let caller = std::thread::current();
    let id = caller.id();
    CALLS.lock().unwrap().push(Call { caller, name, left: timeout + PATIENCE });
    let result = call();
    CALLS.lock().unwrap().retain(|call| call.caller.id() != id);
    result
}
