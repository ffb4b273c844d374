"""Jobs give the same results when they are traced, and whatever becomes of the tracer."""

import os
import random
import re
import signal
import subprocess
import time

import pytest
from pytest import approx

from harness import (OPENBLAS, PYTHON, SETTLE, bpf_objects, children, cpu, execute,
                     readers_and, status_of, truths, until)
from runtimes import JOBS


def same_when_traced(spinctl, *command):
    """Returns the profile, and the output."""
    plain = execute(*command, check=False)
    traced = spinctl("run", "-o", spinctl.folder / "p", "--", *command, check=False, env=SETTLE)
    assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout), traced.stderr
    assert plain.returncode >= 0
    return spinctl.json("report", spinctl.folder / "p"), plain.stdout


def dgemm_calls(profile):
    return sum(call["count"] for call in profile["calls"] if call["routine"] == "dgemm")


@pytest.mark.needs("calls")
@pytest.mark.parametrize("program, way, result", [
    pytest.param("escapes", "throw", "150 escapes, sum 300", marks=pytest.mark.core),
    ("escapes", "jump", "150 escapes, sum 300"),
    pytest.param("escapes", "seccomp", "0 escapes, sum 600", marks=pytest.mark.core),
    ("escapes_static", "throw", "150 escapes, sum 300"),
])
def test_exceptions_longjmp_and_seccomp_around_blas(spinctl, workloads, program, way, result):
    profile, output = same_when_traced(spinctl, workloads / program, way)
    assert output.strip() == result and dgemm_calls(profile) == 300


def test_a_forking_pool(spinctl):
    profile, output = same_when_traced(spinctl, PYTHON, "-c", """
import multiprocessing, numpy, time
def task(seed):
    a = numpy.random.default_rng(seed).integers(9, size=(200, 200)).astype(float)
    time.sleep(0.2)
    return sum((a @ (a + i)).sum() for i in range(5))
first = task(99)
with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
    print(first, pool.map(task, range(9), 1))""")
    assert output.count(",") == 8 and dgemm_calls(profile) == 50


@pytest.mark.core
def test_a_32_bit_program(spinctl, workloads):
    profile, _ = same_when_traced(spinctl, workloads / "narrow")
    assert profile["processes"][0]["exit_status"] > 0
    assert profile["blocked"]["sleep_s"] == approx(0.5, abs=0.05)
    assert profile["sampling"]["unclassified_s"] > 0.8 * cpu(profile)


def start_caller(start, *prefix, pause=0.002):
    return start(*prefix, PYTHON, JOBS / "caller.py", OPENBLAS, pause, stderr=subprocess.DEVNULL,
                 env={"OPENBLAS_NUM_THREADS": "1"})


def entry_of(job):
    print(file=job.stdin, flush=True)
    return job.stdout.readline().strip()


