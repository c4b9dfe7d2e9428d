#!/usr/bin/env bash
# usage: check.sh CHECK LIBRARY, where CHECK is one of the functions below.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../../scripts/lib/tools.sh"
export LC_ALL=C
library=$2
header=$ROOT/include/aeron_connector.h
abi=$ROOT/c-tests/abi
strict=(-fsyntax-only -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -I"$ROOT/include")

exports() {
    nm --dynamic --defined-only --just-symbols "$library" | sort | diff "$abi/exports.txt" -
    cc -E -P "$header" | grep -oP '\baconn_\w+(?=\()' | sort | diff <(grep ^aconn_ "$abi/exports.txt") -
}

linkage() {
    local section
    section=$(readelf --dynamic "$library")
    [[ $section == *'soname: [libaeron_connector.so.1]'* ]] || die "the SONAME has changed: $section"
    [[ $section == *NODELETE* ]] || die "dlclose would unload the library under its threads"
    [[ ! $section =~ RPATH|RUNPATH|TEXTREL ]] || die "the library has a search path or text relocations: $section"
    if grep NEEDED <<<"$section" | grep -vP '\[(lib(c|m|dl|rt|pthread|gcc_s|uuid|bsd)\.so|ld-linux)'; then
        die "the library needs more than the C runtime, libuuid and libbsd"
    fi
    readelf --program-headers --wide "$library" | grep -P 'GNU_STACK.* RW ' || die "the stack is executable"
}

headers() {
    local compiler
    for compiler in gcc clang; do
        "$compiler" "${strict[@]}" -x c -std=c99 -Wstrict-prototypes - <<<'#include <aeron_connector.h>'
        "$compiler" "${strict[@]}" -x c++ -std=c++17 -Wold-style-cast - <<<'#include <aeron_connector.hpp>'
    done
    gcc "${strict[@]}" -x c++ -std=c++20 - <<<'#include <aeron_connector.hpp>'
}

layout() {
    cc "${strict[@]}" -std=c11 "$abi/layout.c"
    cc -iquote "$abi/v1" "${strict[@]}" -std=c11 "$abi/layout.c"
}

# Every constant and prototype of version 1 is still there, unchanged.
v1_declarations() {
    constants() { cc -E -dM "$1" | grep '^#define ACONN_' | grep -v ACONN_ABI_MINOR | sort; }
    comm -23 <(constants "$abi/v1/aeron_connector.h") <(constants "$header") | diff /dev/null -
    # C refuses to declare a function again with other types.
    cc -E -P "$abi/v1/aeron_connector.h" | sed -n '/aconn_abi_version/,$p' | cc "${strict[@]}" -include "$header" -x c -
}

# Aeron's build defaults to -march=native. Some crates do have AVX2 or FMA variants, which they pick at run time.
# So does the writer for one copy, and abi.without_avx shows that it picks well.
baseline_cpu() {
    objdump --disassemble --no-show-raw-insn "$library" | awk '
        />:$/ { name = $2; is_ours = name !~ /^<_(ZN|R)/ || name ~ /aeron|aconn/; aeron_functions += name ~ /^<aeron_/ }
        name ~ /aeron_connector.*offer_medium|aconn_shm.*write_run/ && ($2 == "vzeroupper" || ($2 == "vmovdqu" && /%ymm[01]/)) { next }
        /%zmm|%k[0-7]/ || (is_ours && $2 ~ /^(v.*|shlx|shrx|sarx|rorx|mulx|andn|bzhi|lzcnt|popcnt|movbe|crc32.?)$/) {
            print name, $0
            found = 1
        }
        END { if (!aeron_functions) print "found none of the functions of Aeron"; exit found || !aeron_functions }'
}

"$1"
