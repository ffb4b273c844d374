"""Python that calls C that calls Python, in a thread too, and work without the GIL."""

import hashlib
import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(2000))


class Solver:
    def step(self):
        sorted([1], key=self.größe)  # calls back

    def größe(self, item):
        burn(0.3)  # in the callback
        return item


def recurse(depth):
    return recurse(depth - 1) if depth else burn(0.2)


def without_gil():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 400000)  # releases the GIL


def main():
    Solver().step()
    recurse(270)
    thread = threading.Thread(target=without_gil)
    thread.start()
    thread.join()
    for turn in range(6):
        before = time.thread_time()
        exec(f"def made_{turn}(): burn(0.06)\nmade_{turn}()", {"burn": burn})
        print(f'{{"cpu": {time.thread_time() - before}}}')
    time.sleep(0.2)  # sleeps


main()
