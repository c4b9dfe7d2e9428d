#!/usr/bin/env bash
# Prints the ingressEndpoints of a cluster of one member, and becomes that member, with Echo.java as its service.
# Its argument is a directory for it. The tests of the other languages use it.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../scripts/lib/tools.sh"

javac -cp "$AERON_JAR" -d "$1" "$ROOT"/examples/cluster/{Node,Service}.java "$ROOT/tests/cluster/Echo.java"
# Below the ports that the kernel hands out, and those of the other tests.
port=$((7000 + $$ % 500 * 5))
echo "0=127.0.0.1:$port"
exec java --add-opens java.base/jdk.internal.misc=ALL-UNNAMED --add-opens java.base/java.util.zip=ALL-UNNAMED \
    -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$AERON_JAR:$1" -Daeron.dir="$1/driver" \
    -Daeron.cluster.service.class.name=Echo Node 0 "$1" "$(seq --separator , --format '127.0.0.1:%.0f' $port $((port + 4)))" >&2
