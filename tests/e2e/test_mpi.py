"""MPI jobs on one node. Each rank times its own calls, and the tests compare."""

import collections
import glob
import os
import re

import pytest
from pytest import approx

from harness import PYTHON, SETTLE, error_of, execute, truths, until
from runtimes import JOBS, line_of, mpi, mpirun

pytestmark = [pytest.mark.clocked, pytest.mark.brisk, pytest.mark.usefixtures("two_cpus"),
              pytest.mark.needs("user-stacks", "wait-stacks")]

EVERY_MPI = [("openmpi", "debian"), ("mpich", "debian"), ("openmpi", "conda-forge"),
             ("mpich", "conda-forge")]


def routine(profile, name):
    (found,) = [one for one in profile["mpi"]["routines"] if one["function"] == name]
    return found


def about_mpi(profile):
    return [one for one in profile["findings"] if one["id"].startswith(("mpi-", "sync-spin"))]


def only(profile, expected):
    assert [one["id"] for one in about_mpi(profile)] == [expected], profile["findings"]
    return about_mpi(profile)[0]


def assert_efficiencies(profile, told):
    run = max(one["run"] for one in told)
    useful = [one["run"] - one["mpi"] for one in told]
    mean = sum(useful) / len(useful)
    assert [profile["mpi"][key] for key in (
        "parallel_efficiency", "load_balance", "communication_efficiency")] == approx(
            [mean / run, mean / max(useful), max(useful) / run], abs=0.08)
    assert profile["mpi"]["all"]["seconds"] == approx(sum(one["mpi"] for one in told), rel=0.1)


@pytest.mark.parametrize("runtime, origin, transport", [
    ("openmpi", "debian", "memory"), ("openmpi", "debian", "tcp"), ("mpich", "debian", "ucx"),
    ("openmpi", "conda-forge", "ucx")])
@pytest.mark.half_full
def test_a_late_rank_and_the_sites_that_wait_for_it(spinctl, workloads, runtime, origin, transport):
    profile, told = spinctl.profile(
        *mpi(workloads, runtime, origin, "late", 20, 0.06, transport=transport))
    assert_efficiencies(profile, told)
    for name in ("MPI_Allreduce", "MPI_Barrier"):
        (site,) = [one for one in profile["mpi"]["sites"] if one["function"] == name]
        assert (site["caller"]["name"], site["greatest_rank"], site["least_rank"]) == ("main", 0, 1)
        assert site["late_s"] > 0.8 * site["seconds"]
    assert [one["ranks"] for one in profile["mpi"]["groups"]] == ["1", "0"]
    finding = only(profile, "mpi-imbalance")
    assert finding["evidence"].startswith("Rank 1 is late") and finding["frame"]["name"] == "Work"
    waited = sum(one["mpi"] for one in told)
    assert (finding["cpu_s"], finding["wall_s"]) == approx((waited, waited / 2), rel=0.2)
    for command in ("mpi", "report", "why"):
        screen = spinctl(command, spinctl.saved).stdout
        assert "MPI_" in screen and not re.search("opal_|ucp_|PMPI", screen)
        assert max(map(len, screen.splitlines())) <= 80


@pytest.mark.parametrize("runtime, origin", EVERY_MPI)
@pytest.mark.half_full
def test_every_kind_of_blocking_routine_is_timed_and_is_spin(
        spinctl, workloads, folder, runtime, origin):
    profile, told = spinctl.profile(*mpi(workloads, runtime, origin, "each", 6, 0.3), cwd=folder)
    seconds = collections.Counter()
    for one in told:
        seconds[one["routine"]] += one["seconds"]
    assert len(seconds) == 7
    for name, own in seconds.items():
        assert routine(profile, name)["seconds"] == approx(own, rel=0.1, abs=0.03), name
    assert profile["time"]["spin_s"] > 0.7 * (sum(seconds.values()) - seconds["MPI_Finalize"])


@pytest.mark.parametrize("binding", [77, 90, 2008])
@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
@pytest.mark.half_full
def test_fortran(spinctl, folder, runtime, binding):
    stripped = binding == 90
    execute(f"mpif90.{runtime}", f"-DBINDING={binding}", "-O1", "-fno-inline",
            "-s" if stripped else "-g", JOBS / "ranks.F90", "-o", folder / "ranks", cwd=folder)
    profile, told = spinctl.profile(*mpirun(runtime), folder / "ranks")
    site = routine(profile, "MPI_Allreduce")
    assert site["seconds"] == approx(sum(one["mpi"] for one in told), rel=0.1)
    caller = profile["mpi"]["sites"][0]["caller"]
    assert caller["library"] == str(folder / "ranks")
    assert stripped or caller["file"].endswith("ranks.F90")


@pytest.mark.parametrize("case, expected, mark", [
    ("turns", "mpi-imbalance", "buffers"), ("tiny", "mpi-latency", "objects"),
    ("bulk", "mpi-bandwidth", "buffers")])
@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.half_full
def test_the_causes_are_told_apart(daemon, start, case, expected, mark, recorded):
    command = [*mpirun("openmpi"), PYTHON, JOBS / "ranks.py", case, "faulty"]
    if recorded:
        profile, told = daemon.profile(*command)
        assert profile["mpi"]["all"]["seconds"] == approx(sum(one["mpi"] for one in told), rel=0.1)
    else:
        job = start(*command)
        job.communicate()
        profile = daemon.json("report", "--pid", job.pid)
        assert not any(one["calls"] for one in profile["mpi"]["routines"])
    finding = only(profile, expected)
    assert finding == profile["findings"][0]
    assert f"ranks.py:{line_of('ranks.py', mark)})" in finding["evidence"]
    if case == "turns":
        assert "late in turn" in finding["evidence"] and finding["frame"]["name"] == "compute"
        measured = profile["mpi"]
        assert measured["serialisation_efficiency"] < 0.8 < measured["transfer_efficiency"]


