# shellcheck shell=bash
# Sourced by the scripts. Each need_* function installs what is missing, into .tools where it can.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TOOLS=$ROOT/.tools
AERON_JAR=$TOOLS/jars/aeron-all-1.49.3.jar
AERON_JAR_SHA256=3325d49681ea05bd0b3efd16347fb381d53b62e77a7f5176a116d87cf4d4817e
# For a cargo command that builds the package aeron-connector-tests.
# shellcheck disable=SC2034 # The scripts that source this use it.
WITH_ARCHIVE_CLIENT=(--config "$ROOT/tests/.cargo/config.toml")
export PATH=$TOOLS/venv/bin:$PATH:$HOME/.cargo/bin

say() { printf '== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# Runs a build on what time other processes leave, so that tests can run beside it.
when_idle() { chrt --idle 0 "$@"; }

# for_our_crates SETTING... prints, one to a line, the cargo options that change the release profile of the product's packages.
for_our_crates() {
    local manifest package setting
    for manifest in "$ROOT"/{.,crates/*,python}/Cargo.toml; do
        package=$(sed -n '0,/^name = "\(.*\)"/s//\1/p' "$manifest")
        for setting in "$@"; do echo "--config=profile.release.package.$package.$setting"; done
    done
}

# The options for a clone that builds in this checkout's cargo directory, to reuse its build of Aeron. Cargo would take
# the clone's packages for the checkout's, unless they have a profile that no build of the checkout has.
for_a_clone() { for_our_crates opt-level=0 codegen-units=4; }

need_packages() {
    local package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        say "not a Debian system: assuming the equivalents of these are installed: $*"
        return
    fi
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    say "installing ${missing[*]}"
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_wheel MARKER REQUIREMENT: installs REQUIREMENT unless the glob MARKER matches inside the virtual environment.
need_wheel() {
    compgen -G "$TOOLS/venv/$1" >/dev/null && return
    if [[ ! -x $TOOLS/venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
        python3 -m venv "$TOOLS/venv"
    fi
    say "installing $2"
    "$TOOLS/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$2" >&2
}

need_java() {
    command -v javac >/dev/null || need_packages default-jdk-headless
    command -v mvn >/dev/null || need_packages maven
}

# need_jar GROUP:ARTIFACT:VERSION leaves .tools/jars/ARTIFACT-VERSION.jar.
need_jar() {
    local artifact version
    IFS=: read -r _ artifact version <<<"$1"
    [[ -f $TOOLS/jars/$artifact-$version.jar ]] && return
    command -v mvn >/dev/null || need_packages maven
    say "fetching $1"
    mkdir -p "$TOOLS/jars"
    (cd "$TOOLS" && MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn --batch-mode --quiet \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy -Dartifact="$1" -DoutputDirectory="$TOOLS/jars" >&2)
}

need_aeron_jar() {
    need_jar io.aeron:aeron-all:1.49.3
    [[ $(sha256sum <"$AERON_JAR") == "$AERON_JAR_SHA256  -" ]] ||
        die "$AERON_JAR does not have the SHA-256 of Aeron's release. Delete it, and its copy in Maven's local repository"
    export AERON_JAR
}

# Taken out of Debian's package, since installing that would start a server.
need_promtool() {
    [[ -x $TOOLS/bin/promtool ]] && return
    mkdir -p "$TOOLS/bin"
    if command -v promtool >/dev/null; then
        ln -s "$(command -v promtool)" "$TOOLS/bin/promtool"
        return
    fi
    local sudo=() package=prometheus
    ((EUID == 0)) || sudo=(sudo)
    say "fetching promtool"
    apt-cache show prometheus >/dev/null 2>&1 || "${sudo[@]}" apt-get update -qq >&2
    [[ -z $(apt-cache search --names-only '^promtool$') ]] || package=promtool
    (cd "$TOOLS" && apt-get download -qq "$package" 2>/dev/null)
    dpkg-deb --fsys-tarfile "$TOOLS/$package"_*.deb | tar -x -C "$TOOLS" --strip-components=2 ./usr/bin/promtool
    rm "$TOOLS/$package"_*.deb
}

# Enough for the library and the tool.
need_native_tools() {
    command -v cargo >/dev/null || die "cargo is missing: install Rust 1.89 or later with rustup"
    # rusteron formats the bindings that it generates.
    rustfmt --version >/dev/null 2>&1 || rustup component add rustfmt
    need_packages build-essential clang libclang-dev libbsd-dev uuid-dev pkg-config
    # Aeron needs CMake 3.30, which is newer than Debian 12's.
    need_wheel bin/cmake cmake==3.31.6
    [[ $(uname -m) != aarch64 ]] || export RUSTERON_C_MARCH=${RUSTERON_C_MARCH:-armv8-a}
}

# The tests and benchmarks also build Aeron's Archive client, whose codecs Java generates.
need_build_tools() {
    need_native_tools
    need_java
    need_jar uk.co.real-logic:sbe-tool:1.38.1
    need_jar org.agrona:agrona:2.4.1
}
