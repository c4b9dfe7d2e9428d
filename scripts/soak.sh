#!/usr/bin/env bash
# Runs the simulator and the fault harness for longer than the test suite does.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"

usage() {
    cat <<'USAGE'
usage: scripts/soak.sh [SEEDS [FIRST_SEED [ROUNDS]]]

First runs the simulator until it has injected $ACONN_FAULTS faults (default a million), from seed $ACONN_SEED (0).

Then it kills, pauses and partitions a real sequencer and its clients $ACONN_HISTORY_FAULTS times (500), in the order of
FIRST_SEED, and checks the history. A fault takes about 2 s, and it needs the right to make network namespaces. 0 skips it.

Then the harness runs SEEDS seeds (default 10) from FIRST_SEED (1), and stops at the first that fails.
Odd seeds use IPC, even ones UDP.
Each runs ROUNDS rounds (3). A round kills and pauses the driver, the Archive, the publisher and both consumers once,
and has an operator purge segments, detach them, truncate a recording and purge one. It takes about two minutes.
Beside it, a second system kills and pauses two publishers behind a token, and the relay.
A seed fixes the order of the faults and the length of the pauses, but not the scheduler's timing.
USAGE
}

case ${1:-} in -h | --help) usage; exit ;; esac
(($# <= 3)) || { usage >&2; die "too many arguments"; }
for number in "$@"; do
    [[ $number =~ ^[1-9][0-9]{0,8}$ ]] || { usage >&2; die "not a number from 1 to 999999999: $number"; }
done
seeds=${1:-10} first=${2:-1} rounds=${3:-3}

need_build_tools
need_aeron_jar
cd "$ROOT"
say "the simulator"
ACONN_FAULTS=${ACONN_FAULTS:-1000000} cargo simulate --quiet -- --nocapture
export ACONN_HISTORY_FAULTS=${ACONN_HISTORY_FAULTS:-500}
if [[ $ACONN_HISTORY_FAULTS != 0 ]]; then
    say "the sequencer's history"
    need_packages iproute2 nftables util-linux mount
    ACONN_SOAK_SEED=$first cargo suite network --quiet history:: -- --nocapture
fi
for ((seed = first; seed < first + seeds; seed++)); do
    say "seed $seed"
    ACONN_SOAK_SEED=$seed ACONN_SOAK_ROUNDS=$rounds cargo suite faults --quiet harness:: -- --nocapture ||
        die "seed $seed failed; repeat it with ACONN_FAULTS=0 ACONN_HISTORY_FAULTS=0 scripts/soak.sh 1 $seed $rounds"
done
say "$seeds seeds passed"
