"""Runs inside the machine with systemd, which it changes: it installs the package and Slurm."""

import json
import os
import pathlib
import re
import subprocess
import time

import pytest

SERVERS = pathlib.Path(os.environ["SPIND_TEST_CACHE"]) / "servers"
HOME = pathlib.Path("/home/owner")
# The emulator runs its two CPUs in turns, so every product spins for a turn at its barrier. The
# job's sleeps must be longer than that, for the idle pool to be its largest spin.
JOB = """
import numpy, os, time
def multiply(a):
    end = time.time() + float(os.environ.get("LENGTH", "inf"))
    while not os.path.exists("stop") and time.time() < end:
        a @ a
        time.sleep(0.2)
print("ready", flush=True)
multiply(numpy.ones((100, 100)))
"""
SLURM = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldLogFile=/run/slurmctld.log
SlurmdLogFile=/run/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
SelectType=select/cons_tres
MpiDefault=none
MessageTimeout=60
SlurmdParameters=config_overrides
Epilog=/usr/share/spind/slurm-epilog
NodeName=node1 CPUs=2
PartitionName=all Nodes=node1 Default=YES State=UP
"""


def sh(command, user="root", check=True):
    done = subprocess.run(command, shell=True, user=user, group=user, extra_groups=[], text=True,
                          cwd=HOME if HOME.exists() else "/", capture_output=True, timeout=300)
    assert not check or done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout if check else done.stderr


def until(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return value


def report(target, user="owner"):
    done = subprocess.run(f"spinctl report --json {target}", shell=True, user=user,
                          capture_output=True, timeout=300)
    return json.loads(done.stdout) if done.returncode == 0 else {}


def has_run_a_while(target):
    profile = report(target)
    # Under emulation, the readers take a while over libraries that are new to them.
    named = any(one["name"] == "openblas" and one["tids"] for one in profile.get("runtimes", []))
    calls = sum(one["count"] for one in profile.get("calls", []))
    print(f"{target}: pool named: {named}, calls: {calls}, notes: {profile.get('notes')}")
    return named and profile["spin"] and calls > 30 and profile


def assert_whole_answer(profile):
    assert (profile["spin"][0]["runtime"], profile["spin"][0]["kind"]) == ("openblas", "idle")
    assert profile["calls"][0]["routine"] == "dgemm"
    assert profile["calls"][0]["shapes"][0]["m"] == 100
    assert any(one["frame"] and one["frame"]["name"] == "multiply"
               for one in profile["main_thread"]["parts"])


@pytest.fixture(scope="module", autouse=True)
def installed():
    assert pathlib.Path("/run/out/command.service").exists(), "only for tests/vm/boot --systemd"
    sh("useradd -m owner && useradd other && chmod 700 /home/owner")
    (HOME / "job.py").write_text(JOB)
    sh(f"dpkg --no-triggers -i {os.environ['SPIND_RELEASED']}")
    sh("sed -i 's/^#keep_days.*/keep_days = 7/' /etc/spind/spind.toml")
    sh("cd /sys/fs/cgroup; mkdir -p pbs_jobs.service/jobs/900.head; "
       "echo $$ > pbs_jobs.service/jobs/900.head/cgroup.procs; "
       "exec setpriv --reuid other --clear-groups sleep 5")
    until(lambda: list(pathlib.Path("/var/lib/spind/jobs").glob("900.*.summary")))
    sh(f"dpkg --no-triggers --force-confold -i {os.environ['SPIND_PACKAGE']}")


@pytest.fixture(autouse=True)
def logs():
    (HOME / "stop").unlink(missing_ok=True)
    yield
    print(sh("journalctl -n 30 -u spind -u slurmd; tail -n 20 /run/slurm*.log; true"))


def main_pid():
    return int(sh("systemctl show -P MainPID spind"))


def test_the_unit_is_up_with_its_hardening():
    assert sh("systemctl is-active spind; systemctl is-enabled spind") == "active\nenabled\n"
    status = pathlib.Path(f"/proc/{main_pid()}/status").read_text()
    # DAC_READ_SEARCH, SETGID, SETUID, SYS_PTRACE, SYS_ADMIN, SYS_NICE, SYSLOG, PERFMON, BPF and
    # CHECKPOINT_RESTORE.
    capabilities = sum(1 << bit for bit in (2, 6, 7, 19, 21, 23, 34, 38, 39, 40))
    assert f"CapBnd:\t{capabilities:016x}" in status and "Seccomp:\t2" in status
    assert f"Uid:\t{sh('id -u spind').strip()}\t" in status and "NoNewPrivs:\t1" in status
    assert "listening on" in sh("journalctl -u spind -p info..info")
    assert "in order" in sh("spind --check-config")
    features = json.loads(sh("spinctl status --json"))["features"]
    assert [one["name"] for one in features if not one["on"]] == ["uprobe-multi"]
    files = sh("dpkg -L spind")
    for name in ("spinctl.1", "spind.8", "completions/spinctl", "vendor-completions/_spinctl",
                 "/usr/share/spind/example.py"):
        assert name in files


def test_the_upgrade_kept_the_settings_and_the_saved_job():
    assert "jobs kept 7 days" in sh("spind --check-config")
    assert report("--job 900", "other")["command"] == "sleep 5"
    assert re.search(r"^900.head +other .* \? .*sleep 5", sh("spinctl jobs"), re.M)


def test_a_user_gets_their_own_job_and_not_anothers():
    job = subprocess.Popen(["python3", "job.py"], user="owner", group="owner", extra_groups=[],
                           cwd=HOME, stdout=subprocess.PIPE)
    try:
        job.stdout.readline()
        assert_whole_answer(until(lambda: has_run_a_while(f"--pid {job.pid}")))
        tree = sh(f"spinctl export --pid {job.pid} --format folded", "owner")
        assert re.search(r"spin;.*blas_thread_server.*sched_yield.*_\[k\]", tree)
        assert "another user" in sh(f"cd /; spinctl report --pid {job.pid}", "other", check=False)
        # The stopped job keeps its libraries known. A recording would starve an emulated reader.
        sh(f"kill -STOP {job.pid}")
        text = sh("LENGTH=20 spinctl run -o run.spind -- python3 job.py 2>&1", "owner")
    finally:
        job.kill()
    assert "OpenBLAS's idle pool wastes" in text, text
    assert report(HOME / "run.spind")["calls"][0]["routine"] == "dgemm"


def test_a_stuck_reader_is_ended_without_the_right_to_kill():
    # An earlier reader may end while we look, so grep is silent about missing files.
    readers = sh(f"""for pid in $(cat /proc/{main_pid()}/task/*/children); do
        if grep -qs "^Uid:.$(id -u owner)\\b" /proc/$pid/status; then echo $pid; fi
    done""").split()
    assert readers
    sh(f"kill -STOP {' '.join(readers)}", "owner")
    sh("cp /bin/sleep fresh && ./fresh 1", "owner")
    until(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in readers))


def test_slurm_runs_a_job_that_is_answered_for_during_and_after():
    sh(f"tar -C {SERVERS} --exclude '*prom*' -c . | tar -C / -x --keep-directory-symlink")
    # Slurm resolves no name on a machine whose only address is 127.0.0.1.
    sh("ip address add 127.0.0.2/32 dev lo")
    sh("cd /usr/sbin; for name in slurmctld slurmd slurmstepd; do ln -sf $name-wlm $name; done")
    sh("mkdir -p /run/munge /run/slurm-state /run/slurm-spool /etc/slurm; mungekey --force; "
       "systemctl daemon-reload; systemd-run --unit munged munged --foreground --force")
    pathlib.Path("/etc/slurm/slurm.conf").write_text(SLURM)
    pathlib.Path("/etc/slurm/cgroup.conf").write_text("CgroupMountpoint=/sys/fs/cgroup\n")
    until(lambda: os.path.exists("/run/munge/munge.socket.2"))
    sh("spind-certs /root/spind-ca 'node[1-1]' && mkdir -p /etc/spind/tls && "
       "cp -p /root/spind-ca/node1/*.pem /etc/spind/tls/")
    guide = pathlib.Path("/usr/share/doc/spind/docs/cluster.md").read_text()
    pathlib.Path("/etc/spind/spind.toml").write_text(re.search("```toml(.*?)```", guide, re.S)[1])
    sh("spind --check-config && systemctl restart spind")
    assert "valid until" in sh("spinctl status --host node1 --timeout 120", "owner")
    sh("systemctl start slurmctld slurmd")
    until(lambda: "idle" in sh("sinfo || true"))
    job = sh("SPIND_EPILOG=on sbatch --parsable -c 2 -o out "
             "--wrap 'srun -c 2 /usr/bin/python3 job.py'", "owner").strip()
    profile = until(lambda: has_run_a_while(f"--job {job}"))
    assert_whole_answer(profile)
    assert profile["job"]["running"] and profile["job"]["user"] == "owner"
    steps = {(one["comm"], one["step"], one["rank"]) for one in profile["processes"]}
    assert steps >= {("python3", "0", None), ("srun", "batch", None)}
    assert "another user" in sh(f"cd /; spinctl report --job {job}", "other", check=False)
    (HOME / "stop").touch()
    until(lambda: not sh("squeue -h"))
    output = (HOME / "out").read_text()
    print(output)
    assert re.search(rf"ready\n\n--- spind ---\nJob {job}: .*python3 job.py.*OPENBLAS_", output,
                     re.S)
    assert "node1 only" not in output
    sh("systemctl restart spind")
    profile = report(f"--job {job}")
    assert_whole_answer(profile)
    assert not profile["job"]["running"] and not profile["notes"][1:]
    assert re.search(rf"^{job} +owner", sh("spinctl jobs", "owner"), re.M)


def test_systemd_restarts_a_stuck_daemon_and_a_purge_removes_it():
    sh("mkdir /etc/systemd/system/spind.service.d; cd /etc/systemd/system/spind.service.d; "
       "printf '[Service]\\nWatchdogSec=8\\nLimitCORE=0\\n' > quick.conf; "
       "systemctl daemon-reload; systemctl restart spind")
    first = main_pid()
    time.sleep(12)
    assert main_pid() == first
    sh(f"kill -STOP {first}")
    until(lambda: main_pid() not in (0, first))
    sh("systemctl stop spind; systemctl set-property spind MemoryMax=300M")
    assert "sudo systemctl start spind" in sh("spinctl status", check=False)
    assert "MemoryMax is 300 MB" in sh("spind --check-config", check=False)
    sh("dpkg --no-triggers --purge spind")
    assert main_pid() == 0 and not os.path.exists("/var/lib/spind")
