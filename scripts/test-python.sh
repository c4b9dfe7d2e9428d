#!/usr/bin/env bash
# Tests the Python package, as installed from its wheel. Run scripts/build.sh and scripts/build-wheel.sh first.
# Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"

say "the Python package"
need_aeron_jar
install_wheel
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"
python -m mypy.stubtest --concise aconn._native
pytest --quiet --config-file "$ROOT/python/pyproject.toml" -p no:cacheprovider --import-mode importlib "$ROOT/python/tests" "$@"

# With nothing else installed.
python -m venv --without-pip bare
pip --python bare/bin/python install --quiet --disable-pip-version-check --no-index "$ROOT"/target/wheels/aconn-*-abi3-manylinux*.whl
[[ $(bare/bin/python -c "$(readme_example)") == "b'hello'" ]] || die "the README's example fails in a bare environment"
foreign=$(ldd bare/lib/*/site-packages/aconn/_native*.so | grep -vE "$outside|\b(linux-vdso|ld-linux|lib(c|m|dl|pthread|rt|gcc_s|atomic)\.so)" || true)
[[ -z $foreign ]] || die "the wheel needs libraries that it does not carry: $foreign"
