"""Each starts a job under one kind of tracer, for the length of a block."""

import contextlib
import os

import tracers
from bench import BINARIES, daemon, node
from harness import Spinctl, cpu
from slowdown import started


def saw_the_job(profile):
    return cpu(profile) > 0.2


def nothing(command, folder):
    return started(command)


@contextlib.contextmanager
def whole_node(command, folder, *flags):
    with node(folder, *flags) as here, started([*here.enter(), *command]) as job:
        yield job
        assert saw_the_job(here.spinctl.json("top", "--once"))


def old_kernel(command, folder):
    return whole_node(command, folder, "--disable", "task-pointers")


@contextlib.contextmanager
def out_of_sight(command, folder):
    with node(folder) as here, started(command) as job:
        yield job
        assert not any(one["comm"] == "turns"
                       for one in here.spinctl.json("top", "--once")["processes"])


@contextlib.contextmanager
def under_run(prefix, spinctl, command, folder):
    with started([*prefix, *spinctl.command, "run", "-o", folder / "p", "--", *command]) as job:
        yield job
        job.process.communicate("")
        assert saw_the_job(spinctl.json("report", folder / "p"))


@contextlib.contextmanager
def recorded(command, folder):
    with node(folder) as here, under_run(here.enter(), here.spinctl, command, folder) as job:
        yield job


def private_daemon(command, folder):
    return under_run([], Spinctl(BINARIES, folder, folder / "none"), command, folder)


@contextlib.contextmanager
def scoped(command, folder):
    with daemon(folder, os.getpid()) as spinctl, started(command) as job:
        yield job
        assert saw_the_job(spinctl.json("report", "--pid", job.pid))


@contextlib.contextmanager
def mapping_events(command, folder):
    """perf with no samples. It opens the events that a scoped daemon needs, and does no more."""
    data = folder / "perf.data"
    with started(["perf", "record", "-q", "-N", "-B", "-e", "dummy", "-o", data, *command]) as job:
        yield job
        job.process.communicate("")
    assert data.stat().st_size > 0
    data.unlink()


@contextlib.contextmanager
def offcputime(command, folder):
    with started(command) as job, tracers.offcputime(job, folder):
        yield job
