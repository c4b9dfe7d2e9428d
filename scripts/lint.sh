#!/usr/bin/env bash
# Runs clippy, ruff and mypy on every package, and compiles the benchmarks' C code. Run scripts/build.sh first.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/aeron.sh
source "$ROOT/scripts/lib/aeron.sh"
# shellcheck source=scripts/lib/bench.sh
source "$ROOT/scripts/lib/bench.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"
cd "$ROOT"

say "the linters"
need_python_test_tools
ruff check python benches tests/conformance
ruff format --check python benches tests/conformance
mypy --config-file python/pyproject.toml python/aconn benches/python tests/conformance/runners/{python,tool}

need_build_tools
cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
# libFuzzer and loom change the features of Aeron's build dependencies, so with them cargo would build all of Aeron again.
cargo clippy --release --locked "${WITH_ARCHIVE_CLIENT[@]}" --all-targets \
    --workspace --exclude aeron-connector-fuzz --exclude aeron-connector-loom -- -D warnings
driver=$(driver_build)
cargo clippy --release --locked --package aeron-connector-fuzz --no-default-features \
    --config "$(without_driver "$driver")" -- --cfg fuzzing -D warnings
cargo clippy --locked --package aeron-connector-loom --tests -- -D warnings
cargo clippy --locked --manifest-path benches/Cargo.toml --target-dir target/bench -- -D warnings
build_native_worker
