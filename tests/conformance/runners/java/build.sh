#!/usr/bin/env bash
# Compiles the runner against the jar that scripts/test-java.sh has built.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../../../scripts/lib/tools.sh"

jar=$ROOT/java/binding/target/aconn-0.1.0.jar
[[ -f $jar ]] || die "$jar is missing: run scripts/test-java.sh"
need_jar org.agrona:agrona:2.4.1
mkdir -p "$OUT/java"
cp "$jar" "$OUT/java/aconn.jar"
cp "$TOOLS/jars/agrona-2.4.1.jar" "$OUT/java/agrona.jar"
"$JAVA17_HOME/bin/javac" -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -proc:none -cp "$OUT/java/*" -d "$OUT/java" \
    "$(dirname "$0")"/*.java
