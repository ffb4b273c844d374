"""Whatever happens, the daemon answers, stays within its memory, and says what it lost."""

import os
import pathlib
import resource
import shutil
import signal
import socket
import struct
import subprocess
import time
import zlib

import grpc
import pytest
from pytest import approx

from harness import (EMULATED, FEATURES, NOBODY, OPENBLAS, OWN_NAMESPACE, PYTHON, SANITIZED,
                     as_user, assert_healthy, children, cpu, error_of, execute, memory_mb, seconds,
                     spin, status_of, truths, until)
from runtimes import JOBS


def forks_in(storm):
    return sum(one.get("forks", 0) for one in truths(storm.communicate("")[0]))


@pytest.mark.brisk
def test_a_fork_storm(daemon, start, workloads):
    storm = start(workloads / "crowd", "forks", 4)
    for _ in range(8):
        time.sleep(0.5)
        assert daemon.status()["processes"] > 4
        assert SANITIZED or memory_mb(daemon.daemon.pid) < 200
    assert forks_in(storm) > 2000
    assert_healthy(daemon, workloads)


def test_a_stopped_daemon_holds_up_no_job_and_counts_what_it_lost(daemon, start, workloads):
    sleeper = start("cat")
    daemon.daemon.send_signal(signal.SIGSTOP)
    told = truths(execute(workloads / "lives", "brief", 15000).stdout)
    daemon.daemon.send_signal(signal.SIGCONT)
    profile = daemon.json("top", "--once")
    seen = {one["pid"] for one in profile["processes"]}
    missed = len({one["pid"] for one in told} - seen)
    assert 0 < 2 * missed <= profile["lost"]["events"] == daemon.status()["lost"]["events"]
    assert "could not keep up" in daemon("report", "--pid", sleeper.pid).stdout
    assert_healthy(daemon, workloads)


@pytest.mark.clocked
def test_a_stopped_daemon_still_finds_a_new_programs_spin_and_says_what_it_lost(daemon, start,
                                                                                workloads, folder):
    run = start(*daemon.command, "run", "-o", folder / "p", "--", "sh", "-c",
                'echo; read go; exec "$@"', "-", workloads / "churn", "pause", 1,
                stderr=subprocess.PIPE)
    run.stdout.readline()
    daemon.daemon.send_signal(signal.SIGSTOP)
    print(file=run.stdin, flush=True)
    (truth,) = truths(run.stdout.readline())
    daemon.daemon.send_signal(signal.SIGCONT)
    screen = " ".join(run.communicate()[1].split())
    profile = daemon.json("report", folder / "p")
    assert spin(profile) == approx(truth["spin"], rel=0.05)
    cut = seconds(daemon.folded(folder / "p"), "[truncated]", state="spin")
    assert profile["lost"]["samples"] == approx(499 * cut, rel=0.2) and cut > 0.2
    assert "could not keep up" in screen and "could not be read" not in screen


def test_a_job_that_ends_before_its_libraries_are_read_keeps_its_runtimes(daemon, start):
    job = start("sh", "-c", 'read go; exec "$@"', "-", PYTHON, "-c",
                f"import ctypes; ctypes.CDLL('{OPENBLAS}')")
    daemon.daemon.send_signal(signal.SIGSTOP)
    job.communicate("\n")
    daemon.daemon.send_signal(signal.SIGCONT)
    profile = daemon.json("report", "--pid", job.pid)
    assert [one["name"] for one in profile["runtimes"]] == ["openblas"]
    assert "some may have been made" in daemon("calls", "--pid", job.pid).stdout


def test_full_maps_drop_calls_and_count_each(daemon, start, workloads):
    jobs = [start(workloads / "blas", "shapes", OPENBLAS, 3000) for _ in range(4)]

    def probed(job):
        return any(one["counted"] for one in
                   daemon.json("report", "--pid", job.pid)["processes"][0]["probed"])
    until(lambda: all(map(probed, jobs)), "the probes")
    daemon.daemon.send_signal(signal.SIGSTOP)
    for job in jobs:
        job.communicate("\n")
    daemon.daemon.send_signal(signal.SIGCONT)
    profile = daemon.json("report", "--pid", os.getpid())
    (call,) = profile["calls"]
    assert profile["lost"]["calls"] > 0 and call["count"] + profile["lost"]["calls"] == 12000
    assert "BLAS calls" in " ".join(daemon("report", "--pid", jobs[0].pid).stdout.split())


