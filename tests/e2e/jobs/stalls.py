"""stalls.py CASE [ARGUMENT]: the ways in which Python drivers commonly hang."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time


def full_pipe():
    child = subprocess.Popen(["sh", "-c", "exec yes 3>&1 >&2"], stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE)
    child.stdout.read()  # reads


def tile(number):
    if number == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def region(_):
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)


def in_pool(task, *items):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(task, items, 1)  # maps


def own_pipe():
    reader, writer = os.pipe()
    signal.signal(signal.SIGALRM, lambda *_: os.write(writer, b"."))
    signal.alarm(1000)
    os.read(reader, 1)


{"own-pipe": own_pipe,
 "full-pipe": full_pipe,
 "lost-worker": lambda: in_pool(tile, 0, 1, 2),
 "forked-team": lambda: (region(0), in_pool(region, 0, 1)),
 "sleeping-worker": lambda: in_pool(time.sleep, 1000)}[sys.argv[1]]()
