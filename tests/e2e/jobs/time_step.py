"""A loopy solver on PoCL, whose host time goes to waiting for kernels and to freeing buffers."""

import ctypes
import json
import os
import sys
import time

import loopy
import numpy
import pyopencl
import pyopencl.array

# The cost of freeing must not depend on the machine's huge pages, nor the kernel's on its cores.
PR_SET_THP_DISABLE = 41
ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = "2"

points = int(sys.argv[1])
queue = pyopencl.CommandQueue(pyopencl.Context(pyopencl.get_platforms()[0].get_devices()))
kernel = loopy.make_kernel(
    "{[i]: 0 <= i < n}", "out[i] = exp(-u[i]) + sqrt(u[i])", name="advance_field",
    lang_version=(2018, 2))
kernel = loopy.split_iname(kernel, "i", 128, outer_tag="g.0", inner_tag="l.0")
advance = kernel.executor(queue.context)
field = pyopencl.array.to_device(queue, numpy.linspace(0, 1, points))


def time_step():
    done, (out,) = advance(queue, u=field)
    done.wait()  # waits
    before = time.perf_counter()
    out.data.release()  # frees
    return time.perf_counter() - before


print(json.dumps({"freeing": sum(time_step() for _ in range(int(sys.argv[2])))}))
