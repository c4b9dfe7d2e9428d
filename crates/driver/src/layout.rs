//! Fails the build if an offset in `shm` differs from that in Aeron's headers.

use super::sys;
use aconn_shm::{cnc, commands, counters, frame, log_buffer, responses};
use std::mem::offset_of;

macro_rules! check_offsets {
    ($($struct:ident { $($field:ident == $ours:expr,)* })*) => {
        $($(const _: () = assert!(offset_of!(sys::$struct, $field) == $ours);)*)*
    };
}

check_offsets! {
    aeron_cnc_metadata_stct {
        cnc_version == cnc::VERSION,
        to_driver_buffer_length == cnc::SECTION_LENGTHS,
        to_clients_buffer_length == cnc::SECTION_LENGTHS + 4,
        counter_metadata_buffer_length == cnc::SECTION_LENGTHS + 8,
        counter_values_buffer_length == cnc::SECTION_LENGTHS + 12,
        error_log_buffer_length == cnc::SECTION_LENGTHS + 16,
        client_liveness_timeout == cnc::CLIENT_LIVENESS,
        start_timestamp == cnc::START_TIME,
        pid == cnc::PID,
    }
    aeron_rb_descriptor_stct {
        tail_position == commands::TAIL,
        head_cache_position == commands::HEAD_CACHE,
        head_position == commands::HEAD,
        correlation_counter == commands::CORRELATION_COUNTER,
        consumer_heartbeat == commands::HEARTBEAT,
    }
    aeron_broadcast_descriptor_stct {
        tail_intent_counter == responses::TAIL_INTENT,
        tail_counter == responses::TAIL,
    }
    aeron_counter_metadata_descriptor_stct {
        state == counters::STATE,
        type_id == counters::TYPE_ID,
        key == counters::KEY,
        label_length == counters::LABEL_LENGTH,
        label == counters::LABEL,
    }
    aeron_counter_value_descriptor_stct {
        counter_value == counters::VALUE,
        registration_id == counters::REGISTRATION_ID,
        reference_id == counters::REFERENCE_ID,
    }
    aeron_logbuffer_metadata_stct {
        term_tail_counters == log_buffer::TERM_TAIL_COUNTERS,
        active_term_count == log_buffer::ACTIVE_TERM_COUNT,
        end_of_stream_position == log_buffer::END_OF_STREAM_POSITION,
        is_connected == log_buffer::IS_CONNECTED,
        correlation_id == log_buffer::CORRELATION_ID,
        initial_term_id == log_buffer::INITIAL_TERM_ID,
        mtu_length == log_buffer::MTU_LENGTH,
        term_length == log_buffer::TERM_LENGTH,
        publication_window_length == log_buffer::PUBLICATION_WINDOW_LENGTH,
        receiver_window_length == log_buffer::RECEIVER_WINDOW_LENGTH,
        reliable == log_buffer::RELIABLE,
        is_publication_revoked == log_buffer::IS_PUBLICATION_REVOKED,
    }
    // The table in `shm/frame.rs`.
    aeron_frame_header_stct {
        frame_length == 0,
        flags == 5,
        type_ == 6,
    }
    aeron_data_header_stct {
        term_offset == 8,
        session_id == 12,
        stream_id == 16,
        term_id == 20,
        reserved_value == 24,
    }
}

const _: () = {
    assert!(cfg!(target_endian = "little"));
    assert!(size_of::<sys::aeron_data_header_stct>() == frame::HEADER_LENGTH);
    assert!(size_of::<sys::aeron_logbuffer_metadata_stct>() <= log_buffer::ZEROING);
    assert!(size_of::<sys::aeron_rb_descriptor_stct>() == commands::TRAILER_LENGTH);
    assert!(size_of::<sys::aeron_broadcast_descriptor_stct>() == responses::TRAILER_LENGTH);
    assert!(size_of::<sys::aeron_counter_metadata_descriptor_stct>() == counters::DESCRIPTION_LENGTH);
    assert!(size_of::<sys::aeron_counter_value_descriptor_stct>() == counters::VALUE_LENGTH);
};
