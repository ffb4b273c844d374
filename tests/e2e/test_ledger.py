"""Every moment of every thread goes to the right state."""

import json
import os
import subprocess
import time

import pytest
from pytest import approx

from harness import (EMULATED, OWN_NAMESPACE, PYTHON, children, cpu, execute, seconds, thread,
                     threads, truths, until)

# What a thread cannot see of its own life.
SLACK = 0.4 if EMULATED else 0.04
# Brief cases last this many times longer in a VM, so that the slack stays a small part of them.
STRETCH = 10 if EMULATED else 1


@pytest.mark.core
@pytest.mark.clocked
def test_states_match_what_threads_measure(spinctl, workloads):
    length = 4
    profile, told = spinctl.profile(workloads / "states", length)
    assert len(told) == 8
    for truth in told:
        ours = thread(profile, truth["tid"])
        # The kernel also knows how long the thread waited for a CPU in order to exit.
        queued = ours["time"]["runqueue_s"] - ours["stolen_s"]
        unseen = max(0, queued - truth["runqueue"])
        life = approx(truth["life"], rel=0.05 if EMULATED else 0.001)
        assert sum(ours["time"].values()) - unseen == life
        assert queued == approx(truth["runqueue"], abs=2 * SLACK)
        assert cpu(ours) == approx(truth["cpu"], abs=SLACK, rel=0.03)
        if truth["role"] == "work":
            assert ours["time"]["runqueue_s"] > 0.3 * length
        else:
            assert ours["blocked"][truth["role"] + "_s"] == approx(length, abs=SLACK)


@pytest.mark.parametrize("case, reason", [("slow-fault", "page_fault_s"), ("disk", "io_s")])
@pytest.mark.clocked
def test_waits_for_memory_and_disk(spinctl, workloads, build, case, reason):
    file = build / "disk-test"
    profile, (truth,) = spinctl.profile(workloads / "lives", case, file)
    file.unlink(missing_ok=True)
    assert truth["waited"] > 0.02, "the build folder must be on a real disk"
    assert thread(profile, truth["tid"])["blocked"][reason] == approx(truth["waited"], abs=0.08)


@pytest.mark.core
@pytest.mark.clocked
def test_a_stopped_sleeper_goes_back_to_sleeping(spinctl, workloads):
    profile, (truth,) = spinctl.profile(workloads / "lives", "stopped", STRETCH)
    blocked = thread(profile, truth["pid"])["blocked"]
    assert blocked["stopped_s"] == approx(truth["stopped"], abs=SLACK)
    assert blocked["sleep_s"] == approx(1.2 * STRETCH - truth["stopped"], abs=SLACK)


@pytest.mark.core
def test_every_brief_process_is_counted(spinctl, workloads):
    profile, told = spinctl.profile(workloads / "lives", "brief", 300)
    parent, *brief = profile["processes"]
    assert [process["pid"] for process in brief] == [truth["pid"] for truth in told]
    assert all(one["ppid"] == parent["pid"] and one["exited"] and cpu(one) > 0 for one in brief)
    missed = [one for one in threads(profile) if one["samples"] == 0]
    assert profile["unsampled_s"] == approx(sum(map(cpu, missed)))


@pytest.mark.core
@pytest.mark.clocked
def test_a_reused_pid_is_another_process(spinctl, workloads):
    profile, (truth,) = spinctl.profile(workloads / "lives", "reused-id", STRETCH)
    worker, sleeper = [one for one in profile["processes"] if one["pid"] == truth["pid"]]
    assert (cpu(worker), worker["blocked"]["sleep_s"]) == approx((0.3 * STRETCH, 0), abs=SLACK)
    assert (cpu(sleeper), sleeper["blocked"]["sleep_s"]) == approx((0, 0.3 * STRETCH), abs=SLACK)


@pytest.mark.core
@pytest.mark.clocked
def test_exec_from_a_second_thread(spinctl, workloads):
    profile, (truth,) = spinctl.profile(workloads / "lives", "exec-from-thread", STRETCH)
    (process,) = profile["processes"]
    assert (process["comm"], process["command"]) == ("sleep", f"sleep {0.3 * STRETCH:g}")
    assert truth["waited"] > 4 * SLACK
    old_leader, new_leader = process["threads"]
    assert old_leader["blocked"]["lock_s"] == approx(truth["waited"], abs=SLACK)
    assert new_leader["tid"] == process["pid"]
    assert new_leader["blocked"]["sleep_s"] == approx(0.3 * STRETCH, abs=SLACK)


@pytest.mark.clocked
def test_a_process_lasts_until_its_last_thread_exits(spinctl, workloads):
    profile, _ = spinctl.profile(workloads / "lives", "leader-exits")
    (process,) = profile["processes"]
    assert process["threads"][0]["lifetime_s"] < 0.2
    assert cpu(process["threads"][1]) == approx(0.4, abs=SLACK)
    assert process["end_s"] > 0.4


@pytest.mark.core
@pytest.mark.clocked
def test_waits_that_began_before_the_daemon_and_never_end(start, start_daemon, workloads):
    job = start("sh", "-c", "sleep 1000 | cat")
    until(lambda: len(children(job.pid)) == 2, "the pipeline")
    time.sleep(10 * SLACK)
    profile = start_daemon(scope=job.pid).json("top", "--once", "--pid", job.pid)
    reasons = {"sh": "child_s", "sleep": "sleep_s", "cat": "pipe_s"}
    assert {one["comm"] for one in threads(profile)} == reasons.keys()
    assert profile["wall_s"] > 0.9
    for one in threads(profile):
        assert one["blocked"][reasons[one["comm"]]] == approx(profile["wall_s"], rel=0.01)


