"""How near the figures come to what workloads measure of themselves."""

import statistics

from bench import BINARIES, WORKLOADS
from browser import Browser
from harness import OPENBLAS, PYTHON, Spinctl, conda, cpu, spin, thread, threads
from runtimes import JOBS

PAIR = {"OPENBLAS_NUM_THREADS": "2"}


def show(what, values, unit="%", scale=100):
    values = sorted(value * scale for value in values)
    print(f"{what}: median {statistics.median(values):.3g}{unit},"
          f" from {values[0]:.3g} to {values[-1]:.3g} ({len(values)} values)", flush=True)


def ledger(folder, rounds):
    spinctl = Spinctl(BINARIES, folder)
    profile, told = spinctl.profile(WORKLOADS / "states", 4)
    show("life error", [abs(thread(profile, one["tid"])["lifetime_s"] / one["life"] - 1)
                        for one in told])
    errors = []
    for kind in ("bare", "pause", "nops", "yield", "deadline", "fenced", "steal"):
        profile, (truth,) = spinctl.profile(WORKLOADS / "spin", kind, 2)
        errors.append(abs(spin(profile) - truth["spin"]) / truth["life"])
    show("spin error, own loops", errors)
    for library in (OPENBLAS, conda("numpy", "lib/libopenblas.so.0")):
        errors = []
        for _ in range(rounds):
            profile, told = spinctl.profile(WORKLOADS / "blas", "paced", library, 300, 100, 0.02,
                                            env=PAIR)
            idle = told[1]["idle_at_load"] + told[-1]["idle"]
            life = threads(profile)[1]["lifetime_s"]
            errors.append(abs(spin(profile, kind="idle") - idle) / life)
        show(f"spin error, {library.resolve().name}", errors)
    profile, _ = spinctl.profile(WORKLOADS / "busy", 3)
    show("spin in tight loops that work", [profile["time"]["spin_s"] / cpu(profile)])


def stacks(folder, rounds):
    spinctl = Spinctl(BINARIES, folder)
    delays = []
    for name, script in [("import torch", "import torch"), ("dgemm loop", (
            "import numpy\na = numpy.ones((500, 500))\nfor _ in range(400): a @ a"))]:
        profiles = [spinctl.profile(PYTHON, "-c", script, env=PAIR)[0] for _ in range(rounds)]
        show(f"whole stacks, {name}", [one["sampling"]["rooted_s"] / one["time"]["work_s"]
                                       for one in profiles])
        delays += [library["attach_delay_s"] for one in profiles
                   for library in one["processes"][0]["probed"]]
    show("from mapping to probes", delays, " ms", 1000)


def page(folder, rounds):
    spinctl = Spinctl(BINARIES, folder)
    command = [PYTHON, JOBS / "many_stacks.py", 55]
    spinctl.profile("sh", "-c", '"$@" & "$@"; wait', "-", *command)
    print(len(spinctl.folded()), "distinct stacks")
    path = spinctl.folder / "page.html"
    spinctl("export", spinctl.saved, "--format", "html", "-o", path)
    browser = Browser()
    show(f"opening the page, of {path.stat().st_size >> 20} MB",
         [browser.open(path) for _ in range(rounds)], " s", 1)
    browser.driver.quit()
