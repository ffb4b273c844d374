"""Other nodes, over TLS on the loopback address, with a real munged and a real Prometheus."""

import json
import re
import select
import shutil
import signal
import socket
import ssl
import time
import urllib.parse
import urllib.request

import pytest
import yaml
from pytest import approx

from cluster import STRANGER, certify, free_port, server, start_munge
from harness import (NOBODY, OPENBLAS, PYTHON, REPOSITORY, Spinctl, as_user, conda, cpu, error_of,
                     execute, spin, truths, until)

MONITORING = REPOSITORY / "deploy/monitoring"


class Site:
    """An authority, MUNGE, and nodes that know two monitors."""

    def __init__(self, folder, start, new_node, binaries):
        self.folder, self.new_node, self.spinctl = folder, new_node, Spinctl(binaries, folder)
        self.munge = start_munge(start, folder)
        self.tls = certify(folder / "ca", "node.test", "127.0.0.1")
        self.monitor = certify(folder / "ca", "monitor.test")
        self.portal = certify(folder / "ca", "Portal.test")
        (folder / "spind.toml").write_text(f"""
munge_socket = "{self.munge}"
metrics_need_certificate = true
[monitors]
portal.test = ["nobody", 777]""")

    def add_node(self):
        node = self.new_node()
        node.host, node.metrics = (f"127.0.0.1:{free_port()}" for _ in range(2))
        node.boot("--config", self.folder / "spind.toml", "--listen", node.host, "--tls-dir",
                  self.tls, "--monitor", "monitor.test", "--metrics", node.metrics)
        return node

    def client(self, hosts, tls=None, munge=None, uid=0):
        """A user other than root cannot read the key in a TLS folder."""
        client = Spinctl(self.spinctl.command[0].parent, self.folder)
        client.command = [*as_user(uid), *client.command, "--host", hosts, "--tls-dir",
                          tls or self.tls, "--munge-socket", munge or self.folder / "none"]
        return client


@pytest.fixture
def site(folder, start, new_node, binaries):
    return Site(folder, start, new_node, binaries)


def get(url, ca=None, identity=None):
    context = ssl.create_default_context(cafile=ca and ca / "ca.pem")
    if identity:
        context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=context))
    try:
        return opener.open(url, timeout=10).read().decode()
    except OSError as error:
        return f"failed: {error}"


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
    assert f"Left out {nodes[2].host}" in person("status").stdout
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


def test_the_alerts_fire_when_they_should():
    execute(server("usr/bin/promtool"), "test", "rules",
            REPOSITORY / "tests/e2e/jobs/rules_test.yml")


