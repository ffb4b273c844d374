"""A report on a job of many nodes. Each node's answer is a real one of 128 ranks, renumbered."""

import concurrent.futures
import importlib
import os
import statistics
import subprocess
import sys
import time

import grpc

from bench import BINARIES, WORKLOADS, daemon, heading, interval, row, running
from cluster import certify
from harness import PYTHON, REPOSITORY, execute
from runtimes import mpi

RANKS = 128
METHOD = "/spind.v1.Spind/GetProfile"


def load_messages(folder):
    execute(PYTHON, "-m", "grpc_tools.protoc", "-I", REPOSITORY / "proto", "--python_out", folder,
            *(REPOSITORY / "proto/spind/v1").iterdir())
    sys.path.insert(0, str(folder))
    return (importlib.import_module(f"spind.v1.{name}_pb2") for name in ("profile", "queries"))


def answers_of(model, count):
    """The ranks shared two CPUs. We make their waits for a CPU into polling, and one rank late."""
    del model.findings[:]
    model.cpus_allowed = RANKS
    detail = model.mpi.detail
    size = count * RANKS
    for rank in detail.ranks:
        rank.launched_ranks, rank.has_remote_peers, rank.explained = size, True, False
        rank.spin_s, rank.samples = model.wall_s, 10_000
        for index, number in enumerate(rank.places):
            if detail.places[number].state == "runqueue":
                rank.seconds[index] = 0
    for node in range(count):
        profile = type(model)()
        profile.CopyFrom(model)
        for one in [*profile.mpi.detail.ranks, *profile.processes]:
            if one.DESCRIPTOR.name == "RankDetail" or one.HasField("rank"):
                one.rank += node * RANKS
        if node == count // 2:
            profile.mpi.communication_efficiency = 1
            late = profile.mpi.detail.ranks[0]
            for index, number in enumerate(late.places):
                place = detail.places[number]
                if place.frame.name == "Work":
                    late.seconds[index] = model.mpi.run_s
                elif place.function in ("MPI_Barrier", "MPI_Allreduce"):
                    late.seconds[index] = late.behind_s[index] = late.alone_s[index] = 0
        yield profile.SerializeToString()


def serve(tls, answers, waiting):
    """One port for each node. Which node gets which answer does not matter."""
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: waiting.pop())
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), handlers=[
        grpc.method_handlers_generic_handler("spind.v1.Spind", {"GetProfile": handler})])
    secret = grpc.ssl_server_credentials(
        [((tls / "key.pem").read_bytes(), (tls / "cert.pem").read_bytes())])
    ports = [server.add_secure_port("127.0.0.1:0", secret) for _ in answers]
    server.start()
    return server, ",".join(f"127.0.0.1:{port}" for port in ports)


def measure(*command):
    """Its output, its seconds and its peak memory in MB."""
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as client:
        output = client.stdout.read()
        _, status, usage = os.wait4(client.pid, 0)
        client.returncode = os.waitstatus_to_exitcode(status)
    assert client.returncode == 0
    return output, time.monotonic() - start, usage.ru_maxrss / 1024


def many_nodes(folder, rounds):
    profiles, queries = load_messages(folder)
    tls = certify(folder / "ca", "127.0.0.1")
    sizes = (64, 256, 1024)
    with daemon(folder, os.getpid()) as spinctl:
        with running(*mpi(WORKLOADS, "openmpi", "debian", "even", 20, 0.01, ranks=RANKS)) as job:
            job.communicate()
        ask = grpc.insecure_channel(f"unix:{spinctl.socket}").unary_unary(METHOD)
        models = [profiles.Profile.FromString(ask(queries.GetProfileRequest(
            target=queries.Target(pid=job.pid), condense_to=4096 // count).SerializeToString()))
            for count in sizes]
    heading("Many nodes", "Nodes", "Ranks", "KB from each", "Seconds", "Peak MB", "Lines",
            "JSON: s", "JSON: MB")
    for count, model in zip(sizes, models):
        answers, waiting = list(answers_of(model, count)), []
        server, hosts = serve(tls, answers, waiting)
        runs = []
        for flags in [[]] * rounds + [["--json"]]:
            waiting[:] = answers
            runs.append(measure(BINARIES / "spinctl", "report", "--job", 1, "--host", hosts,
                                "--tls-dir", tls, *flags))
        server.stop(0)
        *screens, (_, json_s, json_mb) = runs
        screen = screens[0][0]
        assert f"{count * RANKS:,} ranks" in screen and "Left out" not in screen, screen
        assert f"Rank {count // 2 * RANKS + model.mpi.detail.ranks[0].rank} on" in screen, screen
        row(f"{count:,}", f"{count * RANKS:,}", len(answers[0]) // 1024,
            interval([run[1] for run in screens], 2),
            round(statistics.mean(run[2] for run in screens)), len(screen.splitlines()),
            f"{json_s:.1f}", round(json_mb))
    print(f"\n```\n{screen}```")
