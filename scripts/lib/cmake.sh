#!/usr/bin/env bash
# The CMake that builds Aeron: the one in .tools if there is one, else the system's.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/tools.sh"
exec cmake "$@"
