#!/usr/bin/env bash
# Kills the relay while its input flows, and checks its output. scripts/demo.sh runs it, beside an Archive.
set -euo pipefail
relay=$1 aconn=$2
kills=5 part=20000
total=$(((kills + 1) * part))
# The timeouts allow for the Archive's JVM to start.
patient=(--driver-timeout-millis 60000 --archive-timeout-millis 60000)
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT

orders() { seq -f 'order %.0f' "$1"; }

# It adds only the lines that are not recorded yet.
feed() {
    orders "$1" | "$aconn" pub --stream-id 1001 --producer-id orders "${patient[@]}" \
        --offer-timeout-nanos 60e9 --close-timeout-millis 60000
}

start_relay() {
    "$relay" relay.state '"streamId": 1001' '"streamId": 1002' &
    running=$!
}

await_stored() {
    local stored deadline=$((SECONDS + 60))
    until [[ -e relay.state ]] && read -r stored _ <relay.state && ((stored >= $1)); do
        kill -0 "$running"
        ((SECONDS < deadline)) || { echo "the relay is stuck before input $1" >&2; exit 1; }
        sleep 0.002
    done
}

kill_relay() {
    kill -KILL "$running"
    wait "$running" 2>/dev/null || true
}

feed "$part"
for ((round = 1; round <= kills; round++)); do
    feed $(((round + 1) * part)) &
    feeder=$!
    start_relay
    await_stored $((round * part - part / 2))
    kill_relay
    echo "Killed the relay with SIGKILL."
    wait "$feeder"
done
start_relay
await_stored "$total"
kill_relay

# A killed publisher's recording ends uncleanly, which `sub` reports with 3. The comparison shows that nothing is missing.
"$aconn" sub --stream-id 1002 --mode archive --recordings all >output 2>sub.log || (($? == 3)) || { cat sub.log >&2; exit 1; }
orders "$total" | cmp - output
echo "After $kills kills the output holds all $total inputs in order, with nothing missing or repeated."
