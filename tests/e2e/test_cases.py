"""A quick case of each ordinary fault: the verdict names it, and the cure removes it."""

import os
import pathlib
import shlex
import tempfile

import pytest
from pytest import approx

from cases import small_cases, write_data
from harness import NOBODY, PYTHON, as_user, execute, seconds, truths, until
from runtimes import JOBS, TWO_THREADS, products

pytestmark = [pytest.mark.clocked, pytest.mark.brisk, pytest.mark.usefixtures("two_cpus")]


@pytest.fixture(scope="module")
def cases(workloads):
    with tempfile.TemporaryDirectory(prefix="spind-test-", dir="/var/tmp") as folder:
        write_data(pathlib.Path(folder))
        yield {case.name: case for case in small_cases(workloads, pathlib.Path(folder))}


def findings_of(spinctl, *command, **options):
    profile, _ = spinctl.profile(*command, **options)
    print(spinctl("report", spinctl.saved).stdout)
    return {one["id"]: one for one in reversed(profile["findings"])}


@pytest.mark.parametrize("name", [case.name for case in small_cases(JOBS, JOBS)])
@pytest.mark.half_full
def test_the_fault_is_named_and_its_cure_is_not(spinctl, cases, name):
    case = cases[name]
    with case.around(False) as before:
        told = truths(spinctl("run", "-o", spinctl.saved, "--", *before, *case.faulty).stdout)
    profile = spinctl.json("report", spinctl.saved)
    print(spinctl("report", spinctl.saved).stdout)
    finding = next((one for one in profile["findings"] if one["id"] == case.cause), None)
    assert finding and case.place in finding["evidence"] and (finding["change"] or finding["env"])
    assert finding["subject"] in profile["verdict"]
    for truth in told:
        assert "fault" not in truth or finding["wall_s"] == approx(truth["fault"], rel=0.35)
    if case.place and finding["frame"] and case.cause in ("slow-io", "serial-section", "starved"):
        assert finding["wall_s"] <= 1.1 * seconds(spinctl.folded(), finding["frame"]["name"])
    with case.around(True) as before:
        assert case.cause not in findings_of(spinctl, *before, *case.cured)


def test_the_holder_of_a_lock_is_named(spinctl, workloads):
    found = findings_of(spinctl, workloads / "faults", "mutex", "faulty")
    assert "Its holder mostly runs Work" in found["lock-contention"]["evidence"]


@pytest.mark.parametrize("script", [
    "import threading; "
    "threading.Thread(target=lambda: sum(i for i in range(40_000_000))).start()",
    "import multiprocessing as m; sum(range(3_000_000));"
    "[one for one in m.Pool(2).imap(sum, [range(1_000_000)] * 150)]",
    "import subprocess; sum(range(9_000_000));"
    "subprocess.run('timeout 1 md5sum /dev/zero', shell=True, capture_output=True)",
])
def test_what_only_looks_like_a_fault_is_none(spinctl, script):
    assert not findings_of(spinctl, PYTHON, "-c", script)


def test_a_loop_of_tiny_calls_inside_a_library_is_not_the_users(spinctl):
    script = "import numpy as n; a = n.ones((200_000, 3, 3)); b = a.copy()\n" \
             "for _ in range(60): n.matmul(a, a, out=b)"
    found = findings_of(spinctl, PYTHON, "-c", script, env={"OPENBLAS_NUM_THREADS": "1"})
    assert "tiny-calls" not in found


def test_a_neighbour_is_named_only_to_a_viewer_who_may_see_it(daemon, start):
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    neighbour = start(*pinned, "md5sum", "/dev/zero")
    job = [*pinned, PYTHON, "-c", "sum(range(40_000_000))"]
    assert f"md5sum (pid {neighbour.pid})" in findings_of(daemon, *job)["neighbour"]["evidence"]
    report = " ".join(daemon("run", "--", *job, prefix=as_user(NOBODY)).stderr.split())
    assert "Sharing CPUs" in report and "another user's" in report and "md5sum" not in report


def test_idle_cpus_are_a_fault_only_in_a_schedulers_job(node, spinctl, workloads):
    serial = [workloads / "team", "even", 3, 0.5]
    assert not findings_of(spinctl, *serial, env={"OMP_NUM_THREADS": "1"})
    daemon = node.boot()
    for job, env, wanted in [(1, {"OMP_NUM_THREADS": "1"}, ["idle-cpus"]), (2, TWO_THREADS, []),
                             (3, {"OMP_NUM_THREADS": "1", "SLURM_CPUS_ON_NODE": "1"}, [])]:
        node.submit(job, *serial, env=env).communicate()
        until(lambda: str(job) in daemon.jobs(), "the job")
        found = daemon.json("report", "--job", job)["findings"]
        assert [one["id"] for one in found] == wanted
        assert not found or found[0]["cpu_s"] == approx(1.5, rel=0.25)


def test_gos_collector_and_scheduler(spinctl, folder):
    execute("go", "build", "-o", folder / "trees", JOBS / "trees.go",
            env={"GOCACHE": str(folder / "cache")})
    finding = findings_of(spinctl, folder / "trees", env={"GOGC": "30"})["garbage-collection"]
    assert finding["env"] == {"GOGC": "120"}
    assert "go" in [one["name"] for one in spinctl.json("report", spinctl.saved)["runtimes"]]


def test_the_check_is_the_command_that_was_given(spinctl):
    command = ["sh", "-c", "true; exec " + shlex.join(map(str, products("debian", 300, 25, 0.02)))]
    report = spinctl("run", "-o", spinctl.saved, "--", *command, env={"COLUMNS": "200"}).stderr
    assert shlex.split(spinctl.json("report", spinctl.saved)["started_as"]) == command
    check = next(line for line in report.splitlines() if "Check:" in line)
    assert shlex.split(check)[4:] == command or "Put `spinctl tune --` before" in check
