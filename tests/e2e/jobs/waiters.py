"""waiters.py CASE [FOLDER]: the main thread waits for one thing, and says for how long."""

import json
import os
import socket
import subprocess
import sys
import threading
import time


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(1000))


def for_thread():
    """Each wait but the last ends by its timeout. The worker ends with the GIL let go, so that we
    are in such a wait then, and not waiting for the GIL."""
    worker = threading.Thread(target=lambda: (compute(0.6), time.sleep(0.02)))
    worker.start()
    while worker.is_alive():
        worker.join(0.09)


def for_file():
    with open(os.path.join(sys.argv[2], "journal"), "w") as file:
        end = time.monotonic() + 0.6
        while time.monotonic() < end:
            file.write("x" * 100_000)
            file.flush()
            os.fsync(file.fileno())


def for_socket():
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as connection:
        connection.recv(1)


def for_child():
    subprocess.run(["sleep", "0.6"])


start = time.monotonic()
globals()[f"for_{sys.argv[1]}"]()
print(json.dumps({"waited": time.monotonic() - start}))
