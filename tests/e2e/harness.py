"""Starts daemons and workloads. Every daemon sees only the tests' own processes."""

import collections
import contextlib
import json
import os
import pathlib
import re
import subprocess
import time

import pytest

REPOSITORY = pathlib.Path(__file__).resolve().parents[2]
CACHE = pathlib.Path(os.environ.get("SPIND_TEST_CACHE", "/var/cache/spind-tests"))
LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
OPENBLAS = LIBRARIES / "openblas-pthread/libopenblas.so.0"
PYTHON = "/usr/bin/python3"
NOBODY = 65534
OWN_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
STATES = ("work_s", "spin_s", "runqueue_s", "blocked_s")

# Under emulation everything takes longer, and the host steals time unevenly.
EMULATED = "SPIND_EMULATED" in os.environ
TIMEOUT = 240 if EMULATED else 120

FEATURES = ("calls", "uprobe-multi", "user-stacks", "kernel-unwind", "wait-stacks", "parked-stacks",
            "task-pointers", "task-storage", "cookies", "sleeping-reads")
# test_builds.py sets these.
WITHOUT = os.environ.get("SPIND_WITHOUT")
LACKS = {WITHOUT, "uprobe-multi"} if WITHOUT == "cookies" else {WITHOUT}
SANITIZED = "SPIND_SANITIZED" in os.environ
# How long a workload waits for its probes. Single ones queue behind those that are being removed.
SETTLE = {"SETTLE": "8" if EMULATED or "uprobe-multi" in LACKS else "2" if SANITIZED else "0.3"}


def need(path):
    """A prerequisite that tests/run installs."""
    if not os.path.exists(path):
        reason = f"{path} is missing: tests/run installs it, given apt and micromamba"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


def conda(environment, path):
    return need(CACHE / "conda" / environment / path)


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def execute(*command, check=True, env=None, **options):
    options.setdefault("input", "")
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=TIMEOUT, env={**os.environ, **(env or {})}, **options)
    assert not check or done.returncode == 0, f"{command}: {done.returncode}\n{done.stderr}"
    return done


def until(condition, what):
    deadline = time.monotonic() + TIMEOUT / 4
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def threads(profile):
    return [thread for process in profile["processes"] for thread in process["threads"]]


def thread(profile, tid):
    (found,) = [one for one in threads(profile) if one["tid"] == tid]
    return found


def cpu(part):
    return part["time"]["work_s"] + part["time"]["spin_s"]


def spin(part, **wanted):
    return sum(one["seconds"] for one in part["spin"] if wanted.items() <= one.items())


def checked(profile):
    """Asserts what holds of every profile."""
    assert not any("did not match the clock" in note for note in profile["notes"])
    for one in threads(profile):
        assert min(one["time"].values()) >= 0
        assert 0 <= one["stolen_s"] <= one["time"]["runqueue_s"] + 1e-6
        assert sum(one["time"].values()) == pytest.approx(one["lifetime_s"], abs=1e-6)
        # A thread that was exiting as the window opened brings a little of its earlier time.
        if one["end_s"] and not one["folded"] and (one["start_s"] or not one["exited"]):
            assert one["lifetime_s"] <= one["end_s"] - one["start_s"] + 1e-4
        assert sum(one["blocked"].values()) == pytest.approx(one["time"]["blocked_s"], abs=1e-6)
    for state in STATES:
        for parts in (threads(profile), profile["processes"]):
            total = sum(part["time"][state] for part in parts)
            assert total == pytest.approx(profile["time"][state], abs=1e-5)
    assert spin(profile) == pytest.approx(profile["time"]["spin_s"], abs=1e-5)
    if path := profile.get("path", {}).get("seconds"):
        assert path == pytest.approx(profile["wall_s"], abs=1e-5)
    return profile


