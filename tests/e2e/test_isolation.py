"""One user's hung files and greedy calls do not hurt another user, or that user's other jobs."""

import pathlib
import shutil
import signal
import subprocess
import time

import pytest

from harness import (NOBODY, OPENBLAS, PYTHON, as_user, assert_healthy, cpu, seconds, status_of,
                     until)
from runtimes import JOBS


@pytest.fixture
def fuse(start, folder):
    """A FUSE server that shows `real` as `mount`. Its `enter` starts a command that sees it."""
    for name in ("real", "mount"):
        (folder / name).mkdir()
    (folder / "real").chmod(0o777)
    shutil.copy(OPENBLAS, folder / "real/blas.so")
    server = start("unshare", "--mount", "bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0",
                   folder / "real", folder / "mount")
    until(pathlib.Path(f"/proc/{server.pid}/root/{folder}/mount/blas.so").exists, "the mount")
    server.enter = ["nsenter", "--mount", "--target", server.pid]
    yield server
    server.send_signal(signal.SIGCONT)


def start_job_on_hung_library(start, workloads, folder, fuse, owner):
    job = start(*fuse.enter, *as_user(owner), workloads / "turns", "dgemm",
                folder / "mount/blas.so", 100, 1, env={"OPENBLAS_NUM_THREADS": "1"})
    job.stdin.write("0.1 1000\n"), job.stdin.flush()
    job.stdout.readline(), job.stdout.readline()
    fuse.send_signal(signal.SIGSTOP)
    return job


@pytest.mark.parametrize("owner, other", [(NOBODY, 0), (0, NOBODY)])
@pytest.mark.brisk
@pytest.mark.half_full
def test_a_library_on_a_hung_fuse_mount(start, start_daemon, workloads, folder, fuse, owner, other):
    job = start_job_on_hung_library(start, workloads, folder, fuse, owner)
    daemon = start_daemon()
    time.sleep(1)
    profile = daemon.json("report", "--pid", job.pid)
    assert cpu(profile) > 0.5 and profile["sampling"]["unclassified_s"] > 0.9 * cpu(profile)
    assert "could not be read" in daemon("report", "--pid", job.pid).stdout
    for user in (owner, other):
        assert_healthy(daemon, workloads, prefix=as_user(user))
        daemon.saved.unlink()
    daemon.daemon.terminate()
    assert daemon.daemon.wait(20) == 0 and status_of(job.pid)["State"][0] == "R"


@pytest.mark.brisk
@pytest.mark.full
def test_a_library_is_read_once_its_file_system_is_back(start, start_daemon, workloads, folder,
                                                        fuse):
    job = start_job_on_hung_library(start, workloads, folder, fuse, NOBODY)
    daemon = start_daemon()
    time.sleep(25)  # until the daemon has given up on it
    fuse.send_signal(signal.SIGCONT)

    def is_read():
        profile = daemon.json("report", "--pid", job.pid, "--since", "1s")
        return profile["sampling"]["unclassified_s"] < 0.1 * cpu(profile)
    until(is_read, "another try")


@pytest.mark.needs("parked-stacks", "wait-stacks", "user-stacks")
@pytest.mark.brisk
def test_memory_that_never_comes_in_holds_up_only_its_own_users_stacks(daemon, start, workloads,
                                                                       folder, fuse):
    stuck = start(*fuse.enter, *as_user(NOBODY), workloads / "paged_out", folder / "mount/stack")
    stuck.stdout.readline()
    fuse.send_signal(signal.SIGSTOP)
    assert seconds(daemon.folded("--pid", stuck.pid), "Wait", "pause") == 0
    sleeper = start("sleep", 1000)
    time.sleep(0.5)
    assert seconds(daemon.folded("--pid", sleeper.pid), "clock_nanosleep") > 0.4
    fuse.send_signal(signal.SIGCONT)
    until(lambda: seconds(daemon.folded("--pid", stuck.pid), "Wait", "pause"), "the late stack")


def test_one_users_endless_requests_end_no_other_users_calls(daemon, start, folder):
    sleeper = start("sleep", 1000)
    recorders = [start(*daemon.command, "record", "--pid", sleeper.pid, "--duration", "1h", "-o",
                       folder / f"{number}.spind", stderr=subprocess.PIPE) for number in range(4)]
    for recorder in recorders:
        recorder.stderr.readline()
    shutil.copy(JOBS / "greedy_client.py", folder)
    greedy = start(*as_user(NOBODY), PYTHON, folder / "greedy_client.py", daemon.socket)
    assert set(greedy.communicate()[0].split()) == {"RESOURCE_EXHAUSTED"}
    for recorder in recorders:
        assert recorder.poll() is None
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(60) == 0
