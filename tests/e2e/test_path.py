"""The critical path names what the job waited for, and the first screen leads with it."""

import json
import re
import socket
import threading
import time

import pytest
from pytest import approx

from harness import PYTHON, REPOSITORY, error_of, seconds, thread, truths
from runtimes import JOBS, mpi, openmp

pytestmark = pytest.mark.needs("wait-stacks", "user-stacks")


def run_chain(spinctl, workloads, *arguments):
    profile, told = spinctl.profile(workloads / "chain", *arguments)
    return profile, {**told[0], **told[1]}


def assert_shares(lines, told, wall):
    """In a cycle in which C was a little late, Before and Think end together. Either will do."""
    assert seconds(lines, "During") == approx(told["During"], abs=0.05 * wall)
    assert -0.05 * wall < seconds(lines, "Think") - told["Think"] < told["Before"] + 0.05 * wall
    assert seconds(lines, "StandBy") < 0.05 * wall
    assert seconds(lines, "During") > seconds(lines, "Before") - told["Before"]


@pytest.mark.clocked
@pytest.mark.brisk
@pytest.mark.parametrize("how, wait, cycles", [
    ("lock", 1e-4, 2000), ("spin", 1e-4, 2000), ("tcp", 1e-4, 2000),
    pytest.param("lock", 0.01, 25, marks=pytest.mark.core), ("spin", 0.01, 25), ("pipe", 0.01, 25),
    ("socket", 0.01, 25), pytest.param("lock", 10, 1, marks=pytest.mark.full),
    pytest.param("spin", 10, 1, marks=pytest.mark.full)])
@pytest.mark.half_full
def test_the_path_has_what_ran_during_the_wait(spinctl, workloads, how, wait, cycles):
    profile, told = run_chain(spinctl, workloads, how, wait, cycles)
    assert_shares(spinctl.path(), told, profile["wall_s"])
    part = next(one for one in profile["path"]["parts"]
                if "During" in [frame["name"] for frame in one["callers"]])
    assert part["who"] == "C"
    assert [wait["who"] for wait in part["waits"]] == (["A"] if how == "spin" else ["A", "B"])
    assert (part["inferred_s"] > 0.9 * part["seconds"]) == (how == "spin")
    if how in ("pipe", "socket", "tcp"):
        assert part["waits"][0]["object"]["kind"] == ("pipe" if how == "pipe" else "socket")


@pytest.mark.clocked
@pytest.mark.brisk
@pytest.mark.full
def test_halving_a_function_gains_half_of_its_time_on_the_path(spinctl, workloads, folder):
    _, whole = run_chain(spinctl, workloads, "lock", 0.04, 10)
    lines = spinctl.path()
    before = spinctl.saved.rename(folder / "before.spind")
    for function in ("Before", "During"):
        _, halved = run_chain(spinctl, workloads, "lock", 0.04, 10, function)
        gain = whole["wall"] - halved["wall"]
        assert gain == approx(seconds(lines, function) / 2, abs=0.02 * whole["wall"])
    change = json.loads(spinctl("diff", "--json", before, spinctl.saved).stdout)["path"]
    assert {one["name"]: one["change_s"] for one in change}["Churn"] == approx(-gain, rel=0.3)


@pytest.mark.clocked
@pytest.mark.brisk
def test_the_history_has_the_path(daemon, start, workloads):
    job = start(workloads / "chain", "lock", 0.03, 10)
    first, second = truths(job.communicate()[0])
    assert_shares(daemon.path("--pid", job.pid), {**first, **second}, second["wall"])


@pytest.mark.clocked
def test_why_shows_the_chain_of_a_part_of_the_run(spinctl, workloads):
    run_chain(spinctl, workloads, "pipe", 0.2, 1)
    assert re.search(r"C works in [^%]*During[^%]*<- B waits \(pipe[^%]*<- A waits \(pipe",
                     spinctl("why", spinctl.saved, env={"LC_ALL": "C"}).stdout)
    assert seconds(spinctl.path(spinctl.saved, "--to", 1.5), "During") == 0
    late = spinctl.path(spinctl.saved, "--from", 1.75)
    assert seconds(late, "During") == approx(0.2, abs=0.03)
    through_b = spinctl("why", spinctl.saved, "--thread", "B").stdout
    assert "During" in through_b and "Think" not in through_b
    assert "is on the path" in error_of(
        spinctl("why", spinctl.saved, "--thread", "nobody", check=False))
    assert "Before" not in spinctl("tree", spinctl.saved, "--path", "--min", 3).stdout


@pytest.mark.clocked
@pytest.mark.brisk
@pytest.mark.parametrize("policy", ["active", "passive"])
def test_the_path_and_the_regions_go_through_a_team(spinctl, workloads, policy):
    profile, (_, worker) = spinctl.profile(workloads / "team", "late", 30, 0.02, 0.01,
                                           env={**openmp("libgomp"), "OMP_WAIT_POLICY": policy})
    in_regions = [line for line in spinctl.path()
                  if seconds([line], "Region._omp_fn", state="work")]
    led = seconds(in_regions, "main")
    assert seconds(in_regions) - led == approx(0.6, rel=0.2) and led < 0.1
    work = thread(profile, worker["tid"])["time"]["work_s"]
    plain, moved = (seconds(spinctl.folded(spinctl.saved, *flag), "main", "Region._omp_fn",
                            state="work") for flag in (["--from", 0], ["--regions"]))
    assert moved - plain == approx(work, rel=0.1)


