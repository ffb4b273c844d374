"""temporaries.py fresh|reused|once MEGABYTES COUNT: array arithmetic."""

import sys

import numpy

way, megabytes, count = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
u = numpy.ones(int(megabytes * 2**17))
v = u.copy()
kept = []
for _ in range(count):
    if way == "fresh":
        total = (u * v)[0]  # allocates
    elif way == "reused":
        numpy.multiply(u, v, out=v)
    else:
        kept.append(u * v)
