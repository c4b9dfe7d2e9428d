#!/usr/bin/env bash
# Builds the library, installing what is missing, and runs a C host.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
cd "$ROOT"

usage() {
    cat <<'USAGE'
usage: scripts/demo.sh [live | archive | relay | failover | cluster | sequencer]

  live       stream a million numbered messages on an embedded driver, and check them (the default)
  archive    record a stream, kill its consumer part-way, and restart it from its checkpoint
  relay      copy one stream to another, kill the relay as it runs, and check that its output has each input once
  failover   record on two Archives, kill one under a running consumer, and check that nothing is lost or repeated
  cluster    send to three members of Aeron Cluster, kill their leader, and check that each request is applied once
  sequencer  send orders to a matching engine and its standby, kill the leader and the engine, and check each fill
USAGE
}

demo=${*:-live}
case $demo in
    live | archive | relay | failover | cluster | sequencer) ;;
    -h | --help) usage; exit ;;
    *) usage >&2; die "unknown demo: $demo" ;;
esac

scripts/build.sh
release=$(realpath "${CARGO_TARGET_DIR:-target}/release")
if [[ $demo == failover ]]; then
    need_aeron_jar
    PATH=$release:$PATH exec examples/failover/demo.sh
fi
host=$release/demo-$demo
library=$release/libaeron_connector.so
compile=(cc -std=c99 -O2 -Wall -Wextra -Iinclude -o "$host")
if [[ $demo == cluster ]]; then
    need_java
    need_aeron_jar
    "${compile[@]}" examples/cluster/payer.c "$library" -Wl,-rpath,"$release"
    exec examples/cluster/demo.sh "$host"
elif [[ $demo == sequencer ]]; then
    need_java
    need_aeron_jar
    "${compile[@]}" examples/sequencer/engine.c "$library" -Wl,-rpath,"$release"
    PATH=$release:$PATH exec examples/sequencer/demo.sh "$host"
elif [[ $demo == relay ]]; then
    "${compile[@]}" examples/relay/relay.c "$library" -Wl,-rpath,"$release"
    run=("$ROOT/examples/relay/demo.sh" "$host" "$release/aconn")
else
    "${compile[@]}" examples/c/demo/{"$demo",numbered,library}.c -pthread -ldl
    run=("$host" "$library")
fi
[[ $demo != live ]] || exec "${run[@]}"

need_java
need_aeron_jar
work=$(mktemp -d)
AERON_DIR=$(mktemp -d /dev/shm/aconn-demo-XXXXXX)
export AERON_DIR
scripts/archive.sh --aeron-dir "$AERON_DIR" --archive-dir "$work/archive" >"$work/archive.log" 2>&1 &
archive=$!

clean_up() {
    (($? == 0)) || cat "$work/archive.log" >&2
    kill "$archive" 2>/dev/null || true
    wait "$archive" || true
    rm -rf "$work" "$AERON_DIR"
}
trap clean_up EXIT

say "starting Aeron's Java Archive"
cd "$work"
"${run[@]}"
