"""Slow single-threaded Python: loopy transforms a long kernel, and generates its code."""

import loopy
import numpy

loopy.set_caching_enabled(False)
STAGES = 14


def transform():
    steps = [f"<> t{n + 1} = t{n} * a[i, j] + b[i, {n}] * {n + 1}" for n in range(STAGES)]
    kernel = loopy.make_kernel(
        "{[i, j]: 0 <= i, j < 64}", ["<> t0 = a[i, j]", *steps, f"out[i, j] = t{STAGES}"],
        lang_version=(2018, 2), target=loopy.OpenCLTarget())
    kernel = loopy.add_and_infer_dtypes(kernel, {"a,b": numpy.float64})
    kernel = loopy.split_iname(kernel, "i", 16, outer_tag="g.0", inner_tag="l.1")
    kernel = loopy.split_iname(kernel, "j", 16, outer_tag="g.1", inner_tag="l.0")
    return loopy.generate_code_v2(kernel).device_code()


for _ in range(25):
    transform()
