#!/usr/bin/env bash
# Runs Aeron's Java Archive on loopback until it is stopped, fetching it first if need be.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/lib/tools.sh"

usage() {
    cat <<'USAGE'
usage: scripts/archive.sh [--aeron-dir DIR] [--archive-dir DIR] [--attach] [--udp HOST:PORT] [-Dproperty=value ...]

  --aeron-dir DIR    the media driver's directory (default: Aeron's, which handles also use by default)
  --archive-dir DIR  where recordings are kept (default: ./aeron-archive)
  --attach           use the driver that already runs there, instead of starting Aeron's Java driver
  --udp HOST:PORT    take requests over UDP as well as over IPC
  -D...              any Aeron property; ARCHIVE_CLASSPATH adds to the class path, for an authenticator
USAGE
}

main=io.aeron.archive.ArchivingMediaDriver
aeron_dir=${AERON_DIR:-/dev/shm/aeron-$(id -un)}
archive_dir=aeron-archive
control=-Daeron.archive.control.channel.enabled=false
properties=()
while (($#)); do
    case $1 in
        --aeron-dir) aeron_dir=${2:?--aeron-dir needs a directory}; shift ;;
        --archive-dir) archive_dir=${2:?--archive-dir needs a directory}; shift ;;
        --attach) main=io.aeron.archive.Archive ;;
        --udp) control="-Daeron.archive.control.channel=aeron:udp?endpoint=${2:?--udp needs HOST:PORT}"; shift ;;
        -D*) properties+=("$1") ;;
        -h | --help) usage; exit ;;
        *) usage >&2; die "unknown argument: $1" ;;
    esac
    shift
done

if [[ $main == *MediaDriver && -d $aeron_dir && ! -e $aeron_dir/cnc.dat && -n $(ls -A "$aeron_dir") ]]; then
    die "$aeron_dir holds other files, which Aeron's driver would delete: choose an empty or new directory"
fi

need_aeron_jar
say "Archive: recordings in $archive_dir, media driver in $aeron_dir"
# The terms are small enough for a container's /dev/shm. Later properties win.
exec java --add-opens java.base/jdk.internal.misc=ALL-UNNAMED --add-opens java.base/java.util.zip=ALL-UNNAMED \
    -XX:+UseSerialGC -cp "$AERON_JAR${ARCHIVE_CLASSPATH:+:$ARCHIVE_CLASSPATH}" \
    -Daeron.dir="$aeron_dir" -Daeron.archive.dir="$archive_dir" "$control" \
    -Daeron.threading.mode=SHARED -Daeron.archive.threading.mode=SHARED \
    -Daeron.ipc.term.buffer.length=4m -Daeron.term.buffer.length=2m -Daeron.term.buffer.sparse.file=false \
    -Daeron.counters.buffer.length=1m -Daeron.dir.delete.on.shutdown=true \
    "-Daeron.archive.replication.channel=aeron:udp?endpoint=127.0.0.1:0" \
    "-Daeron.archive.control.response.channel=aeron:udp?endpoint=127.0.0.1:0" \
    "${properties[@]}" "$main"
