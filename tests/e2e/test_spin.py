"""Spin is found, to within 3% of a thread's life, and ordinary code is not taken for it."""

import shutil

import pytest
from pytest import approx

from harness import (EMULATED, LIBRARIES, OPENBLAS, PYTHON, REPOSITORY, conda, cpu, seconds, spin,
                     thread, threads)

TOLERANCE = 0.15 if EMULATED else 0.03

pytestmark = pytest.mark.clocked


@pytest.mark.parametrize("program, kind", [
    pytest.param("spin", "bare", marks=pytest.mark.core),
    pytest.param("spin", "yield", marks=[pytest.mark.core, pytest.mark.needs("user-stacks")]),
    ("spin", "pause"), ("spin", "nops"), ("spin", "raw-yield"), ("spin", "deadline"),
    ("spin", "fenced"), ("spin", "steal"), ("spin", "steal-yield"),
    ("spin_static", "bare"), ("spin_static", "yield"),
    ("spin_unoptimised", "bare"), ("spin_unoptimised", "deadline"),
])
@pytest.mark.half_full
def test_a_stripped_programs_own_loop(spinctl, workloads, program, kind):
    profile, (truth,) = spinctl.profile(workloads / program, kind, 2)
    assert truth["spin"] > 0.2 * truth["life"]
    found = spin(thread(profile, truth["tid"]), runtime="other", library=str(workloads / program))
    if kind == "steal-yield":
        # A loop that stores is no poll loop, so its few instructions around the yield are work.
        lines = spinctl.folded()
        loop = max((one for one in lines if one.frames[-1:] == ["sched_yield"]),
                   key=lambda one: one.seconds).frames[-2]
        assert found > 0.85 * truth["spin"]
        found += seconds([one for one in lines if one.frames[-1:] == [loop]], state="work")
    assert found == approx(truth["spin"], abs=TOLERANCE * truth["life"])


@pytest.mark.parametrize("origin", [pytest.param("debian", marks=pytest.mark.core), "conda-forge"])
@pytest.mark.brisk
@pytest.mark.needs("user-stacks")
def test_openblas_idle_pool(spinctl, workloads, origin):
    library = OPENBLAS if origin == "debian" else conda("numpy", "lib/libopenblas.so.0")
    size, count = (100, 60) if EMULATED else (300, 120)
    profile, told = spinctl.profile(workloads / "blas", "paced", library, size, count, 0.02,
                                    env={"OPENBLAS_NUM_THREADS": "2"})
    truth = {key: value for one in told for key, value in one.items()}
    _, worker = threads(profile)
    idle = spin(worker, runtime="openblas", kind="idle", library=str(library.resolve()))
    assert truth["idle"] > 0.3
    # A worker that finishes its part early is idle inside the call too, which the job cannot see.
    # That is next to nothing, except under emulation.
    unseen = truth["busy"] if EMULATED else 0
    least = truth["idle"] + truth["idle_at_load"]
    assert idle == approx(least + unseen / 2, abs=unseen / 2 + TOLERANCE * worker["lifetime_s"])


def on_one_cpu(workloads, library, threads_variable):
    """Two threads of one call on one CPU: each spins through its turns while it needs the other."""
    script = f"""
import ctypes, json, os, time
blas = ctypes.CDLL({str(library)!r})
n, one = ctypes.c_int(600), ctypes.c_double(1)
a, c = (ctypes.c_double * 360000)(), (ctypes.c_double * 360000)()
for task in os.listdir("/proc/self/task"): os.sched_setaffinity(int(task), [0])
n, one = ctypes.byref(n), ctypes.byref(one)
start = time.process_time()
for _ in range(60): blas.dgemm_(b"N", b"N", n, n, n, one, a, n, a, n, one, c, n)
print(json.dumps(dict(cpu=time.process_time() - start)))"""
    return [PYTHON, "-c", script], lambda count: {threads_variable: str(count)}


