"""One MPI job on two nodes. Each is a daemon with its own PID, network and UTS namespaces."""

import concurrent.futures
import ctypes
import json
import os
import select
import shlex
import signal
import socket
import threading

import pytest
from pytest import approx

from cluster import SLURM, certify
from harness import OWN_NAMESPACE, Spinctl, children, seconds, truths, until
from runtimes import mpi
from test_mpi import about_mpi, assert_efficiencies, only

pytestmark = [pytest.mark.clocked, pytest.mark.brisk, pytest.mark.usefixtures("two_cpus"),
              pytest.mark.needs("user-stacks", "wait-stacks", "parked-stacks")]

PORT = 9517


def connect_inside(pid):
    """Connects to the daemon on the loopback of a process's network namespace."""
    def connect():
        with open(f"/proc/{pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return socket.create_connection(("127.0.0.1", PORT))

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(connect).result()


def relay(listener, pid):
    """Stands in for the network, until the listener is shut."""
    peers = {}
    while True:
        for ready in select.select([listener, *peers], [], [])[0]:
            if ready is listener:
                try:
                    outer = listener.accept()[0]
                except OSError:
                    return [one.close() for one in peers]
                peers[outer] = inner = connect_inside(pid)
                peers[inner] = outer
            elif ready in peers:
                try:
                    data = ready.recv(1 << 16)
                    peers[ready].sendall(data)
                except OSError:
                    data = b""
                if not data:
                    peers.pop(peers[ready]).close()
                    peers.pop(ready).close()


class Cluster:
    def __init__(self, folder, new_node, start_daemon, binaries):
        tls = certify(folder / "ca", "127.0.0.1")
        self.nodes = [new_node(), new_node()]
        for name, node in zip("ab", self.nodes):
            own = [*OWN_NAMESPACE, "--cgroup", "--net", "--uts", "sh", "-c",
                   f'hostname {name} && busybox ip link set lo up && exec "$@"', "-"]
            node.spinctl = start_daemon("--listen", f"127.0.0.1:{PORT}", "--tls-dir", tls,
                                        "--monitor", "monitor.test", scope=None,
                                        prefix=[*node.enter(""), *own])
            (node.pid,) = children(node.spinctl.daemon.pid)
            node.listener = socket.create_server(("127.0.0.1", 0))
            node.host = f"127.0.0.1:{node.listener.getsockname()[1]}"
            node.relay = threading.Thread(target=relay, args=(node.listener, node.pid))
            node.relay.start()
        self.spinctl = Spinctl(binaries, folder)
        self.spinctl.command += ["--host", ",".join(node.host for node in self.nodes),
                                 "--tls-dir", certify(folder / "ca", "monitor.test")]

    def launch(self, job, workloads, *arguments, before=()):
        """The command that puts one rank on each node. They talk through shared memory."""
        def entry(node, cpu):
            words = [*node.enter(SLURM.format(job, 0)), "taskset", "-c", cpu, "nsenter", "--pid",
                     "--mount", "--net", "--uts", "--target", node.pid, *before]
            return shlex.join(str(node.spinctl.socket if word == "SOCKET" else word)
                              for word in words)

        entries = list(map(entry, self.nodes, sorted(os.sched_getaffinity(0))))
        *launch, program = mpi(workloads, "mpich", "conda-forge")
        return [*launch, "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "sh", "-c",
                f'[ $PMI_RANK = 0 ] && exec {entries[0]} "$@"; exec {entries[1]} "$@"', "-",
                program, *arguments]


@pytest.fixture
def cluster(folder, new_node, start_daemon, binaries):
    made = Cluster(folder, new_node, start_daemon, binaries)
    yield made
    for node in made.nodes:
        node.listener.shutdown(socket.SHUT_RDWR)
        node.relay.join()
        node.listener.close()


def test_a_late_rank_on_another_node(cluster, start, workloads):
    spinctl, (first, second) = cluster.spinctl, cluster.nodes
    told = truths(start(*cluster.launch(5, workloads, "late", 9, 0.4)).communicate()[0])
    profile = spinctl.json("report", "--job", 5)
    assert_efficiencies(profile, told)
    assert [(one["rank"], one["host"]) for one in profile["mpi"]["by_rank"]] == [
        (0, first.host), (1, second.host)]
    finding = only(profile, "mpi-imbalance")
    assert finding["evidence"].startswith(f"Rank 1 on {second.host} is late")
    part = profile["path"]["parts"][0]
    assert (part["who"], part["host"], part["frame"]["name"]) == ("rank 1", second.host, "Work")
    assert part["waits"][0]["who"] == "rank 0"
    assert len(spinctl("report", "--job", 5).stdout.splitlines()) <= 24
    assert only(spinctl.json("report", "--job", 5, "--from", 1, "--to", 3),
                "mpi-imbalance")["wall_s"] == approx(0.75, rel=0.3)

    alone = first.spinctl.json("report", "--job", 5)
    assert (alone["host"], alone["mpi"]["ranks"], alone["mpi"]["missing_ranks"]) == ("a", 1, "1")
    assert not about_mpi(alone)
    os.kill(second.pid, signal.SIGSTOP)
    left = spinctl.json("report", "--job", 5, "--timeout", 1)
    assert not about_mpi(left) and left["nodes"][1]["error"]


def test_ranks_that_are_late_in_turn_on_two_nodes(cluster, start, workloads, binaries, folder):
    record = [binaries / "spinctl", "--socket", "SOCKET", "run", "-o", folder / "%h.spind", "--"]
    job = start(*cluster.launch(6, workloads, "turns", 20, 0.16, before=record))
    told = truths(job.communicate()[0])
    local = Spinctl(binaries, folder)
    files = [folder / "a.spind", folder / "b.1.spind"]  # the launcher thinks that they share a node
    for profile in (local.json("report", *files), cluster.spinctl.json("report", "--job", 6)):
        assert "late in turn" in only(profile, "mpi-imbalance")["evidence"]
    assert_efficiencies(local.json("report", *files), told)
    path = local.path(*files)
    assert seconds(path, "Work") == approx(20 * 0.16, rel=0.15)
    assert {one["host"] for one in local.json("report", *files)["processes"]} == {"a", "b"}
    trace = json.loads(local("export", *files, "--format", "trace").stdout)["traceEvents"]
    assert len({one["pid"] for one in trace if one["name"].startswith("mostly")}) >= 2


def test_a_hang_across_nodes(cluster, start, workloads, folder):
    start(*cluster.launch(7, workloads, "mismatch", 1, 0.01))

    def stuck():
        done = cluster.spinctl("report", "--job", 7, "--json", check=False)
        found = json.loads(done.stdout)["findings"] if done.returncode == 0 else []
        return [one for one in found if one["id"] == "stuck"]

    (finding,) = until(stuck, "the job to be stuck")
    assert "Rank 0 polls in MPI_Allreduce at main (ranks.c:" in finding["evidence"]
    assert "Rank 1 polls in MPI_Barrier at main (ranks.c:" in finding["evidence"]
    assert "stuck" not in cluster.nodes[0].spinctl.json("report", "--job", 7)["verdict"]
