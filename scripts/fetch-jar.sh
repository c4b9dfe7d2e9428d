#!/usr/bin/env bash
# Fetches Aeron's jar, checks its SHA-256, and leaves it in a directory with its notice and licence: fetch-jar.sh DIRECTORY
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"

(($# == 1)) || die "usage: scripts/fetch-jar.sh DIRECTORY"
need_aeron_jar
install -D --compare --mode 644 "$AERON_JAR" "$1/aeron-all.jar"
install --compare --mode 644 "$ROOT/NOTICE" "$ROOT/LICENSE-APACHE" "$1"
