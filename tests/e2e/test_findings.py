"""Each finding is provoked on a real runtime, has a near miss, and is removed by its advice."""

import os
import pathlib
import re
import resource
import time

import pytest
from pytest import approx

from harness import LIBRARIES, OPENBLAS, PYTHON, SETTLE, conda, cpu, execute
from runtimes import JOBS, TWO_THREADS, line_of, mpi, openmp, products, python, two_copies

# A pool that is loaded always spins once. This keeps that out of tests of other things.
QUIET = {"OPENBLAS_THREAD_TIMEOUT": "18"}
SERIAL = {"OPENBLAS_NUM_THREADS": "1"}

pytestmark = [pytest.mark.clocked, pytest.mark.usefixtures("two_cpus")]


def diagnose(spinctl, command, env):
    profile, _ = spinctl.profile("env", *(f"{name}={value}" for name, value in env.items()),
                                 *command)
    screen = spinctl("report", spinctl.saved).stdout
    print(screen)
    assert profile["diagnosed"] and "Where the wall time went" in screen
    assert len(screen.splitlines()) <= 24 and max(map(len, screen.splitlines())) <= 80
    found = {one["id"]: one for one in reversed(profile["findings"])}
    for one in found.values():
        assert one["evidence"] and one["owner"] and (one["env"] or one["change"])
    assert sum(one["cpu_s"] for one in profile["findings"]) <= sum(profile["time"].values())
    return found


