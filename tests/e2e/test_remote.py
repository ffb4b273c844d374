"""Other nodes, over TLS on the loopback address, with a real munged."""

import re
import select
import shutil
import signal
import socket
import time

import pytest
from pytest import approx

from cluster import STRANGER, certify, expire, free_port, server, start_munge
from harness import NOBODY, PYTHON, REPOSITORY, conda, cpu, error_of, execute, spin, truths, until
from sites import get


@pytest.mark.brisk
@pytest.mark.clocked
def test_three_nodes_with_one_stopped_give_one_view(site, workloads, tmux):
    nodes = [site.add_node() for _ in range(3)]
    jobs = [node.submit(9, workloads / "spin", "pause", seconds)
            for node, seconds in zip(nodes, (2, 0.7, 0.1))]
    told = [truths(job.communicate()[0])[0] for job in jobs]
    nodes[2].spinctl.daemon.send_signal(signal.SIGSTOP)
    dead = f"127.0.0.1:{free_port()}"
    ports = ",".join(node.host.split(":")[1] for node in nodes)
    person = site.client(f"127.0.0.1:[{ports}],{dead}", munge=site.munge, uid=NOBODY)
    person.command += ["--timeout", 0.6]

    profile = person.json("report", "--job", 9)
    alone = [node.spinctl.json("report", "--job", 9) for node in nodes[:2]]
    assert spin(profile) == approx(sum(map(spin, alone)))
    assert spin(profile) == approx(told[0]["spin"] + told[1]["spin"], rel=0.3)
    work = [one["time"]["work_s"] for one in alone]
    assert profile["node_balance"] == approx(sum(work) / 2 / max(work)) and work[0] > work[1]
    assert [one["host"] for one in profile["processes"]] == [node.host for node in nodes[:2]]
    assert [one["error"][:17] for one in profile["nodes"]] == [
        "", "", "it gave no answer", "nothing listens t"]
    screen = " ".join(person("report", "--job", 9).stdout.split())
    assert f"{nodes[0].host} has the most work" in screen and f"Left out {dead}" in screen
    for command in (["calls"], ["tree"], ["ps"], ["top", "--once"], ["jobs"]):
        assert f"Left out {nodes[2].host}" in person(*command, "--job", 9).stdout
    status = person("status", check=False)
    assert f"Left out {nodes[2].host}" in status.stdout
    assert (status.returncode, status.stderr) == (1, "spinctl: 2 of 4 nodes did not answer\n")
    folded = sum(line.seconds for line in person.folded("--job", 9))
    assert folded == approx(sum(profile["time"].values()), abs=1e-4)
    assert person.jobs()["9"]["hosts"] == [node.host for node in nodes[:2]]
    assert "none of the 4 nodes" in error_of(person("report", "--job", 10, check=False))

    running = [node.submit(10, workloads / "spin", "pause", 100) for node in nodes[:2]]
    until(lambda: len(person.jobs().get("10", {}).get("hosts", "")) == 2, "the second job")
    person("record", "--job", 10, "--duration", 1, "-o", site.folder / "p")
    recorded = site.spinctl.json("report", site.folder / "p")
    assert {one["pid"] for one in recorded["processes"]} == {job.pid for job in running}
    assert recorded["sampling"]["samples"] / cpu(recorded) == approx(499, rel=0.2)
    running.append(nodes[1].submit(9, "sleep", 100))
    until(lambda: nodes[1].spinctl.jobs()["9"]["job"]["running"], "the first job to come back")
    recent = person.json("report", "--job", 9, "--since", 1)
    assert recent["nodes"][0]["absent"] and spin(recent) == 0
    tmux.run(*person.command, "top", "--job", 10)
    tmux.shows("2 nodes LEFT OUT", "Load balance over 2 nodes")
    tmux.press("/", str(running[1].pid), "Enter", "Home", "Enter")
    tmux.shows(f" {nodes[1].host}: ", without=["LEFT OUT"])


