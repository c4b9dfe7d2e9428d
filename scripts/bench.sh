#!/usr/bin/env bash
# Measures the library beside its peers. docs/benchmarks.md has the options; --no-build must be the first.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/aeron.sh
source "$ROOT/scripts/lib/aeron.sh"
# shellcheck source=scripts/lib/bench.sh
source "$ROOT/scripts/lib/bench.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"
cd "$ROOT"

runner=target/bench/release/bench-runner
builds=true
if [[ ${1:-} == --no-build ]]; then
    builds=false
    shift
fi
if $builds; then
    need_native_tools
    need_java
    cargo build --release --locked --manifest-path benches/Cargo.toml --target-dir target/bench
fi
workers=$("$runner" "$@" --name-workers)
[[ " $* " != *" --list "* ]] || exec "$runner" "$@"
has_worker() { grep -qE "^($1)" <<<"$workers"; }

need_aeron_jar
if $builds; then
    scripts/build.sh
    need_packages ethtool iproute2 procps time util-linux
    build_native_worker
    build_stock_driver
    if has_worker 'Logs|Replicated'; then
        build_java --quiet -DskipTests --activate-profiles peers package >&2
    elif has_worker Java; then
        build_java --quiet -DskipTests package >&2
    fi
    if has_worker Rust; then cargo build --release --locked --package aeron-connector --example bench-worker; fi
    if has_worker Cpp; then build_cpp_worker; fi
    if has_worker Python; then
        scripts/build-wheel.sh --quiet
        install_wheel
    fi
fi
if has_worker Java; then
    need_jdks
    use_java_benchmarks
fi
if has_worker 'Logs|Replicated'; then
    need_jdk 25
    JAVA_PEERS_CLASSPATH=$ROOT/java/peers/target/classes:$(<java/peers/target/classpath)
    export JAVA_PEERS_CLASSPATH
fi
exec "$runner" "$@"
