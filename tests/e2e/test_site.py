"""Jobs against their allocations, the scheduler's words, steps, comparisons and the epilog.

The tests set the variables that Slurm would. test_slurm.py has the real one.
"""

import json
import os
import re

import pytest
from pytest import approx

from cluster import SLURM, STRANGER, slurm_says
from harness import (NOBODY, OPENBLAS, REPOSITORY, as_user, cpu, error_of, execute, readers_and,
                     seconds, spin, truths, until)

pytestmark = pytest.mark.brisk
ME = {"prefix": as_user(NOBODY)}
# It lives until the daemon has been asked about it.
BRIEFLY = ["sh", "-c", 'echo; read go; exec "$@"', "-"]


def run(node, job, *command, env=None, **options):
    process = node.submit(job, *BRIEFLY, *command, env=env or slurm_says(job), **options)
    process.stdout.readline()
    node.spinctl.jobs()
    output = process.communicate("\n")[0]
    assert process.returncode == 0
    return truths(output)


def test_a_job_that_sleeps_on_one_of_its_two_nodes_ranks_first(site, workloads, folder):
    first, second = nodes = site.add_named_nodes(2)

    def on_both(job, node):
        return slurm_says(job, f"job{job}", site.node_list, "64,32", node.name)

    run(first, 1, "sleep", 2.5, env=on_both(1, first))
    run(second, 2, workloads / "busy", 1.1,
        env=slurm_says(2, "busy", second.name, "1", second.name))
    monitor = site.client(site.node_list, site.monitor)
    (sleeper, busy) = monitor.jobs("--since", "today").values()
    given = sleeper["allocation"]
    assert given["seconds"] == approx(sleeper["end_unix_s"] - sleeper["start_unix_s"])
    assert given["seconds"] > 2.5 and (given["cpus"], given["empty_nodes"]) == (96, 1)
    assert given["work_s"] + given["spin_s"] + given["idle_s"] == approx(96 * given["seconds"])
    assert given["recoverable_s"] == approx(95 * given["seconds"], rel=0.001)
    assert [one["id"] for one in sleeper["findings"]] == ["idle-cpus"]
    assert (busy["allocation"]["cpus"], busy["allocation"]["recoverable_s"]) == (
        1, approx(sum(one["recoverable_s"] for one in busy["findings"])))
    assert re.search(r"^1 +nobody .* 100% +idle-cpus +job1$", monitor("jobs").stdout, re.M)

    # A node that was not asked is not known to be idle.
    alone = first.spinctl.jobs()["1"]["allocation"]
    assert (alone["cpus"], alone["empty_nodes"], alone["unknown_nodes"]) == (64, 0, 1)
    assert "not counted here" in first.spinctl("jobs").stdout

    # With no --host, the job's own list of nodes is asked.
    for node in nodes:
        run(node, 3, workloads / "spin", "pause", 0.3, step=0, env=on_both(3, node))
    first.spinctl("save", "--job", 3, "-o", folder / "3.spind", **ME)
    saved = site.spinctl.json("report", folder / "3.spind")
    assert [one["host"] for one in saved["processes"]] == [node.name for node in nodes]
    assert saved["allocation"]["cpus"] == 96 and saved["job"]["account"] == "physics"
    screen = " ".join(first.spinctl("report", "--job", 1).stdout.split())
    assert "Leaving 1 node empty wastes" in screen and "Ask for fewer nodes" in screen
    second.stop()
    assert first.spinctl.json("report", "--job", 1)["allocation"]["unknown_nodes"] == 1
    assert f"Left out {second.name}" in first.spinctl("report", "--job", 1).stdout
    first.spinctl.command[-3] = folder / "no-tls"
    assert "This is only this node" in first.spinctl("report", "--job", 1).stdout


