"""Prints the figures in docs/measurements.md. Run it as root, after tests/run, on an idle node."""

import json
import pathlib
import statistics
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from browser import Browser  # noqa: E402
from harness import (OPENBLAS, PYTHON, REPOSITORY, Spinctl, conda, cpu, execute,  # noqa: E402
                     spin, thread, threads, truths)
from runtimes import JOBS  # noqa: E402

WORKLOADS = REPOSITORY / "build/workloads"
PAIR = {"OPENBLAS_NUM_THREADS": "2"}
RUNS = 3


def show(what, values, unit="%", scale=100):
    values = sorted(value * scale for value in values)
    print(f"{what}: median {statistics.median(values):.3g}{unit},"
          f" from {values[0]:.3g} to {values[-1]:.3g} ({len(values)} values)", flush=True)


def accuracy(spinctl):
    profile, told = spinctl.profile(WORKLOADS / "states", 4)
    show("life error", [abs(thread(profile, one["tid"])["lifetime_s"] / one["life"] - 1)
                        for one in told])
    errors = []
    for kind in ("bare", "pause", "nops", "yield", "deadline"):
        profile, (truth,) = spinctl.profile(WORKLOADS / "spin", kind, 2)
        errors.append(abs(spin(profile) - truth["spin"]) / truth["life"])
    show("spin error, own loops", errors)
    for library in (OPENBLAS, conda("numpy", "lib/libopenblas.so.0")):
        errors = []
        for _ in range(RUNS):
            profile, told = spinctl.profile(WORKLOADS / "blas", "paced", library, 300, 100, 0.02,
                                            env=PAIR)
            idle = told[1]["idle_at_load"] + told[-1]["idle"]
            life = threads(profile)[1]["lifetime_s"]
            errors.append(abs(spin(profile, kind="idle") - idle) / life)
        show(f"spin error, {library.resolve().name}", errors)
    profile, _ = spinctl.profile(WORKLOADS / "busy", 3)
    show("spin in tight loops that work", [profile["time"]["spin_s"] / cpu(profile)])


def stacks(spinctl):
    delays = []
    for name, script in [("import torch", "import torch"), ("dgemm loop", (
            "import numpy\na = numpy.ones((500, 500))\nfor _ in range(400): a @ a"))]:
        profiles = [spinctl.profile(PYTHON, "-c", script, env=PAIR)[0] for _ in range(RUNS)]
        show(f"whole stacks, {name}", [one["sampling"]["rooted_s"] / one["time"]["work_s"]
                                       for one in profiles])
        delays += [library["attach_delay_s"] for one in profiles
                   for library in one["processes"][0]["probed"]]
    show("from mapping to probes", delays, " ms", 1000)


def floods(spinctl):
    def rate(told):
        return told[-2]["count"]

    for size in (8, 40):
        command = [WORKLOADS / "blas", "flood", OPENBLAS, 1.5, size]
        traced, again, estimates = [], [], []
        for _ in range(RUNS):
            plain = rate(truths(execute(*command).stdout))
            profile, told = spinctl.profile(*command)
            traced.append(plain / rate(told))
            again.append(plain / rate(truths(execute(*command).stdout)))
            estimates.append(profile["calls"][0]["count"] / rate(told))
        print(json.dumps({"size": size, "calls a second": round(plain / 1.5)}))
        show("  time of a call, traced over untraced", traced, "", 1)
        show("  untraced over untraced", again, "", 1)
        show("  estimated over true count", estimates, "", 1)


def page(spinctl):
    command = [PYTHON, JOBS / "many_stacks.py", 55]
    spinctl.profile("sh", "-c", '"$@" & "$@"; wait', "-", *command)
    print(len(spinctl.folded()), "distinct stacks")
    path = spinctl.folder / "page.html"
    spinctl("export", spinctl.saved, "--format", "html", "-o", path)
    browser = Browser()
    show(f"opening the page, of {path.stat().st_size >> 20} MB",
         [browser.open(path) for _ in range(5)], " s", 1)
    browser.driver.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for measure in (accuracy, stacks, floods, page):
            if measure.__name__ in sys.argv or len(sys.argv) == 1:
                measure(Spinctl(REPOSITORY / "build/bin", pathlib.Path(folder)))