@pytest.mark.brisk
@pytest.mark.clocked
def test_prometheus_gives_every_shipped_query_its_right_value(site, start, workloads, folder):
    nodes = [site.add_node() for _ in range(3)]
    nodes[2].spinctl.daemon.send_signal(signal.SIGSTOP)
    settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    settings["global"] = {"evaluation_interval": "500ms"}
    settings["scrape_configs"][0].update(
        scrape_interval="300ms", static_configs=[{"targets": [node.metrics for node in nodes]}])
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    shutil.copy(MONITORING / "rules.yml", folder)
    shutil.copytree(site.monitor, folder / "tls")
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        expression = re.sub(r"\$__(range|rate_interval)", "5m", expression)
        answer = get(
            f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        results = [] if answer.startswith("failed") else json.loads(answer)["data"]["result"]
        return {" ".join(value for name, value in sorted(one["metric"].items())
                         if name != "__name__"):
                float(one["value"][1]) for one in results}

    # An increase is seen only from a series' first value, so each job begins with a small round.
    script = '"$@" $0 < /dev/null; read go; "$@" $go'
    paced = [workloads / "blas", "paced", OPENBLAS, 300]
    jobs = [nodes[0].submit(1, "sh", "-c", script, "40 0.05", *paced,
                            env={"OPENBLAS_NUM_THREADS": "2"}),
            nodes[1].submit(1, "sh", "-c", script, 0.5, workloads / "spin", "pause"),
            nodes[1].submit(2, "sh", "-c", script, 0.5, workloads / "spin", "pause", uid=STRANGER)]
    monitor = site.client(f"{nodes[0].host},{nodes[1].host}", site.monitor)

    def await_the_meters():
        """The jobs are idle, and the metrics have their CPU time.

        A job and its meter can differ by the moments before the daemon has read its cgroup.
        """
        def caught_up():
            used = sum(map(cpu, monitor.jobs().values()))
            time.sleep(0.5)
            text = "".join(get(f"https://{node.metrics}/metrics", site.tls, site.monitor)
                           for node in nodes[:2])
            seen = re.findall(r'^spind_thread.*jobid="\d".*"(?:work|spin)"} (.*)', text, re.M)
            return used > 0.5 and sum(map(float, seen)) == approx(used, abs=0.05)

        until(caught_up, "the meters")

    await_the_meters()
    start(server("usr/bin/prometheus"), f"--config.file={folder}/prometheus.yml",
          f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={address}",
          "--log.level=warn")
    until(lambda: len(query("up")) == 3, "the first scrapes")
    before = {job: monitor.json("report", "--job", job) for job in "12"}
    for job, go in zip(jobs, ("100 0.02", "1.5", "1.5")):
        job.communicate(go + "\n")
    await_the_meters()
    time.sleep(1.5)
    print(query("spind_unknown_seconds_total"))
    after = {job: monitor.json("report", "--job", job) for job in "12"}
    assert query('sum by (jobid) (spind_tracing_seconds_total{jobid="1"})') == {
        "1": approx(after["1"]["counters"]["tracing_s"], rel=0.2)}

    def grown(figure, which="12"):
        return sum(figure(after[job]) - figure(before[job]) for job in which)

    def near(expected):
        return approx(expected, rel=0.15)

    owners = {"1": "nobody", "2": str(STRANGER)}
    # The daemons also see this test, Prometheus and each other, outside any job.
    outside = query('sum by (state) (increase(spind_thread_seconds_total{jobid="none"}[5m]))')
    work = grown(lambda one: one["time"]["work_s"])
    runqueue = grown(lambda one: one["time"]["runqueue_s"])
    products = grown(lambda one: sum(call["count"] for call in one["calls"]))
    assert 75 < products <= 100
    only_jobs = {}
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        (target,) = panel["targets"]
        only_jobs[panel["title"]] = query(re.sub(
            r"(spind_(thread|spin|blas)\w+)(\{(.*?)\})?", r'\1{jobid!="none",\4}', target["expr"]))
        assert query(target["expr"]).keys() >= only_jobs[panel["title"]].keys()
    own = only_jobs.pop("Cores that spind itself uses")[""] * 300
    assert 0 < own < outside["work"]
    assert only_jobs == {
        "Core-hours of spin": near({"": grown(spin) / 3600}),
        "Spin, of all CPU time": near({"": grown(spin) / grown(cpu)}),
        "Jobs that spin most": near({f"{job} {user}": grown(spin, job) / 3600
                                     for job, user in owners.items()}),
        "Users who spin most": near({user: grown(spin, job) / 3600
                                     for job, user in owners.items()}),
        "Costliest findings (estimated)": near({
            f"{one['id']} {job} {user}": one["cpu_s"] / 3600
            for job, user in owners.items() for one in after[job]["findings"]}),
        "Cores by state": near({"spin": grown(spin) / 300, "work": work / 300,
                                "runqueue": runqueue / 300}),
        "Cores of spin by runtime": near({
            name: grown(lambda one: spin(one, runtime=name)) / 300
            for name in ("openblas", "other")}),
        "BLAS operations by routine": near({"dgemm": products * 2 * 300 ** 3 / 300}),
    }
    rules = yaml.safe_load((MONITORING / "rules.yml").read_text())["groups"][0]["rules"]
    values = {one.get("record") or one["alert"]:
              query(one["record"] + '{jobid!="none"}' if "record" in one else one["expr"])
              for one in rules}
    by_job = {f"{job} {user}": (grown(spin, job), grown(cpu, job)) for job, user in owners.items()}
    assert values == {
        "jobid_user:spind_spin_cores:rate5m": near({k: s / 300 for k, (s, _) in by_job.items()}),
        "jobid_user:spind_busy_cores:rate5m": near({k: c / 300 for k, (_, c) in by_job.items()}),
        "jobid_user:spind_spin_per_busy:ratio_rate5m": near({k: s / c
                                                             for k, (s, c) in by_job.items()}),
        "SpindJobIsStuck": {}, "SpindJobMostlySpins": {}, "SpindLosesData": {},
        "SpindCannotSaveJobs": {},
        "SpindDown": {f"{nodes[2].metrics} spind": 0},
    }
    text = get(f"https://{nodes[0].metrics}/metrics", site.tls, site.monitor)
    execute(server("usr/bin/promtool"), "check", "metrics", input=text)
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(
        re.findall(r"`(spind_\w+)`", (REPOSITORY / "docs/metrics.md").read_text()))
