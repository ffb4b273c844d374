"""Twenty minutes of processes that come and go. It fails unless memory and descriptors are flat."""

import os
import random
import statistics
import time

from bench import WORKLOADS, heading, node, row
from harness import NOBODY, OPENBLAS, PYTHON, as_user, execute, memory_mb, status_of

QUARTER_S = 300
# Each loads a library and runs code that the daemon has never seen.
NEW_CODE = """
import ctypes, numpy, os, shutil, tempfile, time
with tempfile.TemporaryDirectory() as folder:
    ctypes.CDLL(shutil.copy("/usr/lib/x86_64-linux-gnu/blas/libblas.so.3", folder))
    name = "f" + os.urandom(8).hex()
    exec(f"def {name}(a): [a @ a for _ in range(9000)]; time.sleep(0.05)\\n{name}(numpy.eye(9))")"""


def soak(folder, rounds):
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
