"""Long runs. They fail unless the daemon's memory and descriptors level off."""

import os
import random
import statistics
import time

from bench import WORKLOADS, daemon, heading, node, row, running
from harness import NOBODY, OPENBLAS, PYTHON, as_user, execute, memory_mb, status_of

QUARTER_S = 300
# Each loads a library and runs code that the daemon has never seen.
NEW_CODE = """
import ctypes, numpy, os, shutil, tempfile, time
with tempfile.TemporaryDirectory() as folder:
    ctypes.CDLL(shutil.copy("/usr/lib/x86_64-linux-gnu/blas/libblas.so.3", folder))
    name = "f" + os.urandom(8).hex()
    exec(f"def {name}(a): [a @ a for _ in range(9000)]; time.sleep(0.05)\\n{name}(numpy.eye(9))")"""

LIGHT_JOB = """
import numpy, subprocess, time
a = numpy.ones((200, 200))
while True:
    a @ a, subprocess.run("true"), time.sleep(0.5)"""


def light_soak(folder, rounds):
    """A light job, for long enough that the history holds its full hour."""
    heading("A light job", "Minutes", "The daemon's heap, MB")
    heaps = []
    with running(PYTHON, "-c", LIGHT_JOB, env={"OPENBLAS_NUM_THREADS": "1"}) as job:
        with daemon(folder, job.pid) as spinctl:
            for minutes in range(5, 85, 5):
                readings = []
                for _ in range(10):
                    time.sleep(30)
                    assert spinctl.json("report", "--pid", job.pid)["calls"]
                    readings.append(int(status_of(spinctl.daemon.pid)["RssAnon"][0]) / 1024)
                heaps.append(statistics.median(readings))
                row(minutes, f"{heaps[-1]:.1f}")
    assert heaps[-1] < 1.05 * heaps[-4], "it is not flat"


def soak(folder, rounds):
    """Twenty minutes of processes that come and go."""
    heading("Soak", "Minutes", "Commands", "The daemon's heap, MB", "With readers and maps",
            "Descriptors", "Lost")
    choices = random.Random(1)
    quarters = []
    with node(folder) as here:
        commands = [[PYTHON, "-c", NEW_CODE], [*as_user(NOBODY), PYTHON, "-c", NEW_CODE],
                    [WORKLOADS / "lives", "swarm", 400],
                    ["sh", "-c", "for i in $(seq 20); do ls / | sort; done"],
                    [*here.spinctl.command, "run", "--", WORKLOADS / "blas", "mixed", OPENBLAS],
                    [*here.spinctl.command, "top", "--once"]]
        for quarter in range(4):
            end, readings = time.monotonic() + QUARTER_S, []
            while time.monotonic() < end:
                execute(*here.enter(), *choices.choice(commands))
                time.sleep(0.3)
                readings.append((int(status_of(here.pid)["RssAnon"][0]) / 1024, memory_mb(here.pid),
                                 len(os.listdir(f"/proc/{here.pid}/fd"))))
            quarters.append([statistics.median(column) for column in zip(*readings)])
            row(f"{5 * quarter} to {5 * quarter + 5}", len(readings), *map(round, quarters[-1]),
                sum(here.spinctl.status()["lost"].values()))
    # The history and the store of stacks fill in the first half.
    for earlier, later in zip(quarters[2], quarters[3]):
        assert later < 1.05 * earlier, "it is not flat"