def cost(command, env):
    """Wall and CPU seconds, untraced."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    execute(*command, env=env)
    wall, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def prove(spinctl, name, command, env, wall=False, within=0.2):
    """The finding comes first, and its settings remove it. Under --full, they save what it said."""
    found = diagnose(spinctl, command, env)
    assert next(reversed(found), None) == name
    finding, traced = found[name], spinctl.json("report", spinctl.saved)
    advised = {**env, **finding["env"]}
    assert finding["env"] and name not in diagnose(spinctl, command, advised)
    if not spinctl.full:
        return finding
    # The range of five values holds their median 15 times in 16.
    pairs = [(cost(command, env), cost(command, advised)) for _ in range(5)]
    # As shares of each run, because a shared machine's speed drifts from one to the next.
    gained, saved = (sorted(whole * (1 - b[i] / a[i]) for a, b in pairs)
                     for i, whole in enumerate((traced["wall_s"], cpu(traced))))
    print(f"PROOF {name}: CPU {finding['cpu_s']:.2f} predicted, {saved[2]:.2f} saved "
          f"({saved[0]:.2f} to {saved[-1]:.2f}); wall {finding['wall_s']:.2f} predicted, "
          f"{gained[2]:.2f} gained ({gained[0]:.2f} to {gained[-1]:.2f})")
    assert saved[2] > finding["cpu_s"] / 2
    assert saved[0] * (1 - within) <= finding["cpu_s"] <= saved[-1] * (1 + within)
    assert not wall or gained[0] / 1.5 <= finding["wall_s"] <= gained[-1] * 1.5
    return finding


@pytest.mark.parametrize("origin", ["debian", "conda-forge"])
@pytest.mark.brisk
def test_idle_spin_of_openblas(spinctl, origin):
    finding = prove(spinctl, "idle-spin", products(origin, 300, 50, 0.02), SETTLE)
    assert list(finding["env"]) == ["OPENBLAS_THREAD_TIMEOUT"]
    assert (finding["owner"], finding["wall_s"]) == ("library", 0)
    # The job begins at once, so its first few calls can come before the probes.
    assert re.search(r"`import numpy`.* (4[5-9]|50) threaded calls", finding["evidence"])


@pytest.mark.parametrize("runtime, variable", [("libgomp", "GOMP_SPINCOUNT"),
                                               ("libomp", "KMP_BLOCKTIME")])
def test_idle_spin_of_openmp(spinctl, workloads, runtime, variable):
    command = [workloads / "team", "naps", 100, 0.002, 0.008]
    assert list(prove(spinctl, "idle-spin", command, openmp(runtime))["env"]) == [variable]


def test_idle_spin_of_mkl_is_its_layers(spinctl, workloads):
    command = [workloads / "blas", "paced", conda("runtimes", "lib/libmkl_rt.so"), 300, 50, 0.02]
    finding = prove(spinctl, "idle-spin", command, {"MKL_DYNAMIC": "false", **TWO_THREADS})
    assert list(finding["env"]) == ["KMP_BLOCKTIME"]


@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
@pytest.mark.brisk
def test_a_fine_grained_job_gets_no_timeout(spinctl, workloads, runtime):
    command = [workloads / "team", "even", 12000, 0.00004, 0.00004]
    assert "idle-spin" not in diagnose(spinctl, command, openmp(runtime))


def test_a_fine_grained_job_keeps_its_pool_awake(spinctl):
    """Only the spin at its start and end can go."""
    found = diagnose(spinctl, products("conda-forge", 128, 10000, 0.00005), {})
    assert "tiny-calls" not in found
    assert int(found.get("idle-spin", {"env": QUIET})["env"]["OPENBLAS_THREAD_TIMEOUT"]) >= 18


@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
@pytest.mark.brisk
def test_spin_at_a_barrier_is_blamed_on_uneven_work(spinctl, workloads, runtime):
    found = diagnose(spinctl, [workloads / "team", "barrier", 400, 0.003], openmp(runtime))
    finding = found["uneven-team"]
    assert list(found) == ["uneven-team"] and finding["owner"] == "caller"
    assert (finding["cpu_s"], finding["wall_s"]) == approx((0.8, 0.4), rel=0.25)
    assert finding["frame"]["file"].endswith("team.c")
    assert not diagnose(spinctl, [workloads / "team", "even", 4, 0.3], openmp(runtime))


def test_a_programs_own_loop(spinctl, workloads):
    found = diagnose(spinctl, [workloads / "spin", "pause", 1], {})
    assert list(found) == ["sync-spin"] and "busy-wait loop in spin" in found["sync-spin"][
        "subject"]


@pytest.mark.brisk
def test_duplicate_pools(spinctl, folder):
    # The daemon needs a moment before it can read a new interpreter's frames.
    command = [PYTHON, "-c", "from time import sleep; sleep(0.3); import numpy; sleep(0.2);"
               "import bundler; sleep(0.2)"]
    env = {**two_copies(folder, conda("numpy", "lib/libopenblas.so.0")),
           "OPENBLAS_THREAD_TIMEOUT": "30"}
    finding = prove(spinctl, "duplicate-pools", command, env)
    for words in ("libprivate-24fd393f.so, started by `import bundler`", "`import numpy`"):
        assert words in finding["evidence"]
    assert list(diagnose(spinctl, command, env)) == ["duplicate-pools"]
    # A shorter spin can pass entirely on a runqueue, behind the import.
    env = {**two_copies(folder, LIBRARIES / "openblas-serial/libopenblas.so.0"),
           "OPENBLAS_THREAD_TIMEOUT": "30"}
    assert list(diagnose(spinctl, command, env)) == ["idle-spin"]


def test_openblas_beside_openmp(spinctl):
    script = """
