"""ranks.py turns|tiny|bulk faulty|cured: an mpi4py job whose ranks time their calls."""

import json
import os
import sys

from mpi4py import MPI

world, case, cured = MPI.COMM_WORLD, sys.argv[1], sys.argv[2] == "cured"
size = 8 if case != "bulk" else 1 << 10 if cured else 16 << 20
sent, sums = (memoryview(bytearray(os.urandom(size))).cast("q") for _ in range(2))


def compute(amount):
    return sum(range(amount))


waited = 0
for step in range({"turns": 60, "tiny": 250 if cured else 250_000, "bulk": 100}[case]):
    if case == "turns":
        compute(1_100_000 if cured else 2_000_000 if step % 2 == world.rank else 200_000)
    before = MPI.Wtime()
    if case == "tiny":
        world.allreduce([1.0] * 1000 if cured else 1.0)  # objects
    else:
        world.Allreduce(sent, sums)  # buffers
    waited += MPI.Wtime() - before
os.write(1, json.dumps({"mpi": waited}).encode() + b"\n")
