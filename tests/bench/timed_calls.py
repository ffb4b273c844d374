"""What `--time` costs a job, and how near its figures are to the job's own."""

import os

from bench import WORKLOADS, daemon, heading, interval, row
from harness import execute, truths


def timed_calls(folder, rounds):
    heading("Timed functions", "Calls", "Timed over only recorded", "Total over the job's own",
            "Count over the true one")
    for title, copies, name, count, each in (
            ("1 ms each", 1, "Finish", 2000, 0.001), ("100 µs each", 1, "Finish", 40_000, 0.0001),
            ("a few ns each", 1, "Choose", 40_000_000, 0),
            ("a few ns each, in 200 processes", 200, "Choose", 400_000, 0)):
        job = [WORKLOADS / "timed", name, count, each]
        if copies > 1:
            job = ["sh", "-c", f'for i in $(seq {copies}); do "$@" & done; wait', "-", *job]
        runs = []
        with daemon(folder, os.getpid()) as spinctl:
            for _ in range(rounds):
                plain, _ = spinctl.profile(*job)
                told = truths(execute(*spinctl.command, "run", "-o", spinctl.saved, "--time", name,
                                      "--", *job).stdout)
                profile = spinctl.json("report", spinctl.saved)
                (timed,) = profile["timed"]
                runs.append((profile["wall_s"] / plain["wall_s"],
                             timed["seconds"] / sum(one["seconds"] for one in told),
                             timed["count"] / count / copies))
        figures = [interval(column) for column in zip(*runs)]
        row(title, *(figures if each else [figures[0], "", "a lower bound"]))
