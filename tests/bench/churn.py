"""What a tracer costs a job that does nothing but start threads, programs or libraries."""

import statistics

import surroundings
from bench import heading, interval, row
from harness import LIBRARIES
from slowdown import TURNS

WORK = {"Starting threads": ["threads"], "Running programs": ["programs"],
        "Loading a library": ["libraries", LIBRARIES / "libz.so.1"],
        "A barrier of 2,000 threads": ["crowd"]}
CONTENDERS = {"spind": surroundings.whole_node,
              "spinctl run, with that daemon": surroundings.recorded,
              "spinctl run, with a private one": surroundings.private_daemon,
              "perf, with no samples": surroundings.mapping_events}


def rate_under(contender, command, folder):
    """A daemon costs every process on the machine something, so the copies cannot take turns."""
    with contender(command, folder) as job:
        job.rate(0.2)
        return statistics.median(job.rate(0.1) for _ in range(5))


def churn(folder, rounds):
    heading("Churn", "Time, over untraced", "Untraced, µs", *CONTENDERS)
    for work, arguments in WORK.items():
        command = [TURNS, *arguments]
        ratios = {name: [] for name in CONTENDERS}
        for _ in range(rounds):
            plain = rate_under(surroundings.nothing, command, folder)
            for name, contender in CONTENDERS.items():
                ratios[name].append(plain / rate_under(contender, command, folder))
        row(work, f"{1e6 / plain:,.0f}", *(interval(one, 2) for one in ratios.values()))
