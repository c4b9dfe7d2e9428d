#!/usr/bin/env bash
# Has a released aconn write what users store: make.sh ACONN OUT.tar.gz. It needs AERON_JAR, and ports 8010, 8020 and 40457.
# A message is "PUBLISHER NUMBER". Beside each checkpoint, NAME.read has the messages that came before it.
set -euo pipefail
aconn=$(realpath "$1") out=$(realpath "$2")
work=$(mktemp -d) shm=$(mktemp -d -p /dev/shm)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work" "$shm"' EXIT
mkdir "$work/samples"
cd "$work/samples"
declare -A address=([first]=127.0.0.1:8010 [second]=127.0.0.1:8020) pid

await() {
    for _ in {1..600}; do "$@" && return; sleep 0.1; done
    echo "timed out: $*" >&2
    return 1
}
start() {
    "$aconn" archive --archive-dir "$1" --aeron-directory-name "$shm/$1" --udp "${address[$1]}" \
        -Daeron.archive.segment.file.length=64k -Daeron.timer.interval=20ms 3>&- &
    pid[$1]=$!
    await "$aconn" recordings --archives "${address[$1]}" > /dev/null
}
stop() { kill "${pid[$1]}"; wait "${pid[$1]}" || true; }
lines() { seq -f "$1 %g" "$2" "$3"; }
is_active() { [[ $("$aconn" recordings --archives "${address[$1]}" --json | jq '[.[] | select(.stopTime == null)] | length') == "$2" ]]; }
publish() { "$aconn" pub "${stream[@]}" --record --offer-timeout-nanos 60e9 --close-timeout-millis 60000 "$@"; }
read_some() { "$aconn" sub "${stream[@]}" --mode catch_up --recordings all --checkpoint "$1.checkpoint" --count "${@:2}" > "$1.read"; }
shorts() { for short in $(seq "$1" "$2"); do lines "$short" 0 0 | publish "${@:3}"; done; }
# Publisher 0 stays open, and sends what is written to descriptor 3.
open_long() { exec 3> >(publish); }
on_first() { stream=(--aeron-directory-name "$shm/first" --channel 'aeron:ipc?term-length=64k' --stream-id "$1"); }

export AERON_DIR=$shm/client
"$aconn" driver &
start first
start second

# One publisher that runs three times. The second Archive has copies of the first two runs.
on_first 1001
for run in 0 1 2; do
    [[ $run != 2 ]] || "$aconn" replicate --archives "${address[first]}" --standby "${address[second]}"
    lines $run 0 1199 | publish
    await is_active first 0
done
read_some one 2300
# Mongoose's plugin stores the library's token and a newline.
jq --raw-output .token one.checkpoint > mongoose.checkpoint
# This build no longer writes version 1, but shows that it reads the file as meant.
"$aconn" recordings "${stream[@]}" --json | jq --compact-output '.[1] | {version: 1, channel: "aeron:ipc?term-length=64k",
    streamId, recordingId, startPosition: (1100 * 64), sessionId}' | tee plain.checkpoint > ../plain.checkpoint
[[ $("$aconn" sub "${stream[@]}" --mode archive --checkpoint ../plain.checkpoint --count 1) == '1 1100' ]]
cp one.read mongoose.read
cp one.read plain.read

# A long publisher beside more short ones than a token of version 1 lists.
on_first 1002
open_long
lines 0 0 1199 >&3
await is_active first 1
shorts 1 25
await is_active first 1
read_some many 1225 --publishers many
lines 0 1200 1499 >&3
shorts 26 28
exec 3>&-
await is_active first 0

# Two lives of a producer.
on_first 1003
lines 0 0 99 | publish --producer-id engine
lines 0 0 149 | publish --producer-id engine
await is_active first 0
read_some producer 120

# Both Archives record, and each is restarted under the long publisher.
stream=(--channel 'aeron:udp?control=127.0.0.1:40457|control-mode=dynamic|fc=min,t:1s|term-length=64k' --stream-id 1004
    --archives "${address[first]}" --archives "${address[second]}" --failover-millis 5000)
open_long
await is_active first 1
await is_active second 1
lines 0 0 1199 >&3
read_some early 1200 --publishers many
for name in first second; do
    stop $name
    start $name
    await is_active $name 1
done
lines 0 1200 1499 >&3
shorts 1 20 --min-archives 2
await is_active first 1
await is_active second 1
read_some several 1520 --publishers many
lines 0 1500 1599 >&3
shorts 21 23 --min-archives 2
exec 3>&-
await is_active first 0
await is_active second 0

stop first
stop second
rm ./*.lock
tar --sparse --sort=name --owner=0 --group=0 --numeric-owner -cf - -- * | gzip -9n > "$out"
