"""A job that has stopped for good is `stuck`, and one that waits for a reason is not."""

import re
import shutil
import signal
import time
import urllib.request

import pytest

from cluster import free_port
from harness import NOBODY, PYTHON, as_user, until
from runtimes import JOBS, line_of, mpi

pytestmark = pytest.mark.needs("wait-stacks", "user-stacks", "parked-stacks")

# A little longer than the two seconds after which a job counts as stuck.
PATIENCE = 2.5


def stuck(profile):
    first = profile["findings"][:1]
    return first[0] if first and first[0]["id"] == "stuck" else None


def await_stuck(daemon, job):
    return until(lambda: stuck(daemon.json("report", "--pid", job.pid)), "the job to be stuck")


@pytest.mark.core
@pytest.mark.parametrize("case, cycle", [
    ("locks", r"(?=.*mutex held by.*Forwards)(?=.*mutex held by.*Backwards)"),
    ("join", r"(?=.*join of hangs)(?=.*mutex held by.*Needy)")])
def test_a_cycle_is_a_deadlock(daemon, start, workloads, case, cycle):
    job = start(workloads / "hangs", case)
    assert "deadlock" in await_stuck(daemon, job)["subject"]
    # A deadlock can be reported before a reader has named its functions.
    until(lambda: re.search(cycle, await_stuck(daemon, job)["evidence"]), "the cycle's names")


def test_jobs_that_cannot_go_on_are_stuck(daemon, start, workloads):
    maps = f"Pool.map (pool.py) at in_pool (stalls.py:{line_of('stalls.py', 'maps')})"
    expected = [
        ([workloads / "hangs", "forgotten"], ["Forgotten"]),
        ([workloads / "hangs", "polls"], ["polls in PollForEver"]),
        ([PYTHON, JOBS / "stalls.py", "full-pipe"],
         ["deadlock", "pipe from yes", "full pipe to python3",
          f"stalls.py:{line_of('stalls.py', 'reads')}"]),
        ([PYTHON, JOBS / "stalls.py", "lost-worker"], ["killed by SIGKILL", maps]),
        (["timeout", 100, PYTHON, JOBS / "stalls.py", "forked-team"], ["spawn", maps])]
    for job, words in [(start(*command), words) for command, words in expected]:
        finding = await_stuck(daemon, job)
        text = " ".join(finding[key] for key in ("subject", "evidence", "change"))
        assert all(word in text for word in words), text
        assert "has been stuck" in daemon("top", "--once", "--pid", job.pid).stdout


def test_jobs_that_wait_for_a_reason_are_not_stuck(daemon, start, workloads, folder):
    srun = shutil.copy("/bin/sleep", folder / "srun")  # its tasks are on other nodes
    commands = [[workloads / "hangs", case]
                for case in ("sleeps", "awaits-sleeper", "awaits-worker", "input", "terminal")]
    commands += [[PYTHON, JOBS / "stalls.py", "sleeping-worker"], ["sh", "-c", "cat | cat"],
                 [PYTHON, JOBS / "stalls.py", "own-pipe"],
                 [*mpi(workloads, "mpich", "debian", ranks=1)[:-1], "cat"],
                 [PYTHON, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", srun, 1000],
                 ["timeout", 100, PYTHON, "-c",
                  "import multiprocessing; multiprocessing.Semaphore(0).acquire()"],
                 [PYTHON, "-c", "import socket; socket.create_server(('127.0.0.1', 0)).accept()"],
                 [PYTHON, "-c", "import threading; threading.Event().wait(1000)"],
                 [workloads / "hangs", "forgotten"]]
    jobs = [start(*command) for command in commands]
    await_stuck(daemon, jobs.pop())
    time.sleep(1)
    for job in jobs:
        assert not stuck(daemon.json("report", "--pid", job.pid)), job.args


@pytest.mark.parametrize("runtime", ["openmpi", "mpich"])
def test_ranks_in_different_collectives_are_stuck(daemon, start, workloads, runtime):
    job = start(*mpi(workloads, runtime, "debian", "mismatch", 1, 0.01, ranks=3))
    evidence = await_stuck(daemon, job)["evidence"]
    assert re.fullmatch(r"Rank 0 polls in MPI_Allreduce at main \(ranks.c:\d+\)\. "
                        r"Ranks 1, 2 poll in MPI_Barrier at main \(ranks.c:\d+\)\.", evidence)
    ranks = [one["pid"] for one in daemon.json("report", "--pid", job.pid)["processes"]
             if one["rank"] is not None]
    assert not stuck(daemon.json("report", "--pid", ranks[0]))
    job.terminate()
    job.communicate()


def test_ranks_that_do_nothing_but_meet_are_not_stuck(daemon, start, workloads):
    job = start(*mpi(workloads, "openmpi", "debian", "chatty", 2_000_000_000, 0))
    until(lambda: daemon.json("report", "--pid", job.pid)["time"]["spin_s"] > 2 * PATIENCE, "spin")
    assert not stuck(daemon.json("report", "--pid", job.pid))
    job.terminate()
    job.communicate()


def test_a_hang_from_before_the_daemon_has_its_true_length(start, start_daemon, workloads):
    job = start(workloads / "hangs", "forgotten")
    job.stdout.readline()
    since = time.monotonic()
    time.sleep(PATIENCE)
    finding = await_stuck(start_daemon(), job)
    assert PATIENCE - 0.4 < finding["wall_s"] < time.monotonic() - since + 0.1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_ended_reports_its_hang(spinctl, number):
    spinctl("run", "-o", spinctl.saved, "--", "timeout", "-s", number.name, 1.5, PYTHON,
            JOBS / "stalls.py", "full-pipe", check=False)
    assert spinctl.json("report", spinctl.saved)["verdict"].startswith(
        "The job was stuck in a deadlock")
    assert not stuck(spinctl.json("report", spinctl.saved, "--to", 0.5))


def test_a_script_whose_last_step_hangs_is_stuck(spinctl):
    spinctl("run", "-o", spinctl.saved, "--", "timeout", 4.5, "sh", "-c", 'sleep 2.6; "$@"; :', "-",
            PYTHON, JOBS / "stalls.py", "full-pipe", check=False)
    assert stuck(spinctl.json("report", spinctl.saved))


def test_another_users_process_is_not_named_as_the_other_end(daemon, start, workloads):
    job = start("sh", "-c", 'sleep 1000 | "$@"', "-", *as_user(NOBODY), workloads / "hangs",
                "input")
    reader = int(re.search(r"\d+", job.stdout.readline())[0])
    until(lambda: any((wait["object"] or {}).get("name", "").startswith("sleep")
                      for wait in daemon.json("report", "--pid", job.pid)["waits"]),
          "root to see the other end")
    profile = daemon.json("report", "--pid", reader, prefix=as_user(NOBODY))
    (part,) = [one for one in profile["path"]["parts"] if one["reason"] == "pipe"]
    assert (part["object"]["name"], part["object"]["pids"]) == ("", []) and not stuck(profile)


def test_jobs_and_metrics_show_a_stuck_job(node, workloads, folder):
    port = free_port()
    spinctl = node.boot("--metrics", f"127.0.0.1:{port}", "--state-dir", folder)
    node.submit(7, workloads / "hangs", "forgotten")
    until(lambda: re.search(r"^7 .* stuck ", spinctl("jobs").stdout, re.M), "the review")

    def metric():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            return re.search(r'^spind_finding_wall_seconds.*"stuck".* (.*)', answer.read().decode(),
                             re.M)

    assert float(until(metric, "the metric")[1]) > 2
