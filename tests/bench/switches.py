"""What a tracer adds to a switch."""

import statistics

import surroundings
from bench import heading, interval, row
from slowdown import ONE_CORE, TURNS, started

PING_PONG = [*ONE_CORE, TURNS, "ping-pong"]


def time_of_switch(contender, folder):
    """In µs; and over the time of a loop with no switch, which stands for the machine's speed."""
    with started([*ONE_CORE, TURNS, "alone"]) as alone, contender(PING_PONG, folder) as job:
        job.rate(0.3)
        rates = [(job.rate(0.003), alone.rate(0.002)) for _ in range(150)]
    return (statistics.median(1e6 / own for own, _ in rates),
            statistics.median(other / own for own, other in rates))


def switches(folder, rounds):
    heading("Switches", "Pipe ping-pong on one core, traced by", "Time, over untraced",
            "Added to a switch, µs")
    contenders = {"nothing": surroundings.nothing, "spind": surroundings.whole_node,
                  "spind, with the fallbacks for 5.10": surroundings.old_kernel,
                  "spind, which does not see the job": surroundings.out_of_sight,
                  "spinctl run, with that daemon": surroundings.recorded,
                  "spind --scope-pid": surroundings.scoped,
                  "perf, with no samples": surroundings.mapping_events,
                  "offcputime": surroundings.offcputime}
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            microseconds, off = time_of_switch(surroundings.nothing, folder)
            ratio = time_of_switch(contender, folder)[1] / off
            results[name].append((ratio, microseconds * (ratio - 1)))
    for name, costs in results.items():
        row(name, *(interval(column, 2) for column in zip(*costs)))
