#!/usr/bin/env bash
# Tests the conformance suite: plants a fault in one binding at a time, and fails unless the suite catches each.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/conformance.sh
source "$ROOT/scripts/lib/conformance.sh"
# shellcheck source=scripts/lib/patches.sh
source "$ROOT/scripts/lib/patches.sh"

usage() {
    cat <<'USAGE'
usage: scripts/plant-binding-faults.sh [--check] [PATCH...]

Each PATCH is a fault, as tests/conformance/README.md describes it. The default is all of tests/conformance/planted.
Build what scripts/test-conformance.sh needs first.

Each fault is planted in this checkout and taken out again, which costs two builds of its binding.
With --check nothing is built: it only shows that each still applies, and names a host and a scenario.
USAGE
}

choose_patches "$ROOT/tests/conformance/planted" "$@"

# field NAME PATCH
field() { sed -n "/^diff /q; s/^$1: //p" "$2"; }

for patch in "${patches[@]}"; do
    [[ -f tests/conformance/hosts/$(field Host "$patch").host ]] || die "$patch names no host"
    [[ -f tests/conformance/scenarios/$(field Scenario "$patch").txt ]] || die "$patch names no scenario"
done
if $only_checks; then
    say "${#patches[@]} faults of bindings apply"
    exit
fi

# The harness links the library, so it is built before any fault is planted.
need_harness
mkdir -p "$OUT"
log=$OUT/planted.log planted=

rebuild() {
    local line
    line=$(field Rebuild "$1")
    bash -euo pipefail -c "${line:-true}" >"$log" 2>&1 || die "the build for $1 failed: see $log"
    build_runners "$(field Host "$1")"
}

take_out() {
    local patch=$planted
    [[ -n $patch ]] || return 0
    planted=
    git apply --unidiff-zero --reverse "$patch"
    rebuild "$patch"
}
trap take_out EXIT

missed=0
for patch in "${patches[@]}"; do
    name=$(basename "$patch" .patch) host=$(field Host "$patch") scenario=$(field Scenario "$patch")
    git apply --unidiff-zero "$patch"
    planted=$patch
    rebuild "$patch"
    play "$host" "$scenario" >"$log" 2>&1 || true
    catch=$(grep --after-context=2 --line-regexp "FAILED $host $scenario" "$log" || true)
    take_out
    play "$host" "$scenario" >"$log" 2>&1 || die "$scenario fails with no fault planted, so it has caught nothing: see $log"
    if [[ -n $catch ]]; then
        printf 'caught  %s\n%s\n' "$name" "$catch"
    else
        printf 'MISSED  %s\n' "$name"
        missed=$((missed + 1))
    fi
done
((missed == 0)) || die "the suite missed $missed of ${#patches[@]} faults"
say "the suite caught all ${#patches[@]} faults"
