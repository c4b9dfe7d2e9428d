#!/usr/bin/env bash
# Prints the members of a sequencer of one, and becomes that member. Its argument is a directory for it.
# The tests of the other languages use it.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../scripts/lib/tools.sh"

need_aeron_jar >&2
tool=${CARGO_TARGET_DIR:-$ROOT/target}/release/aconn
[[ -x $tool ]] || "$ROOT/scripts/build.sh" >&2
# Below the ports that the kernel hands out, and those of the other tests.
members=0=127.0.0.1:$((4400 + $$ % 500 * 5))
echo "$members"
exec "$tool" sequencer --member 0 --members "$members" --dir "$1/sequencer" --aeron-dir "$1/driver" >&2
