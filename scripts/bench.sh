#!/usr/bin/env bash
# Measures the library beside its peers:
# scripts/bench.sh [--quick] [--only TEXT]... [--baseline DIRECTORY] [--out DIRECTORY] [--merge]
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

scripts/build.sh
need_aeron_jar
export AERON_JAR
need_packages ethtool iproute2 procps time util-linux
build_native_worker
build_stock_driver
build_java_benchmarks
scripts/build-wheel.sh --quiet
install_wheel
cargo build --release --locked --manifest-path benches/Cargo.toml --target-dir target/bench
exec target/bench/release/bench-runner "$@"
