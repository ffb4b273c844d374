"""`ps`: totals against getrusage, programs, the tree, phases and counters."""

import json
import os
import re
import subprocess
import tempfile

import pytest
from pytest import approx

from harness import (EMULATED, PYTHON, REPOSITORY, STATES, checked, cpu, error_of, execute, need,
                     status_of, threads, until)
from runtimes import JOBS

EVENTS = JOBS / "software_events.toml"


def below_root(profile):
    """The counters of all but the target, which is what its wait4 reports."""
    root = profile["processes"][0]["counters"]
    counters = {key: value - root[key] for key, value in profile["counters"].items()}
    peak = max(one["counters"]["peak_memory_bytes"] for one in profile["processes"][1:])
    return {**counters, "peak_memory_bytes": peak}


def assert_totals(profile, truth):
    found = below_root(profile)
    print("TOTALS", {key: (found[key], truth[key]) for key in truth if key in found})
    for keys in (["user_s", "system_s"], ["minor_faults"], ["peak_memory_bytes"]):
        assert sum(found[key] for key in keys) == approx(sum(truth[key] for key in keys), rel=0.02)
    # We count each process's last switch. wait4 misses it if the parent is quick enough.
    ours, theirs = (one["voluntary_switches"] + one["involuntary_switches"]
                    for one in (found, truth))
    processes = sum(one["folded"] or 1 for one in profile["processes"])
    assert 0.98 * theirs <= ours <= 1.02 * theirs + processes
    assert found["major_faults"] == truth["major_faults"]
    assert not any(profile["lost"][kind] for kind in ("threads", "events"))


def program(profile, name):
    (found,) = [one for one in profile["programs"] if one["name"] == name]
    return found


@pytest.mark.brisk
@pytest.mark.clocked
def test_a_suite_of_short_processes_idle_pools_and_page_faults(spinctl, workloads):
    profile, (truth,) = spinctl.profile(workloads / "usage", "sh", JOBS / "suite.sh", 1000,
                                        env={"OPENBLAS_NUM_THREADS": "2"})
    assert_totals(profile, truth)
    assert below_root(profile)["system_s"] == approx(truth["system_s"], rel=0.1)
    assert len(profile["processes"]) == 1004
    brief, python = program(profile, "true"), program(profile, "python3")
    assert (brief["processes"], brief["threads"], brief["most_processes"] <= 2) == (1000, 1000,
                                                                                    True)
    assert (python["processes"], python["threads"], python["most_threads"]) == (2, 4, 2)
    workers = [one["threads"][1] for one in profile["processes"] if one["comm"] == "python3"]
    assert python["idle_threads"] == sum(one["time"]["work_s"] < 0.001 for one in workers)
    assert brief["idle_threads"] == 0
    usage = profile["usage"]
    assert usage["cores_used"] == approx(cpu(profile) / profile["wall_s"])
    assert usage["cores_useful"] == approx(profile["time"]["work_s"] / profile["wall_s"])
    assert usage["rates"]["minor_faults"] == approx(truth["minor_faults"] / profile["wall_s"],
                                                    rel=0.02)
    screen = spinctl("ps", spinctl.saved).stdout
    print(screen)
    assert "true x 1,000" in screen and "{python3} x 2" in screen and "usefully" in screen
    assert len(screen.splitlines()) < 50 and max(map(len, screen.splitlines())) <= 80
    assert len(re.findall(r" true \d+$", spinctl("ps", spinctl.saved, "--all").stdout,
                          re.M)) == 1000


