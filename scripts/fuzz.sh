#!/usr/bin/env bash
# Fuzzes the config parser, the frame reader, checkpoint tokens, a Cluster's egress, and SBE schemas and messages:
# scripts/fuzz.sh [SECONDS_EACH]
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
cd "$ROOT"

need_native_tools
command -v cargo-fuzz >/dev/null || cargo install --locked --debug --root "$TOOLS/venv" cargo-fuzz
mkdir -p fuzz/corpus/config
cat >fuzz/corpus/config/seed <<'JSON'
{"channel": "aeron:udp?endpoint=127.0.0.1:40456|session-id=-3", "streamId": 7, "launchEmbeddedDriver": true,
 "driver": {"profile": "latency", "mtuLength": 4096}, "archive": {"timeoutMillis": 1e3, "credentials": "a:b"}}
JSON
mkdir -p fuzz/corpus/sbe
printf '\0\x16\0\2\0\1\0\1\0%064d' 0 | tr 0 '\0' >fuzz/corpus/sbe/message
cat python/tests/ticks.xml fuzz/corpus/sbe/message >fuzz/corpus/sbe/schema
# A log is a mapping, in which a sanitizer sees no bounds; without one, stable Rust is enough.
for target in config frames token egress sbe; do
    cargo fuzz run --sanitizer none "$target" -- -max_total_time="${1:-60}" -timeout=10 -max_len=8192
done
