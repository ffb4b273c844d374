"""ranks.py turns|tiny|bulk: an mpi4py job whose ranks say how long they were in MPI."""

import json
import os
import sys

from mpi4py import MPI

world, case = MPI.COMM_WORLD, sys.argv[1]
sent, sums = (memoryview(bytearray(os.urandom(16 << 20 if case == "bulk" else 8))).cast("q")
              for _ in range(2))


def compute(amount):
    return sum(range(amount))


waited = 0
for step in range({"turns": 60, "tiny": 250_000, "bulk": 100}[case]):
    if case == "turns":
        compute(1_000_000 if step % 2 == world.rank else 100_000)
    before = MPI.Wtime()
    if case == "tiny":
        world.allreduce(1.0)  # objects
    else:
        world.Allreduce(sent, sums)  # buffers
    waited += MPI.Wtime() - before
os.write(1, json.dumps({"mpi": waited}).encode() + b"\n")
