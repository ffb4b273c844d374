"""What hundreds of a scheduler's jobs cost the daemon, and Prometheus."""

import contextlib
import os
import time

import cluster
from bench import daemon, heading, interval, row, running
from harness import cpu_seconds, memory_mb, until
from sites import get

JOBS = 300


def timed(action, pid):
    """Milliseconds of wall time, and of the daemon's CPU time."""
    start, used = time.monotonic(), cpu_seconds(pid)
    action()
    return 1e3 * (time.monotonic() - start), 1e3 * (cpu_seconds(pid) - used)


def many_jobs(folder, rounds):
    heading("Many jobs", f"With {JOBS} sleeping jobs", "Wall, ms", "The daemon's CPU, ms")
    address = f"127.0.0.1:{cluster.free_port()}"
    url = f"http://{address}/metrics"
    with contextlib.ExitStack() as ending:
        def start(*command, **options):
            return ending.enter_context(running(*command, **options))

        top = cluster.hierarchy(2) or cluster.hierarchy(1)
        node = cluster.Node(top / f"spind-bench-{os.getpid()}", start, None)
        ending.callback(node.remove)
        spinctl = ending.enter_context(daemon(folder, os.getpid(), "--metrics", address,
                                              prefix=[*node.enter(""), "unshare", "--cgroup"]))
        for job in range(1, JOBS + 1):
            node.submit(job, "cat", env=cluster.slurm_says(job))
        until(lambda: sum(one["job"]["name"] == "solve" and bool(one["findings"])
                          for one in spinctl.jobs().values()) == JOBS, "all jobs' reviews")
        for name, action in [("A scrape", lambda: get(url)), ("`spinctl jobs`", spinctl.jobs)]:
            costs = [time.sleep(1) or timed(action, spinctl.daemon.pid) for _ in range(rounds)]
            row(name, *(interval(column, 0) for column in zip(*costs)))
        series = [line for line in get(url).splitlines() if not line.startswith("#")]
        of_jobs = sum("jobid=" in line and 'jobid="none"' not in line for line in series)
        print(f"\n{of_jobs / JOBS:.1f} series a job, {len(series) - of_jobs} others, and "
              f"{memory_mb(spinctl.daemon.pid):.0f} MB")