GDB = ["gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


def test_a_debugger_that_starts_the_job_stops_at_a_routines_first_instruction(spinctl, workloads):
    done = spinctl("run", "--", *GDB, "-ex", "break main", "-ex", "run throw", "-ex",
                   "shell sleep 0.5", "-ex", "break *dgemm_", "-ex", "continue", "-ex", "delete",
                   "-ex", "continue", workloads / "escapes")
    assert "Breakpoint 2, " in done.stdout and "150 escapes, sum 300" in done.stdout
    assert "a debugger" in " ".join(done.stderr.split())


@pytest.mark.brisk
def test_a_debugger_that_attaches_has_the_job_to_itself(daemon, start):
    job, sibling = start_caller(start), start_caller(start)
    until(lambda: entry_of(job) == entry_of(sibling) == "probed", "the probes")
    done = execute("timeout", 20, *GDB, "-p", job.pid, "-ex", "break *dgemm_", "-ex", "continue",
                   "-ex", "stepi 20", "-ex", "continue")
    assert done.stdout.count("Breakpoint 1, ") == 2
    until(lambda: entry_of(job) == "probed", "the probes to come back")
    assert "a debugger" in " ".join(daemon("calls", "--pid", job.pid).stdout.split())
    daemon("record", "--pid", job.pid, "--duration", "0.5s", "-o", daemon.folder / "p")
    later = daemon("calls", daemon.folder / "p").stdout
    assert "dgemm" in later and "debugger" not in later
    assert job.communicate("") and job.returncode == 0


def bpf_ids_in_use():
    return {(kind, int(number)) for kind in ("map", "prog", "link") for number in
            re.findall(r"^(\d+):", execute("bpftool", kind, "show").stdout, re.M)}


def bpf_ids_of(pid):
    return {(kind, int(one[f"{kind}_id"])) for one in bpf_objects(pid)
            for kind in ("map", "prog", "link") if f"{kind}_id" in one}


def test_a_daemon_that_is_killed_at_any_moment_leaves_nothing(start, binaries, folder):
    job = start_caller(start, pause=0)
    moments = random.Random(1)
    seen = set()
    for delay in [moments.uniform(0, 0.8) for _ in range(8)] + [None]:
        daemon = start(binaries / "spind", "--socket", folder / "s", "--scope-pid", job.pid,
                       stderr=subprocess.DEVNULL)
        if delay is None:
            until(lambda: entry_of(job) == "probed", "the probes")
        time.sleep(delay or 0)
        daemon.send_signal(signal.SIGSTOP)
        helpers, held = readers_and(daemon.pid), bpf_ids_of(daemon.pid)
        daemon.kill()
        assert daemon.wait() == -signal.SIGKILL
        until(lambda: not any(map(status_of, helpers))
              and not held & bpf_ids_in_use(), "a clean end")
        assert entry_of(job) == "clean" and not (folder / "s").exists()
        seen |= held
    assert len(seen) > 100
    assert job.communicate("") and job.returncode == 0


def test_a_client_that_is_killed_at_any_moment_leaves_only_its_job(spinctl, start):
    moments = random.Random(2)
    released = 0
    for delay in [moments.uniform(0, 0.6) for _ in range(6)] + [None]:
        client = start_caller(start, *spinctl.command, "run", "--")
        if delay is None:
            until(lambda: entry_of(client) == "probed", "the probes")
        time.sleep(delay or 0)
        client.send_signal(signal.SIGSTOP)
        started = children(client.pid)
        client.kill()

        def alive():
            return [name for pid in started for name in status_of(pid).get("Name", [])]
        until(lambda: alive() in ([], ["python3"]), "the private daemon to end")
        if alive():
            assert entry_of(client) == "clean"
            released += 1
        client.communicate("")
    assert released >= 1


@pytest.mark.core
@pytest.mark.needs("calls")
def test_two_daemons_count_the_same_job(start_daemon, start, workloads):
    first, second = start_daemon(), start_daemon()
    job = start(workloads / "blas", "paced", OPENBLAS, 50, 100, 0.01,
                env={"SETTLE": str(2 * float(SETTLE["SETTLE"]))})
    told = truths(job.communicate("\n")[0])
    profiles = [one.json("report", "--pid", job.pid) for one in (first, second)]
    assert [dgemm_calls(one) for one in profiles] == [told[-2]["count"]] * 2
    assert profiles[0]["wall_s"] == approx(profiles[1]["wall_s"], abs=0.01)
    assert cpu(profiles[0]) == approx(cpu(profiles[1]), rel=0.1)
    first.daemon.kill()
    assert dgemm_calls(second.profile(workloads / "escapes", "jump", env=SETTLE)[0]) == 300


@pytest.mark.brisk
def test_the_daemon_keeps_its_hands_off_and_seldom_reads_maps(start, start_daemon, folder):
    """The job is a JIT, with thousands of mappings and ever more."""
    job = start(PYTHON, "-c", """
import mmap, select
def new(i): return mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC * (i % 2))
kept = [new(i) for i in range(20000)]
print(flush=True)
while not select.select([0], [], [], 0.001)[0]: new(1), sum(range(100_000))""")
    job.stdout.readline()
    began = time.monotonic()
    daemon = start_daemon(scope=job.pid, prefix=[
        "env", "ASAN_OPTIONS=detect_leaks=0",  # which needs ptrace for itself
        "strace", "-f", "-qq", "--seccomp-bpf", "-o", folder / "log", "-e", "signal=none", "-e",
        "trace=open,openat,openat2,ptrace,kill,tkill,pidfd_send_signal,process_vm_writev"])
    time.sleep(3)
    assert daemon.json("report", "--pid", job.pid)["sampling"]["samples"] > 0
    os.kill(children(daemon.daemon.pid)[0], signal.SIGTERM)
    daemon.daemon.wait()
    log = (folder / "log").read_text()
    # It reads them to find new code and to find unmapped files, each every four or five seconds.
    rounds = 1 + (time.monotonic() - began) // 4
    assert 1 <= log.count(f'/proc/{job.pid}/maps"') <= 2 * rounds
    assert not re.search(rf'smaps|/mem"|ptrace\(|process_vm_writev|kill\({job.pid},', log)
