"""What the benchmarks share: processes that end with a block, and intervals."""

import contextlib
import math
import os
import signal
import statistics
import subprocess
import time

from harness import OWN_NAMESPACE, REPOSITORY, Spinctl, children, cpu_seconds, memory_mb

BINARIES = REPOSITORY / "build/bin"
WORKLOADS = REPOSITORY / "build/workloads"
# Student's t for 95%, by degrees of freedom.
T95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 9: 2.26, 14: 2.14, 29: 2.05}


@contextlib.contextmanager
def running(*command, env=None, **options):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                          env={**os.environ, **(env or {})}, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def daemon(folder, scope, *flags, prefix=()):
    """With no scope, `prefix` has to give it a PID namespace of its own."""
    assert scope or prefix
    socket = folder / f"{time.monotonic_ns()}.sock"
    with running(*prefix, BINARIES / "spind", "--socket", socket, *flags,
                 *(["--scope-pid", scope] if scope else []), stderr=subprocess.PIPE) as process:
        while "[info] listening on" not in (line := process.stderr.readline()):
            assert "[warning]" in line, line
        spinctl = Spinctl(BINARIES, folder, socket)
        spinctl.daemon = process
        yield spinctl


class Node:
    """An unscoped daemon, as a service is, in a PID namespace where jobs can be started."""

    def __init__(self, spinctl, ending):
        self.spinctl, self.ending = spinctl, ending
        (self.pid,) = children(spinctl.daemon.pid)

    def enter(self):
        return ["nsenter", "--pid", "--mount", "--target", self.pid]

    def start(self, *command, **options):
        return self.ending.enter_context(running(*self.enter(), *command, **options))

    def watch(self, length):
        """The daemon's share of a core in %, and its peak memory."""
        start, used, peak = time.monotonic(), cpu_seconds(self.pid), 0
        while time.monotonic() < start + length:
            peak = max(peak, memory_mb(self.pid))
            time.sleep(0.1)
        return 100 * (cpu_seconds(self.pid) - used) / (time.monotonic() - start), peak


@contextlib.contextmanager
def node(folder, *flags):
    with daemon(folder, None, *flags, prefix=OWN_NAMESPACE) as spinctl:
        with contextlib.ExitStack() as ending:
            yield Node(spinctl, ending)


def interval(values, digits=3):
    """The mean, with its 95% confidence interval."""
    freedom = len(values) - 1
    half = T95[max(key for key in T95 if key <= freedom)] * statistics.stdev(values)
    return f"{statistics.mean(values):.{digits}f} ± {half / math.sqrt(len(values)):.{digits}f}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))
