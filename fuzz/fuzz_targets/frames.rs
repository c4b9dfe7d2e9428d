//! No log, however corrupt, makes the reader leave its term, spin or panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    aconn_core::source::fixture::read_log(input);
});
