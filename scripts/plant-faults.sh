#!/usr/bin/env bash
# Tests the simulator's judges: plants faults in the library one at a time, and fails unless the usual seeds catch each.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/patches.sh
source "$ROOT/scripts/lib/patches.sh"

usage() {
    cat <<'USAGE'
usage: scripts/plant-faults.sh [--check] [PATCH...]

Each PATCH is a fault, as `git diff` prints it. The default is all of crates/simulator/planted. A line `Test: FILTER`
before the diff names the simulator's test that must catch it, and without one any may.

The faults are planted in a copy of the tree, under target/. Each costs a build of the crate that it changes.
With --check nothing is built: it only shows that each still applies.
USAGE
}

choose_patches "$ROOT/crates/simulator/planted" "$@"
if $only_checks; then
    say "${#patches[@]} planted faults apply"
    exit
fi

need_native_tools
# The copy reuses this checkout's build of Aeron. Its own crates have a profile that no build of the checkout has, or cargo
# would take one for the other.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$ROOT/target} ACONN_SHRINK=0
export CMAKE=${CMAKE:-$ROOT/scripts/lib/cmake.sh} CMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE:-$ROOT/cmake/aeron-toolchain.cmake}
unset ACONN_SEED ACONN_SEEDS ACONN_FAULTS
mapfile -t profile < <(for_our_crates incremental=true codegen-units=64)
scratch=$CARGO_TARGET_DIR/planted log=$CARGO_TARGET_DIR/planted.log
rm -rf "$scratch"
mkdir -p "$scratch"
git ls-files -z --cached --others --exclude-standard | tar --create --null --files-from - --ignore-failed-read |
    tar --extract --touch --directory "$scratch"
cd "$scratch"
git init --quiet
git add --all

simulate() { cargo simulate "${profile[@]}" "$@" >"$log" 2>&1; }

missed=0 catches=()
for patch in "${patches[@]}"; do
    name=$(basename "$patch" .patch)
    git apply --unidiff-zero "$patch"
    simulate --no-run || die "$name does not compile: see $log"
    # Only a seed can catch it. A kept script would not have found the fault in the first place.
    simulate "$(sed -n 's/^Test: \([a-z_:]*\).*/\1/p' "$patch")" -- --test-threads=1 || true
    if catch=$(grep --only-matching --max-count=1 '^Seed [0-9]* of [a-z]* fails with [a-z-]*' "$log"); then
        printf 'caught  %-48s %s\n' "$name" "$catch"
        read -r _ seed _ scenario _ <<<"$catch"
        catches+=("$scenario $seed")
    else
        grep --quiet ' [1-9][0-9]* passed' "$log" || die "no test ran to its end with $name: see $log"
        printf 'MISSED  %s\n' "$name"
        missed=$((missed + 1))
    fi
    git checkout --quiet -- .
done

say "the same seeds, with no fault planted"
for catch in "${catches[@]}"; do
    read -r scenario seed <<<"$catch"
    ACONN_SCENARIO=$scenario ACONN_SEED=$seed ACONN_SEEDS=1 simulate survey -- --ignored --nocapture ||
        die "the simulator does not run: see $log"
    ! grep --quiet "seed $seed:" "$log" || die "seed $seed of $scenario fails with no fault planted, so it has caught nothing"
done
((missed == 0)) || die "the seeds missed $missed of ${#patches[@]} faults"
say "the seeds caught all ${#patches[@]} faults"
