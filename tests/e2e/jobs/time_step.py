"""A loopy solver on PoCL, whose host time goes to waiting for kernels and to freeing buffers."""

import sys

import loopy
import numpy
import pyopencl
import pyopencl.array

points = int(sys.argv[1])
queue = pyopencl.CommandQueue(pyopencl.Context(pyopencl.get_platforms()[0].get_devices()))
kernel = loopy.make_kernel(
    "{[i]: 0 <= i < n}", "out[i] = sin(u[i]) * exp(-u[i]) + sqrt(u[i])", name="advance_field",
    lang_version=(2018, 2))
kernel = loopy.split_iname(kernel, "i", 128, outer_tag="g.0", inner_tag="l.0")
advance = kernel.executor(queue.context)
field = pyopencl.array.to_device(queue, numpy.linspace(0, 1, points))


def time_step():
    done, (out,) = advance(queue, u=field)
    done.wait()  # waits
    out.data.release()  # frees


for _ in range(int(sys.argv[2])):
    time_step()
