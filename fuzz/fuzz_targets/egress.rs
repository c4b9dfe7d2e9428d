//! Nothing on a Cluster's egress makes the reader stop short, spin or panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    aconn_core::cluster::fixture::read_egress(input);
});
