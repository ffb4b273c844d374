"""BLAS and LAPACK calls are counted once each, and a flood of them is not slowed."""

import collections
import json
import platform
import re
import signal

import pytest

from harness import (EMULATED, LACKS, LIBRARIES, OPENBLAS, PYTHON, SETTLE, WITHOUT, conda, cpu,
                     truths, until)

KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
REFERENCE = LIBRARIES / "blas/libblas.so.3"

pytestmark = pytest.mark.needs("calls")


def by_shape(rows):
    counts = collections.Counter()
    for row in rows:
        if "routine" in row:
            counts[row["routine"], row["m"], row["n"], row["k"]] += row["count"]
    return counts


def seen(profile):
    return by_shape({**shape, "routine": call["routine"]}
                    for call in profile["calls"] for shape in call["shapes"])


def assert_exact(profile, told, in_sets=KERNEL >= (6, 10) and "uprobe-multi" not in LACKS):
    expected = by_shape(told)
    if not in_sets:
        common = {"sgemm", "dgemm", "zgemm", "dgemv", "ddot", "daxpy", "dsyrk"}
        expected = {key: count for key, count in expected.items() if key[0] in common}
        assert "only the most common" in profile["notes"][0]
    assert expected and seen(profile) == expected
    assert not any(call["estimated"] for call in profile["calls"])


def assert_close_or_a_bound(call, truth):
    assert call["counted"] <= call["count"] <= 1.25 * truth
    assert call["lower_bound"] or call["count"] >= 0.75 * truth


@pytest.mark.parametrize("library", [
    pytest.param(OPENBLAS, marks=pytest.mark.core),
    pytest.param(REFERENCE, marks=pytest.mark.core),  # its CBLAS calls its Fortran
    LIBRARIES / "openblas-pthread/libblas.so.3",  # its own entry points, before libopenblas's
    LIBRARIES / "blis-pthread/libblas.so.3",
    "conda-forge",
], ids=str)
def test_counts_and_shapes_are_exact(spinctl, workloads, library):
    library = conda("numpy", "lib/libopenblas.so.0") if library == "conda-forge" else library
    assert_exact(*spinctl.profile(workloads / "blas", "mixed", library, env=SETTLE))


def test_single_probes_count_the_common_routines(start_daemon, workloads):
    spinctl = start_daemon("--disable", "uprobe-multi")
    told = spinctl.profile(workloads / "blas", "mixed", REFERENCE, env={"SETTLE": "2"})
    assert_exact(*told, in_sets=False)


def test_64_bit_integers_with_and_without_a_suffix(spinctl, workloads):
    for names in [(workloads / "librenamed.so", "scipy_dgemm_64_", "scipy_cblas_ddot64_"),
                  (LIBRARIES / "blas64/libblas64.so.3", "dgemm_", "cblas_ddot")]:
        assert_exact(*spinctl.profile(workloads / "blas", "wide", *names, env=SETTLE))


@pytest.mark.brisk
def test_statically_linked_blas(spinctl, workloads):
    assert_exact(*spinctl.profile(workloads / "blas_static"))


@pytest.mark.brisk
def test_a_wrapper_that_jumps_to_the_next_layer(spinctl, workloads):
    assert_exact(*spinctl.profile(workloads / "jumping_blas"))


def test_a_forked_child_gets_its_own_probes(spinctl, workloads):
    assert_exact(*spinctl.profile(workloads / "blas", "forked", REFERENCE))


@pytest.mark.core
@pytest.mark.clocked
def test_two_threads_just_within_the_budget(spinctl, workloads):
    rate = 300 if EMULATED else 1950
    assert_exact(*spinctl.profile(workloads / "blas", "steady", OPENBLAS, rate, env=SETTLE))


def test_a_job_that_loaded_its_blas_before_the_daemon(start, start_daemon, workloads):
    job = start(workloads / "blas", "mixed", OPENBLAS)
    job.stdout.readline()
    spinctl = start_daemon(scope=job.pid)
    output, _ = job.communicate("\n")
    assert_exact(spinctl.json("report", "--pid", job.pid), truths(output))
    assert "7x8x9" in spinctl("calls", "--pid", job.pid).stdout


@pytest.mark.brisk
def test_lapack_through_numpy(spinctl):
    script = """
import numpy as np, time
time.sleep(0.2)
a = np.eye(30) + 0.1
np.linalg.solve(a, np.ones((30, 4))); np.linalg.cholesky(a); np.linalg.det(a[:20, :20])"""
    profile, _ = spinctl.profile(PYTHON, "-c", script)
    wanted = {("dgesv", 0, 30, 4): 1, ("dpotrf", 0, 30, 0): 1, ("dgetrf", 20, 20, 0): 1}
    assert wanted.items() <= seen(profile).items()
    for library in profile["processes"][0]["probed"]:
        assert library["counted"] and 0 < library["attach_delay_s"] < library["counted_from_s"]


