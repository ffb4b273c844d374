# shellcheck shell=bash
# Sourced by the scripts that install what the project needs.

# shellcheck disable=SC2034  # used by the scripts that source this
build_packages=(
    g++ clang cmake ninja-build pkg-config bpftool libbpf-dev libelf-dev libdw-dev zlib1g-dev
    libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
    liblzma-dev libabsl-dev libzydis-dev libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev
    libssl-dev libtomlplusplus-dev libncurses-dev libre2-dev libsystemd-dev libmunge-dev
    prometheus-cpp-dev libmicrohttpd-dev libgnutls28-dev libiberty-dev
)
# shellcheck disable=SC2034
example_packages=(python3-numpy libopenblas0-pthread)
# shellcheck disable=SC2034
packaging_packages=(dpkg-dev file)

elsewhere="On another system, install the RPM or unpack the tarball, which deploy/package makes on \
Debian 12 or in a container of it. Or install the equivalents of the packages in deploy/packages.sh, and \
run 'cmake -B build && cmake --build build'. docs/install.md has more"

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need_root() {
    [[ $EUID -eq 0 ]] || die "this installs packages and loads BPF programs, so run it with sudo"
}

update_package_lists() {
    [[ -n ${package_lists_updated:-} ]] || apt-get update -qq >&2
    package_lists_updated=1
}

install_packages() {
    command -v apt-get > /dev/null ||
        die "this script builds on Debian 12 and 13, and here is no apt. $elsewhere"
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2> /dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" < /dev/null >&2 ||
        die "apt could not install them, and only Debian 12 and 13 are known to have all. $elsewhere"
}

# as_caller COMMAND...: runs it as the user who called sudo.
as_caller() {
    if [[ ${SUDO_UID:-0} -eq 0 ]]; then
        "$@"
    else
        setpriv --reuid "$SUDO_UID" --regid "${SUDO_GID:-$SUDO_UID}" --init-groups -- "$@"
    fi
}

# build SOURCE FOLDER [CMAKE_OPTION...]: leaves the folder to the caller if the checkout is theirs.
build() {
    local source=$1 folder=$2 as=() generator=()
    shift 2
    if as_caller test -w "$folder" -o ! -e "$folder" -a -w "$source"; then as=(as_caller); fi
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    "${as[@]}" cmake -S "$source" -B "$folder" "${generator[@]}" --log-level=WARNING "$@" >&2
    "${as[@]}" cmake --build "$folder" --parallel "$(nproc)" >&2
}