def test_an_array_by_task_and_whole_and_no_job_speaks_for_another(node):
    spinctl = node.boot()

    def task(job, index, **more):
        return slurm_says(job, SLURM_ARRAY_JOB_ID="5", SLURM_ARRAY_TASK_ID=str(index), **more)

    for job, index in [(6, 1), (5, 2)]:
        run(node, job, "true", env=task(job, index))
    assert spinctl.json("report", "--job", "5_1", **ME)["job"]["id"] == "6"
    assert "Job 5 (task 5_2)" in spinctl("report", "--job", 5).stdout
    assert set(spinctl.jobs("--job", "5_*")) == set(spinctl.jobs("--job", "5[]")) == {"5", "6"}
    assert re.search(r"^5_1 ", spinctl("jobs").stdout, re.M)
    assert "whole array" in error_of(spinctl("report", "--job", "5_*", check=False))

    run(node, 7, "true", uid=STRANGER, env=slurm_says(6, name="forged"))
    run(node, 8, "true", uid=STRANGER, env=task(8, 1))
    run(node, 9, "env", "SLURM_JOB_NAME=later", "sleep", 0.1)
    assert {job: one["job"]["name"] for job, one in spinctl.jobs().items()} == {
        "5": "solve", "6": "solve", "7": "", "8": "solve", "9": "solve"}
    assert spinctl.json("report", "--job", "5_1", **ME)["job"]["id"] == "6"
    for command in (["report"], ["report", "--since", 60], ["top", "--once"]):
        assert "both say that they are 5_1" in error_of(
            spinctl(*command, "--job", "5_1", check=False))


@pytest.mark.clocked
def test_each_step_has_its_own_report(node, workloads, folder):
    spinctl = node.boot("--state-dir", folder)
    batch = node.submit(4, "cat", env=slurm_says(4))
    (spinner,) = run(node, 4, workloads / "spin", "pause", 1, step=0)
    paced = [workloads / "blas", "paced", OPENBLAS, 300, 40, 0.02]
    run(node, 4, *paced, step=1, env=slurm_says(4, OPENBLAS_NUM_THREADS="2"))
    live = node.submit(4, "cat", step=2)
    until(lambda: len(spinctl.json("report", "--job", 4)["steps"]) == 4, "the last step")
    assert [one["pid"] for one in spinctl.json("top", "--once", "--job", 4, "--step", 2)
            ["processes"]] == [live.pid]
    batch.communicate(), live.communicate()
    until(lambda: list(folder.glob("jobs/*.summary")), "the job to be saved")
    node.stop()
    spinctl = node.boot("--state-dir", folder)

    whole = spinctl.json("report", "--job", 4)
    steps = {one["step"]: spinctl.json("report", "--job", 4, "--step", one["step"], **ME)
             for one in whole["steps"]}
    assert set(steps) == {"batch", "0", "1", "2"}
    assert sum(map(cpu, steps.values())) == approx(cpu(whole))
    assert spin(steps["0"]) == approx(spinner["spin"], abs=0.25) and not steps["0"]["calls"]
    assert steps["1"]["calls"][0]["count"] == whole["calls"][0]["count"]
    assert "idle-spin" in [one["id"] for one in steps["1"]["findings"]]
    assert not seconds(spinctl.folded("--job", 4, "--step", 0), "blas_thread_server")
    assert re.search(r"(?i)steps.*\n +0 .* spin +/tmp.*\n +1 .* spin +/tmp",
                     spinctl("report", "--job", 4).stdout)
    assert "Give one of batch, 0, 1, 2" in error_of(
        spinctl("report", "--job", 4, "--step", 9, check=False))


def test_a_job_is_compared_with_the_last_of_its_name(node, workloads, folder):
    spinctl = node.boot()
    script = ["sh", "-c", '"$@"; true', "-", workloads / "blas", "paced", OPENBLAS, 700, 40, 0.001]

    def submit(job, name="solve", uid=NOBODY, command=script, **more):
        run(node, job, *command, uid=uid,
            env=slurm_says(job, name, OPENBLAS_NUM_THREADS="1", **more))

    submit(1, command=["true"])
    submit(2, OPENBLAS_CORETYPE="Haswell")
    submit(3, name="other", command=["true"])
    submit(4, uid=STRANGER, command=["true"])
    submit(5, OPENBLAS_CORETYPE="Nehalem")
    diff = json.loads(spinctl("diff", "--job", 5, "--previous", "--json").stdout)
    assert (diff["job_a"], diff["job_b"]) == ("2", "5")
    assert [(one["name"], one["a"], one["b"]) for one in diff["differences"]] == [
        ("OpenBLAS's kernel", "HASWELL", "NEHALEM"), ("OPENBLAS_CORETYPE", "Haswell", "Nehalem")]
    screen = spinctl("diff", "--job", 2, "--job", 5, **ME).stdout
    assert "What differed: OpenBLAS's kernel, from HASWELL to NEHALEM" in " ".join(screen.split())
    assert "longer than A" in screen and "wait4" not in screen
    spinctl("save", "--job", 2, "-o", folder / "2.spind")
    assert spinctl("diff", folder / "2.spind", "--job", 5).stdout == screen
    assert "no finished job named" in error_of(spinctl("diff", "-j", 1, "--previous", check=False))
    assert "needs two" in error_of(spinctl("diff", "--job", 1, check=False), 2)


