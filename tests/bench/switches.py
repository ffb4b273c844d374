"""What a tracer adds to a switch. Each contender is a block with a traced job of ping-pong."""

import contextlib
import os
import statistics

import tracers
from bench import daemon, heading, interval, node, row
from slowdown import ONE_CORE, TURNS, started

PING_PONG = [*ONE_CORE, TURNS, "ping-pong"]


def saw_switches(profile):
    return profile["counters"]["voluntary_switches"] > 10000


def nothing(folder):
    return started(PING_PONG)


@contextlib.contextmanager
def whole_node(folder):
    with node(folder) as here, started([*here.enter(), *PING_PONG]) as job:
        yield job
        assert saw_switches(here.spinctl.json("top", "--once"))


@contextlib.contextmanager
def out_of_sight(folder):
    with node(folder) as here, started(PING_PONG) as job:
        yield job
        assert not saw_switches(here.spinctl.json("top", "--once"))


@contextlib.contextmanager
def recorded(folder):
    with node(folder) as here, started([*here.enter(), *here.spinctl.command, "run", "-o",
                                        folder / "p", "--", *PING_PONG]) as job:
        yield job
        job.process.communicate("")
        assert saw_switches(here.spinctl.json("report", folder / "p"))


@contextlib.contextmanager
def scoped(folder):
    with daemon(folder, os.getpid()) as spinctl, started(PING_PONG) as job:
        yield job
        assert saw_switches(spinctl.json("report", "--pid", job.pid))


@contextlib.contextmanager
def offcputime(folder):
    with started(PING_PONG) as job, tracers.offcputime(job, folder):
        yield job


def time_of_switch(contender, folder):
    """In µs; and over the time of a loop with no switch, which stands for the machine's speed."""
    with started([*ONE_CORE, TURNS, "alone"]) as alone, contender(folder) as job:
        job.rate(0.3)
        rates = [(job.rate(0.003), alone.rate(0.002)) for _ in range(150)]
    return (statistics.median(1e6 / own for own, _ in rates),
            statistics.median(other / own for own, other in rates))


def switches(folder, rounds):
    heading("Switches", "Pipe ping-pong on one core, traced by", "Time, over untraced",
            "Added to a switch, µs")
    contenders = {"nothing": nothing, "spind": whole_node,
                  "spind, which does not see the job": out_of_sight,
                  "spinctl run, with that daemon": recorded, "spind --scope-pid": scoped,
                  "offcputime": offcputime}
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            microseconds, off = time_of_switch(nothing, folder)
            ratio = time_of_switch(contender, folder)[1] / off
            results[name].append((ratio, microseconds * (ratio - 1)))
    for name, costs in results.items():
        row(name, *(interval(column, 2) for column in zip(*costs)))
