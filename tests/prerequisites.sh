# shellcheck shell=bash
# Sourced by tests/run, after deploy/packages.sh: installs what the tests need.

cache=${SPIND_TEST_CACHE:-/var/cache/spind-tests}

test_packages=(
    libgtest-dev libgmock-dev librapidcheck-dev libbpfcc-dev python3-pytest python3-pytest-timeout
    libblas-dev libblas64-dev liblapack3 libblas3 libblis4-pthread perl xz-utils sudo tmux
    qemu-system-x86 busybox-static kmod python3-torch libpython3.11 libclang-rt-dev
    binutils libc6-dbg libomp5-14 libtbb-dev libopenmpi-dev openmpi-bin libmpich-dev mpich
    libopenblas0-openmp libopenblas0-serial linux-perf
    chromium chromium-driver python3-selenium fonts-dejavu-core golang-go zsh man-db
    openssl python3-grpcio python3-grpc-tools systemd dbus libhwloc15 libnuma1 git strace
    python3-yaml iproute2 gdb bindfs gfortran python3-mpi4py libdebuginfod1 curl
)

# conda_environment NAME PACKAGE...: made again whenever the list changes.
conda_environment() {
    local folder=$cache/conda/$1
    shift
    [[ $(cat "$folder/.wanted" 2> /dev/null) != "$*" ]] || return 0
    if ! command -v micromamba > /dev/null; then
        echo "micromamba is not on the PATH, so tests that need conda-forge's $* cannot run" >&2
        return 0
    fi
    echo "Installing $* from conda-forge" >&2
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels -c conda-forge "$@" >&2
    echo "$*" > "$folder/.wanted"
}

# debian_kernel SERIES [RELEASE]: unpacks the newest kernel of a series, without installing it. It
# comes from this machine's release of Debian, unless another is named.
debian_kernel() {
    local folder=$cache/linux-$1 package apt=(-o APT::Sandbox::User=root)
    [[ ! -e $folder/.complete ]] || return 0
    rm -rf "$folder"
    mkdir -p "$folder/apt/lists/partial"
    if (($# > 1)); then
        echo "deb http://deb.debian.org/debian $2 main" > "$folder/apt/sources.list"
        apt+=(-o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
            -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt"
            -o Dir::State::Status=/dev/null -o Acquire::Check-Valid-Until=false)
        apt-get "${apt[@]}" update -qq >&2
    else
        update_package_lists
    fi
    package=$(apt-cache "${apt[@]}" pkgnames "linux-image-$1." | grep -E '[0-9]-amd64$' | sort -V | tail -n 1)
    echo "Unpacking $package" >&2
    (cd "$folder" && apt-get "${apt[@]}" download -qq "$package" && dpkg -x ./*.deb . && rm -r ./*.deb apt)
    depmod --basedir "$folder" "${package#linux-image-}"
    touch "$folder/.complete"
}

# debian_root RELEASE[-NAME] PACKAGE...: a root file system with little but those packages.
debian_root() {
    local folder=$cache/$1 release=${1%%-*}
    shift
    [[ $(cat "$folder/.wanted" 2> /dev/null) != "$*" ]] || return 0
    echo "Making a root of Debian $release" >&2
    rm -rf "$folder"
    mmdebstrap --quiet --variant=apt --include="$*" --aptopt='Acquire::Check-Valid-Until "false"' \
        "$release" "$folder" "deb http://deb.debian.org/debian $release main" >&2
    echo "$*" > "$folder/.wanted"
}

# debian_servers PACKAGE...: unpacks them, since installing would start them.
debian_servers() {
    local folder=$cache/servers package
    [[ $(cat "$folder/.wanted" 2> /dev/null) != "$*" ]] || return 0
    update_package_lists
    echo "Unpacking $*" >&2
    rm -rf "$folder"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$@")
    for package in "$folder"/*.deb; do dpkg -x "$package" "$folder" && rm "$package"; done
    echo "$*" > "$folder/.wanted"
}

install_prerequisites() {
    # shellcheck disable=SC2154  # set by deploy/packages.sh
    install_packages "${build_packages[@]}" "${example_packages[@]}" "${packaging_packages[@]}" \
        "${test_packages[@]}"
    conda_environment numpy python=3.13 numpy 'libblas=*=*openblas' 'libopenblas=*=*pthreads*' grpcurl
    local minor
    for minor in 9 10 11 12 14 15; do conda_environment "python3.$minor" "python=3.$minor"; done
    conda_environment free-threaded python-freethreading=3.14
    conda_environment stories python=3.13 loopy pyopencl pocl py-spy
    conda_environment numba python=3.13 numba
    conda_environment runtimes mkl llvm-openmp tbb 'blis=*=pthreads*'
    conda_environment openmpi openmpi
    conda_environment mpich mpich
    debian_kernel 5.10 bullseye
    debian_servers munge prometheus slurm-wlm-basic-plugins slurm-client slurmctld slurmd
}

install_prerequisites_of_slow_tests() {
    install_packages mmdebstrap rpmlint lintian
    debian_kernel 6.1
    debian_kernel 6.12
    debian_root bullseye systemd dbus busybox rpm python3-numpy libopenblas0-pthread
    local release
    for release in bookworm trixie; do
        debian_root "$release" slurmd slurmctld slurm-client munge mount bsdutils openssl
    done
    conda_environment julia julia
    conda_environment xla python=3.12 'jaxlib=*=cpu*' jax onednn
}
