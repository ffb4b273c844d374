"""Queries, recordings, who may see what, and clear refusals."""

import json
import os
import shutil
import signal
import struct
import subprocess
import time

import pytest
from pytest import approx

from harness import (EMULATED, NOBODY, PYTHON, REPOSITORY, as_user, bpf_objects, children, conda,
                     cpu, error_of, execute, spin, status_of, threads, until)

NUMPY_LOOP = """
import numpy, time
a = numpy.ones((300, 300))
print(flush=True)
while True: a @ a; time.sleep(0.02)"""


def grpcurl(daemon, *arguments, data=None, prefix=(), **options):
    flags = ["-plaintext", "-unix"] + (["-d", json.dumps(data)] if data else [])
    return execute(*prefix, conda("numpy", "bin/grpcurl"), *flags, f"unix://{daemon.socket}",
                   *arguments, **options)


def test_top_and_grpcurl_show_a_numpy_job_that_is_older_than_the_daemon(start, start_daemon):
    job = start(PYTHON, "-c", NUMPY_LOOP, env={"OPENBLAS_NUM_THREADS": "2"})
    job.stdout.readline()
    daemon = start_daemon(scope=job.pid)
    time.sleep(2)
    profile = daemon.json("top", "--once", "--pid", job.pid)
    assert spin(profile, runtime="openblas", kind="idle") > 0.5 * cpu(profile)
    assert profile["calls"][0]["shapes"][0]["m"] == 300
    assert profile["command"].startswith(f"{PYTHON} -c")
    for one in threads(profile):
        assert one["lifetime_s"] == approx(profile["wall_s"], rel=0.001)

    answer = json.loads(grpcurl(daemon, "spind.v1.Spind/GetProfile",
                                data={"target": {"pid": job.pid}}).stdout)
    assert (answer["spin"][0]["runtime"], answer["spin"][0]["kind"]) == ("openblas", "idle")
    assert answer["calls"][0]["routine"] == "dgemm"


def test_health_and_reflection(daemon):
    assert "spind.v1.Spind" in grpcurl(daemon, "list").stdout
    health = grpcurl(daemon, "grpc.health.v1.Health/Check", data={"service": "spind.v1.Spind"})
    assert json.loads(health.stdout) == {"status": "SERVING"}
    refused = grpcurl(daemon, "spind.v1.Spind/GetProfile", data={"since_s": "NaN"}, check=False)
    assert "InvalidArgument" in refused.stderr


@pytest.mark.core
@pytest.mark.clocked
def test_a_recording_speeds_up_sampling_for_its_target_only(daemon, start, workloads, folder):
    target, other = (start(workloads / "spin", "bare", 1000) for _ in range(2))
    time.sleep(0.5)
    daemon("record", "--pid", target.pid, "--duration", "2s", "-o", folder / "p")
    recorded = daemon.json("report", folder / "p")
    beside = daemon.json("report", "--pid", other.pid)
    slack = 0.5 if EMULATED else 0.15
    assert recorded["wall_s"] == approx(2, rel=slack)
    assert recorded["sampling"]["samples"] / cpu(recorded) == approx(499, rel=slack)
    assert beside["sampling"]["samples"] / cpu(beside) == approx(49, rel=2 * slack)


@pytest.mark.clocked
def test_samples_at_different_rates_weigh_by_their_period(daemon, start, workloads, folder):
    """The job only works while it is recorded, twice over, and then only spins."""
    job = start(PYTHON, "-c", f"""
import os, select, sys
while not select.select([0], [], [], 0)[0]: sum(range(100000))
os.execv("{workloads}/spin", ["spin", "bare", "3"])""")
    recorders = [start(*daemon.command, "record", "--pid", job.pid, "--duration", 2,
                       "-o", folder / name, stderr=subprocess.PIPE) for name in "ab"]
    assert [recorder.wait() for recorder in recorders] == [0, 0]
    truth = json.loads(job.communicate("\n")[0])
    profile = daemon.json("report", "--pid", job.pid)
    assert profile["time"]["spin_s"] == approx(truth["spin"], rel=0.2)
    recorded = daemon.json("report", folder / "a")
    assert recorded["sampling"]["samples"] / cpu(recorded) == approx(499, rel=0.15)


