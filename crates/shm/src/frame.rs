//! Aeron's data frame: a 32-byte header of four little-endian words, then the payload, padded to 32 bytes.
//!
//! | Word | Low half                                | High half                  |
//! |------|-----------------------------------------|----------------------------|
//! | 0    | length, header included; 0 if unwritten | version, flags, type       |
//! | 1    | term offset                             | session id                 |
//! | 2    | stream id                               | term id                    |
//! | 3    | reserved value                          |                            |

pub const HEADER_LENGTH: usize = 32;
const ALIGNMENT: usize = 32;

// The high half of word 0.
pub const BEGIN: u32 = 0x80 << 8;
pub const END: u32 = 0x40 << 8;
pub const DATA: u32 = 1 << 16;
pub const TYPE_MASK: u32 = 0xffff << 16;
pub const WHOLE: u32 = DATA | BEGIN | END;
pub const PADDING: u32 = BEGIN | END;

#[inline(always)]
pub const fn word(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

#[inline(always)]
pub const fn aligned(length: usize) -> usize {
    (length + ALIGNMENT - 1) & !(ALIGNMENT - 1)
}
