//! Nothing on a Cluster's egress makes the reader stop short, spin or panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    aeron_connector::cluster::fixture::read_egress(input);
});
