#!/usr/bin/env bash
# Three gateways send orders through a sequencer to a matching engine and its hot standby, and a drop copy keeps both the
# orders and the fills. The leader is killed, and then the primary engine.
# Its argument is the engine, and it needs `aconn` on the path. scripts/demo.sh runs it.
set -euo pipefail
engine=$1
part=2000
work=$(mktemp -d)
memory=$(mktemp -d /dev/shm/aconn-demo-XXXXXX)
cd "$work"

clean_up() {
    (($? == 0)) || tail ./*.log >&2
    touch closing
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf "$work" "$memory"
}
trap clean_up EXIT

await() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "timed out: $*" >&2; exit 1; }
        sleep 0.05
    done
}

kill_now() {
    kill -KILL "$1"
    wait "$1" 2>/dev/null || true
}

# Orders at random, until the market closes.
orders_of() {
    local count sides=(BUY SELL)
    for ((count = 1; ; count++)); do
        echo "$1/$count ${sides[RANDOM % 2]} $((1 + RANDOM % 50)) $((98 + RANDOM % 5))"
        ((count % 25)) || { [[ ! -e closing ]] && sleep 0.05; } || return 0
    done
}

fills() { grep -c '^FILL' "$1" || true; }
has_fills() { (($(fills "$1") >= $2)); }

find_leader() {
    for leader in 0 1 2; do
        [[ $(grep -sE '(leads|follows) in term' "member-$leader.log" | tail -1) != *leads* ]] || return 0
    done
    return 1
}

# Below the ports that the kernel hands out.
port=$((30000 + $$ % 180 * 15))
members=0=127.0.0.1:$port,1=127.0.0.1:$((port + 5)),2=127.0.0.1:$((port + 10))
echo "Starting three members of a sequencer."
nodes=()
for id in 0 1 2; do
    aconn sequencer --member "$id" --members "$members" --dir "member-$id" \
        --aeron-directory-name "$memory/member-$id" >"member-$id.log" 2>&1 &
    nodes+=($!)
done
export AERON_DIR=$memory/hosts
aconn driver 2>driver.log &
await find_leader

echo "Starting a drop copy, a matching engine and its hot standby, and three gateways."
touch drop-copy primary standby
keys="\"sequencer\": \"$members\""
aconn sub --sequencer "$members" --stream-ids 1 --stream-ids 2 >drop-copy 2>drop-copy.log &
"$engine" A "$keys" >primary 2>primary.log &
primary=$!
"$engine" B "$keys" >standby 2>standby.log &
standby=$!
publish=(aconn pub --sequencer "$members" --stream-id 1 --offer-timeout-nanos 60e9 --close-timeout-millis 60000)
gateways=()
for name in gateway-{1,2,3}; do
    orders_of "$name" | tee "$name" | "${publish[@]}" --producer-id "$name" 2>"$name.log" &
    gateways+=($!)
done

await has_fills drop-copy "$part"
await has_fills primary "$part"
await find_leader
kill_now "${nodes[leader]}"
killed=${EPOCHREALTIME//[.,]/}
before=$(fills drop-copy)
echo "Killed member $leader, the leader, with SIGKILL, after $before fills."
await has_fills drop-copy $((before + part))
echo "$(((${EPOCHREALTIME//[.,]/} - killed) / 1000)) ms later, the drop copy has $part more."

kill_now "$primary"
echo "Killed the primary engine with SIGKILL, after it had made $(fills primary) fills."
await has_fills drop-copy $(($(fills primary) + part))

touch closing
for gateway in "${gateways[@]}"; do wait "$gateway"; done
echo CLOSE | "${publish[@]}" 2>close.log
await grep -qx CLOSED drop-copy
wait "$standby"

for name in gateway-{1,2,3}; do grep "^$name/" drop-copy | cmp - "$name"; done
echo "The drop copy has all $(cat gateway-{1,2,3} | wc -l) orders once, each gateway's in the order that it sent them."
cmp --bytes "$(wc -c <primary)" primary standby
echo "The standby made the same $(fills primary) fills as the primary, and then went on alone."
grep -v -e '^gateway-' -e '^CLOSE$' drop-copy | cmp - standby
echo "The drop copy has those $(fills standby) fills in order, each once."
