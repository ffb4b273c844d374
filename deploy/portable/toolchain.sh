# shellcheck shell=bash
# Sourced by deploy/package: a compiler and libraries for programs that need only glibc 2.28.

# Some of the libraries look for settings under this path wherever they run. So it must be one that
# only root can make.
toolchain=/var/cache/spind-toolchain

# shellcheck disable=SC2034  # used by deploy/package
portable_packages=(rpm make patchelf python3 xz-utils)

# gRPC, fmt and spdlog are as in Debian 12, which the tests run on.
toolchain_packages=(
    sysroot_linux-64=2.28 gxx_linux-64=12 libgrpc=1.51.1 re2 fmt=9 spdlog=1.11 cli11=2.3 tomlplusplus
    nlohmann_json elfutils prometheus-cpp libmicrohttpd gnutls munge libsystemd0 ncurses zlib xz
)
# conda-forge lacks these.
toolchain_sources=(libbpf zycore-c zydis)

# shellcheck disable=SC2034
toolchain_options=(-DCMAKE_PREFIX_PATH="$toolchain" -DCMAKE_INSTALL_LIBDIR=lib)

# GCC 12.4 gives false warnings about the bounds of its own vectors.
with_toolchain() {
    local tools=$toolchain/bin/x86_64-conda-linux-gnu
    CC=$tools-gcc CXX=$tools-g++ CFLAGS="-O2 -fPIC -isystem $toolchain/include" \
        CXXFLAGS="-fPIE -Wno-array-bounds -isystem $toolchain/include" \
        LDFLAGS="-L$toolchain/lib -Wl,-rpath,$toolchain/lib -Wl,-z,relro,-z,now" \
        PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig:$toolchain/share/pkgconfig "$@"
}

# fetch_sources FOLDER: unpacks Debian 13's sources there, with no change to this machine's apt.
fetch_sources() {
    local archive folder
    local apt=(-qq -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o APT::Sandbox::User=root)
    mkdir -p "$1/lists/partial"
    echo "deb-src http://deb.debian.org/debian trixie main" > "$1/sources.list"
    apt-get "${apt[@]}" update
    (cd "$1" && apt-get "${apt[@]}" source --tar-only "${toolchain_sources[@]}")
    for archive in "$1"/*.orig.tar.?z; do
        folder=${archive%.orig.tar.*}
        mkdir "$folder"
        tar -C "$folder" --strip-components=1 --no-same-owner -xf "$archive"
    done
}

# note_source NAME VERSION LICENCE FILE...: tells bundle.py about something from Debian.
note_source() {
    mkdir -p "$toolchain/from-debian/$1"
    cp "${@:4}" "$toolchain/from-debian/$1/"
    printf '%s\t%s\t%s\n' "$1" "$2" "$3" >> "$toolchain/from-debian/list"
}

build_sources() {
    local sources=$1 name folder jobs
    jobs=-j$(nproc)
    make "$jobs" -C "$sources"/libbpf_*/src BUILD_STATIC_ONLY=1 PREFIX="$toolchain" LIBSUBDIR=lib install
    for name in zycore-c zydis; do
        cmake -S "$sources/$name"_*/ -B "$sources/build-$name" -G Ninja -DCMAKE_INSTALL_PREFIX="$toolchain" \
            "${toolchain_options[@]}" -DZYAN_SYSTEM_ZYCORE=ON -DZYDIS_BUILD_{EXAMPLES,TOOLS,DOXYGEN}=OFF
        cmake --build "$sources/build-$name" --target install
    done
    for name in "libbpf LGPL-2.1 OR BSD-2-Clause" "zycore-c MIT" "zydis MIT"; do
        folder=$(echo "$sources/${name%% *}"_*/)
        note_source "${name%% *}" "$(basename "${folder##*_}")" "${name#* }" "$folder"LICENSE*
    done
}

# Headers and a static library of this machine's, which have no tie to its glibc.
borrow_from_debian() {
    cp -r /usr/include/{linux,asm-generic,"$(uname -m)-linux-gnu/asm",libiberty,systemd} "$toolchain/include/"
    cp "/usr/lib/$(uname -m)-linux-gnu/libiberty.a" "$toolchain/lib/"
    note_source libiberty "$(dpkg-query -W -f '${Version}' libiberty-dev)" \
        "LGPL-2.0-or-later AND GPL-2.0-or-later WITH GCC-exception-2.0" /usr/share/doc/libiberty-dev/copyright
    ln -sf libsystemd.so.0 "$toolchain/lib/libsystemd.so"
    printf 'Name: libsystemd\nDescription:\nVersion: 0\nLibs: -L%s -lsystemd\n' "$toolchain/lib" \
        > "$toolchain/lib/pkgconfig/libsystemd.pc"
}

install_toolchain() {
    local wanted="${toolchain_packages[*]} ${toolchain_sources[*]}" log=$toolchain/sources/log
    [[ $(cat "$toolchain/.wanted" 2> /dev/null) != "$wanted" ]] || return 0
    command -v micromamba > /dev/null ||
        die "the tarball and the RPM need micromamba on the PATH. Install it, or run 'deploy/package deb'"
    echo "Making a toolchain in $toolchain; $log has the details" >&2
    rm -rf "$toolchain"
    micromamba create --yes --quiet --always-copy --prefix "$toolchain" --override-channels -c conda-forge \
        "${toolchain_packages[@]}" >&2
    mkdir "$toolchain/sources"
    {
        borrow_from_debian
        fetch_sources "$toolchain/sources"
        with_toolchain build_sources "$toolchain/sources"
    } > "$log" 2>&1
    echo "$wanted" > "$toolchain/.wanted"
}
