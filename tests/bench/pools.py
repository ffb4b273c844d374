"""What probes cost a job of many processes, which call in bursts."""

import contextlib
import json

from bench import WORKLOADS, daemon, heading, interval, row, running
from harness import OPENBLAS, truths

# The routine, the workers, the seconds that they wait first, their bursts, and the calls in each.
CASES = [("dgemm_", 1, 0, 30, 1_000_000), ("dgemm_", 1, 0, 30, 10_000),
         ("dgemm_", 16, 0, 30, 10_000), ("dgemm_", 64, 0, 30, 10_000),
         ("dgemm_", 256, 0, 30, 10_000), ("dgemm_", 64, 1, 30, 10_000),
         ("dgemm_", 256, 1, 30, 10_000), ("dgemm_", 64, 0, 30, 100_000)]


def cpu_of(case, folder, traced):
    with running(WORKLOADS / "blas", "pool", OPENBLAS, *case,
                 env={"OPENBLAS_NUM_THREADS": "1"}) as job, contextlib.ExitStack() as ending:
        assert json.loads(job.stdout.readline())["ready"]
        spinctl = traced and ending.enter_context(daemon(folder, job.pid))
        told = truths(job.communicate("\n")[0])[-1]
        if traced:
            (call,) = spinctl.json("report", "--pid", job.pid)["calls"]
            assert call["estimated"] and call["counted"] > 0
        return told["cpu"]


def pools(folder, rounds):
    heading("Pools", "Processes", "Quiet start, s", "Calls in a burst", "Untraced CPU, s",
            "Added, s", "Traced, over untraced")
    for case in CASES:
        runs = [(cpu_of(case, folder, False), cpu_of(case, folder, True)) for _ in range(rounds)]
        row(case[1], case[2], f"{case[4]:,}", f"{runs[0][0]:.2f}",
            interval([traced - plain for plain, traced in runs], 2),
            interval([traced / plain for plain, traced in runs], 2))
