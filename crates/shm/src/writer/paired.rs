//! Fills a short frame with stores of two words each.
//!
//! A writer waits mostly for cache lines, and the processor fetches only those of the stores that it has room to queue.
//! So the fewer stores a frame takes, the more frames are on their way at once.

use super::slot::{Slot, is_short};

impl Slot {
    /// As `fill`.
    ///
    /// # Safety
    /// As for `fill`, and the payload is short.
    #[inline(always)]
    pub unsafe fn fill_in_pairs(self, payload: &[u8], value: i64) {
        debug_assert!(is_short(payload));
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        if payload.len() >= 16 {
            // SAFETY: the caller's promise, and the length is from 16 to 64.
            return unsafe { self.fill_by_sse(payload, value) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.fill(payload, value) };
    }

    /// It loads a word at a time, for the reason that `copy_halves` gives.
    ///
    /// # Safety
    /// As for `fill`, and the payload is from 16 to 64 bytes long.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    #[inline(always)]
    unsafe fn fill_by_sse(self, payload: &[u8], value: i64) {
        // SAFETY: the caller's promise. The payload begins 32 bytes into the frame. Its first and last 16 bytes are
        // copied, and if it is longer than 32, so are the 16 that lie inside each of those.
        unsafe {
            self.zero_alignment(payload);
            std::arch::asm!(
                "punpcklqdq {pair}, {stream_and_term}",
                "movups [{frame} + 8], {pair}",
                "mov [{frame} + 24], {value}",
                "movq {pair}, qword ptr [{from}]",
                "movhps {pair}, qword ptr [{from} + 8]",
                "movups [{frame} + 32], {pair}",
                "movq {pair}, qword ptr [{from} + {length} - 16]",
                "movhps {pair}, qword ptr [{from} + {length} - 8]",
                "movups [{frame} + {length} + 16], {pair}",
                "cmp {length}, 32",
                "jbe 2f",
                "movq {pair}, qword ptr [{from} + 16]",
                "movhps {pair}, qword ptr [{from} + 24]",
                "movups [{frame} + 48], {pair}",
                "movq {pair}, qword ptr [{from} + {length} - 32]",
                "movhps {pair}, qword ptr [{from} + {length} - 24]",
                "movups [{frame} + {length}], {pair}",
                "2:",
                pair = inout(xmm_reg) self.offset_and_session => _,
                stream_and_term = in(xmm_reg) self.stream_and_term,
                value = in(reg) value,
                frame = in(reg) self.frame,
                from = in(reg) payload.as_ptr(),
                length = in(reg) payload.len(),
                options(nostack),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::slot::{SHORT_MAX, SHORT_MIN};
    use super::*;
    use aconn_base::ids::Position;

    #[test]
    fn every_short_length_gives_the_bytes_that_fill_gives() {
        let payload = Vec::from_iter(1..=SHORT_MAX as u8);
        for length in SHORT_MIN..=SHORT_MAX {
            let [plain, paired] = [Slot::fill, Slot::fill_in_pairs].map(|fill| {
                let mut log = [u64::MAX; 16];
                let frame = log.as_mut_ptr().cast();
                let slot = Slot { frame, offset_and_session: 100, stream_and_term: 200, position: Position::ZERO };
                // SAFETY: `log` has room for any short frame.
                unsafe { fill(slot, &payload[..length], -300) };
                log
            });
            assert_eq!(plain, paired, "{length} bytes");
        }
    }
}
