#!/usr/bin/env bash
# Two Archives record one stream. The first is killed while a consumer replays from it and the publisher goes on.
# It needs `aconn` on the path. scripts/demo.sh runs it.
set -euo pipefail
part=100000
work=$(mktemp -d)
memory=$(mktemp -d /dev/shm/aconn-demo-XXXXXX)
cd "$work"
export AERON_DIR=$memory/driver

clean_up() {
    (($? == 0)) || tail ./*.log >&2
    exec 3>&- 4>&-
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf "$work" "$memory"
}
trap clean_up EXIT

orders() { seq -f 'order %.0f' "$@"; }

# Below the ports that the kernel hands out.
port=$((30000 + $$ % 900 * 3))
stream=(--channel "aeron:udp?control=127.0.0.1:$port|control-mode=dynamic|fc=min,t:1s" --stream-id 1001
    --archives "127.0.0.1:$((port + 1))" --archives "127.0.0.1:$((port + 2))")

echo "Starting a media driver, and two of Aeron's Java Archives."
aconn driver 2>driver.log &
for index in 2 1; do
    aconn archive --udp "127.0.0.1:$((port + index))" --archive-dir "archive-$index" \
        --aeron-directory-name "$memory/$index" >"archive-$index.log" 2>&1 &
done
first=$!
deadline=$((SECONDS + 120))
until aconn recordings "${stream[@]}" >/dev/null 2>>waiting.log; do
    ((SECONDS < deadline))
    sleep 0.2
done

mkfifo input output
aconn pub --record "${stream[@]}" --offer-timeout-nanos 60e9 --close-timeout-millis 60000 <input 2>publisher.log &
publisher=$!
exec 3>input
orders 1 "$part" >&3
aconn sub --mode catch_up --recordings all --count $((2 * part)) --show-events "${stream[@]}" >output 2>consumer.log 3>&- &
consumer=$!
exec 4<output
read -r line <&4

kill -KILL "$first"
wait "$first" 2>/dev/null || true
killed=${EPOCHREALTIME//[.,]/}
echo "Killed the first Archive with SIGKILL, after the consumer had read \"$line\"."
{ echo "$line"; timeout 120 cat <&4; } >received 3>&- &
reader=$!
orders $((part + 1)) $((2 * part)) >&3
exec 3>&-
wait "$publisher"
wait "$consumer"
wait "$reader"
echo "$(((${EPOCHREALTIME//[.,]/} - killed) / 1000)) ms later, $part more had been published, flushed and read."

grep -F 'is now read from archives[1]' consumer.log
orders 1 $((2 * part)) | cmp - received
echo "The consumer has all $((2 * part)) messages in order, with nothing missing or repeated."
