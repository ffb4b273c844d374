"""faults.py KIND faulty|cured FOLDER: a job with one ordinary fault, or the same job with its cure.

Where it can, it says how long the fault took by its own clock.
"""

import contextlib
import gc
import json
import multiprocessing
import os
import pickle
import sys
import threading
import time
import zlib

KIND, CURED, FOLDER = sys.argv[1], sys.argv[2] == "cured", sys.argv[3]
FORK = multiprocessing.get_context("fork")
told = {}


@contextlib.contextmanager
def fault():
    start = time.monotonic()
    yield
    told["fault"] = told.get("fault", 0) + time.monotonic() - start


def fit(size):
    total = 0
    for i in range(size):
        total += i * i % 7
    return total


def straggler():
    with FORK.Pool(2) as pool:
        pool.map(fit, [50_000] * 56 + [2_500_000] * 8, chunksize=1 if CURED else None)


def load_samples(queue, packed):
    for _ in range(60):
        queue.put(sum(zlib.decompress(packed)[0] for _ in range(1 if CURED else 400)))


def loader():
    queue = FORK.Queue(4)
    packed = zlib.compress(bytes(i * i % 251 % 50 for i in range(100_000)), 1)
    FORK.Process(target=load_samples, args=(queue, packed)).start()
    for _ in range(60):
        with fault():
            queue.get()
        fit(70_000)


def garbage():
    blob = pickle.dumps([[[i], [i + 1], {"tag": [i]}] for i in range(20_000)])
    gc.callbacks.append(lambda phase, _: told.update(
        fault=told.get("fault", 0) + time.monotonic() * (1 if phase == "stop" else -1)))
    if CURED:
        gc.disable()
    meshes = [pickle.loads(blob) for _ in range(25)]
    told["meshes"] = len(meshes)
    print(json.dumps(told), flush=True)
    os._exit(0)


class Model:
    def __init__(self):
        self.table = {i: (i * 0.5, str(i)) for i in range(60_000)}

    def likelihood(self, k):
        return sum(self.table[i][0] for i in range(k, k + 5000))


def likelihood(k):
    return model.likelihood(k)


def pickles():
    global model
    model = Model()
    with FORK.Pool(2) as pool:
        for _ in range(6):
            pool.map(likelihood if CURED else model.likelihood, range(32))


def restarts():
    spawn = multiprocessing.get_context("spawn")
    with spawn.Pool(1, maxtasksperchild=None if CURED else 1) as pool:
        pool.map(fit, [100_000] * 25, chunksize=1)


def syncs():
    with open(f"{FOLDER}/metrics.log", "w") as log:
        for step in range(6000):
            print(step, fit(300), file=log, flush=True)
            if not CURED:
                with fault():
                    os.fsync(log.fileno())


def small_files():
    os.makedirs(f"{FOLDER}/frames", exist_ok=True)
    with open(f"{FOLDER}/frames.log", "wb") as whole:
        for step in range(40_000):
            frame = b"%d" % fit(100)
            if CURED:
                whole.write(frame)
                continue
            with fault():
                one = os.open(f"{FOLDER}/frames/{step}", os.O_WRONLY | os.O_CREAT)
                os.write(one, frame), os.close(one), os.unlink(f"{FOLDER}/frames/{step}")


def python_lock():
    lock = threading.Lock()

    def fetch():
        for _ in range(50):
            with contextlib.nullcontext() if CURED else lock:
                time.sleep(0.005)
            fit(5000)

    threads = [threading.Thread(target=fetch) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    globals()[KIND]()
    print(json.dumps(told))
