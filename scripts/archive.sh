#!/usr/bin/env bash
# Runs `aconn archive` from this checkout, building the tool and fetching Aeron's jar first if need be.
# The arguments are that command's. With --fetch alone, it only fetches the jar.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"

need_aeron_jar
[[ $* != --fetch ]] || exit 0
tool=${CARGO_TARGET_DIR:-$ROOT/target}/release/aconn
[[ -x $tool ]] || "$ROOT/scripts/build.sh"
exec "$tool" archive "$@"
