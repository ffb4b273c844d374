"""A small NumPy job with a common fault: OpenBLAS's pool spins through every pause."""

import time

import numpy


def main() -> None:
    matrix = numpy.random.default_rng(0).random((300, 300))
    for _ in range(140):
        matrix @ matrix
        time.sleep(0.02)


if __name__ == "__main__":
    main()
