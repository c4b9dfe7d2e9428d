//! Aeron's own C driver, `aeronmd`, built from the source that the library links and set up as the library's is.

pub const PROGRAM: &str = "target/bench/aeronmd";

/// As the `COMPACT` profile, except that it idles and keeps time in Aeron's way.
pub const SETTINGS: [(&str, &str); 4] = [
    ("AERON_THREADING_MODE", "SHARED"),
    ("AERON_IPC_TERM_BUFFER_LENGTH", "4m"),
    ("AERON_TERM_BUFFER_SPARSE_FILE", "false"),
    ("AERON_PUBLICATION_LINGER_TIMEOUT", "50ms"),
];