@pytest.mark.core
@pytest.mark.clocked
def test_a_flood_causes_few_probe_hits_and_other_routines_stay_exact(spinctl, workloads):
    # Emulated arithmetic is so slow that only the smallest calls make a flood.
    length, size = (10, 2) if EMULATED else (4, 16)
    profile, told = spinctl.profile(workloads / "blas", "flood", OPENBLAS, length, size, env=SETTLE)
    truth = {row["routine"]: row["count"] for row in told if "routine" in row}
    calls = {call["routine"]: call for call in profile["calls"]}
    assert (calls["daxpy"]["count"], calls["daxpy"]["estimated"]) == (truth["daxpy"], False)
    dgemm = calls["dgemm"]
    assert dgemm["estimated"] and "too fast" in spinctl("calls", spinctl.saved).stdout
    assert dgemm["counted"] < (0.6 if EMULATED else 0.05) * truth["dgemm"]
    assert_close_or_a_bound(dgemm, truth["dgemm"])


@pytest.mark.clocked
@pytest.mark.brisk
def test_a_flood_from_a_counted_loop_is_estimated_closely(spinctl, workloads):
    profile, told = spinctl.profile(workloads / "turns", "dgemm", OPENBLAS, 8, 100, input="0.3 4\n")
    (dgemm,) = profile["calls"]
    assert dgemm["estimated"] and dgemm["counted"] < 0.01 * dgemm["count"]
    # An estimate from timing alone would miss over half of these calls.
    assert dgemm["count"] == pytest.approx(told[1]["work"] + told[2]["work"], rel=0.2)


@pytest.mark.clocked
def test_short_bursts_are_not_extrapolated_into_a_flood(spinctl, workloads):
    profile, told = spinctl.profile(workloads / "blas", "bursts", OPENBLAS, 6, 5000)
    (dgemm,) = profile["calls"]
    assert dgemm["estimated"] and dgemm["lower_bound"] and dgemm["gflops"] == 0
    assert 0 < dgemm["counted"] <= dgemm["count"] <= told[-1]["count"]
    assert f"{dgemm['count']:,}+" in spinctl("calls", spinctl.saved).stdout
    (change,) = json.loads(spinctl("diff", "--json", spinctl.saved, spinctl.saved).stdout)["calls"]
    assert change["lower_bound"]


def pool(spinctl, workloads, routine, workers, quiet, bursts, calls):
    profile, told = spinctl.profile(workloads / "blas", "pool", OPENBLAS, routine, workers, quiet,
                                    bursts, calls, env={"OPENBLAS_NUM_THREADS": "1", **SETTLE})
    (call,) = profile["calls"]
    return profile, call, told[-1]


@pytest.mark.needs("uprobe-multi")
@pytest.mark.brisk
@pytest.mark.parametrize("routine, workers", [("dgemm_", 64), ("dger_", 3), ("dger_", 12),
                                              ("dger_", 40), ("dgemm_", 200)])
@pytest.mark.half_full
def test_a_flood_in_one_worker_takes_the_probe_off_the_whole_pool(spinctl, workloads, routine,
                                                                  workers):
    _, told = spinctl.profile(workloads / "blas", "one-floods", OPENBLAS, routine, workers,
                              env={"OPENBLAS_NUM_THREADS": "1", **SETTLE})
    assert told[-1] == {"probed": 1, "kept": 0}


@pytest.mark.needs("uprobe-multi")
@pytest.mark.clocked
@pytest.mark.brisk
@pytest.mark.parametrize("routine, workers", [("dgemm_", 64), ("dger_", 12)])
def test_a_pool_without_its_probes_still_has_its_time(spinctl, workloads, routine, workers):
    profile, call, told = pool(spinctl, workloads, routine, workers, 1, 20, 10_000)
    assert call["lower_bound"] and 0 < call["count"] <= told["calls"]
    assert call["seconds"] > 0 and profile["counters"]["tracing_s"] > 0


@pytest.mark.brisk
def test_a_pool_that_calls_rarely_keeps_its_exact_counts(spinctl, workloads):
    profile, call, told = pool(spinctl, workloads, "dgemm_", 8 if WITHOUT else 100, 2, 5, 20)
    assert (call["count"], call["estimated"]) == (told["calls"], False)
    # We cannot know that a worker made no calls before its probes came.
    delays = [one["attach_delay_s"] for worker in profile["processes"] for one in worker["probed"]]
    assert call["lower_bound"] == (max(delays) > 0.05)


def test_what_probes_cost_a_job_is_reported(daemon, start, workloads):
    """A stopped daemon cannot take its probes off, so they take nearly all the job's time."""
    job = start(workloads / "blas", "bursts", REFERENCE, 1, 200_000)
    until(lambda: any(one["counted"] for one in
                      daemon.json("report", "--pid", job.pid)["processes"][0]["probed"]), "probes")
    daemon.daemon.send_signal(signal.SIGSTOP)
    job.communicate("\n")
    daemon.daemon.send_signal(signal.SIGCONT)
    profile = daemon.json("report", "--pid", job.pid)
    own_work = 0.3
    assert 0.5 < profile["counters"]["tracing_s"] / (cpu(profile) - own_work) < 2
    assert "own probes and stacks took" in daemon("report", "--pid", job.pid).stdout
