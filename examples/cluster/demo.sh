#!/usr/bin/env bash
# Three members run Till.java, and their leader is killed while a C host sends to it.
# Its argument is that host, and AERON_JAR is Aeron's jar. scripts/demo.sh runs it.
set -euo pipefail
payer=$1
work=$(mktemp -d)
memory=$(mktemp -d /dev/shm/aconn-demo-XXXXXX)
javac -Xlint:all -Werror -cp "$AERON_JAR" -d "$work" "$(dirname "$0")"/*.java
cd "$work"

clean_up() {
    (($? == 0)) || tail ./*.log >&2
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf "$work" "$memory"
}
trap clean_up EXIT

# Below the ports that the kernel hands out.
port=$((30000 + $$ % 180 * 15))
members=()
endpoints=
for id in 0 1 2; do
    members+=("$(seq --separator , --format '127.0.0.1:%.0f' $((port + 5 * id)) $((port + 5 * id + 4)))")
    endpoints+="$id=127.0.0.1:$((port + 5 * id)),"
done

echo "Starting three members of Aeron's Java Cluster."
nodes=()
for id in 0 1 2; do
    java --add-opens java.base/jdk.internal.misc=ALL-UNNAMED --add-opens java.base/java.util.zip=ALL-UNNAMED \
        -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$AERON_JAR:." -Daeron.dir="$memory/$id" \
        -Daeron.cluster.service.class.name=Till Node "$id" "member-$id" "${members[@]}" >"member-$id.log" 2>&1 &
    nodes+=($!)
done

config='{"launchEmbeddedDriver": true, "aeronDirectoryName": "'$memory'/host", "timeoutMillis": 60000,
    "ingressEndpoints": "'$endpoints'", "egressChannel": "aeron:udp?endpoint=127.0.0.1:0"}'
mkfifo said
timeout 120 "$payer" 100000 "$config" >said 2>host.log &
host=$!
while read -r line; do
    echo "$line" | tee -a heard
    [[ $line == "30000 answered." ]] || continue
    for id in 0 1 2; do
        [[ $(tail -1 "member-$id.log") == *LEADER ]] || continue
        kill -KILL "${nodes[id]}"
        wait "${nodes[id]}" 2>/dev/null || true
        echo "Killed member $id, the leader, with SIGKILL."
    done
done <said
wait "$host"
grep -q "is the new leader" heard