def test_each_caller_sees_what_they_may(site, start, folder):
    node = site.add_node()
    held = {job: node.submit(job, "cat", uid=uid)
            for job, uid in [(1, NOBODY), (2, STRANGER), (3, 777)]}
    monitor = site.client(node.host, site.monitor)
    until(lambda: len(monitor.jobs()) == 3, "the jobs")
    for client, visible in [(site.client(node.host, site.portal), "13"),
                            (site.client(node.host, munge=site.munge, uid=STRANGER), "2")]:
        assert sorted(client.jobs()) == list(visible)
        processes = client.json("top", "--once")["processes"]
        assert {one["job"] for one in processes} - {""} == set(visible)
        assert 0 not in {one["uid"] for one in processes}
        for job, process in held.items():
            for target in (["--job", job], ["--pid", process.pid]):
                done = client("report", *target, check=False)
                assert ("another user" in done.stderr) == (
                    str(job) not in visible) == done.returncode
    assert "a monitor may look" in error_of(
        monitor("record", "--job", 1, "-o", folder / "p", check=False))
    for kind in ("folded", "trace"):
        text = monitor("export", "--job", 1, "--format", kind).stdout
        assert not re.search("ffff[0-9a-f]{12}|1844674\\d{13}", text)
        assert kind == "trace" or "_[k]" in text


def test_unknown_callers_are_refused(site, start, folder):
    node = site.add_node()

    def refusal(*arguments, **options):
        return error_of(site.client(node.host, *arguments, **options)("status", check=False))

    foreign = certify(folder / "foreign", "monitor.test")
    assert "handshake failed" in refusal(foreign)
    shutil.copy(site.tls / "ca.pem", foreign)
    assert re.search("closed the connection|handshake failed", refusal(foreign))
    assert "does not know who" in refusal(site.tls)
    assert "no credential" in refusal(uid=NOBODY)
    assert "MUNGE on the node refused" in refusal(munge=start_munge(start, folder, "other"))
    assert "ca.pem" in refusal(folder / "none")

    def grpcurl(*arguments):
        return execute(conda("numpy", "bin/grpcurl"), "-max-time", 2, *arguments, check=False,
                       env={"NO_PROXY": "*"})

    trusting = ["-cacert", site.tls / "ca.pem"]
    assert grpcurl("-plaintext", node.host, "list").returncode != 0
    assert "Unauthenticated" in grpcurl(*trusting, node.host, "list").stderr
    for payload, answers in [("spind 127.0.0.1", ["uptimeS", "Replayed"]),
                             ("spind other.test", ["not made for this node"]),
                             ("", ["not made for this node"])]:
        credential = execute(server("usr/bin/munge"), "-S", site.munge,
                             input=payload).stdout.strip()
        for words in answers:
            done = grpcurl(*trusting, "-H", f"munge: {credential}", "-import-path",
                           REPOSITORY / "proto", "-proto", "spind/v1/service.proto", node.host,
                           "spind.v1.Spind/GetStatus")
            assert words in done.stdout + done.stderr

    url = f"https://{node.metrics}/metrics"
    assert "spind_info" in get(url, site.tls, site.monitor)
    for identity in (None, foreign, site.portal, site.tls):
        assert get(url, site.tls, identity).startswith("failed")
    assert get(f"http://{node.metrics}/metrics").startswith("failed")


def test_certificates_reload_without_a_restart(site, folder):
    node = site.add_node()
    url = f"https://{node.metrics}/metrics"
    fresh, monitor = (certify(folder / "fresh", name, "127.0.0.1")
                      for name in ("n", "monitor.test"))
    shutil.copy(fresh / "cert.pem", site.tls)
    time.sleep(2.5)
    assert site.client(node.host, site.monitor).status()["pid"] == node.spinctl.daemon.pid
    assert "spind_info" in get(url, site.monitor, site.monitor)
    shutil.copytree(fresh, site.tls, dirs_exist_ok=True)
    until(lambda: site.client(node.host, monitor)("status", check=False).returncode == 0, "gRPC")
    until(lambda: "spind_info" in get(url, monitor, monitor), "the metrics")
    shutil.copy(fresh / "ca.pem", site.monitor)
    assert site.client(node.host, site.monitor)("status", check=False).returncode == 1
    assert get(url, monitor, site.monitor).startswith("failed")


def test_a_bad_certificate_stops_nothing_else_and_replaces_no_good_one(site, folder):
    good = shutil.copy(site.tls / "cert.pem", folder / "good.pem")
    expire(folder / "ca", site.tls)
    expired = shutil.copy(site.tls / "cert.pem", folder / "expired.pem")
    node = site.add_node()
    monitor, url = site.client(node.host, site.monitor), f"https://{node.metrics}/metrics"
    node.submit(1, "cat")
    until(node.spinctl.jobs, "the job")
    assert "cert.pem expired at" in " ".join(node.spinctl("status").stdout.split())
    assert monitor("status", check=False).returncode == 1

    shutil.copy(good, site.tls / "cert.pem")
    until(lambda: monitor("status", check=False).returncode == 0, "the good certificate")
    text = until(lambda: (text := get(url, site.tls, site.monitor)).startswith("#") and text, url)
    (expiry,) = re.findall(r"^spind_certificate_expiry_timestamp_seconds (.*)", text, re.M)
    assert float(expiry) - time.time() == approx(365 * 24 * 3600, abs=3600)
    assert "\nspind_tls_failing 0" in text

    shutil.copy(expired, site.tls / "cert.pem")
    until(lambda: "\nspind_tls_failing 1" in get(url, site.tls, site.monitor), "the refusal")
    assert "expired" in monitor.status()["tls_error"]


