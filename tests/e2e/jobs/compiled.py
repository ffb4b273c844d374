"""compiled.py numba|xla: runs a kernel that is compiled into memory, and times it."""

import json
import sys
import time

import numpy

if sys.argv[1] == "numba":
    import numba

    @numba.njit
    def smooth(cells):
        for _ in range(200):
            for i in range(1, len(cells)):
                cells[i] = 0.5 * (cells[i] + cells[i - 1]) + 1
        return cells

    cells = smooth(numpy.ones(10_000))
else:
    import jax

    compiled = jax.jit(lambda cells: jax.numpy.tanh(cells) * 0.5 + jax.numpy.exp(-cells))

    def smooth(cells):
        return compiled(cells).block_until_ready()

    cells = smooth(numpy.ones(10_000_000, "f4"))

start = time.process_time()
while time.process_time() < start + 1.5:
    cells = smooth(cells)  # runs it
print(json.dumps({"cpu": time.process_time() - start}))
