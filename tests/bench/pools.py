"""What probes cost a job of many processes, which call in bursts."""

import contextlib
import json

from bench import WORKLOADS, daemon, heading, interval, row, running
from harness import OPENBLAS, truths

# The routine, the workers, the seconds that they wait first, their bursts, and the calls in each.
CASES = [("dgemm_", 1, 0, 30, 1_000_000), ("dgemm_", 1, 0, 30, 10_000),
         ("dgemm_", 16, 0, 30, 10_000), ("dgemm_", 64, 0, 30, 10_000),
         ("dgemm_", 256, 0, 30, 10_000), ("dgemm_", 64, 1, 30, 10_000),
         ("dgemm_", 256, 1, 30, 10_000), ("dger_", 64, 1, 30, 10_000)]


def cpu_of(case, folder, flags):
    """The workers' CPU time, under a daemon with these flags. With None there is no daemon."""
    with running(WORKLOADS / "blas", "pool", OPENBLAS, *case,
                 env={"OPENBLAS_NUM_THREADS": "1"}) as job, contextlib.ExitStack() as ending:
        assert json.loads(job.stdout.readline())["ready"]
        spinctl = flags is not None and ending.enter_context(daemon(folder, job.pid, *flags))
        told = truths(job.communicate("\n")[0])[-1]
        if flags == ():
            (call,) = spinctl.json("report", "--pid", job.pid)["calls"]
            assert call["estimated"] and call["counted"] > 0
        return told["cpu"]


def pools(folder, rounds):
    heading("Pools", "Routine", "Processes", "Quiet start, s", "Calls in a burst", "CPU, s",
            "Traced, over untraced", "Traced with no probes")
    for case in CASES:
        runs = [[cpu_of(case, folder, flags) for flags in (None, (), ("--disable", "calls"))]
                for _ in range(rounds)]
        row(case[0][:-1], case[1], case[2], f"{case[4]:,}", f"{runs[0][0]:.2f}",
            *(interval([run[column] / run[0] for run in runs], 2) for column in (1, 2)))
