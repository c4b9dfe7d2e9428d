//! A safe view of lent payloads, for the tool and the tests.

use crate::error::Status;
use crate::event::Event;
use crate::source::Source;

// SAFETY: an event is a plain value. Reading through its pointer takes `unsafe`, and a reason of its own.
unsafe impl Send for Event {}

/// An event whose payload is still lent.
#[derive(Clone, Copy)]
pub struct Lent<'a> {
    pub event: &'a Event,
    /// Empty unless the event is a message.
    pub payload: &'a [u8],
}

impl Source {
    /// Polls. The source stays borrowed, so that nothing can take the payloads back while they are in use.
    #[inline]
    pub fn receive<'a>(
        &'a mut self,
        events: &'a mut [Event],
    ) -> Result<impl ExactSizeIterator<Item = Lent<'a>>, Status> {
        let count = self.poll(events)?;
        Ok(events[..count].iter().map(|event| {
            // SAFETY: this poll wrote the event, and its payload is lent until the source is next used.
            let payload = unsafe { super::boundary::bytes(event.data, event.length as usize) };
            Lent { event, payload: payload.unwrap_or_default() }
        }))
    }
}
