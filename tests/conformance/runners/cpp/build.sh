#!/usr/bin/env bash
# Builds the C++ runner. scripts/test-conformance.sh runs it.
set -euo pipefail
mkdir -p "$OUT/cpp"
c++ -std=c++20 -Wall -Wextra -Werror -pthread -Iinclude tests/conformance/runners/cpp/runner.cpp -o "$OUT/cpp/runner" \
    -L"$NATIVE" -laeron_connector -Wl,-rpath,"$NATIVE"
