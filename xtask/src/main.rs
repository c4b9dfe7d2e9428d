//! The generators.

use std::path::Path;

const ABI_SOURCES: &[&str] =
    &["src/lib.rs", "crates/base/src/error.rs", "crates/base/src/event.rs", "crates/base/src/metrics.rs"];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap());
    for source in ABI_SOURCES {
        builder = builder.with_src(root.join(source));
    }
    builder.generate().unwrap().write_to_file(root.join("include/aeron_connector.h"));
}
