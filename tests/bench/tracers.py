"""Each traces one process for the length of a block, and then proves that it collected data."""

import contextlib
import re
import signal
import subprocess
import time

from bench import daemon, running
from harness import conda, execute, threads, until

# The peers look for tracefs, which only they get to see.
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c",
                'mount -t tracefs none /sys/kernel/tracing && exec "$@"', "sh"]


def interrupt(process):
    process.send_signal(signal.SIGINT)
    return process.communicate()[0]


@contextlib.contextmanager
def nothing(job, folder):
    yield


def check(profile, job):
    assert profile["sampling"]["samples"] > 20 and len(threads(profile)) >= 1
    assert profile["sampling"]["rooted_s"] > 0.9 * profile["time"]["work_s"]
    job.profile = profile


@contextlib.contextmanager
def spind(job, folder):
    with daemon(folder, job.pid) as spinctl:
        yield
        check(spinctl.json("report", "--pid", job.pid), job)
        job.stacks = spinctl.folded("--pid", job.pid)


@contextlib.contextmanager
def recording(job, folder):
    """As under `spinctl run`."""
    with daemon(folder, job.pid) as spinctl, running(
            *spinctl.command, "record", "--pid", job.pid, "--duration", "1h", "-o", folder / "p",
            stderr=subprocess.PIPE) as recorder:
        recorder.stderr.readline()
        yield
        interrupt(recorder)
        check(spinctl.json("report", folder / "p"), job)


def perf(rate):
    @contextlib.contextmanager
    def trace(job, folder):
        data = folder / "perf.data"
        with running("perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", rate, "-o", data,
                     "--call-graph", "dwarf", "-p", job.pid) as process:
            until(data.exists, "perf")
            yield
            interrupt(process)
        counts = execute("perf", "report", "--stats", "-i", data).stdout
        assert int(re.search(r"SAMPLE events: *(\d+)", counts)[1]) > 20
        data.unlink()
    return trace


@contextlib.contextmanager
def py_spy(job, folder):
    with running(conda("stories", "bin/py-spy"), "record", "--native", "--format", "raw",
                 "-o", folder / "spy", "--pid", job.pid) as process:
        process.stdout.readline()
        yield
        interrupt(process)
    assert "descend" in (folder / "spy").read_text()


@contextlib.contextmanager
def bpftrace(job, folder):
    place = f"{job.library}:dgemm_ /pid == {job.pid}/"
    script = (f"uprobe:{place} {{ @start[tid] = nsecs; @calls = count() }}"
              f"uretprobe:{place} {{ @ns = hist(nsecs - @start[tid]) }}"
              'interval:ms:100 /!@told/ { @told = 1; printf("attached\\n") }')
    with running(*WITH_TRACEFS, "bpftrace", "-q", "-B", "line", "-p", job.pid, "-e",
                 script, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "attached\n"
        yield
        assert int(re.search(r"@calls: (\d+)", interrupt(process))[1]) > 1000


@contextlib.contextmanager
def offcputime(job, folder):
    """BCC's CO-RE build, since the Python one needs kprobes and the kernel's headers."""
    with running(*WITH_TRACEFS, "/usr/sbin/offcputime", "-p", job.pid,
                 stderr=subprocess.DEVNULL) as process:
        time.sleep(1)
        yield
        assert "schedule" in interrupt(process)
