# shellcheck shell=bash
# Sourced after tools.sh: builds and runs the conformance suite. HOSTS is a list with commas, and is empty for all.

# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
export NATIVE OUT=$ROOT/target/conformance

# Sets ACONN_HARNESS to the suite's program, unless that names one already.
need_harness() {
    need_aeron_jar
    need_jdks
    [[ -z ${ACONN_HARNESS:-} ]] || return 0
    need_build_tools
    need_packages jq
    # These are the packages of scripts/test.sh, so that cargo builds nothing again.
    ACONN_HARNESS=$(cargo test --release --locked "${WITH_ARCHIVE_CLIENT[@]}" --package aeron-connector-tests \
        --package aeron-connector --test conformance --no-run --message-format json-render-diagnostics |
        jq --raw-output 'select(.target.name == "conformance" and .profile.test) | .executable')
}

# build_runners HOSTS. The runner of C is always built, since it plays every host's peer.
build_runners() {
    local hosts=$ROOT/tests/conformance/hosts files=() name lines line
    [[ -f $NATIVE/libaeron_connector.so.1 ]] || die "$NATIVE/libaeron_connector.so.1 is missing: run scripts/build.sh"
    [[ -n $1 ]] || files=("$hosts"/*.host)
    for name in c ${1//,/ }; do
        [[ -f $hosts/$name.host ]] || die "no host is named $name: see $hosts"
        files+=("$hosts/$name.host")
    done
    mkdir -p "$OUT"
    mapfile -t lines < <(sed -n 's/^build: //p' "${files[@]}" | sort --unique)
    for line in "${lines[@]}"; do
        bash -euo pipefail -c "$line" || die "a runner's build failed: $line"
    done
}

# play HOSTS PART_OF_A_SCENARIOS_NAME
play() {
    ACONN_CHECKOUT=$ROOT ACONN_HOSTS=$1 ACONN_SCENARIO=$2 "$ACONN_HARNESS" --ignored --nocapture --quiet
}
