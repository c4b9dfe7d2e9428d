#!/usr/bin/env bash
# Builds the hosts' runners, and runs the conformance suite. tests/conformance/README.md describes it.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/conformance.sh
source "$ROOT/scripts/lib/conformance.sh"
cd "$ROOT"

usage() {
    cat <<'USAGE'
usage: scripts/test-conformance.sh [--write | HOST[,HOST...] [PART_OF_A_SCENARIOS_NAME]]

Run scripts/build.sh first, and for their hosts scripts/test-java.sh and scripts/build-wheel.sh.
A run of everything also checks the tables in docs/hosts.md, or with --write it writes them.
USAGE
}

case ${1:-} in
-h | --help) usage; exit ;;
--write) export ACONN_WRITE_HOSTS=1; shift ;;
-*) usage >&2; die "unknown option: $1" ;;
esac

say "the conformance suite"
need_harness
build_runners "${1:-}"
play "${1:-}" "${2:-}"
