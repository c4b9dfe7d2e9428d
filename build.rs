fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libaeron_connector.so.1");
    // Library threads outlive dlclose, and each reload of Aeron would use up a thread key.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