@pytest.mark.parametrize("runtime", ["openblas", "blis"])
@pytest.mark.half_full
def test_waits_inside_a_call_are_sync_spin(spinctl, workloads, runtime):
    if runtime == "blis":
        command, env = on_one_cpu(workloads, LIBRARIES / "blis-pthread/libblis.so.4",
                                  "BLIS_NUM_THREADS")
    else:
        command, env = on_one_cpu(workloads, conda("numpy", "lib/libopenblas.so.0"),
                                  "OPENBLAS_NUM_THREADS")
    alone, _ = spinctl.profile(*command, env=env(1))
    paired, _ = spinctl.profile(*command, env=env(2))
    assert alone["time"]["spin_s"] < 0.005 * cpu(alone)
    assert spin(paired, runtime=runtime, kind="sync") > 0.2 * cpu(paired)
    assert spin(paired, runtime=runtime) == approx(paired["time"]["spin_s"], rel=0.01)
    # What is left as work is, near enough, the code that one thread runs by itself.
    useful = {one["frame"]["name"] for one in alone["functions"]}
    same = sum(one["seconds"] for one in paired["functions"] if one["frame"]["name"] in useful)
    assert paired["time"]["work_s"] - same < 0.1 * cpu(paired)


@pytest.mark.parametrize("command", [
    "{workloads}/busy 3",
    "{workloads}/busy_unoptimised 3",
    f"{PYTHON} -c 'sorted(str(i * i) for i in range(3000000))'",
    f"OPENBLAS_NUM_THREADS=1 {PYTHON} -c 'import numpy as n; a = n.random.rand(700, 700); "
    "n.sort(a); n.linalg.svd(a); n.fft.fft2(a)'",
    "perl -e '$h{{$_ % 999}} .= $_ for 1..6000000'",
    f"gzip < {OPENBLAS} | gzip -d | sha256sum",
    f"head -c 4000000 {OPENBLAS} | xz | wc",
])
@pytest.mark.half_full
def test_ordinary_programs_do_not_spin(spinctl, workloads, command):
    profile, _ = spinctl.profile("sh", "-c", command.format(workloads=workloads))
    assert profile["sampling"]["samples"] > 100
    assert profile["sampling"]["unclassified_s"] < 0.02 * cpu(profile)
    assert profile["time"]["spin_s"] < 0.005 * cpu(profile)


def test_the_daemon_can_do_all_the_unwinding(start_daemon, workloads):
    spinctl = start_daemon("--disable", "kernel-unwind")
    profile, (truth,) = spinctl.profile(workloads / "spin", "deadline", 2)
    assert profile["time"]["spin_s"] == approx(truth["spin"], abs=TOLERANCE * truth["life"])
    status = spinctl.status()
    assert status["stacks_in_daemon"] > 20 * status["stacks_in_kernel"]


def test_without_user_stacks_a_loop_is_still_found_and_the_gap_is_named(start_daemon, workloads):
    spinctl = start_daemon("--disable", "user-stacks")
    profile, (truth,) = spinctl.profile(workloads / "spin", "pause", 2)
    assert profile["time"]["spin_s"] == approx(truth["spin"], abs=TOLERANCE * truth["life"])
    assert "sched_yield" in profile["notes"][0]


def test_a_program_that_was_deleted_before_the_daemon_came(start, start_daemon, workloads, folder):
    program = shutil.copy(workloads / "spin", folder / "doomed")
    job = start(program, "bare", 1000)
    program.unlink()
    shutil.copy("/bin/true", program)
    profile = start_daemon(scope=job.pid).json("top", "--once", "--pid", job.pid)
    assert spin(profile, library=str(program)) > 0.4 * cpu(profile)


@pytest.mark.parametrize("python", ["debian", "conda-forge"])
@pytest.mark.brisk
def test_the_numpy_example(spinctl, python):
    python = PYTHON if python == "debian" else conda("numpy", "bin/python")
    profile, _ = spinctl.profile(python, REPOSITORY / "deploy/example.py",
                                 env={"OPENBLAS_NUM_THREADS": "2"})
    assert spin(profile, runtime="openblas", kind="idle") > 0.5 * cpu(profile)
    dgemm = profile["calls"][0]
    assert (dgemm["routine"], dgemm["count"], dgemm["estimated"]) == ("dgemm", 140, False)
    screen = spinctl("report", spinctl.saved).stdout
    assert "OpenBLAS's idle pool" in screen
    # A note can take the room of the calls.
    calls = spinctl("calls", spinctl.saved).stdout if "Note:" in screen else screen
    assert "300x300x300" in calls
    assert len(screen.splitlines()) <= 24 and max(map(len, screen.splitlines())) <= 80


def test_threads_too_brief_to_sample_are_estimated_and_marked(spinctl, workloads):
    profile, (truth,) = spinctl.profile(workloads / "churn", "spinners", 2500)
    assert profile["unsampled_s"] > 0.3 * truth["spin"] > 0.15
    assert spin(profile) == approx(truth["spin"], rel=0.1)
    assert "is estimated" in " ".join(spinctl("report", spinctl.saved).stdout.split())
