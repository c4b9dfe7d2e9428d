#!/usr/bin/env bash
# Builds the Python package into target/wheels, installing what is missing. The wheel carries the libraries that it needs,
# and Aeron's jar.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
cd "$ROOT"

need_native_tools
need_wheel bin/maturin 'maturin[patchelf]==1.17.1'
scripts/fetch-jar.sh python/aconn/aeron
rm -rf target/wheels
MATURIN_NO_MISSING_BUILD_BACKEND_WARNING=1 maturin build --release --manifest-path python/Cargo.toml --auditwheel repair --out target/wheels "$@"
