"""many_stacks.py SECONDS: nearly every sample has a stack of its own."""

import random
import sys
import time

NAMES = [f"step_{number}" for number in range(24)]
for name in NAMES:
    exec(
        f"def {name}(depth): return random.choice(steps)(depth - 1) if depth else sum(range(5000))")
steps = [globals()[name] for name in NAMES]
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    random.choice(steps)(12)