@pytest.mark.parametrize("ending", ["interrupt", "exit"])
def test_a_recording_that_ends_early_is_saved(daemon, start, folder, ending):
    job = start("cat")
    recorder = start(*daemon.command, "record", "--pid", job.pid, "--duration", "1h",
                     "-o", folder / "p", stderr=subprocess.PIPE)
    recorder.stderr.readline()
    time.sleep(0.3)
    recorder.send_signal(signal.SIGINT) if ending == "interrupt" else job.communicate("")
    assert recorder.wait() == 0
    assert daemon.json("report", folder / "p")["blocked"]["pipe_s"] > 0.25


def test_a_killed_client_leaves_no_recording(daemon, start, folder):
    recorder = start(*daemon.command, "record", "--pid", os.getpid(), "-o", folder / "p",
                     stderr=subprocess.PIPE)
    recorder.stderr.readline()
    assert daemon.status()["recordings"] == 1
    recorder.kill()
    until(lambda: daemon.status()["recordings"] == 0, "the recording to be dropped")


def test_since_limits_the_window(daemon, start):
    job = start("cat")
    time.sleep(3.5)
    assert daemon.json("report", "--pid", job.pid)["wall_s"] > 3.4
    assert 1 <= daemon.json("report", "--pid", job.pid, "--since", "1s")["wall_s"] < 2.2


def test_the_history_stays_within_its_bytes(start_daemon, workloads):
    daemon = start_daemon("--history-mb", 1)
    for _ in range(12):
        last = json.loads(execute(workloads / "lives", "brief", 400).stdout.splitlines()[-1])
        assert daemon.json("report", "--pid", last["pid"])["processes"][0]["exited"]
        status = daemon.status()
        assert status["history_bytes"] <= status["history_limit_bytes"] == 1 << 20
    assert status["history_s"] < status["uptime_s"] / 2


@pytest.mark.core
def test_a_user_sees_only_their_own_processes(daemon, start, folder):
    mine, theirs = (start(*as_user(uid), "sh", "-c", "echo; exec cat") for uid in (NOBODY, 12345))
    mine.stdout.readline(), theirs.stdout.readline()
    me = {"prefix": as_user(NOBODY)}
    assert daemon.json("report", "--pid", mine.pid, **me)["processes"][0]["uid"] == NOBODY
    listed = daemon.json("top", "--once", **me)["processes"]
    assert mine.pid in {one["pid"] for one in listed}
    assert {one["uid"] for one in listed} == {NOBODY}
    assert daemon.status(**me)["processes"] <= 4  # with spinctl, and their two readers
    for command in (["report"], ["calls"], ["top", "--once"], ["record", "-o", folder / "p"]):
        for pid in (theirs.pid, os.getpid()):
            assert "another user" in error_of(daemon(*command, "--pid", pid, check=False, **me))


def test_files_are_read_by_the_jobs_owner_with_no_capabilities(daemon, workloads, folder):
    secret = shutil.copy(workloads / "spin", folder / "secret")
    secret.chmod(0o711)
    profile, _ = daemon.profile(secret, "pause", 0.5, prefix=as_user(NOBODY))
    assert profile["time"]["spin_s"] == 0
    assert profile["sampling"]["unclassified_s"] > 0.5 * cpu(profile)
    assert "could not be read" in daemon("report", daemon.saved).stdout
    readers = [status_of(pid) for pid in children(daemon.daemon.pid)]
    theirs = [one for one in readers if one["Uid"][0] == str(NOBODY)]
    assert theirs and all(int(one["CapPrm"][0], 16) == 0 for one in theirs)
    assert all(one["NoNewPrivs"] == ["1"] for one in theirs)


def test_a_jobs_names_stay_text(spinctl):
    script = "open('/proc/self/comm', 'wb').write(b'\\033[2J\\xff\\n\"x'); sum(range(10 ** 7))"
    profile, _ = spinctl.profile(PYTHON, "-c", script, "\033]0;title\007")
    assert profile["processes"][0]["comm"] == '\033[2J\\xff\n"x'
    screen = spinctl("report", spinctl.saved).stdout
    assert "\\x1b[2J" in screen and "\033" not in screen and "\007" not in screen


def test_bad_files_each_get_their_message(spinctl, folder):
    spinctl.profile("true")
    good = spinctl.saved.read_bytes()
    for content, cause in [(good[:-5], "cut short"), (b"", "is empty"),
                           (b"PERFILE2" + good[8:], "not a spind profile"),
                           (good[:8] + struct.pack("<I", 99) + good[12:], "newer spinctl"),
                           (good[:-1] + bytes([good[-1] ^ 1]), "damaged"),
                           (good.replace(b"\r\n", b"\n"), "binary mode")]:
        (folder / "bad").write_bytes(content)
        assert cause in error_of(spinctl("report", folder / "bad", check=False))
    for path, cause in [(folder / "none", "No such file"), (folder, "Is a directory"),
                        ("/dev/zero", "not a spind profile")]:
        assert cause in error_of(spinctl("report", path, check=False))


