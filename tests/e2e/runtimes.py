"""How to start workloads on each real runtime."""

import shutil

from harness import LIBRARIES, PYTHON, REPOSITORY, conda, need

JOBS = REPOSITORY / "tests/e2e/jobs"
TWO_THREADS = {"OMP_NUM_THREADS": "2"}


def python(origin):
    return PYTHON if origin == "debian" else conda("numpy", "bin/python")


def products(origin, *arguments):
    return [python(origin), JOBS / "products.py", *arguments]


def openmp(runtime, origin="debian"):
    """The environment that puts a program of GCC's on this runtime."""
    if origin == "debian":
        library = need(LIBRARIES / ("libgomp.so.1" if runtime == "libgomp" else "libomp.so.5"))
    elif runtime == "libgomp":
        library = conda("numpy", "lib/libgomp.so.1.0.0")
    else:
        library = conda("runtimes", "lib/libomp.so")
    return {"LD_PRELOAD": str(library), **TWO_THREADS}


ALONE = ["unshare", "--net", "sh", "-c", 'busybox ip link set lo up && exec "$@"', "-"]


def mpirun(runtime, origin="debian", ranks=2, transport="memory"):
    """The words before a program. Nothing here listens beyond loopback, or leaves this machine."""
    settings = ["UCX_TLS=self,sm", "FI_PROVIDER=shm"]
    if origin == "debian":
        launcher = need(f"/usr/bin/mpirun.{runtime}")
    else:
        launcher = conda(runtime, "bin/mpirun")
        library = "lib/libmpi.so.40" if runtime == "openmpi" else "lib/libmpi.so.12"
        settings.append(f"LD_PRELOAD={conda(runtime, library)}")
    parameters = {
        "memory": {"pml": "ob1", "btl": "self,vader" if origin == "debian" else "self,sm"},
        "tcp": {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo"},
        "ucx": {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}}[transport]
    flags = ["--allow-run-as-root", "--oversubscribe",
             *(word for pair in parameters.items() for word in ("--mca", *pair))]
    return [*ALONE, launcher, *(flags if runtime == "openmpi" else []), "-n", ranks,
            "env", *settings]


def mpi(workloads, runtime, origin, *arguments, **options):
    program = workloads / ("ranks_ompi" if runtime == "openmpi" else "ranks_mpich")
    return [*mpirun(runtime, origin, **options), program, *arguments]


def runtime_of(profile, name):
    return max((one for one in profile["runtimes"] if one["name"] == name),
               key=lambda one: one["threads"])


def two_copies(folder, second):
    """As wheels have it: a package that brings its own renamed OpenBLAS."""
    package = folder / "site-packages/bundler"
    package.mkdir(parents=True, exist_ok=True)
    shutil.copy(second, package / "libprivate-24fd393f.so")
    (package / "__init__.py").write_text(
        "import ctypes\nblas = ctypes.CDLL(__path__[0] + '/libprivate-24fd393f.so')\n")
    return {"PYTHONPATH": str(package.parent)}


def line_of(job, mark):
    lines = (JOBS / job).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
