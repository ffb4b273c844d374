"""Real runtimes are recognised, and their spin is found and told apart to within 5% of a life."""

import re
import shutil

import pytest
from pytest import approx

from harness import (LIBRARIES, OPENBLAS, PYTHON, SETTLE, conda, cpu, execute, need, spin, thread,
                     threads)
from runtimes import mpi, openmp, runtime_of

TOLERANCE = 0.05
ORIGINS = ["debian", "conda-forge"]

pytestmark = pytest.mark.clocked


def packaged_version(origin, package):
    if origin == "debian":
        text = execute("dpkg-query", "-W", "-f", "${Version}", package).stdout
    else:
        text = next(conda(origin, "conda-meta").glob(f"{package}-[0-9]*.json")).name
    return re.search(r"\d+\.\d+(\.\d+)?", text)[0]


@pytest.mark.parametrize("name, threading, origin, package, path, env", [
    ("openblas", "pthreads", "debian", "libopenblas0-pthread", "openblas-pthread/libblas.so.3", {}),
    ("openblas", "openmp", "debian", "libopenblas0-openmp", "openblas-openmp/libopenblas.so.0", {}),
    ("openblas", "serial", "debian", "libopenblas0-serial", "openblas-serial/libopenblas.so.0", {}),
    ("openblas", "pthreads", "numpy", "libopenblas", "lib/libopenblas.so.0", {}),
    ("blis", "pthreads", "debian", "libblis4-pthread", "blis-pthread/libblis.so.4", {}),
    ("blis", "pthreads", "debian", None, "blis-pthread/libblas.so.3", {}),
    ("blis", "pthreads", "runtimes", "blis", "lib/libblis.so", {}),
    ("mkl", "openmp", "runtimes", "mkl", "lib/libmkl_rt.so", {}),
    ("mkl", "tbb", "runtimes", "mkl", "lib/libmkl_rt.so", {"MKL_THREADING_LAYER": "TBB"}),
    ("mkl", "serial", "runtimes", "mkl", "lib/libmkl_rt.so", {"MKL_THREADING_LAYER": "SEQUENTIAL"}),
    ("reference", "serial", "debian", None, "blas/libblas.so.3", {}),
])
@pytest.mark.brisk
@pytest.mark.half_full
def test_a_blas_is_recognised(spinctl, workloads, name, threading, origin, package, path, env):
    library = need(LIBRARIES / path) if origin == "debian" else conda(origin, path)
    env = {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "false", "SECRET": "kept", **env}
    profile, _ = spinctl.profile(workloads / "blas", "paced", library, 300, 20, 0.005, env=env)
    blas = [one for one in profile["runtimes"] if one["threading"]]
    assert [(one["name"], one["threading"]) for one in blas] == [(name, threading)]
    found = blas[0]
    if package:
        assert packaged_version(origin, package).startswith(found["version"] or "unknown")
    if threading != "tbb":
        assert found["threads"] == (1 if threading == "serial" else 2)
    assert found["settings"].get("OMP_NUM_THREADS") == (None if name == "reference" else "2")
    assert "SECRET" not in spinctl("report", spinctl.saved, "--json").stdout


def test_a_renamed_copy_and_a_linked_one(spinctl, workloads, folder):
    renamed = shutil.copy(OPENBLAS, folder / "libmkl_rt-09e95953.so")
    profile, _ = spinctl.profile(workloads / "blas", "paced", renamed, 200, 5, 0.005)
    assert [one["name"] for one in profile["runtimes"]] == ["openblas"]
    profile, _ = spinctl.profile(workloads / "blas_static")
    assert [one["name"] for one in profile["runtimes"]] == ["reference"]


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
@pytest.mark.parametrize("case", ["uneven", "barrier", "tasks"])
@pytest.mark.brisk
@pytest.mark.half_full
def test_openmp_spin(spinctl, workloads, runtime, origin, case):
    env = {**openmp(runtime, origin), "OMP_WAIT_POLICY": "active", **SETTLE}
    profile, told = spinctl.profile(workloads / "team", case, 60, 0.015, 0.01, env=env)
    found = runtime_of(profile, runtime)
    assert found["version"] and found["threads"] == 2 and found["tids"] == [told[1]["tid"]]
    assert found["settings"] == {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "active"}
    assert found["dispatches"] == 61
    assert told[1]["idle"] > 0.4 and (told[1]["sync"] > 0.4 or case == "tasks")
    for truth in told:
        for kind in ("idle", "sync"):
            seconds = spin(thread(profile, truth["tid"]), runtime=runtime, kind=kind)
            assert seconds == approx(truth[kind], abs=TOLERANCE * truth["life"]), kind


def test_mkl_spins_in_its_threading_layer(spinctl, workloads):
    library = conda("runtimes", "lib/libmkl_rt.so")
    profile, told = spinctl.profile(workloads / "blas", "paced", library, 300, 80, 0.02,
                                    env={"MKL_NUM_THREADS": "2", "MKL_DYNAMIC": "false"})
    worker = thread(profile, runtime_of(profile, "libomp")["tids"][0])
    assert told[-1]["idle"] > 1
    assert spin(worker, kind="idle") == approx(told[-1]["idle"],
                                               abs=TOLERANCE * worker["lifetime_s"])


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.brisk
def test_tbb_spin(spinctl, workloads, origin):
    env = [] if origin == "debian" else [f"LD_LIBRARY_PATH={conda('runtimes', 'lib')}"]
    profile, (truth,) = spinctl.profile("env", *env, workloads / "arena", 5000, 0.0002, 0.0001)
    found = runtime_of(profile, "tbb")
    assert found["version"].startswith("20") and found["threads"] == 2
    assert truth["spin"] > 0.1 * truth["life"]
    assert spin(profile, runtime="tbb") == approx(truth["spin"], abs=2 * TOLERANCE * truth["life"])
    assert spin(thread(profile, found["tids"][0]), kind="idle") > 0.3 * truth["spin"]
    assert spin(threads(profile)[0], kind="idle") == 0


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
@pytest.mark.half_full
def test_mpi_spin(spinctl, workloads, runtime, origin):
    profile, told = spinctl.profile(*mpi(workloads, runtime, origin, "late", 40, 0.04))
    version = packaged_version(*((origin, "openmpi-bin" if runtime == "openmpi" else "mpich")
                                 if origin == "debian" else (runtime, runtime)))
    assert runtime_of(profile, runtime)["version"] == version
    assert max(truth["sync"] for truth in told) > 1
    for truth in told:
        seconds = spin(thread(profile, truth["tid"]), runtime=runtime, kind="sync")
        assert seconds == approx(truth["sync"], abs=TOLERANCE * truth["life"])


@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
def test_moving_data_is_work(spinctl, workloads, runtime):
    profile, _ = spinctl.profile(*mpi(workloads, runtime, "debian", "bulk", 150, 0))
    assert profile["time"]["spin_s"] < 0.35 * cpu(profile)


def test_settings_follow_fork_and_not_exec(spinctl):
    script = """
import os, time, numpy
time.sleep(0.2)
if os.fork() == 0: time.sleep(0.2); os._exit(0)
if os.fork() == 0: os.execve("/bin/sleep", ["sleep", "0.2"], {})
os.wait(), os.wait()"""
    profile, _ = spinctl.profile(PYTHON, "-c", script, env={"OPENBLAS_THREAD_TIMEOUT": "7"})
    parent, forked, _ = profile["processes"]
    assert {one["pid"]: one["settings"]["OPENBLAS_THREAD_TIMEOUT"]
            for one in profile["runtimes"]} == {parent["pid"]: "7", forked["pid"]: "7"}
