#!/usr/bin/env bash
# Lets rustc take -Z options. If cargo itself saw this variable, it would rebuild everything, Aeron included.
RUSTC_BOOTSTRAP=1 exec "$@"