@pytest.mark.clocked
def test_counters_match_getrusage(spinctl):
    script = """
import json, os, resource, time
for _ in range(200): time.sleep(0.001); bytes(8 << 20).count(1)
sum(range(10_000_000))
usage = resource.getrusage(resource.RUSAGE_SELF)
print(json.dumps([dict(faults=usage.ru_minflt, switches=usage.ru_nvcsw, user=usage.ru_utime,
                       system=usage.ru_stime)][0]), flush=True)
os._exit(0)"""
    profile, (truth,) = spinctl.profile(PYTHON, "-c", script)
    counters = profile["counters"]
    assert counters["minor_faults"] == approx(truth["faults"], rel=0.02, abs=100)
    assert counters["voluntary_switches"] == approx(truth["switches"], abs=10)
    assert counters["user_s"] == approx(truth["user"], rel=0.05, abs=SLACK)
    assert counters["system_s"] == approx(truth["system"], rel=0.05, abs=SLACK)


@pytest.mark.clocked
def test_the_cpu_time_of_a_storm_of_threads_matches_its_cgroups(spinctl, new_node, workloads):
    """getrusage is no measure here, because it leaves out the end of every thread.

    The job keeps to one CPU, because a cgroup is also charged for waking an idle one.
    """
    node = new_node(2)
    profile, _ = spinctl.profile(*node.enter("job"), "taskset", "-c", min(os.sched_getaffinity(0)),
                                 workloads / "churn", "threads", 30_000)
    used = dict(line.split() for line in (node.root / "job/cpu.stat").read_text().splitlines())
    assert cpu(profile) == approx(int(used["usage_usec"]) / 1e6, rel=0.03)


@pytest.mark.core
def test_a_daemon_in_a_pid_namespace_sees_that_namespace_by_its_own_ids(start_daemon, workloads):
    spinctl = start_daemon(scope=None, prefix=OWN_NAMESPACE)
    (inside,) = children(spinctl.daemon.pid)
    done = execute("nsenter", "--target", inside, "--pid", workloads / "spin", "pause", 2)
    (truth,) = truths(done.stdout)
    profile = spinctl.json("top", "--once", "--window", "1m")
    assert {one["comm"] for one in profile["processes"]} <= {"spind", "spind-reader",
                                                             "spind-cleaner", "exe", "spin"}
    assert profile["processes"][0]["pid"] == spinctl.status()["pid"] == 1
    assert thread(profile, truth["tid"])["time"]["spin_s"] == approx(truth["spin"], rel=0.3)


def test_a_job_in_a_nested_namespace_has_the_daemons_ids(daemon, start, workloads):
    job = start("unshare", "--pid", "--fork", workloads / "blas", "none", "libm.so.6")
    assert json.loads(job.stdout.readline()) == {"ready": 1}
    pids = [one["pid"] for one in daemon.json("report", "--pid", job.pid)["processes"]]
    assert pids == [job.pid, *children(job.pid)]


def test_a_scoped_daemon_knows_no_other_process(start, start_daemon):
    inside, outside = start("sleep", 1000), start("sleep", 1000)
    spinctl = start_daemon(scope=inside.pid)
    execute("true")
    assert [one["pid"] for one in spinctl.json("top", "--once")["processes"]] == [inside.pid]
    for pid in (outside.pid, os.getpid()):
        assert "sees only process" in spinctl("report", "--pid", pid, check=False).stderr


@pytest.mark.parametrize("version, switch, on, off", [(2, "cgroup.freeze", "1", "0"),
                                                      (1, "freezer.state", "FROZEN", "THAWED")])
@pytest.mark.clocked
def test_frozen_threads_are_stopped_whether_they_work_or_wait(spinctl, new_node, start, workloads,
                                                              folder, version, switch, on, off):
    node = new_node(version)
    run = start(*spinctl.command, "run", "-o", folder / "p", "--", *node.enter("job"),
                workloads / "states", 2, stderr=subprocess.DEVNULL)
    tasks = node.root / "job" / ("tasks" if version == 1 else "cgroup.threads")
    until(lambda: len(tasks.read_text().split()) == 10, "the threads")
    time.sleep(0.2)
    try:
        (node.root / "job" / switch).write_text(on)
        frozen = -time.monotonic()
        time.sleep(1)
    finally:
        (node.root / "job" / switch).write_text(off)
    frozen += time.monotonic()
    told = truths(run.communicate()[0])
    profile = spinctl.json("report", folder / "p")
    assert len(told) == 8
    for truth in told:
        blocked = thread(profile, truth["tid"])["blocked"]
        # Version 1 freezes a sleeping thread in place, which shows only at the next cut.
        assert blocked["stopped_s"] == approx(frozen, abs=0.15), truth["role"]
        assert blocked["page_fault_s"] < SLACK


@pytest.mark.clocked
def test_the_wait_before_the_exec_is_no_part_of_the_job(spinctl, daemon):
    for client in (spinctl, daemon):
        profile, _ = client.profile("sleep", 0.2)
        assert profile["blocked"]["pipe_s"] == 0 and len(threads(profile)) == 1
        assert not seconds(client.folded(), "spinctl::")
