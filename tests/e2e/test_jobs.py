"""Jobs by their cgroups, and their saved profiles."""

import json
import re
import shutil
import signal
import time

import pytest
from pytest import approx

from cluster import SLURM, STRANGER
from harness import (NOBODY, PYTHON, REPOSITORY, SANITIZED, as_user, cpu, error_of, execute, spin,
                     threads, truths, until)

# The seconds of a brief job. The daemon must read its cgroup while it lives.
BRIEF = 2 if SANITIZED else 0.1
ME = {"prefix": as_user(NOBODY)}
NUMPY = """
import numpy, sys, time
a = numpy.ones((300, 300))
for _ in range(int(sys.argv[1])): a @ a; time.sleep(0.02)"""


def saved(folder, job="*"):
    return sorted((folder / "jobs").glob(f"{job}.*.spind"))


def hold(node, job, **options):
    process = node.submit(job, "sh", "-c", "echo; exec cat", **options)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("version, cgroup, job, scheduler, step", [
    (2, SLURM.format(41, 3), "41", "slurm", "3"),
    (2, "system.slice/node7_slurmstepd.scope/job_41/step_extern/user/task_special", "41", "slurm",
     "extern"),
    (2, "hpc.slice/hpc-slurm.slice/slurmstepd.scope/job_41/step_0+1/user/task_0", "41", "slurm",
     "0+1"),
    (2, "pbspro.service/jobs/41.2", "41[2]", "pbs", ""),
    (1, f"slurm_node7/uid_{NOBODY}/job_41/step_batch", "41", "slurm", "batch"),
    (1, "pbs_jobs.service/jobid/41.head-1", "41.head-1", "pbs", ""),
    (2, "pbs_jobs.service/jobs/41.head", "41.head", "pbs", ""),
    (1, "lsf/cluster1/job.41[2].981.1700000000", "41[2]", "lsf", ""),
])
def test_each_schedulers_cgroups(new_node, version, cgroup, job, scheduler, step):
    node = new_node(version)
    older = hold(node, job, cgroup=cgroup)
    spinctl = node.boot()
    newer = hold(node, job, cgroup=cgroup)
    hold(node, job, cgroup=f"user.slice/{cgroup}")
    for typed in (job, f" <{job}>\n", job.split(".")[0] + ";cluster", job.split(".")[0] + ".0"):
        profile = spinctl.json("report", "--job", typed, **ME)
        assert {(one["pid"], one["job"], one["step"]) for one in profile["processes"]} == {
            (older.pid, job, step), (newer.pid, job, step)}
        assert (profile["job"]["scheduler"], profile["job"]["user"]) == (scheduler, "nobody")


def test_a_site_gives_its_own_pattern_when_status_asks_for_one(node, folder):
    hold(node, 0, cgroup="batch/job-12/part-3")
    spinctl = node.boot()
    assert not spinctl.jobs()
    assert "1 process in cgroups that look like jobs' but match no pattern, such as /batch/job-12" \
        in " ".join(spinctl("status").stdout.split())
    assert not spinctl.status(prefix=as_user(STRANGER))["unmatched_cgroup"]
    (folder / "spind.toml").write_text(r"pbs_cgroup = '/batch/job-(?P<job>\d+)/part-(?P<step>\d)'")
    spinctl = node.boot("--config", folder / "spind.toml")
    assert [one["step"] for one in spinctl.json("report", "--job", 12)["processes"]] == ["3"]
    assert spinctl.status()["unmatched_processes"] == 0


