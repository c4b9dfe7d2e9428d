# shellcheck shell=bash
# Sourced after tools.sh: finds the builds of Aeron's C code, so that nothing compiles it a second time.

TRIPLE=$(rustc --print host-tuple) || die "Rust is missing: install 1.89 or later with rustup"

# aeron_build CRATE TARGET... prints the directory in which that rusteron crate has built Aeron for that target of ours.
aeron_build() {
    cargo check "${@:2}" --release --locked --message-format=json-render-diagnostics |
        sed -n "/\"build-script-executed\".*[#/]$1[@#]/s/.*\"out_dir\":\"\([^\"]*\)\".*/\1/p" | grep .
}

# without_aeron BUILD prints a cargo setting that takes the driver's bindings from BUILD, and neither builds nor links it.
without_aeron() {
    echo "target.$TRIPLE.aeron_driver.rustc-env.OUT_DIR='$1'"
}
