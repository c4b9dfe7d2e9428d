#!/usr/bin/env bash
# Cargo calls rustc through this for the workspace's own packages. Its queries and build scripts are left as they are.
[[ ${CARGO_CRATE_NAME:-build_script_build} != build_script_build ]] || exec "$@"
# If cargo itself saw this variable, it would rebuild everything, Aeron included.
RUSTC_BOOTSTRAP=1 exec "$@" -Zsanitizer=address
