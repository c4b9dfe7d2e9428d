//! Aeron's data frame: a 32-byte header of four little-endian words, then the payload, padded to 32 bytes.
//!
//! | Word | Low half                                | High half                  |
//! |------|-----------------------------------------|----------------------------|
//! | 0    | length, header included; 0 if unwritten | version, flags, type       |
//! | 1    | term offset                             | session id                 |
//! | 2    | stream id                               | term id                    |
//! | 3    | reserved value                          |                            |

use super::headers::{frame_flag, frame_type, length};
use rusteron_client::bindings::aeron_data_header_t;
use std::mem::offset_of;

pub const HEADER_LENGTH: usize = size_of::<aeron_data_header_t>();
const ALIGNMENT: usize = length::FRAME_ALIGNMENT;

/// Offsets in the header.
pub mod offset {
    use super::{aeron_data_header_t, offset_of};

    pub const LENGTH: usize = offset_of!(aeron_data_header_t, frame_header.frame_length);
    pub const FLAGS: usize = offset_of!(aeron_data_header_t, frame_header.flags);
    pub const TYPE: usize = offset_of!(aeron_data_header_t, frame_header.type_);
    pub const TERM_OFFSET: usize = offset_of!(aeron_data_header_t, term_offset);
    pub const SESSION_ID: usize = offset_of!(aeron_data_header_t, session_id);
    pub const STREAM_ID: usize = offset_of!(aeron_data_header_t, stream_id);
    pub const TERM_ID: usize = offset_of!(aeron_data_header_t, term_id);
    pub const RESERVED_VALUE: usize = offset_of!(aeron_data_header_t, reserved_value);
}

// The reader and the writer move whole words, so they depend on the table above.
const _: () = {
    assert!(HEADER_LENGTH == 32 && ALIGNMENT == HEADER_LENGTH && frame_type::PAD == 0);
    assert!(offset::LENGTH == 0 && offset::FLAGS == 5 && offset::TYPE == 6);
    assert!(offset::TERM_OFFSET == 8 && offset::SESSION_ID == 12);
    assert!(offset::STREAM_ID == 16 && offset::TERM_ID == 20);
    assert!(offset::RESERVED_VALUE == 24);
    assert!(aconn_base::ids::Position::FRAME_ALIGNMENT == ALIGNMENT as i64);
};

// The high half of word 0.
pub const BEGIN: u32 = (frame_flag::BEGIN_FLAG as u32) << 8;
pub const END: u32 = (frame_flag::END_FLAG as u32) << 8;
pub const DATA: u32 = (frame_type::DATA as u32) << 16;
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
