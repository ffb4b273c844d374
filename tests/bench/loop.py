"""Plain Python, twenty frames deep. It takes turns as tests/workloads/turns.c does."""

import json
import sys
import time


def descend(depth):
    if depth:
        return descend(depth - 1)
    table = {}
    for number in range(2000):
        table[number & 63] = str(number * number)
    return 1


print(json.dumps({"ready": True}), flush=True)
for line in sys.stdin:
    start, cpu, work = time.monotonic(), time.process_time(), 0
    while time.monotonic() < start + float(line):
        work += descend(20)
    print(json.dumps({"work": work, "wall": time.monotonic() - start,
                      "cpu": time.process_time() - cpu}), flush=True)
