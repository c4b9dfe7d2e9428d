#!/usr/bin/env bash
# Builds and runs consumers outside the checkout, with the CMake files and commands that docs/c-api.md gives.
# usage: check.sh CHECK CMAKE OUTPUT_DIRECTORY CARGO_DIRECTORY, where CHECK is one of the last six functions.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../scripts/lib/tools.sh"
cmake=$2 output=$3
export CARGO_TARGET_DIR=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Prints the first fenced block of the manual that holds the text $1, on the page $2 or else c-api.md.
documented() {
    awk -v wanted="$1" '
        /^```/ && inside && index(block, wanted) { printf "%s", block; found = 1; exit }
        /^```/ { inside = !inside; block = ""; next }
        { block = block $0 "\n" }
        END { exit !found }' "$ROOT/docs/${2:-c-api.md}"
}

expect_orders() { "$ROOT/c-tests/support/expect_orders.sh" "$@"; }

# consume_with_cmake TEXT OPTION...: the project is the manual's block that holds TEXT.
consume_with_cmake() {
    mkdir 'my engine'
    documented "$1" >'my engine/CMakeLists.txt'
    documented 'int main' >'my engine/hello.cpp'
    diff "$ROOT/examples/cpp/hello.cpp" 'my engine/hello.cpp'
    "$cmake" -S 'my engine' -B 'my engine/build' "${@:2}"
    "$cmake" --build 'my engine/build'
    expect_orders 'my engine/build/hello'
}

# check_embedded_archive PREFIX: its library finds its jar, wherever the tree is, and its tool then replays what was recorded.
check_embedded_archive() {
    env -u AERON_JAR python3 - "$(find "$1" -name libaeron_connector.so.1)" <<'PYTHON'
import ctypes, sys
library, sink, error = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.create_string_buffer(1024)
config = b'{"streamId": 1001, "record": true, "launchEmbeddedArchive": true, "closeTimeoutMillis": 60000}'
assert library.aconn_sink_create(config, ctypes.byref(sink), error, ctypes.c_size_t(len(error))) == 0, error.value
assert library.aconn_sink_offer(sink, b"kept", ctypes.c_size_t(4)) > 0
assert library.aconn_sink_close(sink) == 0
PYTHON
    [[ $(env -u AERON_JAR "$1/bin/aconn" sub --stream-id 1001 --mode archive --launch-embedded-archive) == kept ]]
}

# check_tree PREFIX: it has every file, its tool runs, and a C program builds on it through pkg-config.
check_tree() {
    local pc_file
    ls "$1"/include/aeron_connector{.h,.hpp,/sink.hpp} "$1"/share/doc/aeron-connector/{LICENSE-MIT,LICENSE-APACHE,NOTICE}
    ls "$1"/share/aeron-connector/schema/{sink,source}.schema.json
    cmp "$AERON_JAR" "$1/share/aeron-connector/aeron-all.jar"
    pc_file=$(find "$1" -name aeron_connector.pc)
    export PKG_CONFIG_PATH=${pc_file%/*}
    "$1/bin/aconn" --version | grep -F "$(pkg-config --modversion aeron_connector)"
    if grep -rIF -e "$ROOT/" -e "$output/" "$1"; then die "the installed files name the checkout"; fi
    check_embedded_archive "$1"
    cp "$ROOT/examples/c/hello.c" .
    documented 'pkg-config --cflags' | bash -e
    LD_LIBRARY_PATH=$(pkg-config --variable=libdir aeron_connector) expect_orders ./hello
}

# Runs the manual's install commands on a build directory of their own. The next three checks use what they leave.
install_and_pack() {
    rm -rf "$output"
    mkdir -p "$output"
    documented 'cmake --install' | sed "s| build/| \"\$OUTPUT\"/|g" >commands
    (cd "$ROOT" && PATH=${cmake%/*}:$PATH OUTPUT=$output PREFIX=$output/prefix bash -e "$work/commands")
}

installed_and_moved() {
    mv "$output/prefix" moved
    check_tree "$work/moved"
    consume_with_cmake find_package -DCMAKE_PREFIX_PATH="$work/moved"
}

tarball() {
    mkdir unpacked
    tar -xzf "$output"/packages/aeron-connector-*.tar.gz -C unpacked --strip-components=1
    check_tree "$work/unpacked"
}

deb() {
    dpkg-deb --raw-extract "$output"/packages/aeron-connector_*.deb root
    grep '^Depends:.*libbsd0.*libuuid1' root/DEBIAN/control
    grep ldconfig root/DEBIAN/postinst
    check_tree "$work/root/usr"
    consume_with_cmake find_package -DCMAKE_PREFIX_PATH="$work/root/usr"
}

deb_in_throwaway_root() {
    cp "$output"/packages/aeron-connector_*.deb "$ROOT/examples/c/hello.c" "$ROOT/c-tests/support/expect_orders.sh" .
    documented 'dpkg -i' operations.md >install
    documented 'pkg-config --cflags' >compile
    unshare --map-root-user --mount --net "$ROOT/c-tests/package/installed.sh" "$ROOT"
}

fetch_content() {
    # With the checkout's cargo directory and settings, the clone reuses its build of Aeron.
    export CMAKE=${CMAKE:-$ROOT/scripts/lib/cmake.sh}
    export CMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE:-$ROOT/cmake/aeron-toolchain.cmake}
    mkdir .cargo
    for_a_clone | sed 's/^--config=//' >.cargo/config.toml
    # The clone's library takes the place of the checkout's, which is put back.
    trap 'rm -rf "$work"; "$ROOT/scripts/build.sh"' EXIT
    consume_with_cmake FetchContent_Declare \
        -DCONNECTOR_URL="file://$ROOT" -DCONNECTOR_COMMIT="$(git -C "$ROOT" rev-parse HEAD)"
}

"$1"