def test_roots_helpers_and_a_containers_users_do_not_own_a_job(node, start):
    start(*node.enter(SLURM.format(1, "extern")), "sleep", 1000)
    hold(node, 2)
    script = "import os; os.fork() or os.setresuid(7, 7, 7); print(flush=True); input()"
    mapper = start(*node.enter(SLURM.format(3, 0)), *as_user(STRANGER), "--inh-caps=+setuid",
                   "--ambient-caps=+setuid", PYTHON, "-c", script)
    mapper.stdout.readline(), mapper.stdout.readline()
    start(*node.enter(SLURM.format(2, "extern")), "sleep", 1000)
    spinctl = node.boot()
    until(lambda: len(spinctl.jobs()) == 2, "the jobs")
    assert {job: one["job"]["uid"]
            for job, one in spinctl.jobs().items()} == {"2": NOBODY, "3": STRANGER}
    profile = spinctl.json("report", "--job", 2)
    assert [one["comm"] for one in profile["processes"]] == ["cat"]
    assert "its start is missing" in spinctl("report", "--job", 2).stdout


def test_an_opaque_cgroup_takes_its_id_from_roots_step_daemon(node, start):
    spinctl = node.boot()
    for title, cgroup, prefix in [(77, "sEKNKTV3WPV500", []), (78, "sEKNKTV3WPV501", ME["prefix"])]:
        enter = node.enter(f"system.slice/slurmstepd.scope/{cgroup}/step_0/user/task_0")
        (enter[-1] / "cgroup.procs").chmod(0o666)
        (node.root / "cgroup.procs").chmod(0o666)
        stepd = f"exec -a 'slurmstepd: [{title}.0]' sh -c '\"$@\"; true' - \"$@\""
        start(*node.enter(""), *prefix, "bash", "-c", stepd, "-", *enter,
              *([] if prefix else as_user(NOBODY)), "cat")
    until(lambda: set(spinctl.jobs()) == {"77", "sEKNKTV3WPV501"}, "both jobs")
    assert spinctl.json("report", "--job", "sEKNKTV3WPV500")["job"]["id"] == "77"


@pytest.mark.brisk
@pytest.mark.clocked
def test_a_job_on_every_command_while_it_runs_and_after(node, folder, tmux):
    spinctl = node.boot("--state-dir", folder)
    job = node.submit(7, PYTHON, "-c", NUMPY, 200, step=0,
                      env={"OPENBLAS_NUM_THREADS": "2", "SLURM_JOB_ID": "8"})
    tmux.run(*spinctl.command, "top", "--interval", 0.2)
    tmux.shows("Job 7")
    tmux.press("/", "Job 7", "Enter", "Home", "Enter")
    tmux.shows("Job 7: /usr/bin/python3", "OpenBLAS pool")
    tmux.press("q")
    spinctl("record", "--job", 7, "--duration", 1, "-o", folder / "p", **ME)
    recorded = spinctl.json("report", folder / "p")
    assert recorded["sampling"]["samples"] / cpu(recorded) == approx(499, rel=0.2)
    live = spinctl.json("top", "--once", "--job", 7, **ME)
    assert live["job"]["running"] and live["processes"][0]["step"] == "0"
    assert spinctl.status()["running_jobs"] == 1 and list(spinctl.jobs()) == ["7"]
    job.wait()

    def check(spinctl):
        whole = spinctl.json("report", "--job", 7, **ME)
        assert not whole["job"]["running"] and whole["findings"][0]["id"] == "idle-spin"
        assert 180 < whole["calls"][0]["count"] <= 200
        assert spinctl.jobs(**ME)["7"]["time"] == approx(whole["time"], rel=0.02, abs=0.01)
        for command, words in [(["calls"], "300x300x300"), (["tree"], "blas_thread_server"),
                               (["ps"], "(step 0)"), (["top"], "Job 7"),
                               (["report", "--from", 1], "This is from"),
                               (["report", "--brief"], "OPENBLAS_THREAD_TIMEOUT"),
                               (["export", "--format", "folded"], ";spin;")]:
            assert words in spinctl(*command, "--job", 7, **ME).stdout
        assert "job 7" in error_of(spinctl("record", "--job", 7, "-o", folder / "p", check=False))
        return whole["time"]

    first = check(spinctl)
    until(lambda: saved(folder), "the job to be saved")
    node.stop(signal.SIGKILL)
    spinctl = node.boot("--state-dir", folder)
    assert check(spinctl) == approx(first, rel=0.02, abs=0.01)
    assert re.search(r"^7 +nobody .* idle-spin +/usr/bin/py", spinctl("jobs").stdout, re.M)
    assert spinctl.json("report", *saved(folder))["job"]["id"] == "7"


