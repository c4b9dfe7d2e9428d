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
static_library=(--locked --package aeron-connector-c --lib --crate-type staticlib)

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
    local directory=$target/sanitize/$1
    mkdir -p "$directory"
    # Aeron's client and its driver define the same functions, so the C objects go, and the arguments bring the driver.
    cp "$2" "$directory/rust.a"
    ar t "$2" | sed -n '/\.c\.o$/p' | xargs --no-run-if-empty ar dS "$directory/rust.a"
    echo '{ global: aconn_*; __wrap_*; local: *; };' >"$directory/exports"
    # Nothing refers to the library's constructors, which only a whole archive keeps.
    cc -shared -o "$directory/libaeron_connector.so" -Wl,--whole-archive "$directory/rust.a" -Wl,--no-whole-archive \
        -Wl,--gc-sections,--version-script="$directory/exports" "${@:3}" -lbsd -luuid -latomic -lm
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

# under_valgrind CRATE [FILTER] runs that crate's unit tests, as `cargo unit` builds them.
under_valgrind() {
    local program
    program=$(cargo unit --no-run --message-format=json-render-diagnostics |
        jq -r --arg crate "$1" 'select(.target.name == $crate and .profile.test).executable')
    [[ $("$program" --list "${@:2}") == *": test"* ]] || die "$1 has no test that matches '${*:2}'"
    valgrind --quiet --error-exitcode=1 --fair-sched=yes "$program" "${@:2}"
}

check_valgrind() {
    say "the shared-memory formats, under Valgrind"
    need_packages valgrind jq
    under_valgrind aconn_shm
    # These read and write frames.
    under_valgrind aconn_core source::fixture
}

# Only our own crates are instrumented, so the usual build of Aeron serves.
# Debug assertions add Rust's own checks of alignment and of the preconditions of unsafe functions.
build_address() {
    local profile
    mapfile -t profile < <(for_our_crates opt-level=0 debug-assertions=true 'debug="line-tables-only"')
    RUSTC_WORKSPACE_WRAPPER=$ROOT/scripts/lib/address-sanitizer.sh \
        cargo rustc --release "${static_library[@]}" "${profile[@]}"
}

check_address() {
    say "the library under AddressSanitizer"
    local aeron
    build_address
    aeron=$(driver_build)
    link_library address "$target/release/libaeron_connector.a" "$aeron/build/lib/libaeron_driver_static.a"
    export ASAN_OPTIONS=detect_leaks=1
    run_api_suites address
    run_archive_demo address
}

# The standard library is instrumented too, or its locks would be invisible.
build_thread() {
    local directory=$target/sanitize/thread aeron source
    source=$(need_rust_source)
    aeron=$(driver_build)
    # That variable is cargo's only way to name a source outside the toolchain.
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread __CARGO_TESTS_ONLY_SRC_ROOT=$source \
        CARGO_PROFILE_DEV_DEBUG=line-tables-only CARGO_INCREMENTAL=0 \
        cargo rustc "${static_library[@]}" -Zbuild-std=std,panic_unwind --target "$TRIPLE" \
        --target-dir "$directory" --config "$(without_driver "$aeron")" \
        --config "target.$TRIPLE.aeron_driver.rustc-link-search=['native=$aeron/build/lib']"
}

check_thread() {
    say "the library under ThreadSanitizer"
    local directory=$target/sanitize/thread aeron
    build_thread
    aeron=$(driver_build)
    # In a file of its own, so that the sanitizer can tell its calls from the library's.
    cc -shared -o "$directory/libaeron_driver_unchecked.so" -Wl,--wrap=getenv \
        -Wl,--whole-archive "$aeron/build/lib/libaeron_driver_static.a" -Wl,--no-whole-archive -lbsd -luuid -lm
    link_library thread "$directory/$TRIPLE/debug/libaeron_connector.a" "$directory/libaeron_driver_unchecked.so" \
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
