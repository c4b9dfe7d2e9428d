//! The C header, which cbindgen writes from the shared library's source.

use crate::Generated;

/// cbindgen follows the `mod` lines of each.
const SOURCES: &[&str] =
    &["src/lib.rs", "crates/base/src/error.rs", "crates/base/src/event.rs", "crates/base/src/metrics.rs"];

pub fn file() -> Generated {
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_file("cbindgen.toml").unwrap());
    let mut header = Vec::new();
    SOURCES.iter().fold(builder, cbindgen::Builder::with_src).generate().unwrap().write(&mut header);
    let header = String::from_utf8(header).unwrap();
    // cbindgen takes every public constant, and a macro in the header is defined in every host's source.
    for name in header.lines().filter_map(|line| line.strip_prefix("#define ")) {
        let is_ours = name.starts_with("ACONN_") || name == "AERON_CONNECTOR_H";
        assert!(is_ours, "the header would define {name}: give it the prefix ACONN_, or exclude it in cbindgen.toml");
    }
    Generated::new("include/aeron_connector.h", header)
}
