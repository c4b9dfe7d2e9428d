#!/usr/bin/env bash
# Uses the last commit as a stranger would, from outside the checkout: scripts/test-from-git.sh [rust] [python]
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"

need_native_tools
need_wheel bin/pip pip
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"

# None of this repository's Cargo settings applies, so Aeron is built as its own defaults have it.
from_rust() {
    say "the Rust package, as a git dependency"
    cargo new --quiet --vcs none host
    cd host
    cargo add --quiet aeron-connector --git "file://$ROOT" --rev "$(git -C "$ROOT" rev-parse HEAD)"
    # The versions that are tested. Cargo drops what this package does not need.
    cp "$ROOT/Cargo.lock" .
    cp "$ROOT/rust/examples/hello.rs" src/main.rs
    CARGO_PROFILE_DEV_DEBUG=false when_idle cargo build --quiet --target-dir "$ROOT/target/from-git"
    [[ $("$ROOT/target/from-git/debug/host") == $'hello\nworld' ]] || die "the Rust example failed"
}

from_python() {
    say "the Python package, through pip"
    python3 -m venv --without-pip venv
    # With the checkout's cargo directory and settings, the clone reuses its build of Aeron.
    CARGO_TARGET_DIR=$ROOT/target CMAKE=$ROOT/scripts/lib/cmake.sh CMAKE_TOOLCHAIN_FILE=$ROOT/cmake/aeron-toolchain.cmake \
        MATURIN_PEP517_ARGS=$(for_a_clone | xargs) \
        when_idle pip --python venv/bin/python install --quiet --disable-pip-version-check \
        "git+file://$ROOT@$(git -C "$ROOT" rev-parse HEAD)#subdirectory=python"
    [[ $(venv/bin/python -c "$(readme_example)") == "b'hello'" ]] || die "the README's example failed"
    venv/bin/aconn --version
    cmp "$AERON_JAR" venv/lib/*/site-packages/aconn/aeron/aeron-all.jar
}

(($#)) || set -- rust python
for language in "$@"; do
    declare -F "from_$language" >/dev/null || die "usage: scripts/test-from-git.sh [rust] [python]"
    ("from_$language")
done
