"""Calls dgemm all the time. At each line of input it says whether the entry has a breakpoint."""

import ctypes
import select
import sys

blas = ctypes.CDLL(sys.argv[1])
size, one = ctypes.byref(ctypes.c_int(4)), ctypes.byref(ctypes.c_double(1))
a = (ctypes.c_double * 16)(*[0.5] * 16)
while True:
    c = (ctypes.c_double * 16)()
    blas.dgemm_(b"N", b"N", size, size, size, one, a, size, a, size, one, c, size)
    assert list(c) == [1] * 16
    if select.select([0], [], [], float(sys.argv[2]))[0]:
        if not sys.stdin.readline():
            break
        print("probed" if ctypes.string_at(blas.dgemm_, 1) == b"\xcc" else "clean", flush=True)
