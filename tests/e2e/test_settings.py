"""The settings file, and the limits on callers."""

import os
import re
import shutil
import subprocess

import pytest

from cluster import STRANGER, certify, expire
from harness import NOBODY, PYTHON, REPOSITORY, as_user, error_of, execute, until

SHIPPED = REPOSITORY / "deploy/spind.toml"


@pytest.fixture
def check(binaries, folder):
    def check_text(text):
        (folder / "spind.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return execute(binaries / "spind", "--check-config", folder / "spind.toml", check=False)

    return check_text


def test_the_shipped_file_shows_the_true_defaults_however_it_is_saved(check):
    text = SHIPPED.read_text()
    defaults = check(text).stdout
    assert "is in order" in defaults
    text = re.sub(r"^#(?=[a-z])", "", text, flags=re.M)
    assert check(text).stdout == defaults
    text = re.sub(r'^#(?=")', "", text, flags=re.M).replace("= 30", "= 7")
    changed = check(text).stdout
    assert "2 monitor" in changed and "7 days" in changed
    assert check("\ufeff" + text.replace("\n", "\r\n")).stdout == changed


@pytest.mark.parametrize("text, line, words", [
    ("\n# note\nhistroy_mb = 4", 3, "Did you mean history_mb?"),
    ("\ufeffkeep_days = 1\r\nState-Dir = '/x'\r\n", 2, "Did you mean state_dir?"),
    ("zzz = 1\naaa = 1", 1, '"zzz". The settings are'),
    ("[monitor]\na = 'all'", 1, "Did you mean monitors?"),
    ("[jobs]\nkeep_days = 1", 1, "only one is [monitors]"),
    ("[monitors]\na.example = 'all'\nlisten = '127.0.0.1:1'", 3, "Move it above"),
    ("[monitors]\na = 'everything'", 2, '"all"'), ("[monitors]\na = []", 2, '"all"'),
    ("[monitors]\na = [\n'nobody',\n'no such']", 4, "no user"),
    ("[monitors]\na = ['root']", 2, "every user"),
    ("keep_mb = '1G'", 1, "a number from"), ("keep_days = nan", 1, "a number from"),
    ("munge = 'no'", 1, "true or false"), ("munge = yes", 1, "true or false, with no quotes"),
    ("listen = 9517", 1, '"0.0.0.0:9517"'), ("metrics = 9518", 1, '"0.0.0.0:9518"'),
    ("metrics = node:9518", 1, '"0.0.0.0:9518"'), ("keep_mb = 1G", 1, "a number from"),
    ("pbs_cgroup = '/jobs/(.*)'", 1, "no group named job"), ("pbs_cgroup = '/('", 1, "missing )"),
    ("state_dir = 'var'", 1, "starts with /"), ("counters = 'on'", 1, '"recordings"'),
    ("disable = ['frob']", 1, "uprobe-multi"), ("\nsocket = /run/x", 2, "straight quotes"),
    ("munge = true\nmunge = false", 2, "munge"), ("munge = true".encode("utf-16"), 1, "UTF-8"),
    pytest.param("a" + ".a" * 50000 + " = 1", 1, "dots", id="deep key"),
    pytest.param("a = " + "[" * 50000, 1, "cannot read", id="deep list"),
    pytest.param("#" * 300000, 1, "limit of 256 KB", id="large"),
])
def test_a_mistake_is_named_with_its_line(check, text, line, words):
    error = error_of(check(text))
    assert f"spind.toml:{line}: " in error and words in error


def test_settings_that_cannot_work_together(check, folder):
    first, second = (certify(folder / "ca", name) for name in "ab")
    listen = f"listen = '127.0.0.1:1'\ntls_dir = '{first}'\n"
    assert check(listen).returncode == 0
    assert "nobody could call" in error_of(check(listen + "munge = false"))
    assert "nobody could read" in error_of(
        check(listen + "metrics = '127.0.0.1:2'\nmetrics_need_certificate = true"))
    assert "both have port 1" in error_of(check(listen + "metrics = '0.0.0.0:1'"))
    assert "is not a folder" in error_of(check(f"state_dir = '{folder}/none'"))
    assert "MemoryMax is 1024 MB" in error_of(check("history_mb = 2000"))
    stranger = certify(folder / "other", "a")
    shutil.copy(first / "ca.pem", stranger)
    assert "no authority in" in error_of(check(listen.replace(str(first), str(stranger))))
    expire(folder / "ca", first)
    assert "cert.pem expired at" in error_of(check(listen))
    (second / "key.pem").rename(first / "key.pem")
    assert "cert.pem with its key.pem" in error_of(check(listen))
    (first / "ca.pem").unlink()
    assert "ca.pem: No such file" in error_of(check(listen))


def test_options_override_the_file(start_daemon, binaries, folder):
    (folder / "spind.toml").write_text(
        f"history_mb = 3\nstate_dir = '{folder}'\nsocket = '/none/s'")
    config = ["--config", folder / "spind.toml"]
    status = start_daemon(*config).status()
    assert (status["history_limit_bytes"], status["state_dir"]) == (3 << 20, str(folder))
    second = execute(binaries / "spind", *config, "--socket", folder / "s", "--scope-pid",
                     os.getpid(), check=False)
    assert "another daemon keeps its jobs" in error_of(second)
    other = start_daemon("--history-mb", 5, "--state-dir", folder / "other", *config)
    assert other.status()["history_limit_bytes"] == 5 << 20


def test_one_callers_streams_are_limited_and_others_are_served(daemon, start):
    me = as_user(NOBODY)
    streams = [start(*me, *daemon.command, "top", "--json", "--interval", 60) for _ in range(16)]
    assert all(stream.stdout.readline() for stream in streams)
    assert "16 live views" in error_of(daemon("top", "--once", prefix=me, check=False))
    assert daemon.json("top", "--once", prefix=as_user(STRANGER))["processes"]
    streams[0].kill()
    until(lambda: daemon("top", "--once", prefix=me, check=False).returncode == 0, "a free place")


def test_one_callers_connections_are_limited_and_others_are_served(daemon, start):
    me = as_user(NOBODY)
    hoarder = start(*me, PYTHON, "-c", f"""
import socket
held = [socket.socket(socket.AF_UNIX) for _ in range(512)]
for one in held: one.connect("{daemon.socket}")
print(flush=True); input()""", stderr=subprocess.DEVNULL)
    hoarder.stdout.readline()
    assert daemon("status", prefix=me, check=False).returncode == 1
    assert daemon.status(prefix=as_user(STRANGER))["pid"] == daemon.daemon.pid
    hoarder.communicate("\n")
    until(lambda: daemon("status", prefix=me, check=False).returncode == 0, "a free place")