def test_a_withdrawn_monitor_is_refused_without_a_restart(site, start, folder):
    node = site.add_node()
    url = f"https://{node.metrics}/metrics"
    stolen = shutil.copytree(site.monitor, folder / "stolen")
    stream = start(*site.client(node.host, stolen).command, "top", "--json", "--interval", 0.2)
    assert stream.stdout.readline()
    certify(folder / "ca", "monitor.test")
    # The withdrawal must hold while the node's own files are incomplete.
    (site.tls / "key.pem").unlink()
    execute(REPOSITORY / "deploy/spind-certs", "--withdraw", folder / "ca", "monitor.test")
    stream.communicate()
    assert stream.returncode == 1
    for identity in (stolen, site.monitor):
        assert "withdrawn" in error_of(site.client(node.host, identity)("status", check=False))
        assert "403" in get(url, site.tls, identity)
    renewed = certify(folder / "ca", "monitor.test")
    assert site.client(node.host, renewed).status() and site.client(node.host, site.portal).status()
    assert "spind_info" in get(url, site.tls, renewed)


def test_certificates_for_host_lists(folder):
    command = [REPOSITORY / "deploy/spind-certs", folder]
    done = execute(*command, "n[08-10,12],gpu[1-2]x", "n[08-10,12].site,10.0.0.[1-2]")
    made = done.stdout.split()
    assert made == [f"{folder}/{name}" for name in "n08 n09 n10 n12 gpu1x gpu2x".split()]
    for index, names in [(1, "DNS:n09, DNS:n09.site"), (5, "DNS:gpu2x, IP Address:10.0.0.2")]:
        assert names in execute("openssl", "x509", "-in", f"{made[index]}/cert.pem", "-text").stdout
    for lists, words in [(["n[1-3]", "m[1-2]"], "one name in each"), (["n[3-1]"], "not a range"),
                         (["n[1-"], "not a DNS name"), (["../n[1-2]"], "not a DNS name"),
                         (["n[1-99999999]"], "at most")]:
        assert words in error_of(execute(*command, *lists, check=False), 2)


def test_one_host_cannot_take_all_tls_connections(site):
    node = site.add_node()
    host, port = node.host.split(":")
    callers = [socket.create_connection((host, port), 20, ("127.0.0.2", 0)) for _ in range(80)]
    assert all(caller.recv(1) == b"" for caller in callers[64:])
    assert not select.select(callers[:64], [], [], 0)[0]
    assert site.client(node.host, site.monitor)("status").stdout
    for caller in callers:
        caller.close()


def test_ports_are_off_by_default_and_never_shared(daemon, start_daemon, site, binaries, folder):
    sockets = execute("ss", "-Hltnp").stdout
    assert f"pid={daemon.daemon.pid}," not in sockets
    node = site.add_node()
    for flag, address in [("--listen", node.host), ("--metrics", node.metrics)]:
        done = execute(binaries / "spind", "--socket", folder / "s", "--scope-pid",
                       daemon.daemon.pid,
                       "--tls-dir", site.tls, flag, address, check=False)
        assert f"another address with {flag}" in error_of(done)
    address = f"127.0.0.1:{free_port()}"
    start_daemon("--metrics", address)
    execute(server("usr/bin/promtool"), "check", "metrics", input=get(f"http://{address}/metrics"))


def test_the_example_query_works_from_the_installed_files(site, build, workloads, folder):
    execute("cmake", "--install", build, "--prefix", folder / "prefix")
    share = folder / "prefix/share/spind"
    execute(PYTHON, "-m", "grpc_tools.protoc", "-I", share / "proto", "--python_out", folder,
            "--grpc_python_out", folder, *(share / "proto/spind/v1").iterdir())
    node = site.add_node()
    node.submit(4, workloads / "spin", "pause", 0.5).wait()
    text = execute(PYTHON, share / "query.py", node.host, site.monitor,
                   env={"PYTHONPATH": str(folder)}).stdout
    assert text.startswith("job 4 of nobody: ")
    assert f"{node.spinctl.jobs()['4']['time']['spin_s']:.2f} s spin" in text
