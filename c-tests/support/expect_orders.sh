#!/usr/bin/env bash
# Runs a build of the hello example, which must succeed and print its three messages.
set -euo pipefail
"$@" | diff <(printf '%s\n' 'buy 100' 'sell 40' 'sell 60') -