def test_a_job_in_a_container(node, workloads):
    spinctl = node.boot()
    container = ["env", "-i", "unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount",
                 "--cgroup", "--uts"]
    (truth,) = run(node, 1, *container, workloads / "spin", "pause", 0.5)
    profile = spinctl.json("report", "--job", 1, **ME)
    assert profile["job"]["name"] == "solve" and spin(profile) > truth["spin"] / 2


def test_the_epilog(node, binaries, workloads, folder):
    spinctl = node.boot()
    prefix = folder / "prefix"
    (prefix / "share/spind").mkdir(parents=True)
    (prefix / "bin").symlink_to(binaries)
    epilog = prefix / "share/spind/slurm-epilog"
    epilog.write_bytes((REPOSITORY / "deploy/slurm-epilog").read_bytes())
    # Only a further group of a user whom the name service does not know may write here.
    project = folder / "project"
    project.mkdir()
    os.chown(project, 0, 4321), project.chmod(0o770)

    def output_of(job, *options, step="batch", spoil=lambda path: None, **more):
        path = project / f"{job} $(x).out"
        with path.open("w") as output:
            os.chown(path, STRANGER, STRANGER), path.chmod(0o640)
            process = node.start(*node.enter(SLURM.format(job, step)), "setpriv", "--groups=4321",
                                 f"--reuid={STRANGER}", f"--regid={STRANGER}", *BRIEFLY,
                                 workloads / "spin", "pause", 0.1, stdout=output,
                                 env=slurm_says(job, **more))
        until(lambda: path.stat().st_size and spinctl.jobs(), "the job")
        process.communicate("\n")
        spoil(path)
        done = execute("bash", epilog, "--socket", spinctl.socket, *options, env={
            "SLURM_JOB_ID": str(job), "SLURM_JOB_UID": str(STRANGER), "PATH": "/usr/bin"})
        return path.read_text().partition("\n--- spind ---\n")[2] + done.stderr

    assert output_of(1) == ""
    assert re.match(r"Job 2: .*\bspin\b.*It was given", output_of(2, "--shortest", 0), re.S)
    assert output_of(3, "--shortest", 0, SPIND_EPILOG="off") == ""
    assert output_of(4, "--shortest", 0, step=0) == ""
    assert f"Saved {project}/spind-5.spind" in output_of(5, SPIND_EPILOG="save")
    for name in ("spind-5.spind", "spind-5.html"):
        status = (project / name).stat()
        assert (status.st_uid, status.st_mode & 0o777) == (STRANGER, 0o640)
    assert spinctl.json("report", project / "spind-5.spind")["job"]["id"] == "5"
    refusal = output_of(6, "--shortest", 0, spoil=lambda path: os.chown(path, 0, 0))
    assert re.fullmatch(r"spind-epilog: job 6: spinctl: cannot append.*denied\n", refusal)


def test_the_node_view_names_users_and_leaves_our_readers_to_the_daemon(daemon, start, workloads,
                                                                        tmux):
    job = start(*as_user(NOBODY), workloads / "spin", "pause", 100)
    daemon.json("top", "--once", "--pid", job.pid)
    ours = set(readers_and(daemon.daemon.pid))
    assert {one["uid"] for one in daemon.json("top", "--once")["processes"]
            if one["pid"] in ours} == {0} and len(ours) > 1
    assert [one["pid"] for one in daemon.json("top", "--once", **ME)["processes"]
            if one["comm"] != "spinctl"] == [job.pid]
    assert re.search(rf"{job.pid} +nobody ", daemon("top", "--once").stdout)
    tmux.run(*daemon.command, "top")
    tmux.shows("USER", "nobody")
