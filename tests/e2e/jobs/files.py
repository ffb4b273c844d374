"""files.py CASE FOLDER [ARGUMENT...]: uses code on a small file system, and then wants it back.

It mounts that file system on FOLDER, so run it in a mount namespace of its own.
"""

import _ctypes
import ctypes
import json
import os
import pathlib
import shutil
import subprocess
import sys
import time

libc = ctypes.CDLL(None)
folder = pathlib.Path(sys.argv[2])
KERNEL = """
__attribute__((noipa)) static double kernel_00000(long turns) {
  double x = 1;
  for (long i = 0; i < turns; ++i) x = x * 0.999 + 0.5;
  return x;
}
double run(long turns) { return kernel_00000(turns); }"""


def copies(count, program, *arguments):
    """Copies a program, pads it to 10 MB, runs it and deletes it."""
    for _ in range(int(count)):
        (folder / "job").write_bytes(pathlib.Path(program).read_bytes().ljust(10 << 20, b"x"))
        (folder / "job").chmod(0o755)
        subprocess.run([folder / "job", *arguments], check=True, stdout=subprocess.DEVNULL)
        (folder / "job").unlink()


def blas(path, loads):
    """Loads a BLAS, waits until it is probed, makes ten calls and unloads it."""
    copy = shutil.copy(path, folder / "blas.so")
    size, one = ctypes.byref(ctypes.c_int(1)), ctypes.byref(ctypes.c_double(1))
    for load in range(int(loads)):
        time.sleep(1 if load else 0)
        library = ctypes.CDLL(str(copy))
        while ctypes.string_at(library.dgemm_, 1) != b"\xcc":
            time.sleep(0.01)
        time.sleep(float(os.environ["SETTLE"]))
        for _ in range(10):
            library.dgemm_(b"N", b"N", size, size, size, one, one, size, one, size, one, one, size)
        _ctypes.dlclose(library._handle)


def forked(path):
    """Unloads a library and forks at once. The child lives until we end."""
    library = ctypes.CDLL(str(shutil.copy(path, folder)))
    time.sleep(0.5)
    ours, theirs = os.pipe()[::-1]
    _ctypes.dlclose(library._handle)
    if os.fork() == 0:
        os.close(ours)
        os.read(theirs, 1)
        os._exit(0)


def kernels(count):
    """Writes, loads, deletes, runs and unloads one library after another. The last runs long."""
    image = folder / "kernel.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", image], input=KERNEL,
                   text=True, check=True)
    template = image.read_bytes()
    for left in reversed(range(int(count))):
        image.write_bytes(template.replace(b"kernel_00000", b"kernel_%05d" % left))
        library = ctypes.CDLL(str(image))
        image.unlink()
        library.run(ctypes.c_long(500_000 if left else 200_000_000))
        _ctypes.dlclose(library._handle)


assert libc.mount(b"small", bytes(folder), b"tmpfs", ctypes.c_ulong(0), b"size=64m") == 0
globals()[sys.argv[1]](*sys.argv[3:])
done = time.monotonic()
while libc.umount(bytes(folder)) != 0:
    assert time.monotonic() < done + float(os.environ.get("PATIENCE", 5)), "the mount stays busy"
    time.sleep(0.005)
print(json.dumps({"busy_s": time.monotonic() - done}))
