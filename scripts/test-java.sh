#!/usr/bin/env bash
# Tests the Java binding on JDK 17, 21 and 25, the Mongoose plugin, the examples and the benchmark worker.
# Run scripts/build.sh first. It leaves the jars in the local Maven repository, where the examples find them.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"

outside=$(mktemp -d)
driver=
finish() {
    if [[ -n $driver ]]; then
        kill "$driver"
        wait "$driver" || true
    fi
    rm -rf "$outside"
}
trap finish EXIT

# expect TEXT COMMAND...: the command succeeds, and prints exactly TEXT.
expect() {
    local printed
    printed=$(timeout 300 "${@:2}" 2>"$outside/stderr") || die "${*:2} failed: $(<"$outside/stderr")"
    [[ $printed == "$1" ]] || die "${*:2} printed '$printed', not '$1'"
}

# Builds a copy of an example outside the checkout, and goes there.
build_example() {
    say "examples/$1"
    mkdir "$outside/$1"
    cp -r "$ROOT/examples/$1"/{pom.xml,src} "$outside/$1"
    cd "$outside/$1"
    maven --quiet
}

# docs_show LANGUAGE FILE: the page's block in that language is the file.
docs_show() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$ROOT/docs/java.md" | diff - "$2" ||
        die "docs/java.md differs from $2"
}

say "the binding and the Mongoose plugin"
need_aeron_jar
build_java --quiet --activate-profiles relocated install

say "a jar that the shade plugin has relocated"
relocated=(--enable-native-access=ALL-UNNAMED -cp "$ROOT/java/relocated/target/relocated.jar")
for home in "$JAVA17_HOME" "$JAVA25_HOME"; do
    expect $'hello\nworld' "$home/bin/java" "${relocated[@]}" example.Hello
done
expect $'hello\nworld' "$JAVA25_HOME/bin/java" -Djava.io.tmpdir="$outside/missing" \
    -Daconn.library="$NATIVE/libaeron_connector.so" "${relocated[@]}" example.Hello

run=(--enable-native-access=ALL-UNNAMED -cp 'target/classes:target/dependency/*')
build_example java
docs_show java src/main/java/example/Hello.java
[[ $(ls target/dependency) == aconn-0.1.0.jar ]] || die "the binding must have no dependencies"
for home in "$JAVA17_HOME" "$JAVA21_HOME" "$JAVA25_HOME"; do
    expect $'hello\nworld' "$home/bin/java" "${run[@]}" example.Hello
done
# With nowhere to unpack the jar's library, the error gives the way out, and that works.
run_without_tmp=("$JAVA25_HOME/bin/java" -Djava.io.tmpdir="$outside/missing" "${run[@]}")
[[ $("${run_without_tmp[@]}" example.Hello 2>&1) == *"set -Daconn.library"* ]] || die "no advice on aconn.library"
expect $'hello\nworld' "${run_without_tmp[@]}" -Daconn.library="$NATIVE/libaeron_connector.so" example.Hello

build_example mongoose
expect HELLO "$JAVA21_HOME/bin/java" --add-opens java.base/jdk.internal.misc=ALL-UNNAMED "${run[@]}" example.Main

say "the benchmark worker"
use_java_benchmarks
printf '{"aeronDirectoryName": "%s", "launchEmbeddedDriver": true}' "$outside/driver" >"$outside/driver.json"
"$NATIVE/aconn" driver --config "$outside/driver.json" >/dev/null &
driver=$!
read -ra options <<<"$JAVA_BENCH_OPTIONS"
printf '%s 32 100 %d aeron:ipc 1 0\n' 'aconn-batch throughput' 1 'mongoose-aconn throughput' 3 'aconn-send send' 5 |
    timeout 300 "$JAVA21_HOME/bin/java" "${options[@]}" -cp "$JAVA_BENCH_CLASSPATH" \
        aconn.bench.Worker "$outside/driver" >"$outside/results"
[[ $(grep -c '"lost": 0}' "$outside/results") == 3 ]] || die "the benchmark worker printed: $(<"$outside/results")"
say "Java: all passed"
