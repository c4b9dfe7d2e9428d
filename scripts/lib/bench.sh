# shellcheck shell=bash
# Sourced after tools.sh and aeron.sh, once the library is built.

# Leaves target/bench/worker. Its Aeron client is the tests', of the same release as the library's driver.
# The runner says where it finds the library.
build_native_worker() {
    local out sources
    need_build_tools
    out=$(archive_client_build)
    sources=$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$out/build/CMakeCache.txt")
    mkdir -p "$ROOT/target/bench"
    cc -std=c11 -D_GNU_SOURCE -O3 -g -Wall -Wextra -Werror -I"$ROOT/include" \
        -isystem "$sources/aeron-client/src/main/c" -isystem "$sources/aeron-archive/src/main/c" \
        "$ROOT"/benches/native/*.c -o "$ROOT/target/bench/worker" \
        -L"$ROOT/target/release" -laeron_connector \
        -L"$out/build/lib" -laeron_archive_c_client_static -laeron_static -lbsd -luuid -lm -pthread
}

build_cpp_worker() {
    c++ -std=c++17 -O3 -g -Wall -Wextra -Werror -pthread -I"$ROOT/include" "$ROOT/benches/cpp/worker.cpp" \
        -o "$ROOT/target/bench/cpp-worker" -L"$ROOT/target/release" -laeron_connector
}

# Leaves target/bench/aeronmd: Aeron's own driver, with none of the library's changes.
build_stock_driver() {
    local build
    build=$(driver_build)/build
    cmake --build "$build" --target aeronmd_s >/dev/null
    cp "$build/binaries/aeronmd_s" "$ROOT/target/bench/aeronmd"
}
