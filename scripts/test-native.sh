#!/usr/bin/env bash
# Builds and runs the C and C++ tests, the ABI and package checks, the examples and the demos.
# Arguments go to ctest: `-L api` runs one group, and `-LE package` leaves one out.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
cd "$ROOT"

need_native_tools
need_packages cmake dpkg-dev file git iproute2 qemu-user systemd util-linux
# The system's CMake comes first, since it is what users have. Only Aeron needs the newer one in .tools.
PATH=${PATH#"$TOOLS/venv/bin:"}

cmake -S . -B build/native --log-level=WARNING
cmake --build build/native --parallel "$(nproc)"
ctest --test-dir build/native --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
