//! The committed header is the one that the source gives.

use std::path::Path;

const ABI_SOURCES: &[&str] = &["ffi/mod.rs", "error.rs", "event.rs", "metrics.rs"];

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap());
    for source in ABI_SOURCES {
        builder = builder.with_src(root.join("src").join(source));
    }
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);
    let path = root.join("include/aeron_connector.h");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == header, "it is stale: run UPDATE=1 cargo test --release --test header");
}
