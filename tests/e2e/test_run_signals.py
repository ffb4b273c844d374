"""A command under `spinctl run` gets each signal once, and no signal costs the profile."""

import os
import pty
import signal
import subprocess

import pytest

from harness import NOBODY, PYTHON, as_user, children, named, status_of, until

# Python's wake-up descriptor gets one byte for each delivery, so it counts them exactly.
LIST_SIGNALS = """
import os, signal, sys, time
got, wake = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(wake)
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN):
    signal.signal(number, lambda *_: None)
if sys.argv[1:]: os.setpgid(0, 0)
print(os.getpid(), flush=True)
os.set_blocking(got, True)
first = os.read(got, 1)
time.sleep(0.5)
os.write(wake, bytes(1))
print(*(first + os.read(got, 99))[:-1])"""


def tree(pid):
    return [pid] + [one for child in children(pid) for one in tree(child)]


def to_every_process(client, number):
    """As a scheduler does at a job's time limit."""
    for pid in tree(client.pid):
        if status_of(pid):
            os.kill(pid, number)


def to_processes_called_spinctl(client, number):
    """As pkill does, with or without -f."""
    for pid in tree(client.pid):
        with open(f"/proc/{pid}/cmdline") as words, open(f"/proc/{pid}/comm") as name:
            if "spinctl" in words.read() + name.read():
                os.kill(pid, number)


SENDERS = {"spinctl": lambda client, number: os.kill(client.pid, number),
           "its name": to_processes_called_spinctl,
           "the group": lambda client, number: os.killpg(client.pid, number),
           "every process": to_every_process}


# Real-time signals queue up, so two deliveries cannot merge into one.
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGRTMIN], ids=["TERM", "RTMIN"])
@pytest.mark.parametrize("target", SENDERS)
@pytest.mark.half_full
def test_a_signal_reaches_the_command_once(spinctl, start, target, number):
    client = start(*spinctl.command, "run", "--", PYTHON, "-c", LIST_SIGNALS,
                   stderr=subprocess.PIPE)
    client.stdout.readline()
    SENDERS[target](client, number)
    output, errors = client.communicate()
    assert (output, client.returncode) == (f"{int(number)}\n", 0) and "runqueue" in errors


@pytest.mark.parametrize("own_group", [[], ["yes"]], ids=["in our group", "in its own"])
def test_ctrl_c_reaches_the_command_once(spinctl, start, own_group):
    terminal, theirs = pty.openpty()
    client = start("sh", "-c", f'exec "$@" <> {os.ttyname(theirs)}', "sh", *spinctl.command, "run",
                   "--", PYTHON, "-c", LIST_SIGNALS, *own_group, stderr=subprocess.PIPE)
    client.stdout.readline()
    os.write(terminal, b"\x03")
    output, errors = client.communicate()
    assert output == f"{int(signal.SIGINT)}\n" and "runqueue" in errors
    os.close(terminal)
    os.close(theirs)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1], ids=["TERM", "USR1"])
def test_a_job_that_is_killed_at_its_time_limit_is_reported_and_saved(
        spinctl, start, workloads, folder, number):
    script = f"{workloads}/spin pause 0.5; exec sleep 100"
    client = start(*spinctl.command, "run", "-o", folder / "p", "--", "sh", "-c", script,
                   stderr=subprocess.PIPE)
    until(lambda: named(client, "sleep"), "the spin to end")
    to_every_process(client, number)
    assert "runqueue" in client.communicate()[1] and client.returncode == -number
    assert spinctl.json("report", folder / "p")["time"]["spin_s"] > 0.05


def test_a_stopped_private_daemon_is_continued_for_the_report(spinctl, start):
    client = start(*spinctl.command, "run", "--", "sh", "-c", "echo; exec sleep 100",
                   stderr=subprocess.PIPE)
    client.stdout.readline()
    os.kill(*named(client, "spind"), signal.SIGSTOP)
    client.terminate()
    assert "runqueue" in client.communicate()[1] and client.returncode == -signal.SIGTERM


def test_a_signal_ends_the_wait_for_a_daemon_that_does_not_answer(daemon, start):
    client = start(*as_user(NOBODY), *daemon.command, "run", "--", "sh", "-c",
                   "echo $$; read line; exit 7", stderr=subprocess.PIPE)
    job = int(client.stdout.readline())
    daemon.daemon.send_signal(signal.SIGSTOP)
    client.stdin.write("\n")
    client.stdin.flush()
    until(lambda: not os.path.exists(f"/proc/{job}"), "the command to end")
    until(lambda: client.terminate() or client.poll(), "spinctl to give up")
    assert client.returncode == 7 and "a signal came before" in client.stderr.read()


@pytest.mark.parametrize("target", ["spinctl", "the group"])
def test_a_signal_during_the_start_ends_it_quietly(binaries, start, target):
    client = start(binaries / "spinctl", "run", "--", "echo", "ran", stderr=subprocess.PIPE)
    # Nothing sleeps here, since the daemon has to be stopped before it is ready.
    while not (daemons := named(client, "spind")):
        assert client.poll() is None
    os.kill(*daemons, signal.SIGSTOP)
    SENDERS[target](client, signal.SIGINT)
    assert client.wait() == -signal.SIGINT
    if status_of(*daemons):
        os.kill(*daemons, signal.SIGCONT)
    assert client.communicate() == ("", "")
    until(lambda: not status_of(*daemons), "the daemon to end")
