# shellcheck shell=bash
# Sourced after tools.sh, by a script that plants faults and has a function `usage`.

# choose_patches DIRECTORY [--check] [PATCH...] sets `only_checks` and `patches`, which are by default all those in DIRECTORY.
# It goes to the checkout's root, and fails unless each patch applies there.
choose_patches() {
    local directory=$1 patch
    shift
    only_checks=false
    # shellcheck disable=SC2034 # The caller reads it.
    case ${1:-} in
    -h | --help) usage; exit ;;
    --check) only_checks=true; shift ;;
    -*) usage >&2; die "unknown option: $1" ;;
    esac
    (($#)) || set -- "$directory"/*.patch
    patches=()
    for patch in "$@"; do
        [[ -f $patch ]] || die "no such file: $patch"
        patches+=("$(realpath "$patch")")
    done
    cd "$ROOT" || exit
    for patch in "${patches[@]}"; do
        git apply --unidiff-zero --check "$patch" || die "$patch no longer applies: plant the same fault in today's code"
    done
}
