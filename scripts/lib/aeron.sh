# shellcheck shell=bash
# Sourced after tools.sh: finds the builds of Aeron's C code, so that nothing compiles it a second time.

TRIPLE=$(rustc --print host-tuple) || die "Rust is missing: install 1.89 or later with rustup"

# aeron_build CRATE ARGUMENT... prints the directory in which that rusteron crate has built Aeron, for that cargo build.
aeron_build() {
    cargo build "${@:2}" --release --locked --message-format=json-render-diagnostics |
        sed -n "/\"build-script-executed\".*[#/]$1[@#]/s/.*\"out_dir\":\"\([^\"]*\)\".*/\1/p" | grep .
}

driver_build() { aeron_build rusteron-media-driver --lib; }

archive_client_build() { aeron_build rusteron-archive "${WITH_ARCHIVE_CLIENT[@]}" --package aeron-connector-tests --lib; }

# without_driver BUILD prints a cargo setting that takes the driver's bindings from BUILD, and neither builds nor links it.
# Cargo has no such setting for rusteron-client, which lacks a `links` key.
without_driver() {
    echo "target.$TRIPLE.aeron_driver.rustc-env.OUT_DIR='$1'"
}
