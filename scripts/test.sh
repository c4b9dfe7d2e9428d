#!/usr/bin/env bash
# Installs what is missing, and runs the linters and every test: scripts/test.sh [--quick]
# With --quick it runs the linters, the unit tests, the simulator, and two C hosts on a real driver and a real Archive.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"
cd "$ROOT"
[[ $# == 0 || $* == --quick ]] || die "usage: scripts/test.sh [--quick]"

# in_background FUNCTION runs it beside what follows. Its output is held back until `finish FUNCTION`, or the end.
declare -A job_ids
logs=$(mktemp -d)
trap 'wait; find "$logs" -type f -exec cat {} +; rm -r "$logs"' EXIT
in_background() {
    "$1" >"$logs/$1" 2>&1 &
    job_ids[$1]=$!
}
finish() {
    say "waiting for $1"
    wait "${job_ids[$1]}" || die "$1 failed: its output follows"
    cat "$logs/$1"
    rm "$logs/$1"
}

downloads() {
    need_build_tools
    need_aeron_jar
    need_promtool
    # Older drivers: two that are supported, and one that is refused.
    for version in 1.46.7 1.42.0 1.40.0; do need_jar "io.aeron:aeron-all:$version"; done
    need_jdks
    need_packages qemu-user
    need_python_test_tools
}

# It has a target directory of its own, so it can use what time the first builds leave.
rust_from_git() { scripts/test-from-git.sh rust; }

# The tests often wait on drivers and timeouts, so what later steps need is built beside them.
builds_and_linters() {
    when_idle scripts/sanitize.sh --build
    when_idle scripts/build-wheel.sh
    when_idle scripts/lint.sh
    scripts/test-from-git.sh python
}

python_tests() { scripts/test-python.sh; }

check_sources() {
    local manifest suite
    say "formatting, shell scripts and generated files"
    for manifest in Cargo.toml benches/Cargo.toml; do
        cargo fmt --all --check --manifest-path "$manifest"
    done
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
    for suite in tests/*.rs tests/*/main.rs; do
        grep -qF "path = \"${suite#tests/}\"" tests/Cargo.toml || die "$suite never runs: list it in tests/Cargo.toml"
    done
    scripts/plant-faults.sh --check
    scripts/plant-binding-faults.sh --check
    cargo xtask --check
    cargo test --quiet --locked --package aeron-connector-xtask
}

need_packages shellcheck git
need_native_tools
if [[ $* == --quick ]]; then
    check_sources
    scripts/build.sh
    scripts/lint.sh
    say "the unit tests and the simulator"
    need_aeron_jar
    # Those step through the writer one instruction at a time, which is slow.
    cargo unit --quiet --no-fail-fast -- --skip dirty_logs
    scripts/demo.sh live
    scripts/demo.sh archive
    say "the quick checks passed"
    exit
fi

need_packages curl jq iproute2 nftables util-linux bsdutils mount valgrind
in_background downloads
in_background rust_from_git
check_sources

say "the live-only library"
# Unoptimised, since only its exports and its refusals are checked.
mapfile -t unoptimised < <(for_our_crates opt-level=0)
scripts/build.sh --no-default-features "${unoptimised[@]}"
live_only=$(nm --dynamic --defined-only --just-symbols target/release/libaeron_connector.so)
refusal=$(target/release/aconn sub --mode ARCHIVE --stream-id 1001 2>&1) && die "it accepted mode ARCHIVE"
[[ $refusal == *"without Archive support"* ]] || die "it did not say why it has no Archive: $refusal"
[[ $(echo hello | target/release/aconn pub --launch-embedded-driver --offer-timeout-nanos 0 2>&1) == *"no subscriber"* ]] ||
    die "its embedded driver did not start"
finish downloads
scripts/build.sh
diff <(echo "$live_only") <(nm --dynamic --defined-only --just-symbols target/release/libaeron_connector.so)

say "the unit tests and the simulator"
cargo unit --no-fail-fast

say "the suites"
need_aeron_jar
left_out=
# With just these packages, cargo gives every dependency the features that it has in the product, and builds none again.
suites=("${WITH_ARCHIVE_CLIENT[@]}" --package aeron-connector-tests --package aeron-connector)
if ! unshare --map-root-user --net --mount true 2>/dev/null; then
    left_out="left out tests/network and the package's installation: making network and mount namespaces needs privileges that this user lacks"
    [[ -z ${CI:-} ]] || die "$left_out, and CI runs every test"
    cargo test --release --locked --doc --package aeron-connector
    suites+=(--lib)
    for suite in tests/*.rs tests/*/main.rs rust/tests/*.rs; do
        suite=$(basename "${suite%/main.rs}" .rs)
        [[ $suite == network ]] || suites+=(--test "$suite")
    done
fi
cargo test --release --locked --no-run "${suites[@]}"

in_background builds_and_linters
RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((2 * $(nproc)))} cargo test --release --locked --no-fail-fast "${suites[@]}"
scripts/test-java.sh

finish rust_from_git
finish builds_and_linters
in_background python_tests
scripts/sanitize.sh
finish python_tests
scripts/test-conformance.sh

# Last, since one of its tests builds a clone into this checkout's target directory.
scripts/test-native.sh ${left_out:+--exclude-regex throwaway_root}

[[ -z $left_out ]] || say "$left_out"
say "all passed"
