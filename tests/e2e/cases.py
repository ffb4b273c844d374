"""Small jobs with a known fault and a known cure, for the tests and the scorecard."""

import contextlib
import dataclasses
import os
import pathlib
import subprocess

from harness import PYTHON
from runtimes import JOBS, TWO_THREADS


@dataclasses.dataclass
class Case:
    name: str
    # The id of the finding that should lead. If it has spaces, words that the verdict should have.
    cause: str
    faulty: list
    cured: list
    # What the evidence should name.
    place: str = ""
    # Gives the job's own seconds from its output, and ours from its profile and stacks. By default
    # they are what it calls "fault", and the finding's wall cost.
    timers: object = None
    # Gives the surroundings of a run, from whether it is the cured one. It yields words to put
    # before the command.
    around: object = lambda cured: contextlib.nullcontext([])


def with_env(env, command):
    return ["env", *(f"{name}={value}" for name, value in env.items()), *command]


def in_modes(name, cause, command, **more):
    """For a job that is told `faulty` or `cured`, at the word MODE."""
    faulty, cured = ([mode if word == "MODE" else word for word in command]
                     for mode in ("faulty", "cured"))
    return Case(name, cause, faulty, cured, **more)


@contextlib.contextmanager
def memory_limit(cured):
    root = pathlib.Path("/sys/fs/cgroup")
    second = (root / "cgroup.controllers").exists()
    group = (root if second else root / "memory") / f"spind-test-{os.getpid()}"
    group.mkdir()
    try:
        limit = group / ("memory.max" if second else "memory.limit_in_bytes")
        limit.write_text("600M" if cured else "50M")
        yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "-"]
    finally:
        group.rmdir()


@contextlib.contextmanager
def busy_neighbour(cured):
    mine, *others = sorted(os.sched_getaffinity(0))
    with subprocess.Popen(["taskset", "-c", str(others[0] if cured else mine), "md5sum",
                           "/dev/zero"]) as neighbour:
        try:
            yield ["taskset", "-c", mine]
        finally:
            neighbour.kill()


def write_data(folder):
    """Two cases read this file. The folder must be on a disk."""
    with open(folder / "data", "wb") as file:
        file.write(os.urandom(1 << 20) * 100)
        os.fsync(file.fileno())


def small_cases(workloads, folder):
    data = folder / "data"

    def native(kind, cause, **more):
        command = with_env(TWO_THREADS, [workloads / "faults", kind, "MODE", data])
        return in_modes(kind, cause, command, **more)

    def python(kind, cause, **more):
        return in_modes(kind, cause, [PYTHON, JOBS / "faults.py", kind, "MODE", folder], **more)

    nested = [workloads / "faults", "nested", "faulty"]
    alone = [PYTHON, "-c", "sum(range(60_000_000))"]
    sleeping = {"OMP_WAIT_POLICY": "passive", **TWO_THREADS}
    return [
        native("serial", "serial-section", place="Assemble"),
        native("triangle", "uneven-team", place="Triangle._omp_fn"),
        in_modes("triangle_asleep", "uneven-team",
                 with_env(sleeping, [workloads / "faults", "triangle", "MODE"]),
                 place="Triangle._omp_fn"),
        python("straggler", "uneven-team", place="fit (faults.py"),
        native("rand", "lock-contention", place="Walk (faults.c"),
        native("critical", "lock-contention", place="Critical._omp_fn"),
        native("mutex", "lock-contention", place="Update (faults.c"),
        python("python_lock", "lock-contention", place="fetch (faults.py"),
        native("barrier", "oversubscribed", place="4 threads"),
        Case("nested", "oversubscribed", with_env(TWO_THREADS, nested),
             with_env({"OMP_NUM_THREADS": 1}, nested), place="4 threads"),
        native("producer", "starved", place="Producer (faults.c"),
        python("loader", "starved", place="works in load_samples"),
        Case("neighbour", "neighbour", alone, alone, around=busy_neighbour),
        python("syncs", "slow-io", place="metrics.log"),
        python("small_files", "slow-io", place="/frames/"),
        native("bytes", "slow-io", place=str(data)),
        native("lookup", "memory-limit", place="Lookup (faults.c", around=memory_limit),
        python("garbage", "garbage-collection", place="(faults.py"),
        python("pickles", "pickling", place="pickles (faults.py"),
        python("restarts", "start-up", place="processes started"),
    ]
