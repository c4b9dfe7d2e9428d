#!/usr/bin/env bash
# Compiles the runner against the jars that scripts/test-java.sh has built, and Mongoose's own.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../../../scripts/lib/tools.sh"

plugin=$ROOT/java/mongoose/target
[[ -f $plugin/aconn-mongoose-0.1.0.jar ]] || die "$plugin/aconn-mongoose-0.1.0.jar is missing: run scripts/test-java.sh"
rm -rf "$OUT/mongoose"
mkdir -p "$OUT/mongoose"
IFS=: read -ra libraries <<<"$(<"$plugin/classpath")"
cp "$plugin/aconn-mongoose-0.1.0.jar" "$ROOT/java/binding/target/aconn-0.1.0.jar" "${libraries[@]}" "$OUT/mongoose"
"$JAVA21_HOME/bin/javac" -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -proc:none -cp "$OUT/mongoose/*" -d "$OUT/mongoose" \
    "$(dirname "$0")"/*.java
