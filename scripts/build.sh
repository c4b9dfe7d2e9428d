#!/usr/bin/env bash
# Builds the library and the tool into target/release, installing what is missing.
# Arguments go to cargo: --no-default-features builds the live-only library.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
cd "$ROOT"

need_native_tools
cargo build --release --locked "$@"
# The name that a linked host asks the loader for.
ln -sf libaeron_connector.so "${CARGO_TARGET_DIR:-target}/release/libaeron_connector.so.1"
