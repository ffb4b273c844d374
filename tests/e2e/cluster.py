"""Nodes on this machine: each is a daemon whose cgroup namespace has a root of the test's own."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess

from harness import CACHE, NOBODY, REPOSITORY, as_user, execute, need, until

STRANGER = 12345
SLURM = "system.slice/slurmstepd.scope/job_{}/step_{}/user/task_0"


def server(path):
    return need(CACHE / "servers" / path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def hierarchy(version):
    """Where this machine has a cgroup hierarchy of that version, if it does."""
    for line in pathlib.Path("/proc/mounts").read_text().splitlines():
        _, path, kind, options, *_ = line.split()
        if kind == "cgroup2" if version == 2 else kind == "cgroup" and "freezer" in options:
            return pathlib.Path(path)
    return None


class Node:
    def __init__(self, root, start, start_daemon):
        self.root, self.start, self.start_daemon = root, start, start_daemon
        root.mkdir()

    def enter(self, path):
        (self.root / path).mkdir(parents=True, exist_ok=True)
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self.root / path]

    def boot(self, *flags, prefix=()):
        self.spinctl = self.start_daemon(
            *flags, prefix=[*self.enter(""), "unshare", "--cgroup", *prefix])
        return self.spinctl

    def stop(self, number=signal.SIGTERM):
        self.spinctl.daemon.send_signal(number)
        assert self.spinctl.daemon.wait() == (0 if number == signal.SIGTERM else -number)

    def submit(self, job, *command, uid=NOBODY, step="batch", cgroup=None, **options):
        """Starts a command as a scheduler does: in the cgroup as root, and then as its user."""
        return self.start(*self.enter(cgroup or SLURM.format(job, step)), *as_user(uid), *command,
                          **options)

    def remove(self):
        def gone(folder):
            for pid in (folder / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            with contextlib.suppress(OSError):
                folder.rmdir()
            return not folder.exists()

        for folder, _, _ in os.walk(self.root, topdown=False):
            until(lambda: gone(pathlib.Path(folder)), f"{folder} to empty")


def certify(authority, *names):
    return pathlib.Path(execute(REPOSITORY / "deploy/spind-certs", authority,
                                *names).stdout.strip())


def expire(authority, folder):
    """Signs a folder's certificate again, so that it ended yesterday."""
    own = execute("openssl", "x509", "-x509toreq", "-in", folder / "cert.pem", "-signkey",
                  folder / "key.pem")
    execute("openssl", "x509", "-req", "-days", -1, "-CA", authority / "ca.pem", "-CAkey",
            authority / "ca-key.pem", "-out", folder / "cert.pem", input=own.stdout)


def slurm_says(job, name="solve", nodes="here", cpus="2", node="here", **more):
    """The variables that Slurm gives a job."""
    return {"SLURM_JOB_ID": str(job), "SLURM_JOB_NAME": name, "SLURM_JOB_ACCOUNT": "physics",
            "SLURM_JOB_PARTITION": "short", "SLURM_JOB_NODELIST": nodes,
            "SLURM_JOB_CPUS_PER_NODE": cpus, "SLURMD_NODENAME": node, **more}


def start_munge(start, folder, name="munge"):
    """With a key of its own. Returns its socket."""
    key, path = folder / f"{name}.key", folder / f"{name}.sock"
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    start(server("usr/sbin/munged"), "--foreground", "--force", f"--key-file={key}",
          f"--socket={path}", f"--pid-file={path}.pid", f"--seed-file={path}.seed",
          stderr=subprocess.DEVNULL)
    until(path.exists, "munged")
    return path