@pytest.mark.brisk
@pytest.mark.full
def test_stacks_past_the_memory_limit_are_cut_short_with_a_note(daemon, workloads):
    profile, _ = daemon.profile("sh", "-c", '"$@" & "$@"; wait', "sh", workloads / "maze", 6, 370)
    assert any("memory for stacks was full" in note for note in profile["notes"])
    assert 0 < profile["sampling"]["rooted_s"] < 0.9 * cpu(profile)


@pytest.mark.brisk
def test_clients_that_never_read(daemon, start, workloads, folder):
    def sockets():
        return sum(path.is_socket()
                   for path in pathlib.Path(f"/proc/{daemon.daemon.pid}/fd").iterdir())

    start(*as_user(NOBODY), workloads / "crowd", "threads", 50).stdout.readline()
    time.sleep(2)
    before = sockets()
    shutil.copy(JOBS / "deaf_client.py", folder)
    for user, count in [(NOBODY, 2), (0, 100)]:
        start(*as_user(user), PYTHON, folder / "deaf_client.py", daemon.socket, count,
              "/spind.v1.Spind/Watch").stdout.readline()
    assert daemon.status()["threads"] > 50
    assert "do not read" in daemon.daemon.stderr.readline()
    until(lambda: sockets() <= before + 2 + 16 + 2, "most of them to be dropped")
    assert sockets() >= before + 2 + 16
    assert_healthy(daemon, workloads)


def test_clients_that_never_ask(daemon, start):
    start(PYTHON, JOBS / "deaf_client.py", daemon.socket, 300,
          "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo").stdout.readline()
    time.sleep(2)
    until(lambda: 64 < int(status_of(daemon.daemon.pid)["Threads"][0]) < 128, "threads to be freed")
    assert daemon.status()["pid"] == daemon.daemon.pid


@pytest.mark.skipif(SANITIZED, reason="UBSan needs descriptors of its own to check a pointer")
def test_a_daemon_with_no_descriptors_left_does_not_spin(daemon, workloads):
    pid = daemon.daemon.pid
    limit = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir(f"/proc/{pid}/fd")))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (highest + 1, limit[1]))
    callers = [socket.socket(socket.AF_UNIX) for _ in range(100)]
    for caller in callers:
        caller.connect(str(daemon.socket))
    assert any("Too many open files. Raise the limit" in line for line in daemon.daemon.stderr)
    switches = int(status_of(pid)["voluntary_ctxt_switches"][0])
    until(lambda: int(status_of(pid)["voluntary_ctxt_switches"][0]) > switches + 2,
          "the daemon's loop to sleep")
    for caller in callers:
        caller.close()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limit)
    assert_healthy(daemon, workloads)


@pytest.mark.clocked
@pytest.mark.brisk
def test_files_that_share_a_path_and_a_build_id_on_overlayfs(daemon, workloads, folder):
    """Each replaces the last, in place, and claims to be the same build."""
    for name in ("lower", "upper", "work", "merged"):
        (folder / name).mkdir()
    execute("objcopy", "-O", "binary", "-j", ".note.gnu.build-id", workloads / "spin",
            folder / "id")
    shutil.copy(workloads / "spin", folder / "lower/job")
    execute("objcopy", f"--update-section=.note.gnu.build-id={folder}/id", workloads / "stacks",
            folder / "forged")
    script = """cd "$0"
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged
        merged/job pause 0.6 && cat forged > merged/job && merged/job work 15"""
    profile, told = daemon.profile("unshare", "--mount", "sh", "-ec", script, folder)
    assert spin(profile) == approx(told[0]["spin"], rel=0.2)
    assert seconds(daemon.folded(), "main", "Prepare") > 0.1


def test_oversized_and_malformed_requests(daemon, workloads):
    with grpc.insecure_channel(f"unix:{daemon.socket}") as channel:
        ask = channel.unary_unary("/spind.v1.Spind/GetProfile")
        for request, code in [(b"\0" * (70 << 10), "RESOURCE_EXHAUSTED"),
                              (b"\0" * (600 << 20), "RESOURCE_EXHAUSTED"),
                              (b"\xff" * 100, "INTERNAL"),
                              (b"\x7b" * 60000, "INTERNAL")]:
            with pytest.raises(grpc.RpcError) as refusal:
                ask(request, timeout=20)
            assert refusal.value.code().name == code
    with socket.socket(socket.AF_UNIX) as caller, pytest.raises(ConnectionError):
        caller.connect(str(daemon.socket))
        for _ in range(100):
            caller.sendall(b"GET / HTTP/1.1\r\n" * 65536)
    assert SANITIZED or int(status_of(daemon.daemon.pid)["VmHWM"][0]) < 200 << 10
    assert_healthy(daemon, workloads)


