//! Messages that begin with a fixed prefix. The prefix and the payload each go straight into the log.

use super::{Accepted, HEADER_LENGTH, Writer, frame};
use aconn_base::error::Status;
use aconn_base::ids::Position;

/// As long as a frame's header, so that the payload behind it is aligned as if it were a frame's own.
pub type Prefix = [u8; HEADER_LENGTH];

impl Writer {
    /// As `write` of `prefix` and `payload` joined. Only for an exclusive publication.
    #[inline]
    pub fn write_prefixed(&mut self, prefix: &Prefix, payload: &[u8], value: i64) -> Result<Position, Status> {
        let total = prefix.len() + payload.len();
        assert!(total <= self.max_message() && self.claim.is_none() && self.publication.is_exclusive);
        let (head, rest) = payload.split_at(total.min(self.max_payload) - prefix.len());
        let fragments = if rest.is_empty() { 1 } else { total.div_ceil(self.max_payload) };
        let length = frame::aligned(total + fragments * HEADER_LENGTH);
        let first = self.make_room(length)?;
        let mut written = frame::aligned(HEADER_LENGTH + prefix.len() + head.len());
        // SAFETY: `length` covers every fragment. The header that the first `fill` writes is where the prefix then goes.
        unsafe {
            first.after(prefix.len()).fill(head, 0);
            first.fill(prefix, value);
            for part in rest.chunks(self.max_payload) {
                let slot = first.after(written);
                written += slot.fill_fragment(part, value);
                slot.publish(part.len(), if written == length { frame::DATA | frame::END } else { frame::DATA });
            }
            self.clear_header_after(length);
            let kind = if rest.is_empty() { frame::WHOLE } else { frame::DATA | frame::BEGIN };
            first.publish(prefix.len() + head.len(), kind);
        }
        self.advance(first.after(length));
        Ok(first.after(length).position)
    }

    /// As `write_batch`, with `prefix` before each message.
    #[inline(never)]
    pub fn write_prefixed_batch<'a>(
        &mut self,
        prefix: &Prefix,
        longest: usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)>,
    ) -> Result<Accepted, Status> {
        let mut accepted = Accepted::default();
        while let Some((payload, value)) = message(accepted.count).filter(|(payload, _)| payload.len() <= longest) {
            accepted = match self.write_prefixed(prefix, payload, value) {
                Ok(position) => accepted.and(payload, position),
                Err(status) if accepted.count == 0 => return Err(status),
                Err(_) => break,
            };
        }
        Ok(accepted)
    }
}
