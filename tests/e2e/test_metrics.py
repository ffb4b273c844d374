"""The metrics, the rules and the dashboard, in a real Prometheus."""

import json
import re
import signal
import time

import pytest
import yaml
from pytest import approx

from cluster import STRANGER, server, slurm_says
from harness import OPENBLAS, REPOSITORY, cpu, error_of, execute, spin, until
from sites import MONITORING, Prometheus, get, panels


def test_the_alerts_fire_when_they_should():
    execute(server("usr/bin/promtool"), "test", "rules",
            REPOSITORY / "tests/e2e/jobs/rules_test.yml")


@pytest.mark.brisk
@pytest.mark.clocked
def test_prometheus_gives_every_shipped_rate_its_right_value(site, workloads):
    nodes = [site.add_node() for _ in range(3)]
    nodes[2].spinctl.daemon.send_signal(signal.SIGSTOP)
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
    query = Prometheus(site, nodes, "300ms")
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
    only_jobs = {title: query(re.sub(r"(spind_(thread|spin|blas)\w+)(\{(.*?)\})?",
                                     r'\1{jobid!="none",\4}', expression))
                 for title, expression in panels().items() if "rate(" in expression}
    assert query("sum by (finding, jobid) (spind_finding_cpu_seconds)") == near({
        f"{one['id']} {job}": one["cpu_s"] for job in owners for one in after[job]["findings"]})
    own = only_jobs.pop("Cores that spind itself uses")[""] * 300
    assert 0 < own < outside["work"]
    assert only_jobs == {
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
        "SpindCannotSaveJobs": {}, "SpindCertificateExpires": {}, "SpindRefusesItsCertificate": {},
        "SpindDown": {f"{nodes[2].metrics} spind": 0},
    }
    text = get(f"https://{nodes[0].metrics}/metrics", site.tls, site.monitor)
    execute(server("usr/bin/promtool"), "check", "metrics", input=text)
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(
        re.findall(r"`(spind_\w+)`", (REPOSITORY / "docs/metrics.md").read_text()))


@pytest.mark.brisk
def test_jobs_shorter_than_a_scrape_have_the_same_totals_there_after_their_nodes_are_gone(
        site, workloads):
    nodes = site.add_named_nodes(2)
    query = Prometheus(site, nodes, "2s")

    def run(job, node, *command, uid=STRANGER, name="solve", whole=False, **more):
        told = slurm_says(job, name, site.node_list if whole else node.name,
                          "2(x2)" if whole else "2", node.name, **more)
        process = node.submit(job, *command, uid=uid, env=told)
        process.communicate()
        assert process.returncode == 0

    for task in range(4):
        run(10 + task, nodes[task % 2], workloads / "spin", "pause", 0.3,
            SLURM_ARRAY_JOB_ID="10", SLURM_ARRAY_TASK_ID=str(task))
    run(20, nodes[0], "sleep", 1.6, uid=777, name='a "nap"\\\n', whole=True,
        SLURM_JOB_ACCOUNT="chemistry")
    run(21, nodes[1], workloads / "blas", "paced", OPENBLAS, 300, 30, 0.03, uid=778,
        OPENBLAS_NUM_THREADS="2")
    monitor = site.client(site.node_list, site.monitor)
    until(lambda: len(list(site.folder.glob("127.*/jobs/*.summary"))) == 6, "the jobs to be saved")
    tables = [[], ["--by", "user"], ["--by", "account"], ["--by", "name"], ["--by", "finding"],
              ["--job", "10_*"], ["--user", 777]]
    direct = [json.loads(monitor("jobs", "--json", *one).stdout) for one in tables]
    screens = [monitor("jobs", "--since", "yesterday", *one).stdout for one in tables]
    now = time.time()
    until(lambda: query(f"count(timestamp(up == 1) > 0 and timestamp(up) > {now})") == {"": 2},
          "another scrape")
    for node in nodes:
        node.stop(signal.SIGKILL)

    for options, expected, screen in zip(tables, direct, screens):
        asked = ["jobs", "--prometheus", query.url, *options]
        kept = json.loads(site.spinctl(*asked, "--json").stdout)
        rows = "groups" if "--by" in options else "jobs"
        assert len(kept[rows]) == len(expected[rows]) > 0
        for one, other in zip(kept[rows], expected[rows]):
            assert one["allocation"] == approx(other["allocation"], rel=0.001)
        assert site.spinctl(*asked, "--since", "yesterday").stdout == screen
    assert re.search(r"idle-spin: OPENBLAS_THREAD_TIMEOUT=\d+, for /\S+openblas\S+, would save",
                     screens[4])

    def hours(rows, key="recoverable_s", name=lambda one: one["key"]):
        return {name(one): one["allocation"][key] / 3600 for one in rows if one["allocation"][key]}

    def total(key):
        return {"": sum(one["allocation"][key] for one in direct[0]["jobs"]) / 3600}

    def cure(group):
        settings = " ".join(f"{k}={v}" for k, v in sorted(group["finding"]["env"].items()))
        return " ".join(filter(None, [group["key"], group["finding"]["library"], settings]))

    expected = {
        "Core-hours given": total("given_s"), "Core-hours of work": total("work_s"),
        "Core-hours of spin": total("spin_s"),
        "Core-hours to win back (estimated)": total("recoverable_s"),
        "To win back, by finding": hours(direct[4]["groups"], name=cure),
        "To win back, by job": hours(direct[0]["jobs"], name=lambda one: "{id} {uid}".format(
            **one["job"])),
        "To win back, by user": hours(direct[1]["groups"]),
        "To win back, by account": hours(direct[2]["groups"]),
        "Users who spin most": hours(direct[1]["groups"], "spin_s")}
    assert {title: query(one) for title, one in panels().items() if "rate(" not in one} == {
        title: approx(values, rel=0.001) for title, values in expected.items()}
    for url, words in [(query.url + "/graph", "it answered"), (nodes[0].metrics, "connect")]:
        assert words in error_of(site.spinctl("jobs", "--prometheus", url, check=False))
