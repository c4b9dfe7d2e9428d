#!/usr/bin/env bash
# Fetches Aeron's jar, checks its SHA-256, and leaves it in a directory with its notice and licence:
#   fetch-jar.sh [--optional] DIRECTORY
# With --optional, a jar that cannot be fetched is only a warning. One with another SHA-256 is always an error.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"

if [[ $# == 2 && $1 == --optional ]]; then
    shift
    "$0" "$1" && exit
    [[ ! -f $AERON_JAR ]] || exit 1
    say "warning: Aeron's jar could not be fetched with Maven, so this build lacks it. An Archive will need AERON_JAR"
    exit
fi
(($# == 1)) || die "usage: scripts/fetch-jar.sh [--optional] DIRECTORY"
need_aeron_jar
install -D --compare --mode 644 "$AERON_JAR" "$1/aeron-all.jar"
install --compare --mode 644 "$ROOT/NOTICE" "$ROOT/LICENSE-APACHE" "$1"
