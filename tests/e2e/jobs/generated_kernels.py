"""A runtime that compiles a kernel, loads it, deletes its files, runs it and unloads it."""

import _ctypes
import ctypes
import json
import pathlib
import subprocess
import sys
import tempfile
import time

SOURCE = """
double %s(long turns) {
  double x = 1;
  for (long i = 0; i < turns; ++i) x = x * 0.999 + 0.5;
  return x;
}"""


def load(name):
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        library = pathlib.Path(folder, "kernel.so")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library],  # compiles
                       input=SOURCE % name, text=True, check=True)
        return ctypes.CDLL(str(library))


for name, seconds in [("assemble", 0.4), ("solve", 0.8), ("project", 0.6)]:
    library = load(name)
    kernel = getattr(library, name)
    start = time.thread_time()
    while time.thread_time() < start + seconds:
        kernel(ctypes.c_long(2000000))
    print(json.dumps({"kernel": name, "seconds": time.thread_time() - start,
                      "address": ctypes.cast(kernel, ctypes.c_void_p).value}))
    _ctypes.dlclose(library._handle)
