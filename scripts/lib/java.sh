# shellcheck shell=bash
# Sourced after tools.sh: the JDKs, and the Maven build of java/.

NATIVE=$(cd "$ROOT" && realpath -m "${CARGO_TARGET_DIR:-target}/release")

is_jdk() {
    [[ -x $2/bin/javac ]] && grep -qs "^JAVA_VERSION=\"$1[.\"]" "$2/release"
}

# need_jdk VERSION exports JAVA<VERSION>_HOME: its own value, an installed JDK, or one from conda-forge.
need_jdk() {
    local variable=JAVA$1_HOME prefix=$TOOLS/jdk$1 home
    for home in "${!variable:-}" "${JAVA_HOME:-}" /usr/lib/jvm/* "$prefix/lib/jvm"; do
        if is_jdk "$1" "$home"; then
            export "$variable=$home"
            return
        fi
    done
    command -v micromamba >/dev/null || die "JDK $1 is missing: set $variable, or install micromamba to have it fetched"
    say "installing JDK $1"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "openjdk=$1" >&2
    export "$variable=$prefix/lib/jvm"
}

need_jdks() {
    need_java
    need_jdk 17
    need_jdk 21
    need_jdk 25
}

# Maven on JDK 25, which compiles for all three. The options quieten Maven's own use of old APIs.
maven() {
    JAVA_HOME=$JAVA25_HOME \
        MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC --enable-native-access=ALL-UNNAMED \
            --sun-misc-unsafe-memory-access=allow ${MAVEN_OPTS:-}" \
        mvn --batch-mode --no-transfer-progress "$@"
}

# build_java ARGUMENTS... runs Maven on java/, with the library that scripts/build.sh left.
build_java() {
    [[ -f $NATIVE/libaeron_connector.so ]] || die "$NATIVE/libaeron_connector.so is missing: run scripts/build.sh"
    need_jdks
    "$ROOT/scripts/fetch-jar.sh" "$ROOT/target/aeron-jar"
    maven --file "$ROOT/java/pom.xml" -Daconn.native="$NATIVE" "$@"
}

# Exports JAVA_BENCH_CLASSPATH and JAVA_BENCH_OPTIONS, for aconn.bench.Worker.
use_java_benchmarks() {
    local target=$ROOT/java/benchmarks/target
    JAVA_BENCH_CLASSPATH=$target/classes:$(<"$target/classpath")
    export JAVA_BENCH_CLASSPATH
    export JAVA_BENCH_OPTIONS="--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED --enable-native-access=ALL-UNNAMED"
}
