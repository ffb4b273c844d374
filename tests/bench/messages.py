"""What a recording costs an MPI job, with its probes on MPI's routines."""

import os

from bench import WORKLOADS, daemon, heading, interval, row
from harness import execute, truths
from runtimes import mpi


def messages(folder, rounds):
    heading("MPI probes", "Job", "Recorded over untraced", "The same without probes")
    for title, ranks, arguments in (("2 ranks, 8-byte reductions", 2, ("tiny", 4_000_000, 0)),
                                    ("2 ranks, a call each millisecond", 2, ("even", 2000, 0.001)),
                                    ("128 ranks, 8-byte reductions", 128, ("tiny", 2000, 0))):
        command = mpi(WORKLOADS, "openmpi", "debian", *arguments, ranks=ranks)

        def run_of(done):
            return max(one["run"] for one in truths(done.stdout))

        def recorded(*flags):
            with daemon(folder, os.getpid(), *flags) as spinctl:
                return run_of(spinctl("run", "--", *command))

        runs = [(run_of(execute(*command)), recorded(), recorded("--disable", "calls"))
                for _ in range(rounds)]
        row(title, *(interval([run[index] / run[0] for run in runs]) for index in (1, 2)))
