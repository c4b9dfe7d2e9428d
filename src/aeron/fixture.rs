//! An image over given bytes, with no driver: for tests and fuzzing of what reads frames.

use super::cnc::{Cnc, Counter};
use super::log_buffer::{LogBuffer, METADATA_LENGTH, Metadata, TERM_COUNT};
use super::mapping::Mapping;
use super::reader::Image;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering::Relaxed};

const TERM_LENGTH: usize = 1 << 16;

impl Image {
    /// `bytes` lie in the log from `join_position` on. Terms are 64 KiB, and the first has id 0.
    pub fn holding(bytes: &[u8], join_position: u16, is_reliable: bool) -> Arc<Self> {
        let terms = TERM_COUNT * TERM_LENGTH;
        let (mapping, join_position) = (Mapping::anonymous(terms + METADATA_LENGTH), join_position & !31);
        for (offset, &byte) in (usize::from(join_position)..terms).zip(bytes) {
            mapping.at::<AtomicU8>(offset).store(byte, Relaxed);
        }
        mapping.at::<AtomicI32>(terms + offset_of!(Metadata, term_length)).store(TERM_LENGTH as i32, Relaxed);
        mapping.at::<AtomicI32>(terms + offset_of!(Metadata, mtu_length)).store(1408, Relaxed);
        mapping.at::<AtomicU8>(terms + offset_of!(Metadata, reliable)).store(is_reliable.into(), Relaxed);
        let log = LogBuffer::over(mapping, Default::default(), 0).expect("the layout is the usual one");
        let position = Counter::new(&Arc::new(Cnc::anonymous(1)), 0).expect("there is one counter");
        position.set(join_position.into());
        let join_position = join_position.into();
        Arc::new(Self {
            log,
            position,
            received: None,
            is_remote: true,
            id: 0,
            session_id: 0,
            join_position,
            is_tethered: true,
        })
    }
}