def test_a_rank_that_sleeps_has_no_work_to_move(spinctl, workloads):
    profile, _ = spinctl.profile(*mpi(workloads, "mpich", "debian", "sleeps", 3, 0.3))
    finding = only(profile, "mpi-imbalance")
    assert "asleep" in finding["evidence"] and finding["wall_s"] == 0
    assert "no work to move" in finding["change"]


def test_a_rank_that_shares_its_cpu_is_short_of_one(spinctl, start, workloads):
    start("taskset", "-c", max(os.sched_getaffinity(0)), "md5sum", "/dev/zero")
    profile, _ = spinctl.profile(*mpi(workloads, "openmpi", "debian", "even", 10, 0.06))
    assert "neighbour" in [one["id"] for one in profile["findings"]]
    assert not any("less of" in one["change"] for one in about_mpi(profile))


def test_a_hybrid_job_has_its_threads_share(spinctl, workloads):
    command = mpi(workloads, "mpich", "debian", "threads", 10, 0.2, ranks=1)
    measured = spinctl.profile(*command)[0]["mpi"]
    assert measured["threads_per_rank"] == 2
    assert measured["thread_efficiency"] == approx(0.75, abs=0.1)


@pytest.mark.needs("calls")
@pytest.mark.parametrize("runtime, origin", EVERY_MPI[:2])
def test_a_recording_counts_calls_and_bytes(daemon, start, workloads, runtime, origin):
    job = start(*mpi(workloads, runtime, origin, "bulk", 1_000_000, 0.005))
    until(lambda: daemon.json("report", "--pid", job.pid)["time"]["work_s"] > 1, "the ranks")
    daemon("record", "--pid", job.pid, "--duration", 1 + 4 * float(SETTLE["SETTLE"]),
           "-o", daemon.saved)
    calls = routine(daemon.json("report", daemon.saved), "MPI_Allreduce")["calls"]
    assert calls["estimated"] and calls["counted"] <= calls["count"] < 2 * calls["counted"]
    assert calls["typical_bytes"] == 16 << 20 and calls["bytes"] == calls["count"] << 24
    until(lambda: daemon.json("report", "--pid", job.pid, "--since", 0.3)["mpi"]["routines"][0][
        "calls"] is None, "the probes to go")
    job.terminate()
    job.communicate()

    profile, _ = daemon.profile(*mpi(workloads, runtime, origin, "even", 100, 0.004))
    calls = routine(profile, "MPI_Allreduce")["calls"]
    assert (calls["count"], calls["bytes"]) == ((100, 800) if not calls["estimated"] else approx(
        (100, 800), rel=0.25))
    profile, _ = daemon.profile(*mpi(workloads, runtime, origin, "tiny", 1_000_000, 0))
    calls = routine(profile, "MPI_Allreduce")["calls"]
    assert calls["estimated"] and calls["counted"] < 100_000
    assert calls["count"] <= 2.5e6 and (calls["lower_bound"] or calls["count"] >= 1.5e6)
    only(profile, "mpi-latency")


@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
def test_each_rank_saves_a_file_and_they_are_joined(daemon, workloads, folder, runtime):
    *launch, program = mpi(workloads, runtime, "debian")
    done = execute(*launch, *daemon.command, "run", "-o", folder / "job.%r.spind", "--",
                   program, "halves", 30, 0.05)
    assert f"`spinctl report {folder}/job.*.spind`" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    files = sorted(glob.glob(f"{folder}/job.*.spind"))
    profile = daemon.json("report", *files)
    assert_efficiencies(profile, truths(done.stdout))
    assert "late in turn" in only(profile, "mpi-imbalance")["evidence"]
    assert profile["cpus_allowed"] == 2 and len(profile["nodes"]) == 1
    half = profile["wall_s"] / 2
    for narrowed, late in (("--to", 1), ("--from", 0)):
        finding = only(daemon.json("report", *files, narrowed, half), "mpi-imbalance")
        assert finding["evidence"].startswith(f"Rank {late} is late")

    alone = daemon.json("report", files[0])
    assert alone["mpi"]["missing_ranks"] == "1" and not about_mpi(alone)
    assert "Missing ranks: 1" in daemon("mpi", files[0]).stdout
    assert "the same processes" in error_of(daemon("report", files[0], files[0], check=False))


def test_hydra_on_a_port_gives_ranks(spinctl, workloads):
    command = mpi(workloads, "mpich", "debian", "late", 5, 0.06)
    command.insert(command.index("-n"), "-pmi-port")
    profile, _ = spinctl.profile(*command)
    ranks = [one for one in profile["processes"] if one["rank"] is not None]
    assert {one["rank"]: one["settings"]["PMI_ID"] for one in ranks} == {0: "0", 1: "1"}


def test_a_process_without_mpi_is_no_rank(spinctl):
    profile, _ = spinctl.profile(PYTHON, "-c", "import time; time.sleep(0.3)",
                                 env={"SLURM_PROCID": "0", "PMI_RANK": "0"})
    (process,) = profile["processes"]
    assert process["settings"]["SLURM_PROCID"] == "0"
    assert process["rank"] is None and profile["mpi"] is None
    assert "no process here is an MPI rank" in error_of(spinctl("mpi", spinctl.saved, check=False))
