#!/usr/bin/env bash
# Runs clippy on every package, and compiles the benchmarks' C code. Run scripts/build.sh first.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/aeron.sh
source "$ROOT/scripts/lib/aeron.sh"
# shellcheck source=scripts/lib/bench.sh
source "$ROOT/scripts/lib/bench.sh"
cd "$ROOT"

need_build_tools
cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
cargo clippy --release --locked --all-targets --workspace --exclude aeron-connector-fuzz --exclude aeron-connector-loom -- -D warnings
cargo clippy --release --locked --no-default-features --features aeron-connector-core/tool --lib -- -D warnings
cargo clippy --release --locked --package aeron-connector-fuzz --no-default-features \
    --config "$(without_aeron "$(aeron_build rusteron-media-driver --lib)")" -- --cfg fuzzing -D warnings
cargo clippy --locked --package aeron-connector-loom --tests -- -D warnings
cargo clippy --locked --manifest-path benches/Cargo.toml --target-dir target/bench -- -D warnings
build_native_worker