def test_jobs_are_listed_by_waste_and_only_to_their_owners(node, workloads, folder):
    spinctl = node.boot("--state-dir", folder)
    done = [node.submit(1, workloads / "busy", 0.4), node.submit(2, workloads / "spin", "pause", 1)]
    hold(node, 3, uid=STRANGER)
    node.submit(4, workloads / "spin", "pause", 0.4, uid=STRANGER).wait()
    assert [one.wait() for one in done] == [0, 0]
    for restart in (False, True):
        if restart:
            node.stop()
            spinctl = node.boot("--state-dir", folder)
            until(lambda: spinctl.jobs()["3"]["job"]["running"], "the running job")
        to_win = [one["allocation"]["recoverable_s"] for one in spinctl.jobs().values()]
        assert len(to_win) == 4 and to_win == sorted(to_win, reverse=True)
        assert set(spinctl.jobs(**ME)) == set(spinctl.jobs("--user", "nobody")) == {"1", "2"}
        assert not spinctl.jobs("--user", STRANGER, **ME) and not spinctl.jobs("--job", 4, **ME)
        assert spinctl.status(**ME)["running_jobs"] == 0
        for job in (3, 4):
            for command in (["report"], ["report", "--since", 5], ["top", "--once"]):
                refusal = spinctl(*command, "--job", job, check=False, **ME)
                assert "another user" in error_of(refusal)
    assert "another user" in error_of(
        spinctl("record", "--job", 3, "-o", folder / "p", check=False, **ME))
    assert list(spinctl.jobs("--since", "1ms")) == ["3"] and len(spinctl.jobs("--since", "2d")) == 4
    assert (spinctl.status(**ME)["saved_jobs"], spinctl.status()["saved_jobs"]) == (2, 4)
    assert execute(*as_user(NOBODY), "cat", *saved(folder, 1), check=False).returncode != 0


@pytest.mark.clocked
@pytest.mark.brisk
def test_a_job_that_outlives_its_daemons_is_one_profile(node, workloads, folder):
    node.boot("--state-dir", folder)
    job = node.submit(5, workloads / "spin", "pause", 10)
    for _ in range(6):
        time.sleep(0.5)
        node.stop()
        if len(saved(folder)) == 4:
            shutil.copytree(folder / "jobs", folder / "before", dirs_exist_ok=True)
        spinctl = node.boot("--state-dir", folder)
    assert (folder / "before").exists(), "the job ended before it had four parts"
    (truth,) = truths(job.communicate()[0])
    until(lambda: len(saved(folder)) < 4, "the parts to be joined")
    profile = spinctl.json("report", "--job", 5)
    (life,) = [one["lifetime_s"] for one in threads(profile) if one["tid"] == truth["tid"]]
    gaps = re.findall(r"restarted, and ([\d.]+) s of", " ".join(profile["notes"]))
    missing = sum(map(float, gaps))
    assert not profile["job"]["start_unseen"]
    assert len(profile["processes"]) == 1 and life + missing == approx(truth["life"], rel=0.05)
    assert spin(profile) / life == approx(truth["spin"] / truth["life"], abs=0.12)
    assert sum(line.seconds for line in spinctl.folded("--job", 5)) == approx(
        sum(profile["time"].values()), abs=1e-3)
    # As if a daemon had died before it removed the parts that it had joined.
    node.stop()
    shutil.copytree(folder / "before", folder / "jobs", dirs_exist_ok=True)
    again = node.boot("--state-dir", folder).json("report", "--job", 5)
    assert again["wall_s"] == approx(profile["wall_s"]) and cpu(again) == approx(cpu(profile))


