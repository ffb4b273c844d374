"""contenders.py python|hashing: two threads, in code that holds the GIL or that releases it."""

import hashlib
import sys
import threading


def count_up():
    total = 0
    for i in range(40_000_000):
        total += i


def hashing():
    block = bytes(8 << 20)
    for _ in range(60):
        hashlib.md5(block)


threads = [threading.Thread(target=count_up if sys.argv[1] == "python" else hashing)
           for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