@pytest.mark.clocked
@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
def test_the_path_is_the_late_ranks_and_launchers_stand_by(spinctl, workloads, runtime):
    profile, _ = spinctl.profile(*mpi(workloads, runtime, "debian", "late", 40, 0.025))
    first = profile["path"]["parts"][0]
    assert (first["who"], first["frame"]["name"]) == ("rank 1", "Work")
    assert first["seconds"] == approx(1, rel=0.15)
    assert all(one["launcher"] != one["comm"].startswith("ranks") for one in profile["processes"]
               if one["end_s"] - one["start_s"] > 0.5)
    report = spinctl("report", spinctl.saved, "--full").stdout
    assert report.startswith(str(workloads)) and "2 ranks under mpirun" in report
    assert "mpirun" not in profile["verdict"] + report.split("THREAD")[1].split("Note:")[0]
    assert {one["frame"]["name"].removeprefix("P") for one in profile["fork"]["branches"]} >= {
        "Work", "MPI_Barrier", "MPI_Allreduce"}


def largest(profile):
    return profile["path"]["parts"][0]


@pytest.mark.clocked
def test_waits_that_time_out_lead_to_whoever_ends_the_last(spinctl):
    profile, (told,) = spinctl.profile(PYTHON, JOBS / "waiters.py", "thread")
    assert seconds(spinctl.path(), "compute") == approx(told["waited"], rel=0.15)
    assert "Meanwhile python3 waits for it in for_thread" in profile["verdict"]


def test_a_wait_names_its_file(spinctl, build):
    """The build folder is on a disk, as a temporary one may not be."""
    try:
        profile, _ = spinctl.profile(PYTHON, JOBS / "waiters.py", "file", build)
    finally:
        (build / "journal").unlink(missing_ok=True)
    assert {(part["frame"]["name"], part["object"]["name"]) for part in profile["path"]["parts"]
            if part["object"] and part["frame"]} >= {("for_file", str(build / "journal"))}


def test_a_wait_names_its_peer_or_its_child(spinctl):
    def answer_late():
        with server.accept()[0]:
            time.sleep(0.6)

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        threading.Thread(target=answer_late).start()
        profile, _ = spinctl.profile(PYTHON, JOBS / "waiters.py", "socket", port)
    assert f"socket to 127.0.0.1:{port}" in spinctl("why", spinctl.saved).stdout
    profile, _ = spinctl.profile(PYTHON, JOBS / "waiters.py", "child")
    part = next(one for one in profile["path"]["parts"] if one["who"] == "sleep" and one["reason"])
    assert part["waits"][0]["object"]["name"] == f"sleep {part['pid']}"


def test_the_screen_leads_with_the_cpus_and_says_that_the_command_failed(spinctl):
    done = spinctl("run", "-o", spinctl.saved, "--", "sh", "-c", "sleep 0.3; exit 3", check=False)
    assert "The command failed with status 3. For" in done.stderr and "sleep sleeps" in done.stderr
    profile = spinctl.json("report", spinctl.saved)
    assert sum(value for key, value in profile["cpus"].items() if key.endswith("_s")) == approx(
        profile["wall_s"] * profile["cpus_allowed"])


@pytest.mark.clocked
def test_other_jobs_are_told_from_idle_cpus(spinctl, start, workloads):
    start("taskset", "-c", 0, "sh", "-c", "while :; do :; done")
    profile, _ = spinctl.profile("sleep", 0.5, prefix=["taskset", "-c", 0])
    assert profile["cpus"]["others_s"] == approx(profile["wall_s"], rel=0.15)


def test_an_old_profile_says_that_it_has_no_path(spinctl):
    old = REPOSITORY / "tests/formats/v1.profile"
    assert "has no path" in spinctl("why", old).stdout
    assert "has no path" in error_of(spinctl("tree", old, "--path", check=False))
    assert spinctl.json("report", old)["cpus"]["work_s"] > 0


def test_hundreds_of_threads_that_share_the_work_are_not_dormant(spinctl, workloads):
    profile, _ = spinctl.profile(workloads / "team", "even", 3, 0.004, env={
        **openmp("libgomp"), "OMP_NUM_THREADS": "256", "OMP_WAIT_POLICY": "passive"})
    assert [one["dormant"] for one in profile["processes"][0]["threads"]] == [False] * 256


def test_a_line_that_calls_several_kernels_is_blamed_on_none_of_them(spinctl, folder):
    profile, _ = spinctl.profile(PYTHON, JOBS / "generated_kernels.py", folder)
    assert largest(profile)["frame"]["file"].endswith("generated_kernels.py")
    assert (largest(profile)["callee"] or {}).get("name") not in ("solve", "project", "assemble")


@pytest.mark.clocked
def test_a_library_that_polls_with_sleeps_waits_for_its_child(spinctl):
    child = [PYTHON, "-c", "sum(range(50_000_000))"]
    profile, _ = spinctl.profile(PYTHON, "-c", f"import subprocess as s; s.Popen({child}).wait(60)")
    assert (largest(profile)["state"], largest(profile)["who"]) == ("work", "python3 child")
