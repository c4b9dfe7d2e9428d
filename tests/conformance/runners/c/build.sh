#!/usr/bin/env bash
# Builds the C runner. scripts/test-conformance.sh runs it.
set -euo pipefail
mkdir -p "$OUT/c"
cc -std=c11 -O1 -Wall -Wextra -Werror -pthread -Iinclude tests/conformance/runners/c/*.c -o "$OUT/c/runner" \
    -L"$NATIVE" -laeron_connector -Wl,-rpath,"$NATIVE"