def capped(spinctl, *arguments):
    limits = [] if SANITIZED else ["prlimit", f"--as={1 << 30}", "--cpu=5"]
    return spinctl(*arguments, prefix=limits, check=False)


def test_profiles_that_would_swell_are_refused_within_a_cap(spinctl, folder):
    spinctl.profile("true")
    start = spinctl.saved.read_bytes()[:12]
    straddling = b"\x5a\x06\x32\x80\x80\x80\x40\x08\x01"  # a thread that is longer than its process
    for head, piece, count, claimed, cause in [
            (b"", b"\x5a\x00", 100 << 20, None, "MB of memory"),  # empty processes
            (b"", b"\xf8\x7f\x00", 60 << 20, None, "MB of memory"),  # unknown fields
            (b"", b"\xfb\x7f", 1 << 20, None, "damaged"),  # groups within groups
            (straddling, b"\x4a\x00", 64 << 20, None, "damaged"),
            (b"", b"\0", 200 << 20, 1000, "damaged"),
            (b"", b"\0", 10, 4000 << 20, "limit of 256 MB")]:
        stored = zlib.compress(head + piece * count, 1)
        claimed = claimed or len(head) + len(piece) * count
        (folder / "bad").write_bytes(start + struct.pack("<II", len(stored), claimed) + stored)
        assert cause in error_of(capped(spinctl, "report", folder / "bad"))


@pytest.mark.parametrize("hosts", [
    "a" + "[0-9]" * 2000, "a[0-18446744073709551615]", "[" * 100000, "a" * 100000,
    "a[" + "1-1000," * 15000 + "1]", ",".join(["n[1-1000]"] * 12000 + ["m[1-99]"]),
    "a[" + "0" * 100000 + "1-2]"], ids=len)
def test_host_lists_that_would_swell_are_refused_within_a_cap(spinctl, hosts):
    assert len(error_of(capped(spinctl, "status", "--host", hosts), 2)) < 500


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.clocked
def test_without_a_kernel_feature_the_rest_works_and_the_status_says_so(start_daemon, workloads,
                                                                        feature):
    daemon = start_daemon("--disable", feature)
    assert_healthy(daemon, workloads)
    (listed,) = [one for one in daemon.status()["features"] if one["name"] == feature]
    assert not listed["on"] and "--disable, so " in listed["detail"]


in_a_vm = pytest.mark.skipif(not EMULATED, reason="changes the machine: runs in the virtual ones")


@in_a_vm
@pytest.mark.core
def test_a_cpu_that_goes_offline_and_comes_back(start_daemon, start, workloads, folder):
    scoped, whole = start_daemon(), start_daemon(scope=None, prefix=OWN_NAMESPACE)
    online = pathlib.Path("/sys/devices/system/cpu/cpu3/online")
    job = start("taskset", "-c", 3, workloads / "spin", "bare", 1000)
    time.sleep(1)
    online.write_text("0")
    try:
        time.sleep(1)
        assert cpu(scoped.json("report", "--pid", job.pid)) > 1.5 and whole.status()["threads"] > 0
    finally:
        online.write_text("1")
    job.kill()
    time.sleep(1)
    inside = ["nsenter", "--pid", "--mount", "--target", *children(whole.daemon.pid)]
    for daemon, prefix in [(scoped, []), (whole, inside)]:
        profile, _ = daemon.profile("taskset", "-c", 3, "sh", "-c", '"$@"; sleep 0.5', "sh",
                                    workloads / "spin", "pause", 2, prefix=prefix)
        assert spin(profile) > 0.5 and profile["sampling"]["samples"] > 200 * cpu(profile)
        assert seconds(daemon.folded(), "clock_nanosleep", state="blocked") > 0.4


@in_a_vm
@pytest.mark.core
@pytest.mark.parametrize("step", [-3600, 30])
def test_a_stepped_clock(daemon, start, workloads, folder, step):
    job = start(workloads / "spin", "bare", 1000)
    until(lambda: spin(daemon.json("report", "--pid", job.pid)), "the job's code to be read")
    recorder = start(*daemon.command, "record", "--pid", job.pid, "--duration", "3s",
                     "-o", folder / "p", stderr=subprocess.PIPE)
    recorder.stderr.readline()
    time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
    try:
        assert recorder.wait(60) == 0
        profile = daemon.json("report", folder / "p")
        assert profile["wall_s"] == approx(3, abs=1) and spin(profile) > 1
        assert profile["start_unix_s"] == approx(time.time(), abs=25)
        assert_healthy(daemon, workloads)
    finally:
        time.clock_settime(time.CLOCK_REALTIME, time.time() - step)
