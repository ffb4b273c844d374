"""A pytest plugin that repeats a failed measurement, but only if the machine was disturbed.

A test marked `clocked` compares samples with clocks. Both go wrong if a hypervisor steals the CPU,
or if threads queue behind somebody else's program. Any other failure stands.
"""

import collections
import contextlib
import os
import pathlib
import time

import pytest
from _pytest.runner import runtestprotocol

MOST_REPEATS = 2
# To count as evidence, a disturbance must reach both of these.
LEAST_SECONDS = 0.05
LEAST_SHARE = 0.02
# The seconds that a whole run may spend waiting for a hypervisor to stop stealing.
PATIENCE = 300
TICK = 1 / os.sysconf("SC_CLK_TCK")

Reading = collections.namedtuple("Reading", "time stolen queued foreign")
repeats = []
waits = []


def foreign_cpu():
    """CPU seconds by process, of all processes that the tests did not start."""
    parents, used = {}, {}
    for path in pathlib.Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rsplit(")", 1)[1].split()
            pid = int(path.parent.name)
            parents[pid], used[pid] = int(fields[1]), sum(map(int, fields[11:15])) * TICK

    def is_ours(pid):
        """Kernel threads, whose parent is 2, mostly work for the tests."""
        return pid in (2, os.getpid()) or pid in parents and is_ours(parents[pid])

    return {pid: seconds for pid, seconds in used.items() if not is_ours(pid)}


def read():
    stolen = int(pathlib.Path("/proc/stat").read_text().split()[8]) * TICK
    pressure = pathlib.Path("/proc/pressure/cpu")
    queued = 0
    with contextlib.suppress(OSError):
        queued = int(pressure.read_text().split()[4].removeprefix("total=")) / 1e6
    return Reading(time.monotonic(), stolen, queued, foreign_cpu())


def evidence(before, after):
    """What disturbed the machine between two readings, or None."""
    least = max(LEAST_SECONDS, LEAST_SHARE * (after.time - before.time))
    foreign = sum(after.foreign[pid] - before.foreign[pid]
                  for pid in after.foreign.keys() & before.foreign.keys())
    for seconds, what in [(after.stolen - before.stolen, "stolen by the hypervisor"),
                          (min(foreign, after.queued - before.queued),
                           "spent queueing while other programs ran")]:
        if seconds >= least:
            return f"{seconds:.2f} s of {after.time - before.time:.1f} s was {what}"
    return None


def await_calm():
    """Steal comes in spells. Only a busy CPU shows it, so this keeps one busy while it waits."""
    while sum(waits) < PATIENCE:
        before = read()
        while time.monotonic() < before.time + 2:
            pass
        waits.append(time.monotonic() - before.time)
        if not evidence(before, read()):
            return


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.is_assertion = bool(call.excinfo and call.excinfo.errisinstance(AssertionError))


def pytest_runtest_protocol(item, nextitem):
    if not item.get_closest_marker("clocked"):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for turn in range(MOST_REPEATS + 1):
        before = read()
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        failed = [report for report in reports if report.failed]
        measured_wrong = [(one.when, one.is_assertion) for one in failed] == [("call", True)]
        why = measured_wrong and turn < MOST_REPEATS and evidence(before, read())
        if not why:
            break
        failure = failed[0].longrepr.reprcrash.message.splitlines()[0]
        repeats.append(f"{item.nodeid}: {why}. It had failed with: {failure}")
        await_calm()
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for line in repeats:
        terminalreporter.write_line(f"REPEATED {line}", yellow=True)