@pytest.mark.parametrize("count", [24_000, 100_000])
@pytest.mark.brisk
@pytest.mark.clocked
@pytest.mark.full
def test_very_many_processes_keep_exact_totals_in_bounded_memory(start, start_daemon, workloads,
                                                                 folder, count):
    job = start("sh", "-c", f"read _; exec {workloads}/usage {workloads}/lives swarm {count}")
    daemon = start_daemon(scope=job.pid)
    recorder = start(*daemon.command, "record", "--pid", job.pid, "-o", folder / "p",
                     stderr=subprocess.PIPE)
    recorder.stderr.readline()
    truth = json.loads(job.communicate("\n")[0])
    assert recorder.wait() == 0
    peak_mb = int(status_of(daemon.daemon.pid)["VmHWM"][0]) / 1024
    print(f"MEMORY {count} processes: {peak_mb:.0f} MB")
    profile = daemon.json("report", folder / "p")
    assert_totals(profile, truth)
    assert below_root(profile)["minor_faults"] == truth["minor_faults"]
    assert below_root(profile)["system_s"] == approx(truth["system_s"], rel=0.1)
    lives = program(profile, "lives")
    assert (lives["processes"], lives["threads"]) == (count + 1, count + 1 + count // 10)
    assert 5 <= lives["most_processes"] <= 9
    failed = sum(one["folded"] or 1 for one in profile["processes"] if one["exit_status"] == 1)
    assert failed == count / 4 and len(threads(profile)) < 10_100 and not profile["notes"]
    assert peak_mb < 256
    screen = daemon("ps", folder / "p").stdout
    assert f"lives x {count // 4:,}" in screen and f"{{lives}} x {count // 10:,}" in screen


@pytest.mark.core
def test_the_tree_has_parents_endings_and_last_cpus(spinctl):
    last = max(os.sched_getaffinity(0))
    script = ("sh -c 'exit 3'; sh -c 'kill -9 $$'; "
              f"taskset -c {last} dd if=/dev/zero of=/dev/null bs=50M count=1")
    profile, _ = spinctl.profile("sh", "-c", script + "; true")
    root, failed, killed, pinned = profile["processes"]
    assert [(one["exit_status"], one["exit_signal"], one["ppid"])
            for one in (failed, killed, pinned)] == [
        (3, 0, root["pid"]), (0, 9, root["pid"]), (0, 0, root["pid"])]
    assert pinned["threads"][0]["last_cpu"] == last and pinned["threads"][0]["creator_tid"] == root[
        "pid"]
    assert failed["start_s"] < failed["end_s"] < pinned["start_s"] < pinned["end_s"] <= profile[
        "wall_s"]
    assert pinned["counters"]["peak_memory_bytes"] == approx(52 << 20, rel=0.05)
    screen = spinctl("ps", spinctl.saved).stdout
    assert re.search(rf"signal 9 .* sh {killed['pid']}\n", screen)
    assert re.search(rf" {last} +0 .* dd {pinned['pid']}\n", screen)


def test_blocks_and_migrations(spinctl, workloads):
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:
        script = f"""
import os
cpus = sorted(os.sched_getaffinity(0))[:2]
for turn in range(100): os.sched_setaffinity(0, [cpus[turn % 2]])
file = os.open({file.name!r}, os.O_RDWR)
os.write(file, bytes(8 << 20)), os.fsync(file)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED), os.pread(file, 8 << 20, 0)"""
        profile, (truth,) = spinctl.profile(workloads / "usage", PYTHON, "-c", script)
    found = below_root(profile)
    assert 99 <= found["migrations"] < 150
    if not truth["blocks_written"]:
        pytest.skip("/var/tmp is not on a block device")
    for key in ("blocks_read", "blocks_written"):
        assert found[key] == truth[key] >= 16384


PHASED = """
import numpy, time
a = numpy.ones((500, 500))
def until(end, step):
    while time.monotonic() < start + end: step()
def serial(): sum(range(100000))
def parallel(): a @ a
start = time.monotonic()
until(1, parallel), until(2, serial), until(3, parallel)"""


@pytest.mark.brisk
@pytest.mark.clocked
def test_phases_show_a_serial_stretch_and_cut_every_view(spinctl):
    whole, _ = spinctl.profile(PYTHON, "-c", PHASED, env={"OPENBLAS_NUM_THREADS": "2"})
    phases = whole["phases"]
    assert 20 <= len(phases) <= 64 and phases[0]["start_s"] == 0
    assert [one["end_s"]
            for one in phases] == approx([one["start_s"] for one in phases[1:]] + [whole["wall_s"]])
    for state in STATES[2:]:
        assert sum(one["time"][state] for one in phases) == approx(whole["time"][state], abs=1e-5)
    assert sum(map(cpu, phases)) == approx(cpu(whole), abs=1e-5)
    screen = spinctl("ps", spinctl.saved).stdout
    print(screen)
    stretches = re.findall(r"([\d.]+) s +([\d.]+) s .* one core only", screen)
    start, end = max((tuple(map(float, one)) for one in stretches), key=lambda one: one[1] - one[0])
    assert end - start == approx(1, abs=0.3)

    cut = [spinctl.saved, "--from", start + 0.2, "--to", end - 0.2]
    serial = spinctl.json("report", *cut)
    assert serial["wall_s"] == approx(end - start - 0.4, abs=0.12) and not serial["calls"]
    assert serial["main_thread"]["parts"][0]["frame"]["name"] == "serial" and serial["diagnosed"]
    assert "parallel" not in spinctl("tree", *cut, "--min", 0).stdout
    assert sum(line.seconds
               for line in spinctl.folded(*cut)) == approx(sum(serial["time"].values()), abs=1e-4)

    before, after = (spinctl.json("report", spinctl.saved, flag, phases[15]["start_s"])
                     for flag in ("--to", "--from"))
    for total in (lambda one: one["wall_s"], cpu, lambda one: one["counters"]["minor_faults"],
                  lambda one: one["calls"][0]["count"],
                  lambda one: one["runtimes"][0]["dispatches"]):
        assert total(before) + total(after) == approx(total(whole))


def test_bad_intervals(spinctl):
    spinctl.profile("true")
    assert "past the end" in error_of(spinctl("ps", spinctl.saved, "--from", "1m", check=False))
    assert "later than" in error_of(spinctl("ps", spinctl.saved, "--from", 2, "--to", 1,
                                            check=False), 2)
    old = REPOSITORY / "tests/formats/v1.profile"
    assert "no phases" in error_of(spinctl("ps", old, "--from", 0, check=False))
    assert "PROGRAM" in spinctl("ps", old).stdout


def test_a_command_and_a_running_job(daemon, start, workloads):
    done = daemon("ps", "--", "sh", "-c", "echo out; exit 4", check=False)
    assert (done.returncode, done.stdout) == (4, "out\n") and "PROGRAM" in done.stderr
    assert checked(json.loads(daemon("ps", "--json", "--", "true").stderr))["programs"][0][
        "name"] == "true"
    job = start(workloads / "spin", "bare", 1000)
    until(lambda: len(daemon.json("ps", "--pid", job.pid)["phases"]) > 2, "phases")
    screen = daemon("ps", "--pid", job.pid).stdout
    assert "running" in screen and "only `spinctl run` and `spinctl record` count" in screen
    assert 0 < daemon.json("report", "--pid", job.pid, "--to", 0.5)["wall_s"] < 1.5


def has_pmu():
    return os.path.exists("/sys/bus/event_source/devices/cpu")


def test_with_no_pmu_one_line_says_so(spinctl):
    if has_pmu():
        pytest.skip("this machine has a PMU")
    profile, _ = spinctl.profile("true")
    assert not profile["hardware"]["events"] and not profile["hardware"]["metrics"]
    screen = spinctl("ps", spinctl.saved).stdout
    assert "\nNo hardware counters: this machine offers none.\n\n" in screen
    assert "cycles" not in screen


def test_counters_agree_with_perf_stat(spinctl):
    if not has_pmu():
        pytest.skip("this machine has no PMU")
    command = [PYTHON, "-c", "sum(i * i for i in range(30_000_000))"]
    lines = execute(need("/usr/bin/perf"), "stat", "-x,", "-e", "instructions,branches",
                    *command).stderr.splitlines()
    profile, _ = spinctl.profile(*command)
    counts = {one["name"]: one["count"] for one in profile["hardware"]["events"]}
    assert [counts["instructions"],
            counts["branches"]] == approx([float(line.split(",")[0]) for line in lines], rel=0.1)


@pytest.mark.core
@pytest.mark.clocked
def test_software_events_take_the_same_path(start_daemon, workloads):
    daemon = start_daemon("--events", EVENTS)
    spin_s = 8 if EMULATED else 0.5  # to outweigh the 200 processes
    profile, _ = daemon.profile("sh", "-c",
                                f"{workloads}/lives brief 200; {workloads}/spin pause {spin_s}")
    hardware = profile["hardware"]
    events = {one["name"]: one for one in hardware["events"]}
    assert events["faults"]["count"] == approx(profile["counters"]["minor_faults"], rel=0.05)
    seconds = events["nanoseconds"]["count"] / 1e9
    assert seconds == approx(cpu(profile), rel=0.3 if EMULATED else 0.1)
    assert events["faults"]["counted_s"] == approx(seconds, rel=0.01)
    assert hardware["metrics"] == [{"name": "faults_a_second",
                                    "value": approx(events["faults"]["count"] / seconds)}]
    assert hardware["missing"] == ["absent"]
    screen = daemon("ps", daemon.saved).stdout
    print(screen)
    assert "counted for" in screen and "cannot count absent" in screen and "inflates IPC" in screen


def test_a_daemon_counts_only_when_it_is_told_to(start_daemon, start, workloads):
    job = start(workloads / "spin", "bare", 1000)
    never = start_daemon("--events", EVENTS, "--counters", "never")
    assert never.profile("true")[0]["hardware"]["unavailable"] == "the daemon has them off"
    always = start_daemon("--events", EVENTS, "--counters", "always")
    assert "ask again" in always.json("ps", "--pid", job.pid)["hardware"]["unavailable"]
    hardware = until(lambda: (one := always.json("ps", "--pid", job.pid)["hardware"])[
        "window_s"] > 0.5 and one, "counts")
    assert hardware["events"][0]["count"] / 1e9 > 0.3 * hardware["window_s"]


def test_a_mistake_in_a_table_names_its_line(binaries, folder):
    table = folder / "events.toml"
    table.write_text(EVENTS.read_text().replace("absent / faults", "absent / fault"))
    done = execute(binaries / "spind", "--scope-pid", os.getpid(), "--socket", folder / "s",
                   "--events", table, check=False)
    assert error_of(done).endswith(f"{table}:12: no event or earlier metric is called 'fault'")
