//! The embedded driver is made of its own C objects, though `rusteron-client` carries others of the same names.

// A crate that is named earlier is linked later. So this puts the client's bindings before the driver's.
extern crate rusteron_media_driver;

#[test]
fn no_object_of_the_clients_build_is_linked() {
    std::hint::black_box(aconn_driver::EmbeddedDriver::acquire as *const ());
    // Each object that can report an error holds the path of its source.
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let texts = program.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok());
    let sources = Vec::from_iter(texts.filter(|text| text.contains("/aeron-client/src/") && text.ends_with(".c")));
    assert!(sources.len() > 10, "{sources:#?}");
    assert!(sources.iter().all(|source| source.contains("rusteron-media-driver")), "{sources:#?}");
}
