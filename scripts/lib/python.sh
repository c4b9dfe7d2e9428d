# shellcheck shell=bash
# Sourced after tools.sh.

need_python_test_tools() {
    need_wheel "lib/*/site-packages/duckdb" "--requirement=$ROOT/python/requirements-test.txt"
}

# Leaves the wheel that scripts/build-wheel.sh built in .tools/venv, with what its tests and benchmarks need.
install_wheel() {
    need_python_test_tools
    pip install --quiet --disable-pip-version-check --force-reinstall --no-index "$ROOT"/target/wheels/aconn-*.whl
}

# The first, which needs no Java.
readme_example() {
    sed -n "/^\`\`\`python\$/,/^\`\`\`\$/{/^\`\`\`/!p;/^\`\`\`\$/q}" "$ROOT/README.md"
}
