"""Several nodes on loopback addresses, with an authority, a real munged and a real Prometheus."""

import json
import random
import re
import shutil
import ssl
import urllib.parse
import urllib.request

import yaml

from cluster import certify, free_port, server, start_munge
from harness import REPOSITORY, Spinctl, as_user, execute, until

MONITORING = REPOSITORY / "deploy/monitoring"


class Site:
    """An authority, MUNGE, and nodes that know two monitors."""

    def __init__(self, folder, start, new_node, binaries):
        self.folder, self.new_node, self.spinctl = folder, new_node, Spinctl(binaries, folder)
        self.start = start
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

    def add_named_nodes(self, count):
        """Nodes as a scheduler knows them: each has a host name, and listens on the usual port."""
        network = "127.{}.{}.".format(*random.SystemRandom().sample(range(1, 255), 2))
        self.node_list = f"{network}[1-{count}]"
        execute(REPOSITORY / "deploy/spind-certs", self.folder / "ca", self.node_list)
        nodes = [self.new_node() for _ in range(count)]
        for number, node in enumerate(nodes, 1):
            node.name = f"{network}{number}"
            node.metrics = f"{node.name}:{free_port()}"
            named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', node.name]
            node.boot("--config", self.folder / "spind.toml", "--listen", f"{node.name}:9517",
                      "--tls-dir", self.folder / "ca" / node.name, "--monitor", "monitor.test",
                      "--metrics", node.metrics, "--state-dir", self.folder / node.name,
                      prefix=named)
            node.spinctl.command += ["--tls-dir", self.monitor, "--munge-socket", self.munge]
        return nodes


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


class Prometheus:
    """With the shipped settings and rules."""

    def __init__(self, site, nodes, interval):
        settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        settings["global"] = {"evaluation_interval": "500ms"}
        settings["scrape_configs"][0].update(
            scrape_interval=interval,
            static_configs=[{"targets": [node.metrics for node in nodes]}])
        folder = site.folder
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        shutil.copy(MONITORING / "rules.yml", folder)
        shutil.copytree(site.monitor, folder / "tls")
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        site.start(server("usr/bin/prometheus"), f"--config.file={folder}/prometheus.yml",
                   f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={address}",
                   "--log.level=warn")
        until(lambda: len(self("up")) == len(nodes), "the first scrapes")

    def __call__(self, expression):
        """Each result's value, by the values of its labels. A dashboard's range is 5 minutes."""
        expression = expression.replace("$__range_s", "300")
        expression = re.sub(r"\$__(range|rate_interval)", "5m", expression)
        answer = get(f"{self.url}/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        results = [] if answer.startswith("failed") else json.loads(answer)["data"]["result"]
        return {" ".join(value for name, value in sorted(one["metric"].items())
                         if name != "__name__"):
                float(one["value"][1]) for one in results}


def panels():
    """The dashboard's queries, by title."""
    return {panel["title"]: panel["targets"][0]["expr"]
            for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]}
