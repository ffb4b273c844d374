"""Two nodes and a login node under real Slurm and MUNGE, set up as docs/cluster.md says.

They run the tarball's programs in a root of Debian's, in namespaces that only this test uses.
"""

import json
import re
import subprocess

import pytest
from pytest import approx

from harness import CACHE, children, execute, need, until

pytestmark = pytest.mark.full

SLURM = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/var/state
SlurmdSpoolDir=/run/node/spool
SlurmctldLogFile=/var/login.log
SlurmdLogFile=/var/%n.log
SlurmdPidFile=/run/node/slurmd.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
SelectType=select/cons_tres
MpiDefault=none
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
Epilog=/opt/spind/share/spind/slurm-epilog
NodeName=node1 CPUs=4 Port=6821
NodeName=node2 CPUs=4 Port=6822
PartitionName=all Nodes=node[1-2] Default=YES State=UP
"""
ROOT = """
mount -t tmpfs none "$0"; cd "$0"; mkdir upper work root
mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" none root; cd root
mkdir opt/spind; tar -C opt/spind --strip-components=1 -xf "$2"; cp -r "$3" opt/workloads
mount --rbind /dev dev; mount --rbind /sys sys; mount -t proc none proc
ip link set lo up; ip address add 127.0.0.2/32 dev lo
hostname login; exec chroot . sh -c 'echo; exec cat'"""
SETUP = """
printf '127.0.0.1 localhost\\n127.0.0.2 login\\n127.0.1.1 node1\\n127.0.1.2 node2\\n' > /etc/hosts
useradd -m owner; mkdir -p /run/munge /run/node /var/state /etc/spind/tls
echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf; cat > /etc/slurm/slurm.conf
mungekey --force; munged --force; slurmctld
spind-certs /root/spind-ca 'node[1-2]'; cp /root/spind-ca/ca.pem /etc/spind/tls/
echo '--shortest 2s' > /etc/spind/epilog.options"""
NODE = """
hostname $0; mkdir -p /run/spind; mount -t proc none /proc; mount -t tmpfs none /run/node
mount -t tmpfs none /run/spind; mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/freezer
mount -t cgroup -o freezer none /sys/fs/cgroup/freezer
spind --listen $0:9517 --tls-dir /root/spind-ca/$0 --state-dir /run/node 2> /var/$0.spind.log &
until spinctl status > /dev/null 2>&1; do sleep 0.1; done
slurmd -N $0; echo; cat"""
ENVIRONMENT = {"PATH": "/opt/spind/bin:/opt/spind/sbin:/usr/sbin:/usr/bin", "HOME": "/home/owner"}


class Cluster:
    def __init__(self, start, new_node, root, tarball, workloads, folder):
        holder = start("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child",
                       "sh", "-ec", ROOT, folder, root, tarball, workloads)
        assert holder.stdout.readline()
        self.enter = ["nsenter", f"--target={children(holder.pid)[0]}", "--net", "--mount", "--uts",
                      "--pid", "--root", "--wd"]
        execute(*self.enter, "sh", "-ec", SETUP, input=SLURM, env=ENVIRONMENT)
        for name in ("node1", "node2"):
            node = start(*new_node(1).enter(""), *self.enter, "unshare", "--cgroup", "--mount",
                         "--propagation=unchanged", "--uts", "--pid", "--fork", "--kill-child",
                         "sh", "-ec", NODE, name, env=ENVIRONMENT, stderr=subprocess.STDOUT)
            assert node.stdout.readline() == "\n"
        until(lambda: self("sinfo -ho '%T %D'") == "idle 2\n", "the nodes")

    def __call__(self, line):
        return execute(*self.enter, "setpriv", "--reuid=owner", "--regid=owner", "--clear-groups",
                       "sh", "-ec", f"cd; {line}", env=ENVIRONMENT).stdout

    def run(self, options, script):
        job = self(f"sbatch --parsable {options} --wrap '{script}'").strip()
        until(lambda: not self("squeue -h"), f"job {job}")
        return job

    def json(self, arguments):
        return json.loads(self(f"spinctl {arguments} --json"))


@pytest.mark.parametrize("release, version", [("bookworm", "22.05"), ("trixie", "24.11")])
def test_a_login_node_answers_for_the_cluster(start, new_node, portable, workloads, folder, release,
                                              version):
    cluster = Cluster(start, new_node, need(CACHE / release), portable[".gz"], workloads, folder)
    assert version in cluster("sinfo --version")
    spin = "/opt/workloads/spin pause"
    nap = cluster.run("-N2 --exclusive -J nap -o %N-%J.out", "sleep 3")
    array = cluster.run("--array=1-3 -J tasks", f"{spin} 0.3")
    steps = [cluster.run("-N2 -J solve", f"srun {spin} {seconds}; srun -N1 sleep 0.2")
             for seconds in (0.5, 2)]
    saved = cluster.run("-J kept --export=ALL,SPIND_EPILOG=save", f"srun {spin} 0.3")
    print(cluster("spinctl jobs; spinctl jobs --by name; spinctl jobs --by finding; cat *.out"))

    first = cluster.json("jobs")["jobs"][0]
    assert {key: first["job"][key] for key in ("id", "name", "partition", "node_list")} == {
        "id": nap, "name": "nap", "partition": "all", "node_list": "node[1-2]"}
    assert (first["allocation"]["cpus"], first["allocation"]["empty_nodes"]) == (8, 1)
    assert first["allocation"]["recoverable_s"] == approx(7 * 3, rel=0.1)
    assert re.search(r"--- spind ---.*Leaving 1 node empty", cluster("cat node1-*.out"), re.S)
    assert "--- spind" not in cluster(f"cat slurm-{array}_*.out")

    tasks = cluster.json(f"jobs --job '{array}_*'")["jobs"]
    assert sorted(one["job"]["array_task"] for one in tasks) == ["1", "2", "3"]
    assert cluster.json(f"report --job {array}_2")["job"]["array_task"] == "2"

    step = cluster.json(f"report --job {steps[1]} --step 0")
    assert sorted(one["host"] for one in step["processes"]) == ["node1", "node2"]
    print(cluster(f"spinctl report --job {steps[1]}; spinctl diff --job {steps[1]} --previous"))
    diff = cluster.json(f"diff --job {steps[1]} --previous")
    assert diff["job_a"] == steps[0] and diff["wall"]["change_s"] == approx(1.5, abs=0.5)
    assert not re.search("wait4|poll|cond", diff["path"][0]["name"])
    assert cluster.json(f"report spind-{saved}.spind")["job"]["name"] == "kept"
