#!/usr/bin/env bash
# Stands in for Gradle in Aeron's CMake build, which calls it in Aeron's source root.
# All that the C Archive client of the tests and benchmarks needs from Gradle is its generated codecs.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/tools.sh"

# Cargo rebuilds rusteron-archive every time while this folder is missing or newer than the build.
if [[ ! -d aeron-all/build/libs ]]; then
    mkdir -p aeron-all/build/libs
    touch -r version.txt aeron-all/build/libs
fi

schemas=aeron-archive/src/main/resources/archive
for argument in "$@"; do
    [[ $argument == -Dcodec.target.dir=* ]] || continue
    [[ -f $TOOLS/jars/sbe-tool-1.38.1.jar ]] || die "the SBE generator is missing: run scripts/test.sh once"
    java --add-opens java.base/jdk.internal.misc=ALL-UNNAMED \
        -cp "$TOOLS/jars/sbe-tool-1.38.1.jar:$TOOLS/jars/agrona-2.4.1.jar" \
        -Dsbe.output.dir="${argument#*=}" -Dsbe.target.language=C -Dsbe.target.namespace=aeron.archive.client \
        -Dsbe.validation.stop.on.error=true -Dsbe.validation.xsd=$schemas/fpl/sbe.xsd \
        uk.co.real_logic.sbe.SbeTool $schemas/aeron-archive-codecs.xml
done
