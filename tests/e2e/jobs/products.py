"""products.py SIZE COUNT PAUSE [PROCESSES]: matrix products with a pause after each."""

import multiprocessing
import os
import sys
import time

time.sleep(float(os.environ.get("SETTLE", 0)))  # until the daemon can read our frames
import numpy  # noqa: E402


def multiply(_=None):
    a, out = numpy.ones((size, size)), numpy.ones((size, size))
    b = a.copy()
    for _ in range(count):
        numpy.matmul(a, b, out=out)  # multiplies
        if pause >= 0.001:
            time.sleep(pause)
        elif pause:
            sum(range(int(pause * 1e8)))


size, count, pause = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
if len(sys.argv) > 4:
    with multiprocessing.get_context("fork").Pool(int(sys.argv[4])) as pool:
        pool.map(multiply, range(int(sys.argv[4])), 1)
else:
    multiply()
