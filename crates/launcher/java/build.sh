#!/usr/bin/env bash
# Makes launcher.jar, which the library and the tool carry, from the sources beside it.
# With one JDK it always gives the same bytes.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/lib/tools.sh
source "$here/../../../scripts/lib/tools.sh"

need_java
need_aeron_jar
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
sources=("$here"/archive/*.java "$here"/sequencer/*.java)
# String concatenation that is linked at run time would slow each start.
javac --release 17 -Xlint:all -Werror -XDstringConcat=inline -cp "$AERON_JAR" -d "$work" "${sources[@]}"
# A test compares these with the checkout's.
cp "${sources[@]}" "$work/io/aeron/archive"
cd "$work"
mapfile -t files < <(find io -type f | LC_ALL=C sort)
jar --create --no-manifest --date 2020-01-01T00:00:00Z --file "$here/launcher.jar" "${files[@]}"
