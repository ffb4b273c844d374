"""How true the critical path is, and what it costs with many threads."""

import json
import time

import bench
from bench import BINARIES, WORKLOADS, heading, interval, row
from harness import PYTHON, Spinctl, cpu_seconds, memory_mb, seconds

CHAIN = WORKLOADS / "chain"


def run_chain(spinctl, *arguments):
    profile, (first, second) = spinctl.profile(CHAIN, *arguments)
    return profile, {**first, **second}


def path_shares(folder, rounds):
    spinctl = Spinctl(BINARIES, folder)
    heading("The path", "Waits", "Each", "During: true share, %", "On the path", "Before",
            "The bystander", "Unknown")
    for how, wait, cycles in (("lock", 1e-4, 2000), ("spin", 1e-4, 2000), ("tcp", 1e-4, 2000),
                              ("lock", 0.01, 20), ("spin", 0.01, 20), ("pipe", 0.01, 20)):
        shares = []
        for _ in range(rounds):
            profile, told = run_chain(spinctl, how, wait, cycles)
            lines = spinctl.path()
            times = [told["During"], *(seconds(lines, name)
                                       for name in ("During", "Before", "StandBy")),
                     profile["path"]["unknown_s"]]
            shares.append([100 * one / profile["wall_s"] for one in times])
        row(how, f"{1000 * wait:g} ms", *(interval(column, 1) for column in zip(*shares)))
    heading("Halving", "Function", "Gain that the path predicts, ms", "Measured gain")
    for function in ("During", "Before"):
        gains = []
        for _ in range(rounds):
            _, whole = run_chain(spinctl, "lock", 0.01, 20)
            predicted = seconds(spinctl.path(), function) / 2
            _, halved = run_chain(spinctl, "lock", 0.01, 20, function)
            gains.append((1000 * predicted, 1000 * (whole["wall"] - halved["wall"])))
        row(function, *(interval(column, 0) for column in zip(*gains)))


def path_of_many(folder, rounds):
    heading("256 busy threads", "They", "Time, over untraced", "The daemon's CPU, % of a core",
            "Memory, MB", "A query, s", "Path unknown, %", "The same, in a recording")
    for name, policy, work in (("meet at a barrier every 10 ms", "passive", 0.00008),
                               ("meet every 0.5 s", "passive", 0.004)):
        command = ["env", "OMP_NUM_THREADS=256", f"OMP_WAIT_POLICY={policy}", WORKLOADS / "team",
                   "even", round(0.04 / work), work]
        results = []
        for _ in range(rounds):
            start = time.monotonic()
            with bench.running(*command) as job:
                job.communicate()
            untraced = time.monotonic() - start
            with bench.node(folder) as node:
                used, start = cpu_seconds(node.pid), time.monotonic()
                job = node.start(PYTHON, "-Sc", "import os, sys; print(os.getpid(), flush=True); "
                                 "os.execvp('env', sys.argv[1:])", *command)
                pid = int(job.communicate()[0].split()[0])
                traced = time.monotonic() - start
                share = 100 * (cpu_seconds(node.pid) - used) / traced
                answer = node.spinctl("why", "--json", "--pid", pid, prefix=node.enter()).stdout
                query = time.monotonic() - start - traced
                path = json.loads(answer)["path"]
                memory = memory_mb(node.pid)
            recorded = Spinctl(BINARIES, folder).profile(*command)[0]["path"]
            results.append((traced / untraced, share, memory, query,
                            *(100 * one["unknown_s"] / one["seconds"] for one in (path, recorded))))
        row(name, *(interval(column, 2) for column in zip(*results)))