def test_a_saved_profile_of_format_1_still_opens(spinctl):
    saved = REPOSITORY / "tests/formats/v1.profile"
    expected = json.loads(saved.with_suffix(".json").read_text())

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    assert holds(spinctl.json("report", saved), expected)


@pytest.mark.parametrize("arguments, cause", [
    (["report"], "needs a saved profile"), (["top", "--pid", "x"], "not a process id"),
    (["top", "--pid", "0"], "not a process id"), (["run"], "needs a command"),
    (["run", "--frob", "--", "true"], "--frob"), (["frob"], "frob"),
    (["report", "--pid", "1", "--since", "soon"], "not a duration"),
    (["report", "file", "--since", "5m"], "--pid"), (["record", "--pid", "1"], "--output"),
    (["record", "-o", "p"], "--job"), (["top", "--job", "1 2"], "not one job id"),
    (["top", "--job", "1", "--pid", "1"], "excludes"), (["top", "--host", "a[1"], "host list"),
    (["top", "--host", "a[1-999999999]"], "limit of 1024"),
    (["top", "--host", "a,b", "--pid", "1"], "one node's"),
    (["run", "--host", "a", "--", "true"], "on this node"),
])
def test_misuse_is_named(spinctl, arguments, cause):
    assert cause in error_of(spinctl(*arguments, check=False), 2)


def test_no_daemon_and_no_such_process(spinctl, daemon, folder):
    missing = spinctl("status", "--socket", folder / "none", check=False)
    assert "sudo spind" in error_of(missing)
    assert "no process 4194303" in error_of(daemon("top", "--pid", 4194303, check=False))


def test_a_daemon_that_cannot_start_says_why(daemon, binaries, folder):
    def refusal(*flags, prefix=(), socket=folder / "s", scope=os.getpid()):
        return error_of(execute(*prefix, binaries / "spind", "--socket", socket,
                                "--scope-pid", scope, *flags, check=False))

    no_btf = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf; "$@"', "sh"]
    assert "CONFIG_DEBUG_INFO_BTF" in refusal(prefix=no_btf)
    assert "with sudo" in refusal(prefix=as_user(NOBODY))
    assert "--mount-proc" in refusal(prefix=["unshare", "--pid", "--fork"], scope=1)
    assert "no process 4194303" in refusal(scope=4194303)
    assert "uprobe-multi" in refusal("--disable", "frob")
    assert "another daemon" in refusal(socket=daemon.socket)
    (folder / "file").write_text("precious")
    assert "not a socket" in refusal(socket=folder / "file")
    assert not (folder / "s").exists() and daemon.status()["pid"] == daemon.daemon.pid
    through_run = execute(*no_btf, binaries / "spinctl", "run", "--", "echo", "ran", check=False)
    assert "CONFIG_DEBUG_INFO_BTF" in error_of(through_run, 125)


def test_a_daemon_removes_its_socket_and_takes_over_a_dead_ones(daemon, binaries, start):
    daemon.daemon.kill()
    daemon.daemon.wait()
    second = start(binaries / "spind", "--socket", daemon.socket, "--scope-pid", os.getpid(),
                   stderr=subprocess.PIPE)
    assert "listening" in second.stderr.readline()
    second.terminate()
    assert second.wait() == 0 and not daemon.socket.exists()


def test_the_maps_suit_linux_5_15(daemon):
    """It refuses a value over 4 MiB, and warns if a probe uses a hash that is not preallocated."""
    def show(kind, number):
        return json.loads(execute("bpftool", "--json", kind, "show", "id", number).stdout)

    ids = {one["prog_id"] for one in bpf_objects(daemon.daemon.pid) if "prog_type" in one}
    programs = [show("prog", number) for number in ids]
    assert {"kprobe", "perf_event"} <= {program["type"] for program in programs}
    for program in programs:
        for used in (show("map", number) for number in program["map_ids"]):
            assert used["bytes_value"] <= 4 << 20, used
            if program["type"] != "tracing" and used["type"] == "hash":
                assert used["flags"] == 0, used