def truths(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


class Spinctl:
    def __init__(self, binaries, folder, socket=None):
        self.command = [binaries / "spinctl"] + (["--socket", socket] if socket else [])
        self.folder = folder
        self.socket = socket
        self.saved = folder / "run.spind"

    def __call__(self, *arguments, prefix=(), **options):
        return execute(*prefix, *self.command, *arguments, **options)

    def json(self, *arguments, **options):
        return checked(json.loads(self(*arguments, "--json", **options).stdout))

    def status(self, **options):
        return json.loads(self("status", "--json", **options).stdout)

    def jobs(self, *arguments, **options):
        listed = json.loads(self("jobs", "--json", *arguments, **options).stdout)["jobs"]
        return {one["job"]["id"]: one for one in listed}

    def profile(self, *command, **options):
        """Runs a workload. Returns its profile, and what it said about itself."""
        done = self("run", "-o", self.saved, "--", *command, **options)
        profile = self.json("report", self.saved)
        # The states come from the scheduler's switches; the start and end from fork and exit.
        for one in threads(profile):
            if one["exited"] and not one["folded"]:
                life = one["end_s"] - one["start_s"]
                assert sum(one["time"].values()) == pytest.approx(life, abs=1e-6)
        return profile, truths(done.stdout)

    def folded(self, *source):
        """The stacks of the last run, or of another source. They must sum to its ledger."""
        source = source or [self.saved]
        lines = []
        for line in self("export", *source, "--format", "folded").stdout.splitlines():
            stack, microseconds = line.rsplit(" ", 1)
            comm, state, *frames = stack.split(";")
            lines.append(Line(comm, state, frames, int(microseconds) / 1e6))
        if len(source) == 1:
            for key, total in self.json("report", *source)["time"].items():
                assert seconds(lines, state=key[:-2]) == pytest.approx(total, abs=1e-5)
        return lines

    def path(self, *source):
        """The stacks of the path. They must sum to the wall time."""
        source = source or [self.saved]
        lines = self.folded(*source, "--path")
        if source[0] == self.saved:
            wall = self.json("report", *source)["wall_s"]
            assert seconds(lines) == pytest.approx(wall, abs=1e-5)
        return lines


Line = collections.namedtuple("Line", "comm state frames seconds")


def seconds(lines, *names, state=None, whole=False):
    """The time in stacks that have frames starting with these names, in this order."""
    def matches(line):
        frames = iter(line.frames)
        return (state in (None, line.state)
                and not (whole and line.frames[0] in ("[truncated]", "[no stack]"))
                and all(any(frame.startswith(name) for frame in frames) for name in names))

    return sum(line.seconds for line in lines if matches(line))


def error_of(done, status=1):
    """The one line that a refusal prints."""
    assert done.returncode == status, done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def children(pid):
    found = []
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (task / "children").read_text().split())
    return found


def status_of(pid):
    """/proc/PID/status, or nothing if the process is dead."""
    try:
        lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {}
    fields = {key: value.split() for key, value in (line.split(":", 1) for line in lines)}
    return {} if fields["State"][0] == "Z" and fields["Threads"] == ["1"] else fields


def named(parent, name):
    """The children of a process that have this name."""
    return [pid for pid in children(parent.pid) if status_of(pid).get("Name") == [name]]


def readers_and(daemon):
    return [daemon] + [pid for pid in children(daemon)
                       if status_of(pid).get("Name") in (["spind-reader"], ["spind-cleaner"])]


def cpu_seconds(daemon):
    """Of a daemon and its readers, the ended ones included."""
    fields = pathlib.Path(f"/proc/{daemon}/stat").read_text().rsplit(")", 1)[1].split()
    total = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    for pid in readers_and(daemon):
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid makes it
    return total


def bpf_objects(pid):
    """What /proc says of each BPF map, program and link that a process holds."""
    found = []
    for entry in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if os.readlink(entry).startswith("anon_inode:bpf"):
                text = (entry.parents[1] / "fdinfo" / entry.name).read_text()
                found.append(dict(re.findall(r"^(\w+):\s*(.*)", text, re.M)))
    return found


def memory_mb(daemon):
    """The anonymous pages of a daemon and its readers, and its BPF maps."""
    maps = {one["map_id"]: int(one["memlock"]) for one in bpf_objects(daemon) if "map_type" in one}
    pages = sum(int(status_of(pid).get("RssAnon", [0])[0]) for pid in readers_and(daemon))
    return pages / 2 ** 10 + sum(maps.values()) / 2 ** 20


def assert_healthy(daemon, workloads, **options):
    assert SANITIZED or memory_mb(daemon.daemon.pid) < 200
    profile, (truth,) = daemon.profile(workloads / "spin", "pause", 0.6, **options)
    assert spin(profile) == pytest.approx(truth["spin"], abs=0.1 * truth["life"])
    assert truth["spin"] > 0.1 * truth["life"]