import ctypes, time, numpy
gomp, libc = ctypes.CDLL("libgomp.so.1"), ctypes.CDLL(None)
a = numpy.ones((300, 300))
for _ in range(60):
    a @ a
    gomp.GOMP_parallel(libc.getpid, None, 2, 0)
    time.sleep(0.015)"""
    finding = prove(spinctl, "duplicate-pools", [PYTHON, "-c", script], {})
    assert set(finding["env"]) == {"OPENBLAS_THREAD_TIMEOUT", "GOMP_SPINCOUNT"}


def test_oversubscribed(spinctl):
    finding = prove(spinctl, "oversubscribed", products("conda-forge", 400, 150, 0, 2), {},
                    wall=True)
    assert finding["env"] == {"OPENBLAS_NUM_THREADS": "1"} and finding["owner"] == "launcher"
    # More processes than CPUs, but none of them spins.
    assert not diagnose(spinctl, products("conda-forge", 400, 60, 0, 4), SERIAL)


def test_oversubscribed_ranks(spinctl, workloads):
    found = diagnose(spinctl, mpi(workloads, "mpich", "debian", "even", 100, 0.001, ranks=4), {})
    assert list(found) == ["oversubscribed"] and "2 processes" in found["oversubscribed"]["change"]


@pytest.fixture
def under_quota():
    """Gives the words that start a command in a new cgroup, of whichever version this is."""
    root = pathlib.Path("/sys/fs/cgroup")
    second = (root / "cgroup.controllers").exists()
    outer = (root if second else root / "cpu") / f"spind-test-{os.getpid()}"
    (outer / "inner").mkdir(parents=True)

    def prefix(cpus):
        # The limit is the parent's, as with Slurm's steps and Kubernetes' containers.
        microseconds = int(cpus * 100_000)
        if second:
            (outer / "cpu.max").write_text(f"{microseconds} 100000")
        else:
            (outer / "cpu.cfs_quota_us").write_text(str(microseconds))
        return ["sh", "-c", f'echo $$ > {outer}/inner/cgroup.procs && exec "$@"', "-"]

    yield prefix
    (outer / "inner").rmdir()
    outer.rmdir()


def test_cpu_quota(spinctl, under_quota):
    job = products("conda-forge", 200, 400, 0.001)
    finding = prove(spinctl, "cpu-quota", [*under_quota(0.5), *job], {})
    assert finding["env"] == {"OPENBLAS_NUM_THREADS": "1"} and finding["wall_s"] > 0.3
    assert "cpu-quota" not in diagnose(spinctl, [*under_quota(2), *job], {})


def test_a_quota_is_shared_among_processes(spinctl, under_quota):
    found = diagnose(spinctl, [*under_quota(1.5), *products("conda-forge", 200, 150, 0.001, 2)], {})
    assert list(found) == ["cpu-quota"] and "4 threads" in found["cpu-quota"]["subject"]
    idle = [*under_quota(0.5), PYTHON, "-c", "import numpy; sum(range(20_000_000))"]
    assert not diagnose(spinctl, idle, QUIET)


@pytest.mark.core
@pytest.mark.needs("user-stacks")
def test_cpu_quota_of_openmp(spinctl, workloads, under_quota):
    """The virtual machine has cgroup v2."""
    command = [*under_quota(0.7), workloads / "team", "uneven", 40, 0.02]
    env = {"OMP_WAIT_POLICY": "active", **TWO_THREADS}
    finding = diagnose(spinctl, command, env)["cpu-quota"]
    assert "0.7 CPU" in finding["subject"] and finding["env"] == {"OMP_NUM_THREADS": "1"}
    assert "cpu-quota" not in diagnose(spinctl, command, {**env, **finding["env"]})


def test_affinity_by_taskset(spinctl, workloads):
    first = min(os.sched_getaffinity(0))
    command = ["taskset", "-c", first, workloads / "team", "even", 10, 0.05]
    found = diagnose(spinctl, command, TWO_THREADS)
    assert list(found) == ["affinity"] and "taskset" in found["affinity"]["change"]
    assert found["affinity"]["wall_s"] == approx(0.5, rel=0.2)
    assert not diagnose(spinctl, command, {})


def test_affinity_by_openmp(spinctl, workloads):
    command = [workloads / "team", "even", 150, 0.002]
    env = {**openmp("libgomp"), "OMP_PROC_BIND": "master", "OMP_PLACES": "threads"}
    assert prove(spinctl, "affinity", command, env)["env"] == {"OMP_PROC_BIND": "false"}
    assert list(diagnose(spinctl, command, env)) == ["affinity"]
    assert "affinity" not in diagnose(spinctl, command, {**env, "OMP_PROC_BIND": "spread"})


def test_libomp_needs_more_than_omp_proc_bind_to_undo_gomp_cpu_affinity(spinctl, workloads):
    first = min(os.sched_getaffinity(0))
    env = {**openmp("libomp"), "GOMP_CPU_AFFINITY": str(first), "OMP_PROC_BIND": "false"}
    finding = prove(spinctl, "affinity", [workloads / "team", "even", 150, 0.002], env)
    assert finding["env"] == {"KMP_AFFINITY": "none"}


def test_tiny_matrices_on_threads(spinctl):
    # The AVX-512 kernels have a path for small matrices, which uses no threads.
    avx512 = " avx512f " in pathlib.Path("/proc/cpuinfo").read_text()
    env = {"OPENBLAS_CORETYPE": "HASWELL"} if avx512 else {}
    finding = prove(spinctl, "tiny-calls", products("debian", 66, 15000, 0.00005), env)
    assert finding["env"] == {"OPENBLAS_NUM_THREADS": "1"} and "66x66x66" in finding["evidence"]


def test_call_overhead(spinctl):
    found = diagnose(spinctl, products("debian", 3, 600_000, 0), SERIAL)
    assert list(found) == ["tiny-calls"] and found["tiny-calls"]["owner"] == "caller"
    assert found["tiny-calls"]["frame"]["line"] == line_of("products.py", "multiplies")
    assert not diagnose(spinctl, products("debian", 60, 40_000, 0), SERIAL)


def test_reference_blas(spinctl):
    env = {"LD_LIBRARY_PATH": f"{LIBRARIES}/blas:{LIBRARIES}/lapack", **SERIAL}
    finding = prove(spinctl, "slow-blas", products("debian", 400, 25, 0), env, wall=True)
    assert os.path.samefile(finding["env"]["LD_PRELOAD"], OPENBLAS)
    assert not diagnose(spinctl, [PYTHON, "-c", "import numpy as n; a = n.ones((60, 60)); a @ a;"
                                  "sum(range(30_000_000))"], env)


def test_an_old_kernel(spinctl):
    if " avx2 " not in pathlib.Path("/proc/cpuinfo").read_text():
        pytest.skip("no kernel is far older than this CPU")
    command = products("debian", 600, 50, 0)
    prove(spinctl, "slow-blas", command, {"OPENBLAS_CORETYPE": "Prescott", **SERIAL}, wall=True)
    assert not diagnose(spinctl, command, {"OPENBLAS_CORETYPE": "Haswell", **SERIAL})


@pytest.mark.parametrize("huge_pages", ["0", "1"])
def test_page_faults(spinctl, huge_pages):
    env = {"NUMPY_MADVISE_HUGEPAGE": huge_pages, **SERIAL}
    command = [PYTHON, JOBS / "temporaries.py", "fresh", 40, 100]
    finding = prove(spinctl, "page-faults", command, env, within=0.5 if huge_pages == "1" else 0.2)
    assert huge_pages == "1" or "rough estimate" not in finding["evidence"]
    assert finding["frame"]["line"] == line_of("temporaries.py", "allocates")


@pytest.mark.parametrize("way, count", [("reused", 100), ("once", 15)])
def test_memory_that_is_reused_or_kept_is_no_finding(spinctl, way, count):
    command = [PYTHON, JOBS / "temporaries.py", way, 40, count]
    assert not diagnose(spinctl, command, {"NUMPY_MADVISE_HUGEPAGE": "0", **SERIAL})


@pytest.mark.parametrize("origin", ["debian", "conda-forge"])
@pytest.mark.brisk
def test_gil(spinctl, origin):
    found = diagnose(spinctl, [python(origin), JOBS / "contenders.py", "python"], {})
    assert list(found) == ["gil"] and found["gil"]["frame"]["name"] == "count_up"
    profile = spinctl.json("report", spinctl.saved)
    assert found["gil"]["wall_s"] == approx(cpu(profile) / 2, rel=0.3)
    assert not diagnose(spinctl, [python(origin), JOBS / "contenders.py", "hashing"], {})


@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
@pytest.mark.brisk
def test_even_ranks_get_no_finding(spinctl, workloads, runtime):
    assert not diagnose(spinctl, mpi(workloads, runtime, "debian", "even", 3, 0.5), {})


@pytest.mark.brisk
def test_slow_python_gets_no_finding_but_its_lines(spinctl):
    script = "import time, json\nsum(range(30_000_000))\ntime.sleep(0.2)"
    assert not diagnose(spinctl, ["sh", "-c", f'{PYTHON} -c "$0"; true', script], {})
    main = spinctl.json("report", spinctl.saved)["main_thread"]
    assert sum(part["seconds"] for part in main["parts"]) + main["other_s"] == approx(
        main["lifetime_s"])
    own = [part for part in main["parts"] if part["state"] != "runqueue"]
    assert {(part["state"], (part["frame"] or {}).get("line")) for part in own[:2]} == {
        ("work", 2), ("blocked", 3)}
    assert "of the wall time, python3 " in spinctl.json("report", spinctl.saved)["verdict"]