def test_a_kill_in_mid_write_and_damage_cost_no_other_job(node, folder):
    spinctl = node.boot("--state-dir", folder)
    for job in (1, 2, 3):
        node.submit(job, "sleep", BRIEF).wait()
    until(lambda: len(list(folder.glob("jobs/*.summary"))) == 3, "the jobs to be saved")
    # strace stops the daemon at the moment when a draft is full, and has not got its name yet.
    killer = node.start("strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=fsync",
                        "-e", "inject=fsync:signal=KILL", "-p", spinctl.daemon.pid)
    time.sleep(0.5)
    node.submit(4, "sleep", BRIEF).wait()
    assert spinctl.daemon.wait(20) == -signal.SIGKILL
    killer.wait()
    assert list(folder.glob("jobs/.spind-draft-*"))
    saved(folder, 1)[0].with_suffix(".summary").write_text("")
    saved(folder, 2)[0].write_bytes(saved(folder, 2)[0].read_bytes()[:50])
    spinctl = node.boot("--state-dir", folder)
    assert set(spinctl.jobs()) == {"1", "2", "3"} and not list(folder.glob("jobs/.spind-draft-*"))
    for job in (1, 3):
        assert spinctl.json("report", "--job", job)["command"] == f"sleep {BRIEF}"
    assert "damaged" in error_of(spinctl("report", "--job", 2, check=False))


def test_jobs_wait_in_memory_while_the_disk_is_full(node, folder):
    script = 'mount -t tmpfs -o size=64k small "$0" && head -c 64k /dev/zero > "$0/fill"; exec "$@"'
    (folder / "state").mkdir()
    spinctl = node.boot("--state-dir", folder / "state",
                        prefix=["unshare", "--mount", "sh", "-c", script, folder / "state"])
    state = type(folder)(f"/proc/{spinctl.daemon.pid}/root{folder}/state")
    node.submit(1, "sleep", BRIEF).wait()
    until(lambda: "No space left" in spinctl.status()["save_error"], "the failure")
    assert "not saving" in spinctl("status").stdout and list(spinctl.jobs()) == ["1"]
    assert not list((state / "jobs").iterdir())
    (state / "fill").unlink()
    until(lambda: saved(state) and not spinctl.status()["save_error"], "the job to be saved")
    assert spinctl.json("report", *saved(state))["job"]["id"] == "1"


def test_the_oldest_jobs_go_past_either_limit(node, folder):
    node.boot("--state-dir", folder)
    for job in range(1, 9):
        node.submit(job, "sleep", BRIEF).wait()
    time.sleep(0.1)
    node.stop()
    sizes = [path.stat().st_size for path in saved(folder)]
    settings = folder / "spind.toml"
    settings.write_text(f"keep_mb = {(sum(sizes[2:]) + 1) / 2 ** 20}")
    spinctl = node.boot("--config", settings, "--state-dir", folder)
    assert sorted(spinctl.jobs()) == list("345678") and len(saved(folder)) == 6
    node.stop()
    shutil.copy(REPOSITORY / "tests/formats/v1.job", folder / "jobs/81234.1-1.spind")
    settings.write_text("keep_days = 0.001")
    assert sorted(node.boot("--config", settings, "--state-dir", folder).jobs()) == list("345678")
    assert len(list((folder / "jobs").iterdir())) == 12


def test_a_saved_job_of_format_1_still_opens(node, folder):
    (folder / "jobs").mkdir()
    shutil.copy(REPOSITORY / "tests/formats/v1.job", folder / "jobs/81234.1-1.spind")
    (folder / "spind.toml").write_text("keep_days = 36500")
    spinctl = node.boot("--config", folder / "spind.toml", "--state-dir", folder)
    expected = json.loads((REPOSITORY / "tests/formats/v1.job.json").read_text())
    profile = spinctl.json("report", "--job", 81234, **ME)
    assert spinctl.jobs()["81234"]["time"] == profile["time"] == approx(expected["time"])
    assert profile["findings"][0]["env"] == expected["env"]
