"""How much slower a job runs under each tracer. docs/cost.md has the methods."""

import contextlib
import json
import shutil
import statistics
import subprocess
import tempfile
import time

import tracers
from bench import WORKLOADS, heading, interval, row, running
from harness import OPENBLAS, PYTHON, REPOSITORY, seconds

ONE_CORE = ["taskset", "-c", "0"]
TURNS = WORKLOADS / "turns"
DGEMM = [TURNS, "dgemm", OPENBLAS, 600, 1]
LOOP = [*ONE_CORE, PYTHON, REPOSITORY / "tests/bench/loop.py"]
# Or else a copy's idle pool would spin in the other's turn.
ENVIRONMENT = {"OPENBLAS_THREAD_TIMEOUT": "20", "GOMP_SPINCOUNT": "20000"}
WARM_UP_S = 1.5


class Job:
    def __init__(self, process, library):
        self.process, self.pid, self.library, self.work = process, process.pid, library, 0
        process.stdout.readline()

    def begin(self, length):
        print(length, file=self.process.stdin, flush=True)

    def end(self):
        done = json.loads(self.process.stdout.readline())
        self.work += done["work"]
        return done

    def rate(self, length):
        self.begin(length)
        done = self.end()
        return done["work"] / done["wall"]


@contextlib.contextmanager
def started(command):
    """Each copy gets its own copy of OpenBLAS, since bpftrace probes a file in every process."""
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        words = [shutil.copy(word, library.name) if word == OPENBLAS else word for word in command]
        with running(*words, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as process:
            yield Job(process, library.name)


def at_once(plain, traced):
    """Both share one core, so whatever slows the machine slows both."""
    for length in (WARM_UP_S, 3):
        plain.begin(length), traced.begin(length)
        rates = [done["work"] / done["cpu"] for done in (plain.end(), traced.end())]
    return rates[0] / rates[1]


def in_turns(plain, traced):
    """For jobs that need every core, and tracers that stop the job."""
    traced.rate(0.5), plain.rate(0.1)
    ratios = []
    for turn in range(24):
        rates = {job: job.rate(0.05) for job in (plain, traced)[::1 if turn % 2 else -1]}
        ratios.append(rates[plain] / rates[traced])
    return statistics.median(ratios)


def pair(command, method, tracer, folder, number):
    with started(command) as first, started(command) as second:
        plain, traced = (first, second) if number % 2 else (second, first)
        with tracer(traced, folder):
            return method(plain, traced), traced


def compare(work, command, method, contenders, folder, rounds):
    """Returns the jobs that the first contender traced."""
    contenders = {"nothing": tracers.nothing, **contenders}
    results = {name: [] for name in contenders}
    for number in range(rounds):
        for name, tracer in contenders.items():
            results[name].append(pair(command, method, tracer, folder, number))
    for name, pairs in results.items():
        row(work, method.__name__.replace("_", " "), name, interval([one[0] for one in pairs]))
    return [job for _, job in list(results.values())[1]]


def title(text):
    heading(text, "Work", "Copies run", "Traced by", "Time, over the untraced copy's")


def threaded(folder, rounds):
    title("Threaded work")
    contenders = {"spind": tracers.spind, "perf, DWARF, 99 Hz": tracers.perf(99)}
    compare("600x600 dgemm", DGEMM, in_turns, contenders, folder, rounds)
    compare("OpenMP barriers", [TURNS, "barriers"], in_turns, contenders, folder, rounds)


def python(folder, rounds):
    title("Python")
    for job in compare("Python loop", LOOP, at_once, {"spind": tracers.spind}, folder, rounds):
        assert seconds(job.stacks, "_start", "descend", "descend") > 1
    compare("Python loop", LOOP, in_turns, {"py-spy --native": tracers.py_spy}, folder, rounds)


def tiny_calls(folder, rounds):
    title("Tiny calls")
    command = [*ONE_CORE, TURNS, "dgemm", OPENBLAS]
    compare("8x8 dgemm", [*command, 8, 1000], at_once,
            {"spind": tracers.spind, "bpftrace": tracers.bpftrace}, folder, rounds)
    heading("Estimated counts", "Work", "Calls in its inner loop", "Over the true count",
            "Given as a lower bound")
    for size, inner in [(8, 100), (8, 10000), (40, 10000), (64, 10000)]:
        ratios, bounds = [], 0
        for _ in range(rounds):
            with started([*command, size, inner]) as job, tracers.spind(job, folder):
                time.sleep(0.3), job.rate(0.3), job.rate(4)
            (call,) = job.profile["calls"]
            ratios.append(call["count"] / job.work)
            bounds += call["lower_bound"]
        row(f"{size}x{size} dgemm", f"{inner:,}", interval(ratios, 2), f"{bounds} of {rounds}")


def recordings(folder, rounds):
    title("Recordings")
    contenders = {"spinctl run": tracers.recording, "perf, DWARF, 999 Hz": tracers.perf(999)}
    compare("600x600 dgemm", DGEMM, in_turns, contenders, folder, rounds)
    compare("Python loop", LOOP, in_turns, contenders, folder, rounds)


def interrupts(folder, rounds):
    heading("Interrupts", "A loop that reads the clock, traced by", "Time in interrupts, %")
    contenders = {"nothing": tracers.nothing, "spind": tracers.spind,
                  "spinctl run": tracers.recording}
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, tracer in contenders.items():
            with started([*ONE_CORE, TURNS, "gaps"]) as job, tracer(job, folder):
                job.rate(0.3)
                results[name].append(100 * (1 - job.rate(1) / 1e9))
    for name, shares in results.items():
        row(name, interval(shares, 2))
