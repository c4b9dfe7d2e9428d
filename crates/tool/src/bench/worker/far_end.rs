//! What the far end does on every route, and how long the near end waits for it.

use crate::bench::control::{Control, Count, Message, PATIENCE, silent, stranger};
use crate::bench::task::{End, Route};
use crate::failure::{Exit, Result};
use aconn_base::deadline::Deadline;
use std::net::SocketAddr;

pub trait FarEnd {
    /// Reads and echoes what comes within a tick. False if nothing did.
    fn serve_some(&mut self, control: &mut Control) -> Result<bool>;
    fn count(&self) -> Count;
}

/// Serves until the near end is done. The control connection is read only when the route is quiet, which keeps it out of
/// the figures and lets a count include all that was on its way.
pub fn serve(far_end: &mut impl FarEnd, control: &mut Control) -> Result<()> {
    let mut silence = None;
    loop {
        if far_end.serve_some(control)? {
            silence = None;
            continue;
        }
        match control.poll()? {
            Some(Message::Count) => control.send(&Message::Counted(far_end.count()))?,
            Some(Message::Done) => return Ok(()),
            Some(_) => return Err(stranger()),
            // The near end gives up first, since it can say more of the cause.
            None if silence.get_or_insert_with(|| Deadline::after(2 * PATIENCE)).has_passed() => return Err(silent()),
            None => {}
        }
    }
}

/// Gives a function to call during one wait on a route. It fails once the other end has gone, or has taken too long.
pub fn watch<'a>(control: &'a mut Control, end: &'a End, port: u16) -> impl FnMut() -> Result<()> + 'a {
    let mut deadline = None;
    move || {
        control.check()?;
        match deadline.get_or_insert_with(|| Deadline::after(PATIENCE)).has_passed() {
            false => Ok(()),
            true if end.route == Route::Ipc => Err(silent()),
            true => Err(Exit::Unreachable.because(format_args!(
                "no answer has come over UDP from {} for {PATIENCE:?}. UDP must pass both ways between the hosts, on any \
                 port, with no address translation",
                SocketAddr::new(end.other, port)
            ))),
        }
    }
}
