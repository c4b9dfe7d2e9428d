#!/usr/bin/env bash
# Checks the library's unsafe code and its threads, installing what is missing:
# scripts/sanitize.sh [loom] [valgrind] [address] [thread]. With no argument it runs all four.
# With --build, it only does their slow builds.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/aeron.sh
source "$ROOT/scripts/lib/aeron.sh"
cd "$ROOT"

need_native_tools

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
sysroot=$(rustc --print sysroot)
core=(--package aeron-connector-core)

# Prints the directory of the standard library's source: rustup's, or else the same release from conda-forge.
need_rust_source() {
    local version prefix inside=lib/rustlib/src/rust/library
    version=$(rustc --version | cut -d ' ' -f 2)
    for prefix in "$sysroot" "$TOOLS/rust-src-$version"; do
        [[ ! -d $prefix/$inside ]] || break
    done
    if [[ ! -d $prefix/$inside ]]; then
        command -v micromamba >/dev/null || die "Rust's source is missing: run \`rustup component add rust-src\`"
        say "installing the source of Rust $version"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "rust-src=$version" >&2
    fi
    echo "$prefix/$inside"
}

# link_library SANITIZER ARCHIVE ARGUMENT... makes a shared library of an instrumented static one.
link_library() {
    mkdir -p "$target/sanitize/$1"
    echo '{ global: aconn_*; __wrap_*; local: *; };' >"$target/sanitize/exports"
    cc -shared -o "$target/sanitize/$1/libaeron_connector.so" -Wl,--whole-archive "$2" -Wl,--no-whole-archive \
        -Wl,--gc-sections,--version-script="$target/sanitize/exports" "${@:3}" -lbsd -luuid -latomic -lm
}

# build_host SANITIZER NAME FILE... compiles a C host of that library.
# The runtime is Rust's, since it must match the compiler of the library.
build_host() {
    local directory=$target/sanitize/$1 runtime version file
    runtime=$(compgen -G "$sysroot/lib/rustlib/$TRIPLE/lib/librustc-*_rt.${1:0:1}san.a") ||
        die "this Rust has no $1 sanitizer"
    version=$(sed -n '0,/^version = "\(.*\)"/s//\1/p' Cargo.toml)
    rm -f "$directory"/*.o
    # ADDRESS_SANITIZER leaves out what a child does after a fork among threads, which neither sanitizer supports.
    for file in "${@:3}"; do
        clang -std=c99 -g -fsanitize="$1" -DADDRESS_SANITIZER -DPACKAGE_VERSION="\"$version\"" \
            -Iinclude -Ic-tests/support -Iexamples/c/demo -c "$file" -o "$directory/${file//\//-}.o"
    done
    cc "$directory"/*.o -o "$directory/$2" -rdynamic -Wl,--whole-archive "$runtime" -Wl,--no-whole-archive \
        "$directory/libaeron_connector.so" -lgcc_s -lm -ldl -pthread
}

run_api_suites() {
    local file suites=()
    for file in c-tests/api/*.c; do
        [[ $file == */unload.c ]] || suites+=("$file")
    done
    build_host "$1" suites "${suites[@]}" c-tests/support/{check,stream,linked_host}.c
    printf '%s\0' "${suites[@]##*/}" | xargs -0 -n 1 -P "$((2 * $(nproc)))" "$target/sanitize/$1/suites"
}

# The suites have no Archive. This records, replays, resumes and catches up.
run_archive_demo() (
    build_host "$1" demo examples/c/demo/{archive,numbered,library}.c
    need_java
    need_aeron_jar
    work=$(mktemp -d)
    AERON_DIR=$(mktemp -d /dev/shm/aconn-sanitize-XXXXXX)
    export AERON_DIR
    scripts/archive.sh --aeron-dir "$AERON_DIR" --archive-dir "$work/archive" >/dev/null &
    trap 'kill $! && wait $! || true; rm -rf "$work" "$AERON_DIR"' EXIT
    cd "$work"
    "$target/sanitize/$1/demo" "$target/sanitize/$1/libaeron_connector.so"
)

check_loom() {
    say "the hand-off between conductor and host, under loom"
    cargo test --locked --package aeron-connector-loom
}

check_valgrind() {
    say "the shared-memory formats, under Valgrind"
    need_packages valgrind
    need_build_tools
    # Reading and writing frames is tested through crates/core/src/source/fixture.rs.
    cargo test --release --locked --lib \
        --config "target.$TRIPLE.runner='valgrind --quiet --error-exitcode=1 --fair-sched=yes'" -- shm:: source::fixture
}

# Only this crate is instrumented, so the rest of the usual build serves.
# Debug assertions add Rust's own checks of alignment and of the preconditions of unsafe functions.
build_address() {
    RUSTC_WORKSPACE_WRAPPER=$ROOT/scripts/lib/unstable-rustc.sh cargo rustc --release --locked --lib "${core[@]}" \
        --crate-type staticlib -- -Zsanitizer=address -Copt-level=0 -Cdebug-assertions -Cdebuginfo=line-tables-only
}

check_address() {
    say "the library under AddressSanitizer"
    build_address
    link_library address "$target/release/libaconn_core.a"
    export ASAN_OPTIONS=detect_leaks=1
    run_api_suites address
    run_archive_demo address
}

# The standard library is instrumented too, or its locks would be invisible.
build_thread() {
    local directory=$target/sanitize/thread aeron source
    source=$(need_rust_source)
    aeron=$(aeron_build rusteron-media-driver --lib)
    # That variable is cargo's only way to name a source outside the toolchain.
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread __CARGO_TESTS_ONLY_SRC_ROOT=$source \
        CARGO_PROFILE_DEV_DEBUG=line-tables-only CARGO_INCREMENTAL=0 \
        cargo rustc --locked --lib --crate-type staticlib -Zbuild-std=std,panic_unwind --target "$TRIPLE" \
        "${core[@]}" --no-default-features --features archive,c-abi --target-dir "$directory" --config "$(without_aeron "$aeron")"
}

check_thread() {
    say "the library under ThreadSanitizer"
    local directory=$target/sanitize/thread aeron
    build_thread
    aeron=$(aeron_build rusteron-media-driver --lib)
    # In a file of its own, so that the sanitizer can tell its calls from the library's.
    cc -shared -o "$directory/libaeron_driver_unchecked.so" -Wl,--wrap=getenv \
        -Wl,--whole-archive "$aeron/build/lib/libaeron_driver_static.a" -Wl,--no-whole-archive -lbsd -luuid -lm
    link_library thread "$directory/$TRIPLE/debug/libaconn_core.a" "$directory/libaeron_driver_unchecked.so" \
        -fPIC -Wall -Wextra -Werror scripts/lib/thread-sanitizer.c
    export TSAN_OPTIONS="halt_on_error=1 suppressions='$ROOT/scripts/lib/thread-sanitizer.supp'"
    run_api_suites thread
    run_archive_demo thread
}

if [[ $* == --build ]]; then
    cargo test --locked --package aeron-connector-loom --no-run
    build_address
    build_thread
    exit
fi
(($#)) || set -- loom valgrind address thread
for check in "$@"; do
    declare -F "check_$check" >/dev/null || die "usage: scripts/sanitize.sh [loom] [valgrind] [address] [thread]"
    "check_$check"
done
