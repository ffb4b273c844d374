"""What the daemon itself takes: time to start and to answer, memory and CPU, and how they grow."""

import subprocess
import time

from bench import BINARIES, WORKLOADS, heading, interval, node, row
from harness import OPENBLAS, PYTHON, SETTLE, execute, threads, truths
from runtimes import JOBS

TRAINING = """
import sys, time, torch
layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Flatten(),
          torch.nn.Linear(16 * 30 * 30, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)]
model = torch.nn.Sequential(*layers)
steps = torch.optim.Adam(model.parameters())
images, labels = torch.rand(32, 3, 32, 32), torch.randint(10, (32,))
print(flush=True)
while True:
    steps.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    steps.step()"""
RANK = """
import numpy, time
a = numpy.ones((100, 100))
print(flush=True)
while True: a @ a; time.sleep(0.5)"""


def delays(folder, rounds):
    def timed(*command):
        start = time.monotonic()
        execute(*command)
        return time.monotonic() - start

    def after_exit(*tracer):
        script = "import os, time, torch; print(time.monotonic(), flush=True); os._exit(0)"
        done = execute(*tracer, PYTHON, "-c", script)
        return time.monotonic() - float(done.stdout.split()[0]), done

    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf",
            "-o", folder / "perf.data", "--"]
    results = [[], [], [], []]
    for _ in range(rounds):
        results[0].append(timed(BINARIES / "spinctl", "run", "--", "true"))
        results[1].append(timed(*perf, "true"))
        delay, done = after_exit(BINARIES / "spinctl", "run", "--")
        assert "import: torch" in done.stderr
        results[2].append(delay)
        results[3].append(after_exit(*perf)[0] + timed(
            "perf", "report", "--stdio", "--no-inline", "-i", folder / "perf.data"))
    heading("Delays", "Seconds", "spinctl run", "perf record, with DWARF")
    row("Running `true`", *(interval(one, 2) for one in results[:2]))
    row("From the exit of `import torch` to the report", *(interval(one, 2) for one in results[2:]))


def files(folder, rounds):
    heading("Files", "The job lets go of", "Until its file system can be unmounted, s", "Worst")
    for name, case, *arguments in [
            ("A program that it ran", "copies", 1, WORKLOADS / "spin", "pause", 0.3),
            ("A probed library that it unloaded", "blas", OPENBLAS, 1),
            ("The same, loaded and unloaded twice", "blas", OPENBLAS, 2),
            ("500 libraries, one after another", "kernels", 500)]:
        busy = [truths(execute(BINARIES / "spinctl", "run", "--", "unshare", "--mount", PYTHON,
                               JOBS / "files.py", case, folder, *arguments,
                               env=SETTLE).stdout)[0]["busy_s"] for _ in range(rounds)]
        row(name, interval(busy, 2), f"{max(busy):.2f}")


def own_use(folder, rounds):
    heading("The daemon's own use", "On the node", "Busy cores", "CPU, % of one core",
            "Peak memory, MB")
    turns = [WORKLOADS / "turns", "dgemm", OPENBLAS, 600, 1]
    for name, cores, settling, command in [
            ("100 sleeping processes", 0, 20,
             ["sh", "-c", "for i in $(seq 100); do sleep 999 & done; echo; wait"]),
            ("Threaded dgemm", 2, 10, ["sh", "-c", 'echo 999 | "$@"', "sh", *turns]),
            ("PyTorch, training a small network", 2, 30, [PYTHON, "-c", TRAINING])]:
        with node(folder) as here:
            here.start(*command, env={"OMP_NUM_THREADS": "2"})
            peak = here.watch(settling)[1]
            windows = [here.watch(5) for _ in range(rounds)]
            assert here.spinctl.status()["stacks_in_kernel"] > 20 * cores * rounds
            row(name, cores, interval([share for share, _ in windows], 2),
                round(max(peak, *(memory for _, memory in windows))))


def scaling(folder, rounds):
    heading("Scaling", "On the node", "CPU, % of one core", "Peak memory, MB", "A report, s")

    def measure(name, here, at_least):
        peak = here.watch(12)[1]
        windows = [here.watch(5) for _ in range(max(2, rounds // 2))]
        start = time.monotonic()
        here.spinctl("top", "--once")
        took = time.monotonic() - start
        profile = here.spinctl.json("top", "--once")
        assert len(threads(profile)) >= at_least and not any(profile["lost"].values())
        row(name, interval([share for share, _ in windows], 2),
            round(max(peak, *(memory for _, memory in windows))), f"{took:.2f}")

    for count in (1000, 10000):
        with node(folder) as here:
            here.start(WORKLOADS / "crowd", "threads", count).stdout.readline()
            measure(f"{count:,} threads", here, count)
    for count in (50, 200):
        with node(folder) as here:
            for _ in range(count // 2):
                ranks = [here.start(PYTHON, "-c", RANK, env={"OPENBLAS_NUM_THREADS": "1"},
                                    stderr=subprocess.DEVNULL) for _ in range(2)]
                [rank.stdout.readline() for rank in ranks]
            measure(f"{count} NumPy processes", here, count)
